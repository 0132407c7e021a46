// Coarser copies of a lane. Searching a long lane once for each pixel mostly waits for main memory,
// so a frame is painted from the copy that has only a few entries in a pixel.

import { Intervals } from './intervals.js';

const SHORT_ENOUGH = 4096;
const GRAIN_STEP = 3;
const SPACING_SAMPLES = 63;

/** Bars, each of which is one event or stands for several that together fit in the grain. */
export class Level extends Intervals {
  /** In nanoseconds. On pixels at least this wide, it colours the same ones as its events would. */
  grain = 0;

  /**
   * @param {Float64Array} starts
   * @param {Float64Array} ends
   * @param {Uint32Array} events
   * @param {Float64Array} [filled]
   */
  constructor(starts, ends, events, filled) {
    super(starts, ends, filled);
    this.events = events;
  }

  /**
   * The longest event from one index up to another; the first one if there is none between.
   * @param {number} first
   * @param {number} last
   */
  longestAmong(first, last) {
    const { sums } = this;
    let best = first;
    for (let i = first + 1; i < last; i++) {
      if (sums[i + 1] - sums[i] > sums[best + 1] - sums[best]) best = i;
    }
    return this.events[best];
  }
}

/**
 * The median time in which a few bars go by. A mean would count the idle stretches.
 * @param {Level} level
 */
function spacingOf({ starts, ends }) {
  const stride = Math.floor((starts.length - GRAIN_STEP) / SPACING_SAMPLES);
  const samples = Float64Array.from(
    { length: SPACING_SAMPLES },
    (_, i) => ends[i * stride + GRAIN_STEP] - starts[i * stride],
  );
  return samples.sort()[SPACING_SAMPLES >> 1];
}

/**
 * @param {Level} fine
 * @param {number} grain
 */
function merged(fine, grain) {
  const { starts, ends, sums } = fine;
  const firsts = new Uint32Array(starts.length + 1);
  let count = 0;
  for (let i = 1; i < starts.length; i++) {
    if (ends[i] - starts[firsts[count]] > grain) firsts[++count] = i;
  }
  firsts[++count] = starts.length;
  const [from, to, filled] = [0, 0, 0].map(() => new Float64Array(count));
  const events = new Uint32Array(count);
  for (let i = 0; i < count; i++) {
    from[i] = starts[firsts[i]];
    to[i] = ends[firsts[i + 1] - 1];
    filled[i] = sums[firsts[i + 1]] - sums[firsts[i]];
    events[i] = fine.longestAmong(firsts[i], firsts[i + 1]);
  }
  return Object.assign(new Level(from, to, events, filled), { grain });
}

/**
 * The lane and its copies, the coarsest first.
 * @param {Level} lane
 */
export function levelsOf(lane) {
  const levels = [lane];
  while (levels[0].events.length > SHORT_ENOUGH) {
    const fine = levels[0];
    levels.unshift(merged(fine, Math.max(1, GRAIN_STEP * fine.grain, spacingOf(fine))));
  }
  return levels;
}
