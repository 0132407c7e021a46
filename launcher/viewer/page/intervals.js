/** @import { Span, Trace } from './schema.js' */

/**
 * The first index whose value exceeds `time`. It gallops outwards from a guess: a frame asks for
 * one pixel after another and can guess well, which spares it most trips to main memory.
 * @param {Float64Array} sorted
 * @param {number} time
 */
export function firstAbove(sorted, time, guess = 0) {
  let low = Math.min(guess, sorted.length);
  let high = low;
  for (let step = 1; high < sorted.length && sorted[high] <= time; step *= 2) {
    low = high + 1;
    high = Math.min(high + step, sorted.length);
  }
  for (let step = 1; low > 0 && sorted[low - 1] > time; step *= 2) {
    high = low - 1;
    low = Math.max(low - step, 0);
  }
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] <= time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Ordered intervals that do not overlap, with the time that they fill summed up. */
export class Intervals {
  /**
   * @param {Float64Array} starts
   * @param {Float64Array} ends
   * @param {ArrayLike<number>} [filled] How much of each is busy, if not all.
   */
  constructor(starts, ends, filled) {
    this.starts = starts;
    this.ends = ends;
    const sums = (this.sums = new Float64Array(starts.length + 1));
    for (let i = 0; i < starts.length; i++) {
      sums[i + 1] = sums[i] + (filled ? filled[i] : ends[i] - starts[i]);
    }
  }

  /**
   * The busy time before `time`.
   * @param {number} time
   * @param {number} index Of the first interval that ends after `time`.
   */
  busyBefore(time, index = firstAbove(this.ends, time)) {
    const { starts, ends, sums } = this;
    if (index === starts.length || time <= starts[index]) return sums[index];
    const share = (time - starts[index]) / (ends[index] - starts[index]);
    return sums[index] + share * (sums[index + 1] - sums[index]);
  }

  /** @param {Span} span */
  busyShare({ from, to }) {
    return to > from ? (this.busyBefore(to) - this.busyBefore(from)) / (to - from) : 0;
  }
}

/**
 * The times at which any of the events runs.
 * @param {Trace} trace
 * @param {Uint32Array} events In order of start.
 */
export function unionOf({ start, end }, events) {
  const starts = new Float64Array(events.length);
  const ends = new Float64Array(events.length);
  let last = -1;
  for (let i = 0; i < events.length; i++) {
    const event = events[i];
    if (last < 0 || start[event] > ends[last]) starts[++last] = start[event];
    if (end[event] > ends[last]) ends[last] = end[event];
  }
  return new Intervals(starts.subarray(0, last + 1), ends.subarray(0, last + 1));
}

/**
 * @param {Span} span
 * @param {number[]} busy For each of the equal bins that make up the span.
 */
export function fromBins({ from, to }, busy) {
  const width = (to - from) / busy.length;
  const edges = Float64Array.from({ length: busy.length + 1 }, (_, bin) => from + bin * width);
  return new Intervals(edges.subarray(0, -1), edges.subarray(1), busy);
}
