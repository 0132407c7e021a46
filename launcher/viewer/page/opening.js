// Finds the span where the kernels are. A first kernel that runs during start-up, long before the
// others, must not squeeze them into a corner.

import { isGpuWork, isTimedCompute } from './events.js';

/** @import { Digest, Span, Trace } from './schema.js' */

const BINS = 2048;
const CORE_SHARE = 0.9;
/** Work joins the span across a gap of up to this share of it. */
const GAP_SHARE = 0.35;

/**
 * @param {Trace} trace
 * @param {boolean[]} isKernel
 */
function surveyKernels({ count, type, start, end }, isKernel) {
  let [from, to, time, kernels] = [Infinity, -Infinity, 0, 0];
  for (let i = 0; i < count; i++) {
    if (!isKernel[type[i]]) continue;
    if (start[i] < from) from = start[i];
    if (end[i] > to) to = end[i];
    time += end[i] - start[i];
    kernels++;
  }
  return { from, to, time, kernels };
}

/**
 * Bins with the extent of their kernels, weighed half by number and half by time.
 * @param {Trace} trace
 */
function binKernels(trace) {
  const isKernel = trace.types.map(isTimedCompute);
  const all = surveyKernels(trace, isKernel);
  const bins = Array.from({ length: BINS }, () => ({ from: Infinity, to: -Infinity, weight: 0 }));
  const { count, type, start, end } = trace;
  const binsPerNs = BINS / (all.to - all.from + 1);
  for (let i = 0; i < count; i++) {
    if (!isKernel[type[i]]) continue;
    const bin = bins[Math.floor((start[i] - all.from) * binsPerNs)];
    if (start[i] < bin.from) bin.from = start[i];
    if (end[i] > bin.to) bin.to = end[i];
    bin.weight += (0.5 * (end[i] - start[i] + 1)) / (all.time + all.kernels) + 0.5 / all.kernels;
  }
  return bins.filter((bin) => bin.weight > 0);
}

/**
 * The shortest run of bins with most of the weight, and whatever lies close to it.
 * @param {(Span & {weight: number})[]} bins
 * @returns {Span}
 */
function densestRun(bins) {
  let [first, last] = [0, bins.length - 1];
  for (let low = 0, high = 0, weight = 0; high < bins.length; high++) {
    weight += bins[high].weight;
    while (weight - bins[low].weight >= CORE_SHARE) weight -= bins[low++].weight;
    const shorter = bins[high].to - bins[low].from < bins[last].to - bins[first].from;
    if (weight >= CORE_SHARE && shorter) [first, last] = [low, high];
  }
  let to = bins.slice(first, last + 1).reduce((end, bin) => Math.max(end, bin.to), -Infinity);
  let { from } = bins[first];
  for (const bin of bins.slice(last + 1)) {
    if (bin.from - to <= GAP_SHARE * (to - from)) to = Math.max(to, bin.to);
  }
  for (const bin of bins.slice(0, first).reverse()) {
    if (from - bin.to <= GAP_SHARE * (to - from)) from = bin.from;
  }
  return { from, to };
}

/**
 * Adds the copies and launches that lie close to the kernels.
 * @param {Trace} trace
 * @param {Span} core
 */
function withNeighbours({ types, count, type, start, end }, core) {
  const belongs = types.map((it) => (isGpuWork(it) && !it.untimed) || it.purpose === 'launch');
  const reach = GAP_SHARE * (core.to - core.from);
  let { from, to } = core;
  for (let i = 0; i < count; i++) {
    if (!belongs[type[i]] || start[i] < core.from - reach || end[i] > core.to + reach) continue;
    if (start[i] < from) from = start[i];
    if (end[i] > to) to = end[i];
  }
  return { from, to };
}

/**
 * The same from the overview, for a trace whose events were left out.
 * @param {Trace} trace
 * @param {Digest} digest
 */
function binBusyTime({ processes }, { span, eventsPerBin }) {
  const width = (span.to - span.from) / eventsPerBin.length;
  const curves = processes.flatMap(({ devices }) => Object.values(devices).map((it) => it.busy));
  const times = eventsPerBin.map((_, bin) => curves.reduce((sum, it) => sum + (it?.[bin] ?? 0), 0));
  const total = times.reduce((sum, time) => sum + time, 0);
  return times
    .map((time, bin) => {
      const from = span.from + bin * width;
      return { from, to: from + width, weight: time / total };
    })
    .filter((bin) => bin.weight > 0);
}

/**
 * @param {Trace} trace
 * @returns {Span}
 */
export function kernelSpan(trace) {
  const bins = trace.digest ? binBusyTime(trace, trace.digest) : binKernels(trace);
  return bins.length > 0 ? withNeighbours(trace, densestRun(bins)) : trace.span;
}
