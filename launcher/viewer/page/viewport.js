/** @import { Span } from './schema.js' */

/** At this width, every nanosecond has a tick of its own. */
const NARROWEST_NS = 8;
const MARGIN = 0.03;
const GLIDE_MS = 220;

/** The visible span of time. */
export class Viewport {
  #glide = 0;

  /**
   * @param {Span} whole
   * @param {() => void} changed
   */
  constructor(whole, changed) {
    const margin = Math.max(NARROWEST_NS, MARGIN * (whole.to - whole.from));
    this.bounds = { from: whole.from - margin, to: whole.to + margin };
    this.from = this.bounds.from;
    this.to = this.bounds.to;
    this.changed = changed;
  }

  get length() {
    return this.to - this.from;
  }

  /** @param {number} share Of the width, from the left. */
  timeAt(share) {
    return this.from + share * this.length;
  }

  /** @param {number} length */
  #allowed(length) {
    return Math.min(Math.max(length, NARROWEST_NS), this.bounds.to - this.bounds.from);
  }

  /** @param {Span} span */
  #place({ from, to }) {
    const length = this.#allowed(to - from);
    const wanted = length === to - from ? from : (from + to - length) / 2;
    this.from = Math.max(this.bounds.from, Math.min(wanted, this.bounds.to - length));
    this.to = this.from + length;
    this.changed();
  }

  /** @param {Span} span */
  show(span) {
    cancelAnimationFrame(this.#glide);
    this.#place(span);
  }

  /** @param {number} share Of the width. */
  pan(share) {
    this.show({ from: this.timeAt(share), to: this.timeAt(1 + share) });
  }

  /**
   * @param {number} factor Above 1 zooms out.
   * @param {number} share Of the width: the point that stays where it is.
   */
  zoom(factor, share) {
    const length = this.#allowed(this.length * factor);
    const from = this.timeAt(share) - share * length;
    this.show({ from, to: from + length });
  }

  /**
   * Shows the span with a margin, gliding there so that the eye can follow.
   * @param {Span} span
   */
  fit({ from, to }, { margin = MARGIN, glide = true } = {}) {
    const length = this.#allowed((to - from) * (1 + 2 * margin));
    const middle = (from + to) / 2;
    const goal = { from: middle - length / 2, to: middle + length / 2 };
    if (!glide || matchMedia('(prefers-reduced-motion: reduce)').matches) return this.show(goal);
    const origin = { from: this.from, to: this.to };
    const ratio = length / this.length;
    const began = performance.now();
    const step = () => {
      const progress = Math.min(1, (performance.now() - began) / GLIDE_MS);
      if (progress === 1) return this.#place(goal);
      const eased = progress * (2 - progress);
      // The width changes by a steady factor, which is what looks like a steady zoom.
      const way = Math.abs(ratio - 1) < 0.01 ? eased : (ratio ** eased - 1) / (ratio - 1);
      this.#place({
        from: origin.from + way * (goal.from - origin.from),
        to: origin.to + way * (goal.to - origin.to),
      });
      this.#glide = requestAnimationFrame(step);
    };
    cancelAnimationFrame(this.#glide);
    step();
  }
}
