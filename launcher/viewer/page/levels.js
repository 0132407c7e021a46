// Coarser copies of a lane. Searching a long lane once for each pixel mostly waits for main memory,
// so a frame is painted from the copy that has only a few entries in a pixel.

import { Intervals } from './intervals.js';

const SHORT_ENOUGH = 4096;
const GRAIN_STEP = 4;
/** A level for fewer would save a frame less than it adds to loading. */
const LEAST_MERGED = 12;
const SPACING_SAMPLES = 63;

/** Bars, each of which is one event or stands for several that together fit in the grain. */
export class Level extends Intervals {
  /**
   * @param {Float64Array} starts
   * @param {Float64Array} ends
   * @param {Uint32Array} events
   * @param {Float64Array} [filled]
   * @param {number} grain In nanoseconds. Pixels this wide are coloured as the events would do it.
   */
  constructor(starts, ends, events, filled, grain = 0) {
    super(starts, ends, filled);
    this.events = events;
    this.grain = grain;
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
  const stride = Math.floor((starts.length - LEAST_MERGED) / SPACING_SAMPLES);
  const samples = Float64Array.from(
    { length: SPACING_SAMPLES },
    (_, i) => ends[i * stride + LEAST_MERGED] - starts[i * stride],
  );
  return samples.sort()[SPACING_SAMPLES >> 1];
}

/**
 * @param {Level} fine
 * @param {number} grain
 */
function merged(fine, grain) {
  const { starts, ends, sums } = fine;
  // The room that stays unused is never touched, and so costs nothing.
  const from = new Float64Array(starts.length);
  const to = new Float64Array(starts.length);
  const filled = new Float64Array(starts.length);
  const events = new Uint32Array(starts.length);
  let count = 0;
  for (let first = 0, next = 1; first < starts.length; first = next++, count++) {
    const limit = starts[first] + grain;
    while (next < starts.length && ends[next] <= limit) next++;
    from[count] = starts[first];
    to[count] = ends[next - 1];
    filled[count] = sums[next] - sums[first];
    events[count] = fine.longestAmong(first, next);
  }
  return new Level(
    from.subarray(0, count),
    to.subarray(0, count),
    events.subarray(0, count),
    filled,
    grain,
  );
}

/**
 * The lane and its copies, the coarsest first.
 * @param {Level} lane
 */
export function levelsOf(lane) {
  const levels = [lane];
  while (levels[0].events.length > SHORT_ENOUGH) {
    const fine = levels[0];
    levels.unshift(merged(fine, GRAIN_STEP * fine.grain || Math.max(1, spacingOf(fine))));
  }
  return levels;
}
