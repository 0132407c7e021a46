// The header's buttons, the theme, and the dividers between the page's parts.

import { byId, followDrag } from './dom.js';

/** @import { State } from './state.js' */

const { documentElement: root } = document;

/** @param {State} state */
function offerThemes(state) {
  const system = matchMedia('(prefers-color-scheme: dark)');
  system.addEventListener('change', () => state.announce('look'));
  byId('theme').onclick = () => {
    const dark = root.dataset.theme ? root.dataset.theme === 'dark' : system.matches;
    root.dataset.theme = dark ? 'light' : 'dark';
    state.announce('look');
  };
}

/**
 * @param {string} id
 * @param {string} property The CSS variable that holds the size.
 * @param {(event: PointerEvent) => number} sizeAt
 */
function offerDivider(id, property, sizeAt) {
  byId(id).addEventListener('pointerdown', (down) => {
    down.preventDefault();
    followDrag(down, (event) => root.style.setProperty(property, `${sizeAt(event)}px`));
  });
}

/** @param {State} state */
export function showChrome(state) {
  const { title, subtitle, span } = state.trace;
  document.title = `${title} · Warpline`;
  byId('title').textContent = title;
  byId('subtitle').textContent = subtitle;
  byId('fit-kernels').onclick = () => state.view.fit(state.kernels);
  byId('fit-all').onclick = () => state.view.fit(span);
  const help = /** @type {HTMLDialogElement} */ (byId('help'));
  byId('help-button').onclick = () => help.showModal();
  help.onclick = () => help.close();
  offerThemes(state);
  offerDivider('panel-divider', '--panel', ({ clientY }) =>
    Math.max(32, Math.min(innerHeight - clientY, innerHeight - 220)),
  );
  offerDivider('label-divider', '--gutter', ({ clientX }) =>
    Math.max(100, Math.min(clientX, innerWidth - 200)),
  );
}
