import assert from 'node:assert/strict';
import { Lane } from '../../launcher/viewer/page/lane.js';

const COUNT = 100_000;
const LONG = 54_321;

/** Bursts of short events with pauses between them, and one long event. */
function burstyLane() {
  const [start, end] = [new Float64Array(COUNT), new Float64Array(COUNT)];
  for (let i = 0, time = 0; i < COUNT; i++) {
    start[i] = time += i % 1000 === 0 ? 5e6 : (i * 37) % 900;
    end[i] = time += i === LONG ? 9e6 : (i * 91) % 700;
  }
  return new Lane(
    { start, end },
    Uint32Array.from(start, (_, i) => i),
  );
}

function colouredPixels({ starts, ends }, perPixel) {
  const pixels = new Set();
  starts.forEach((start, i) => {
    for (let x = Math.floor(start / perPixel); x <= ends[i] / perPixel; x++) pixels.add(x);
  });
  return pixels;
}

export function levels(test) {
  test('a coarse level colours the same pixels, and keeps the busy time and long bars', () => {
    const lane = burstyLane();
    for (const perPixel of [2e4, 6e4, 9e5]) {
      const level = lane.levelFor(perPixel);
      assert.ok(level.events.length < COUNT / 2);
      assert.deepEqual(colouredPixels(level, perPixel), colouredPixels(lane, perPixel));
      assert.equal(level.sums.at(-1), lane.sums.at(-1));
      const long = level.events.indexOf(LONG);
      assert.equal(level.ends[long] - level.starts[long], 9e6);
    }
  });

  test('a close view is painted from the events themselves', () => {
    const lane = burstyLane();
    assert.equal(lane.levelFor(100), lane);
  });
}
