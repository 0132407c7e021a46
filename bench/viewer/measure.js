// Measures a timeline page: its size, the time to its first frame, and frames at every zoom.
//
//   tests/viewer/run bench/viewer/measure.js PAGE.html

import { statSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { Viewer, launchBrowser } from '../../tests/viewer/browser.js';

const LOADS = 5;
const FRAMES = 40;
const SETTINGS = { viewport: { width: 1920, height: 1080 } };
const TARGETS = { megabytes: 15, loadMs: 2000, frameMs: 16 };

/**
 * @param {number[]} values
 * @param {number} share
 */
function quantile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.round(share * (values.length - 1))];
}

/**
 * Runs in the page. Times frames that pan over a span of this length; reading a pixel back makes
 * the browser finish the drawing within the time.
 * @param {{length: number, frames: number}} settings
 * @returns {Promise<number[]>}
 */
async function timeFrames({ length, frames }) {
  const { state, timeline, overview } = window.warpline;
  const times = [];
  for (let frame = 0; frame < frames; frame++) {
    await new Promise(requestAnimationFrame);
    const room = state.kernels.to - state.kernels.from - length;
    state.view.from = state.kernels.from + (room * frame) / frames;
    state.view.to = state.view.from + length;
    const began = performance.now();
    timeline.draw();
    overview.draw();
    for (const { context } of [timeline.surface, timeline.axis, overview.surface]) {
      context.getImageData(0, 0, 1, 1);
    }
    times.push(performance.now() - began);
  }
  return times;
}

/**
 * Reads the CPU time of the page's main thread, which other load on the machine hardly changes.
 * @param {import('playwright-core').Page} page
 */
async function cpuClock(page) {
  const session = await page.context().newCDPSession(page);
  await session.send('Performance.enable', { timeDomain: 'threadTicks' });
  return async () => {
    const { metrics } = await session.send('Performance.getMetrics');
    return 1000 * metrics.find(({ name }) => name === 'ThreadTime').value;
  };
}

/**
 * @param {string} what
 * @param {number} value
 * @param {number} target
 * @param {string} [spread]
 */
function report(what, value, target, spread = '') {
  const verdict = value <= target ? 'met' : 'MISSED';
  console.log(
    `${what.padEnd(44)}${value.toFixed(1).padStart(8)}  target ${target} ${verdict}  ${spread}`,
  );
  if (value > target) process.exitCode = 1;
}

/**
 * @param {import('playwright-core').Browser} browser
 * @param {string} file
 */
async function measureLoads(browser, file) {
  const times = [];
  const cpuTimes = [];
  for (let load = 0; load < LOADS; load++) {
    const page = await browser.newPage(SETTINGS);
    const cpuMs = await cpuClock(page);
    await page.goto(pathToFileURL(file).href);
    const drawn = await page.waitForFunction(
      () => performance.getEntriesByName('drawn')[0]?.startTime,
      undefined,
      { polling: 100 },
    );
    times.push(await drawn.jsonValue());
    cpuTimes.push(await cpuMs());
    await page.close();
  }
  const range = `${Math.min(...times).toFixed(0)} to ${Math.max(...times).toFixed(0)}`;
  const cpu = `CPU ${quantile(cpuTimes, 0.5).toFixed(0)}`;
  report('First frame, ms (median)', quantile(times, 0.5), TARGETS.loadMs, `${range}, ${cpu}`);
}

/**
 * @param {Viewer} viewer
 * @param {string} rows
 */
async function measureFrames(viewer, rows) {
  const { from, to } = await viewer.page.evaluate(() => window.warpline.state.kernels);
  const cpuMs = await cpuClock(viewer.page);
  for (let length = to - from; length >= 10; length /= 10) {
    const before = await cpuMs();
    const times = await viewer.page.evaluate(timeFrames, { length, frames: FRAMES });
    const cpu = ((await cpuMs()) - before) / FRAMES;
    const spread = `median ${quantile(times, 0.5).toFixed(1)}, mean CPU ${cpu.toFixed(1)}`;
    const what = `Frame, ms (95%), ${rows}, ${length.toExponential(0)} ns`;
    report(what, quantile(times, 0.95), TARGETS.frameMs, spread);
  }
}

const file = process.argv[2];
const browser = await launchBrowser();
try {
  report('File, MB', statSync(file).size / 1e6, TARGETS.megabytes);
  await measureLoads(browser, file);
  const viewer = await Viewer.open(browser, file, SETTINGS);
  console.log(await viewer.text('#subtitle'));
  await measureFrames(viewer, 'as opened');
  await viewer.label('Compute').click();
  await measureFrames(viewer, 'a row a kernel');
} finally {
  await browser.close();
}
