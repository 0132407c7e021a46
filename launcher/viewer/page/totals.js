import { NONE, isGpuWork } from './events.js';

/** @import { EventType, Group, Span, Total, Trace } from './schema.js' */

/** @type {Record<Group, (type: EventType) => boolean>} */
const MEMBERS = {
  gpu: (type) => isGpuWork(type) && !type.untimed,
  calls: ({ kind }) => kind === 'call',
  ranges: ({ kind }) => kind === 'range' || kind === 'projection',
};

/**
 * Sums up, by name, the events of a group that overlap the span.
 * @param {Trace} trace
 * @param {Group} group
 * @param {Span} span
 * @returns {Total[]}
 */
export function totalsOf(trace, group, { from, to }) {
  const { types, type, start, end, value, link } = trace;
  const nameOfType = Int32Array.from(types, (it) => (MEMBERS[group](it) ? it.name : NONE));
  const projected = types.map(({ kind }) => kind === 'projection');
  const [count, time, whole, min, max, gpuTime] = [0, 0, 0, Infinity, 0, 0].map((initial) =>
    new Float64Array(trace.names.length).fill(initial),
  );
  for (let i = 0; i < trace.count; i++) {
    const name = nameOfType[type[i]];
    if (name === NONE) continue;
    // A range's GPU time belongs to it even where the GPU ran behind, outside the span.
    const event = projected[type[i]] ? link[i] : i;
    if (end[event] <= from || start[event] >= to) continue;
    if (event !== i) {
      gpuTime[name] += value[i];
      continue;
    }
    const duration = end[i] - start[i];
    const folded = group === 'calls' ? value[i] + 1 : 1;
    count[name] += folded;
    time[name] += Math.min(end[i], to) - Math.max(start[i], from);
    whole[name] += duration;
    min[name] = Math.min(min[name], duration / folded);
    max[name] = Math.max(max[name], duration / folded);
  }
  return [...count.keys()]
    .filter((name) => count[name] > 0)
    .map((name) => ({
      name,
      count: count[name],
      time: time[name],
      whole: whole[name],
      min: min[name],
      max: max[name],
      gpuTime: gpuTime[name],
    }));
}
