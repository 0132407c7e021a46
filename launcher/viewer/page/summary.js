// The sortable table of what ran in the measured span, or else in the visible one.

import { element, linkButton } from './dom.js';
import { formatCount, formatDuration, formatShare } from './format.js';
import { cssColor } from './palette.js';
import { totalsOf } from './totals.js';

/** @import { Group, Total } from './schema.js' */
/** @import { Search } from './search.js' */
/** @import { State } from './state.js' */
/** @typedef {{title: string, of: (total: Total) => number, format: (n: number) => string}} Column */

const FIRST_ROWS = 100;
/** @type {Column[]} */
const COLUMNS = [
  { title: 'Time', of: (total) => total.time, format: formatDuration },
  { title: 'Count', of: (total) => total.count, format: formatCount },
  { title: 'Mean', of: (total) => total.whole / total.count, format: formatDuration },
  { title: 'Min', of: (total) => total.min, format: formatDuration },
  { title: 'Max', of: (total) => total.max, format: formatDuration },
];
/** @type {Column} */
const GPU_TIME = { title: 'GPU time', of: (total) => total.gpuTime ?? 0, format: formatDuration };

export class Summary {
  sortedBy = 'Time';
  descending = true;
  limit = FIRST_ROWS;

  /**
   * @param {State} state
   * @param {Search} search
   * @param {() => void} refresh
   */
  constructor(state, search, refresh) {
    this.state = state;
    this.search = search;
    this.refresh = refresh;
  }

  /** @param {Group} group */
  render(group) {
    const { trace, focus } = this.state;
    const totals = trace.digest ? trace.digest.totals[group] : totalsOf(trace, group, focus);
    if (totals.length === 0) return [element('p', { className: 'empty' }, 'Nothing in this span.')];
    const sum = totals.reduce((time, total) => time + total.time, 0);
    /** @type {Column[]} */
    const columns = [{ title: 'Share', of: ({ time }) => time / sum, format: formatShare }];
    // Ranges nest, so their sum is no whole to take a share of.
    if (group === 'ranges') columns.splice(0, 1, ...(trace.digest ? [] : [GPU_TIME]));
    columns.push(...COLUMNS);
    this.#sort(totals, columns);
    const headings = ['Name', ...columns.map(({ title }) => title)].map((it) => this.#heading(it));
    const rows = totals.slice(0, this.limit).map((total) => this.#row(total, columns, sum));
    const table = element(
      'table',
      {},
      element('thead', {}, element('tr', {}, ...headings)),
      element('tbody', {}, ...rows),
    );
    if (rows.length === totals.length) return [table];
    const more = linkButton(`Show more of ${formatCount(totals.length)} names`, () => {
      this.limit *= 4;
      this.refresh();
    });
    return [table, element('p', { className: 'empty' }, more)];
  }

  /**
   * @param {Total[]} totals
   * @param {Column[]} columns
   */
  #sort(totals, columns) {
    const { names } = this.state.trace;
    const { of } = columns.find(({ title }) => title === this.sortedBy) ?? COLUMNS[0];
    totals.sort(
      this.sortedBy === 'Name'
        ? (a, b) => names[a.name].short.localeCompare(names[b.name].short)
        : (a, b) => of(a) - of(b),
    );
    if (this.descending) totals.reverse();
  }

  /** @param {string} title */
  #heading(title) {
    const onclick = () => {
      this.descending = title === this.sortedBy ? !this.descending : title !== 'Name';
      this.sortedBy = title;
      this.refresh();
    };
    const heading = element('th', {}, element('button', { onclick }, title));
    if (title === this.sortedBy) {
      heading.setAttribute('aria-sort', this.descending ? 'descending' : 'ascending');
    }
    return heading;
  }

  /**
   * @param {Total} total
   * @param {Column[]} columns
   * @param {number} sum
   */
  #row(total, columns, sum) {
    const { trace, palette } = this.state;
    const { short, full } = trace.names[total.name];
    const row = element(
      'tr',
      {},
      element('td', { title: full }, short),
      ...columns.map(({ of, format }) => element('td', {}, format(of(total)))),
    );
    row.style.setProperty('--share', formatShare(total.time / sum));
    const color = palette.byName.get(total.name);
    if (color !== undefined) row.style.setProperty('--swatch', cssColor(color));
    if (trace.digest) return row;
    const query = `"${full}"`;
    row.classList.add('findable');
    row.classList.toggle('found', this.state.query === query);
    row.onclick = () => this.search.find(this.state.query === query ? '' : query);
    return row;
  }
}
