// What is drawn over the bars: gaps, faults, the ruler, the selection and its arrows.

import { BAR_HEIGHT } from './bars.js';
import { NONE, typeOf } from './events.js';

/** @import { PlacedLane } from './bars.js' */
/** @import { Process } from './schema.js' */
/** @import { State } from './state.js' */
/** @import { Scale, Surface } from './surface.js' */
/** @typedef {{state: State, surface: Surface, scale: Scale, scroll: number}} Frame */

/** A graph launch may have thousands of kernels. */
const MAX_ARROWS = 24;

/**
 * @param {Frame} frame
 * @param {Process} process
 * @param {number} top
 * @param {number} bottom
 */
export function drawGaps({ surface, scale }, { gaps }, top, bottom) {
  const { ink } = surface;
  let drawnTo = -Infinity;
  for (const { from, to, reason } of gaps) {
    const left = Math.max(0, drawnTo, Math.round(scale.x(from)));
    const right = Math.min(surface.width, Math.round(scale.x(to)));
    if (right <= left) continue;
    drawnTo = right;
    surface.fill(surface.hatch(ink.line), left, top, right, bottom);
    if (right - left > 7 * reason.length) {
      surface.badge(ink.faint, reason, (left + right) / 2, top + 13);
    }
  }
}

/**
 * @param {Frame} frame
 * @param {Process} process
 * @param {number} top
 * @param {number} bottom
 */
export function drawFlags({ surface, scale }, { flags }, top, bottom) {
  const shown = flags
    .map(({ time, text }) => ({ x: Math.round(scale.x(time)), text }))
    .filter(({ x }) => x >= 0 && x <= surface.width);
  for (const { x } of shown) surface.fill(surface.ink.danger, x - 1, top, x + 1, bottom);
  shown.forEach(({ x, text }, index) => {
    const crowded = index > 0 && x - shown[index - 1].x < 9 * text.length;
    surface.badge(surface.ink.danger, text, x, top + (crowded ? 33 : 13));
  });
}

/** @param {Frame} frame */
export function drawRuler({ state: { ruler }, surface, scale }) {
  if (!ruler) return;
  const [left, right] = [Math.round(scale.x(ruler.from)), Math.round(scale.x(ruler.to))];
  surface.fill(surface.ink.wash, left, 0, right, surface.height);
  for (const x of [left, right]) surface.fill(surface.ink.accent, x, 0, x + 1, surface.height);
}

/**
 * @param {Frame} frame
 * @param {PlacedLane[]} lanes
 * @param {number} event
 * @param {number} thickness
 */
export function outline({ state: { trace }, surface, scale }, lanes, event, thickness) {
  const left = Math.max(-4, scale.x(trace.start[event]));
  const right = Math.min(surface.width + 4, scale.x(trace.end[event]));
  if (right < left) return;
  const { context } = surface;
  context.strokeStyle = surface.ink.text;
  context.lineWidth = thickness;
  for (const { lane, top } of lanes) {
    if (lane.has(event)) context.strokeRect(left, top, Math.max(1, right - left), BAR_HEIGHT);
  }
}

/**
 * Where an event begins on the canvas, or the folded row that hides it.
 * @param {Frame} frame
 * @param {number} event
 */
function anchorOf({ state: { tree, trace }, surface, scale, scroll }, event) {
  const row = tree.homeOfEvent(event).shownAs;
  const lane = row.lanes.findIndex((it) => it.has(event));
  const y = lane < 0 ? row.top + row.height / 2 : row.laneTop(lane) + BAR_HEIGHT / 2;
  const x = Math.max(-surface.width, Math.min(scale.x(trace.start[event]), 2 * surface.width));
  return { x, y: y - scroll };
}

/**
 * @param {Frame} frame
 * @param {number} source
 * @param {number} target
 */
function drawArrow(frame, source, target) {
  const { context, ink } = frame.surface;
  const [a, b] = [anchorOf(frame, source), anchorOf(frame, target)];
  const bend = Math.min(60, Math.max(24, Math.abs(b.x - a.x) / 2));
  const leave = a.y + Math.sign(b.y - a.y) * (BAR_HEIGHT / 2);
  const curve = new Path2D(
    `M${a.x} ${leave}C${a.x} ${(a.y + b.y) / 2} ${b.x - bend} ${b.y} ${b.x - 6} ${b.y}`,
  );
  const head = new Path2D(`M${b.x} ${b.y}l-8 -4.5v9z`);
  // A halo keeps the arrow visible over bars of any colour.
  context.strokeStyle = ink.back;
  context.lineWidth = 3.5;
  context.stroke(curve);
  context.stroke(head);
  context.strokeStyle = context.fillStyle = ink.text;
  context.lineWidth = 1.5;
  context.stroke(curve);
  context.fill(head);
}

/**
 * The pairs of cause and effect that the selected event is part of.
 * @param {State} state
 * @returns {[number, number][]}
 */
export function arrowsOf({ trace, selected, followers }) {
  if (selected === NONE) return [];
  const step = Math.ceil(followers.length / MAX_ARROWS);
  const linking = followers.filter((_, index) => index % step === 0);
  if (trace.link[selected] !== NONE) linking.push(selected);
  return linking.map((event) =>
    typeOf(trace, event).collective ? [event, trace.link[event]] : [trace.link[event], event],
  );
}

/**
 * @param {Frame} frame
 * @param {PlacedLane[]} lanes
 */
export function drawSelection(frame, lanes) {
  const { selected } = frame.state;
  if (selected === NONE) return;
  outline(frame, lanes, selected, 2);
  for (const [source, target] of arrowsOf(frame.state)) {
    outline(frame, lanes, source === selected ? target : source, 1);
    drawArrow(frame, source, target);
  }
}
