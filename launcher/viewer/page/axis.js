import { formatDuration, formatTime } from './format.js';

/** @import { Span } from './schema.js' */
/** @import { Scale, Surface } from './surface.js' */

const TICK_SPACING = 90;

/**
 * Round times for the ticks. At a deep zoom they count from `base`, which keeps their labels short.
 * @param {Scale} scale
 */
export function ticksOf({ from, to, perNs }) {
  const least = Math.max(1, TICK_SPACING / perNs);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const baseStep = 1000 ** Math.ceil(Math.log10(to - from) / 3);
  const base = from > 1000 * step ? Math.floor(from / baseStep) * baseStep : 0;
  const times = [];
  for (let tick = Math.max(0, Math.ceil(from / step)); tick * step <= to; tick++) {
    times.push(tick * step);
  }
  return { step, times, base, baseText: base > 0 ? `${formatTime(base, baseStep)} +` : '' };
}

/**
 * @param {Surface} surface
 * @param {Scale} scale
 * @param {Span | undefined} ruler
 */
export function drawAxis(surface, scale, ruler) {
  const { ink, height } = surface;
  const { step, times, base } = ticksOf(scale);
  surface.clear();
  for (const time of times) {
    const x = Math.round(scale.x(time));
    surface.fill(ink.line, x, 5, x + 1, height);
    surface.write(ink.faint, formatTime(time - base, step, scale.to - base), x + 5, height / 2);
  }
  if (!ruler || ruler.to < scale.from || ruler.from > scale.to) return;
  const left = Math.max(0, scale.x(ruler.from));
  const right = Math.min(surface.width, scale.x(ruler.to));
  surface.fill(ink.wash, left, 0, right, height);
  surface.fill(ink.accent, left, height - 2, right, height);
  surface.badge(ink.accent, formatDuration(ruler.to - ruler.from), (left + right) / 2, 11);
}
