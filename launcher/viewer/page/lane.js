import { NONE } from './events.js';
import { firstAbove } from './intervals.js';
import { Level, levelsOf } from './levels.js';

/** @import { Trace } from './schema.js' */

/** One line of bars. */
export class Lane extends Level {
  /** @type {Level[] | undefined} */
  #levels;
  /** @type {WeakMap<Uint8Array, Lane>} */
  #subsets = new WeakMap();

  /**
   * @param {Trace} trace
   * @param {Uint32Array} events In order of start. One that overlaps the next is drawn up to it.
   */
  constructor(trace, events) {
    const { start, end } = trace;
    const starts = new Float64Array(events.length);
    const ends = new Float64Array(events.length);
    let next = Infinity;
    for (let i = events.length - 1; i >= 0; i--) {
      ends[i] = Math.min(end[events[i]], next);
      next = starts[i] = start[events[i]];
    }
    super(starts, ends, events);
    this.trace = trace;
  }

  /** @param {number} event */
  has(event) {
    const time = this.trace.start[event];
    for (let i = firstAbove(this.starts, time) - 1; i >= 0 && this.starts[i] === time; i--) {
      if (this.events[i] === event) return true;
    }
    return false;
  }

  /**
   * The event at `time`, or else the nearest one within `slack`.
   * @param {number} time
   * @param {number} slack
   */
  eventNear(time, slack) {
    const index = firstAbove(this.ends, time);
    const ahead = index < this.events.length ? this.starts[index] - time : Infinity;
    const behind = index > 0 ? time - this.ends[index - 1] : Infinity;
    if (Math.min(ahead, behind) > slack) return NONE;
    return this.events[ahead <= behind ? index : index - 1];
  }

  /** @param {number} perPixel Nanoseconds. */
  levelFor(perPixel) {
    this.#levels ??= levelsOf(this);
    return this.#levels.find(({ grain }) => grain <= perPixel) ?? this;
  }

  /** @param {Uint8Array} wanted By event type. */
  only(wanted) {
    let subset = this.#subsets.get(wanted);
    if (!subset) {
      const { events, trace } = this;
      const kept = new Uint32Array(events.length);
      let count = 0;
      for (let i = 0; i < events.length; i++) {
        if (wanted[trace.type[events[i]]]) kept[count++] = events[i];
      }
      subset = count === events.length ? this : new Lane(trace, kept.slice(0, count));
      this.#subsets.set(wanted, subset);
    }
    return subset;
  }
}

/**
 * Puts each event in the first lane that is free, which also stacks nested ranges by depth.
 * @param {Trace} trace
 * @param {Uint32Array} events In order of start, longer ones first.
 * @param {number} maxLanes
 */
export function packLanes(trace, events, maxLanes) {
  const { start, end } = trace;
  const freeAt = new Float64Array(maxLanes);
  const sizes = new Uint32Array(maxLanes);
  const laneOf = new Uint8Array(events.length);
  for (let i = 0; i < events.length; i++) {
    let lane = 0;
    while (lane < maxLanes - 1 && freeAt[lane] > start[events[i]]) lane++;
    freeAt[lane] = end[events[i]];
    laneOf[i] = lane;
    sizes[lane]++;
  }
  if (sizes[0] === events.length) return [new Lane(trace, events)];
  const lists = Array.from(sizes, (size) => new Uint32Array(size));
  for (let i = events.length - 1; i >= 0; i--) lists[laneOf[i]][--sizes[laneOf[i]]] = events[i];
  return lists.filter((list) => list.length > 0).map((list) => new Lane(trace, list));
}
