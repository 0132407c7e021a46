import { firstAbove } from './intervals.js';

/** @import { Intervals } from './intervals.js' */
/** @import { Span } from './schema.js' */
/** @import { Surface } from './surface.js' */

/**
 * For each of `columns` equal parts of the span, the share of it in which the GPUs were busy.
 * @param {Intervals[]} gpus
 * @param {Span} span
 * @param {number} columns
 */
export function utilisation(gpus, { from, to }, columns) {
  const shares = new Float32Array(columns);
  const perColumn = (to - from) / columns;
  for (const gpu of gpus) {
    let index = firstAbove(gpu.ends, from);
    let before = gpu.busyBefore(from, index);
    for (let x = 0, stride = 0; x < columns; x++) {
      const edge = from + (x + 1) * perColumn;
      const next = firstAbove(gpu.ends, edge, index + stride);
      stride = next - index;
      index = next;
      const busy = gpu.busyBefore(edge, index);
      shares[x] += (busy - before) / perColumn / gpus.length;
      before = busy;
    }
  }
  return shares;
}

/**
 * @param {Surface} surface
 * @param {Float32Array} shares One for each CSS pixel.
 * @param {number} top
 * @param {number} bottom
 */
export function drawCurve({ context, ink }, shares, top, bottom) {
  /** @param {number} x */
  const heightAt = (x) => (shares[x] > 0 ? Math.max(1, Math.round(shares[x] * (bottom - top))) : 0);
  context.fillStyle = ink.busy;
  for (let left = 0, right = 0; left < shares.length; left = right) {
    const height = heightAt(left);
    while (right < shares.length && heightAt(right) === height) right++;
    if (height > 0) context.fillRect(left, bottom - height, right - left, height);
  }
}
