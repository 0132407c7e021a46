// The tabs below the timeline.

import { byId, debounce, element } from './dom.js';
import { formatDuration, formatShare } from './format.js';
import { renderFindings, renderNotices } from './notices.js';
import { Summary } from './summary.js';

/** @import { Span } from './schema.js' */
/** @import { Search } from './search.js' */
/** @import { State } from './state.js' */

/** Summing up waits for a pause, so that it never costs a gesture a frame. */
const PAUSE_MS = 150;
/** More than the margins of a fitted view. */
const NOTABLE_GAPS = 0.06;

/**
 * @param {Span[]} parts
 * @param {Span} span
 */
function shareInside(parts, { from, to }) {
  const inside = parts.map((it) => Math.max(0, Math.min(it.to, to) - Math.max(it.from, from)));
  return inside.reduce((sum, length) => sum + length, 0) / (to - from);
}

/** @param {State} state */
function describeFocus({ trace, tree, focus, ruler }) {
  const span = trace.digest ? trace.span : focus;
  const gpus = tree.gpus.flatMap((row) => row.busy);
  const busy = gpus.reduce((sum, gpu) => sum + gpu.busyShare(span), 0) / gpus.length;
  const scope = trace.digest ? 'Whole trace' : ruler ? 'Measured span' : 'Visible span';
  const length = `${scope}: ${formatDuration(span.to - span.from)}`;
  // Across a gap in the record, the share would pass off what was not seen as idle time.
  const hasGap = trace.processes.some(({ gaps }) => shareInside(gaps, span) > NOTABLE_GAPS);
  return gpus.length > 0 && !hasGap ? `${length} · kernels run ${formatShare(busy)} of it` : length;
}

/**
 * @param {State} state
 * @param {Search} search
 */
export function showPanel(state, search) {
  const { findings, notices } = state.trace;
  const summary = new Summary(state, search, render);
  const tabs = [
    { id: 'gpu', title: 'GPU work', sums: true, body: () => summary.render('gpu') },
    { id: 'calls', title: 'Calls', sums: true, body: () => summary.render('calls') },
    { id: 'ranges', title: 'Ranges', sums: true, body: () => summary.render('ranges') },
    {
      id: 'findings',
      title: 'Findings',
      count: findings.length,
      body: () => renderFindings(state),
    },
    { id: 'notes', title: 'Notes', count: notices.length, body: () => renderNotices(state) },
  ];
  const buttons = tabs.map(({ id, title, count }) => {
    const button = element('button', { role: 'tab', onclick: () => state.openTab(id) }, title);
    if (count) button.append(' ', element('span', { className: 'count' }, `${count}`));
    return button;
  });
  const current = () => tabs.find(({ id }) => id === state.tab) ?? tabs[0];

  function render() {
    const tab = current();
    buttons.forEach((button, i) => button.setAttribute('aria-selected', `${tabs[i] === tab}`));
    byId('focus').textContent = tab.sums ? describeFocus(state) : '';
    byId('tab').replaceChildren(...tab.body());
  }

  byId('tabs').replaceChildren(...buttons);
  state.on(['tab'], render);
  state.on(
    ['view', 'ruler', 'search'],
    debounce(() => current().sums && render(), PAUSE_MS),
  );
  render();
}
