// Connections: who is here, what they are subscribed to, and what they were refused.
import { Failure, call } from './api.js';
import { datedPanel } from './dated.js';
import { actionButton, byId, chips, code, element, field, onAction, onSubmit, paragraph, show } from './dom.js';
import { count, counted, duration } from './format.js';
import { Pager, drawRows, userLink } from './lists.js';
import { Live } from './live.js';

/**
 * @typedef {object} Session
 * @property {number} id
 * @property {?string} user
 * @property {string} transport
 * @property {string} address
 * @property {number} age_ms
 * @property {{topics: string[]}[]} subscriptions
 * @property {number} topic_count
 * @property {?number} lag
 *
 * @typedef {{user: ?string, age_ms: number, error: string, message: string}} Refusal
 */

const PAGE_SIZE = 50;
const TOPICS_IN_ROW = 5;

/** Whose connections are listed; empty for everybody's. */
export let shownUser = '';

const pager = new Pager('session-pages', PAGE_SIZE, () => sessions.restart());

/** @type {Live<{total: number, sessions: Session[], refusals: Refusal[]}>} */
export const sessions = new Live(() => call('sessions', { user: shownUser, offset: pager.offset, limit: PAGE_SIZE }));

const presentTopics = datedPanel('all-topics');

/** @param {Session} session */
const topicsOf = (session) => session.subscriptions.flatMap(({ topics }) => topics);

/** @param {Session} session */
function sessionRow(session) {
  const { id, user, transport, address, age_ms, topic_count, lag } = session;
  const all = topic_count > TOPICS_IN_ROW ? [actionButton('topics', String(id), 'link', `All ${count(topic_count)} topics`)] : [];
  const topics = element('div', '', chips(topicsOf(session).slice(0, TOPICS_IN_ROW)), ...all);
  return { key: String(id), cells: [userLink(user), transport, address, duration(age_ms), topics, lag === null ? '–' : count(lag)] };
}

/** @param {Refusal} refusal */
const refusalRow = ({ user, age_ms, error, message }) =>
  ({ key: `${user} ${message}`, cells: [userLink(user), `${duration(age_ms)} ago`, code(error), message] });

/** @param {string} id */
async function askForTopics(id) {
  /** @type {Session | undefined} */
  const session = (await call('sessions', { id })).sessions[0];
  if (!session) throw new Failure('gone', 'That connection has ended.');
  const title = `${session.user ?? 'An anonymous client'} had ${counted(session.topic_count, 'topic')} on ${session.transport}`;
  return { nodes: [element('h3', '', title), chips(topicsOf(session))] };
}

/** @param {string} user */
function chooseUser(user) {
  shownUser = field('who', 'user').value = user;
  pager.offset = 0;
  byId('all-topics').hidden = true;
  sessions.restart();
}

sessions.watch(() => {
  const { value, trouble } = sessions;
  const total = value && !trouble ? [paragraph('note', `${count(value.total)} on this node${shownUser && ` for ${shownUser}`}.`)] : [];
  show('total', ...sessions.notice(), ...total);
  byId('connections').classList.toggle('old', Boolean(trouble));
  drawRows('sessions', value?.sessions.map(sessionRow));
  drawRows('refusals', value?.refusals.map(refusalRow));
  pager.draw(value?.total);
});

onSubmit('who', () => chooseUser(field('who', 'user').value.trim()));
onAction('user', (user) => {
  chooseUser(user);
  field('who', 'user').focus();
});
onAction('topics', async (id) => {
  byId('all-topics').hidden = false;
  await presentTopics(() => askForTopics(id));
  byId('all-topics').scrollIntoView({ block: 'nearest' });
});
