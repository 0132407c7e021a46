import assert from 'node:assert/strict';

const SECOND = 1e9;

async function liveAt(viewer, row, time) {
  await viewer.click(row, time);
  const cells = await viewer.page.locator('.memory dt, .memory dd').allTextContents();
  return cells.join(' | ');
}

export function memory(test) {
  test('a click on a memory curve lists what was live then, in a digest too', async (open) => {
    for (const name of ['memory', 'memory-digest']) {
      const viewer = await open(name);
      await viewer.show(0, 20 * SECOND);
      for (const row of ['Memory in use', 'Memory held']) {
        assert.equal(
          await liveAt(viewer, row, 3.5 * SECOND),
          '3 GiB | Live tensors | 3 GiB | train.py:10, <b>blocks.2 · 3 allocations | ' +
            '17 GiB | Cached but unused',
        );
      }
      // It lasted a microsecond.
      assert.match(await liveAt(viewer, 'Memory in use', 12.5 * SECOND), /5 GiB \| train.py:20/);
      assert.doesNotMatch(await liveAt(viewer, 'Memory in use', 12.8 * SECOND), /train.py:20/);
    }
  });

  test('running out of memory is stated, and the growth is a finding', async (open) => {
    const viewer = await open('memory');
    assert.match(await viewer.text('#banner'), /Out of memory: 70.0 GiB was asked of GPU 0/);
    const shown = await viewer.page.locator('#banner').innerText();
    assert.match(shown, /GiB {2}Live tensors\n.* {4}train\.py:10/, 'holders stay indented');
    await viewer.openTab('Findings');
    assert.match(await viewer.text('.findings li'), /GiB.*GPU memory keeps growing.*train.py:10/s);
  });
}
