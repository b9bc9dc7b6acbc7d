// Tables, and turning their pages.
import { actionButton, byId, element, keyed, onAction, show } from './dom.js';
import { count } from './format.js';

/** @param {?string} user */
export const userLink = (user) => (user === null ? element('span', 'note', 'anonymous') : actionButton('user', user, 'link', user));

/** @param {string} id @param {{key: string, cells: (Node | string)[]}[] | undefined} rows Undefined while they are not known. */
export function drawRows(id, rows) {
  const shown = rows?.length === 0 ? [{ key: '', cells: [element('span', 'note', 'None')] }] : (rows ?? []);
  show(id, ...shown.map(({ key, cells }) => keyed(key, element('tr', '', ...cells.map((cell) => element('td', '', cell))))));
}

export class Pager {
  offset = 0;

  /** @param {string} id @param {number} pageSize @param {() => unknown} reload */
  constructor(id, pageSize, reload) {
    this.id = id;
    this.pageSize = pageSize;
    this.reload = reload;
    onAction(id, (step) => this.#turnTo(this.offset + Number(step) * pageSize));
  }

  /** @param {number} offset */
  #turnTo(offset) {
    this.offset = Math.max(0, offset);
    this.reload();
  }

  /**
   * Goes to the last page if the list has shrunk below this one.
   * @param {number | undefined} total Undefined while it is not known. The buttons then stay, to keep the focus.
   */
  draw(total) {
    const { id, offset, pageSize } = this;
    if (total === undefined) return byId(id).querySelector('span')?.replaceChildren('…');
    if (offset > 0 && offset >= total) return this.#turnTo((Math.ceil(total / pageSize) - 1) * pageSize);
    if (total <= pageSize) return show(id);
    const [previous, next] = [actionButton(id, '-1', 'plain', 'Previous'), actionButton(id, '1', 'plain', 'Next')];
    previous.toggleAttribute('disabled', offset === 0);
    next.toggleAttribute('disabled', offset + pageSize >= total);
    const range = `${count(offset + 1)} to ${count(Math.min(total, offset + pageSize))} of ${count(total)}`;
    show(id, previous, element('span', '', range), next);
  }
}
