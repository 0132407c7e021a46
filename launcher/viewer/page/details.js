import { byId, element, linkButton } from './dom.js';
import { NONE, nameOf, typeOf } from './events.js';
import { collectiveFacts, factsOf } from './facts.js';
import { formatCount, formatDuration } from './format.js';
import { cssColor } from './palette.js';

/** @import { Kind } from './schema.js' */
/** @import { State } from './state.js' */
/** @typedef {[string, Node | string]} Line */

const LISTED_FOLLOWERS = 6;

/**
 * @param {State} state
 * @param {number} event
 */
function linkTo(state, event) {
  const { trace } = state;
  const duration = formatDuration(trace.end[event] - trace.start[event]);
  const text = `${nameOf(trace, event).short} · ${typeOf(trace, event).untimed ? 'untimed' : duration}`;
  return linkButton(text, () => state.goTo(event));
}

/**
 * @param {State} state
 * @returns {Generator<Line>}
 */
function* relatedLines(state) {
  const { trace, selected, followers } = state;
  /** @type {Partial<Record<Kind, string>>} */
  const linkLabels = { projection: 'On the host', collective: 'Kernel' };
  /** @type {Partial<Record<Kind, string>>} */
  const followerLabels = { projection: 'On the GPU', collective: 'NCCL' };
  if (trace.link[selected] !== NONE) {
    const label = linkLabels[typeOf(trace, selected).kind] ?? 'Launched by';
    yield [label, linkTo(state, trace.link[selected])];
  }
  for (const event of followers.slice(0, LISTED_FOLLOWERS)) {
    const { kind, collective } = typeOf(trace, event);
    yield [followerLabels[kind] ?? 'Launched', linkTo(state, event)];
    if (collective) yield* collectiveFacts(collective, trace.value[event]);
  }
  if (followers.length > LISTED_FOLLOWERS) {
    yield ['', `and ${formatCount(followers.length - LISTED_FOLLOWERS)} more`];
  }
}

/** @param {State} state */
function placeOf({ tree, selected }) {
  const labels = [];
  for (let row = tree.homeOfEvent(selected); row.parent; row = row.parent)
    labels.unshift(row.label);
  return labels.slice(tree.processes.length > 1 ? 0 : 1).join(' › ');
}

/** @param {State} state */
function describe(state) {
  const { trace, selected, palette } = state;
  const { short, full } = nameOf(trace, selected);
  const heading = element('h2', {}, short);
  heading.style.setProperty('--swatch', cssColor(palette.byType[trace.type[selected]]));
  /** @type {Line[]} */
  const lines = [...factsOf(trace, selected), ...relatedLines(state)];
  if (full !== short) lines.push(['Full name', element('code', {}, full)]);
  const list = lines.flatMap(([label, text]) => [
    element('dt', {}, label),
    element('dd', {}, text),
  ]);
  return [
    heading,
    element('p', { className: 'place' }, placeOf(state)),
    element('dl', {}, ...list),
  ];
}

/** @param {State} state */
export function showDetails(state) {
  const pane = byId('details');
  const hints = [...pane.childNodes];
  state.on(['selection'], () => {
    pane.replaceChildren(...(state.selected === NONE ? hints : describe(state)));
  });
}
