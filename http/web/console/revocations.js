// The list of users who are shut out.
import { call } from './api.js';
import { actionButton, byId, paragraph, show } from './dom.js';
import { clock, counted } from './format.js';
import { Pager, drawRows, userLink } from './lists.js';
import { Live } from './live.js';

/** @typedef {{user: string, issued_before: ?number, lost: boolean}} Revocation */

const API_PAGE_SIZE = 200;

const pager = new Pager('revocation-pages', API_PAGE_SIZE, () => revocations.restart());

/** @type {Live<{feed: ?string, usable: boolean, total: number, revocations: Revocation[]}>} */
export const revocations = new Live(() => call('revocations', { offset: pager.offset }));

/** @param {Revocation} revocation */
function row({ user, issued_before, lost }) {
  const extent = issued_before === null ? 'Everything' : `Tokens issued before ${clock(issued_before * 1000)}`;
  const warning = lost ? '. The stream has lost this entry, so a node that starts now lacks it.' : '';
  return { key: user, cells: [userLink(user), extent + warning, actionButton('lift', user, 'link', 'Lift')] };
}

/** @param {NonNullable<typeof revocations.value>} list */
function summary({ feed, usable, total }) {
  if (feed === null) return paragraph('note', 'Nobody can be revoked until the auth section has the setting revocations.');
  if (!usable) return paragraph('bad', 'This node does not have the whole list, so it refuses every identity.');
  return paragraph('note', `This node has ${counted(total, 'user')} on its list.`);
}

revocations.watch(() => {
  const { value, trouble } = revocations;
  show('revocation-state', ...revocations.notice(), ...(value && !trouble ? [summary(value)] : []));
  byId('revoked').hidden = !value?.feed;
  byId('revoked').classList.toggle('old', Boolean(trouble));
  drawRows('revocations', value?.revocations.map(row));
  pager.draw(value?.total);
});
