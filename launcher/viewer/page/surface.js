const INKS = /** @type {const} */ ([
  'back',
  'band',
  'line',
  'grid',
  'text',
  'faint',
  'accent',
  'wash',
  'busy',
  'veil',
  'danger',
]);

/** A canvas that is drawn on in CSS pixels, sharp on any display, in the theme's colours. */
export class Surface {
  width = 0;
  height = 0;
  /** Device pixels in a CSS pixel. */
  ratio = 1;
  font = '';
  ink = /** @type {Record<typeof INKS[number], string>} */ ({});
  /** @type {Map<string, CanvasPattern | string>} */
  #hatches = new Map();

  /** @param {HTMLElement} canvas */
  constructor(canvas) {
    this.canvas = /** @type {HTMLCanvasElement} */ (canvas);
    this.context = contextOf(this.canvas, { alpha: false });
  }

  /** Follows a change of size or theme. */
  adapt() {
    const { canvas } = this;
    const style = getComputedStyle(canvas);
    for (const name of INKS) {
      this.ink[name] = style.getPropertyValue(`--${name}`).trim();
    }
    this.font = `11px ${style.fontFamily}`;
    this.ratio = devicePixelRatio;
    this.width = Math.max(1, canvas.clientWidth);
    this.height = Math.max(1, canvas.clientHeight);
    canvas.width = Math.round(this.width * this.ratio);
    canvas.height = Math.round(this.height * this.ratio);
    this.context.scale(this.ratio, this.ratio);
    this.context.font = this.font;
    this.context.textRendering = 'optimizeSpeed';
    this.context.textBaseline = 'middle';
  }

  clear() {
    this.fill(this.ink.back, 0, 0, this.width, this.height);
  }

  /**
   * A rectangle, cut to the canvas: at a deep zoom its edges lie too far out to be drawn right.
   * @param {string | CanvasPattern} style
   * @param {number} left
   * @param {number} top
   * @param {number} right
   * @param {number} bottom
   */
  fill(style, left, top, right, bottom) {
    if (right < 0 || left > this.width) return;
    const x = Math.max(left, 0);
    this.context.fillStyle = style;
    this.context.fillRect(x, top, Math.min(right, this.width) - x, bottom - top);
  }

  /**
   * @param {string} style
   * @param {string} text
   * @param {number} x
   * @param {number} y
   */
  write(style, text, x, y) {
    this.context.fillStyle = style;
    this.context.fillText(text, x, y);
  }

  /**
   * Text on a plate, centred on `x` as far as the canvas allows.
   * @param {string} style
   * @param {string} text
   * @param {number} x
   * @param {number} y
   */
  badge(style, text, x, y) {
    const width = this.context.measureText(text).width + 12;
    const left = Math.max(0, Math.min(x - width / 2, this.width - width));
    this.context.fillStyle = style;
    this.context.beginPath();
    this.context.roundRect(left, y - 9, width, 18, 4);
    this.context.fill();
    this.write(this.ink.back, text, left + 6, y + 0.5);
  }

  /** @param {string} color */
  hatch(color) {
    let pattern = this.#hatches.get(color);
    if (!pattern) {
      const tile = Object.assign(document.createElement('canvas'), { width: 8, height: 8 });
      const context = contextOf(tile);
      context.strokeStyle = color;
      context.stroke(new Path2D('M-1 9L9-1M-1 1L1-1M7 9L9 7'));
      pattern = this.context.createPattern(tile, 'repeat') ?? color;
      this.#hatches.set(color, pattern);
    }
    return pattern;
  }
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {CanvasRenderingContext2DSettings} [settings]
 */
export function contextOf(canvas, settings) {
  const context = canvas.getContext('2d', settings);
  if (!context) throw new Error('This browser cannot draw on a canvas');
  return context;
}

/** Places times on a surface. */
export class Scale {
  /**
   * @param {import('./schema.js').Span} span
   * @param {number} width
   */
  constructor({ from, to }, width) {
    this.from = from;
    this.to = to;
    this.perNs = width / (to - from);
  }

  /** @param {number} time */
  x(time) {
    return (time - this.from) * this.perNs;
  }
}
