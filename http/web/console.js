// The admin console. Keys, bodies, claims and names come from anybody, so they enter the
// page only through element(), as text.

/**
 * @typedef {object} Feed An element of /api/feeds.
 * @property {string} name
 * @property {string} mode
 * @property {string} state
 * @property {string} broker
 * @property {?string} trouble
 * @property {?string} exchange
 * @property {?string} queue
 * @property {string[]} bind
 * @property {boolean} public
 * @property {number} messages_in
 * @property {number} messages_out
 * @property {number} unbound
 * @property {Record<string, number>} gaps
 * @property {number} history_messages
 * @property {number} history_bytes
 * @property {?number} newest_age_ms
 * @property {{message: string}[]} hints
 *
 * @typedef {{time: number, in: number, out: number}} Sample
 * @typedef {{topics: string[], lag: ?number}} Subscription
 * @typedef {{user: ?string, transport: string, address: string, age_ms: number, subscriptions: Subscription[]}} Session
 * @typedef {{user: ?string, age_ms: number, error: string, message: string}} Refusal
 */

const REFRESH_MS = 1000;
const SAMPLES = 60;
const TAIL_ROWS = 100;
const TEXT_SHOWN = 2000;

// Not relative to the page, whose address may hold a password: fetch refuses those.
const API = new URL('api/', location.origin + location.pathname);

/** @type {Map<string, Sample[]>} */
const samples = new Map();
/** @type {AbortController | undefined} */
let tail;
let shownUser = '';

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
const button = (id) => /** @type {HTMLButtonElement} */ (byId(id));
/** @param {string} form @param {string} name */
const field = (form, name) => /** @type {HTMLInputElement} */ (byId(form).querySelector(`[name=${name}]`));
/** @param {number} value */
const count = (value) => value.toLocaleString('en', { maximumFractionDigits: value < 10 ? 1 : 0 });
/** @param {number[]} values */
const sum = (values) => values.reduce((total, value) => total + value, 0);
/** @param {unknown} error */
const cause = (error) => (error instanceof Error ? error.message : String(error));

/** @param {number} ms */
function duration(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

/** @param {string} tag @param {string} className @param {...(Node | string)} children */
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

/** @param {unknown} value */
function code(value) {
  const text = typeof value === 'string' ? value : JSON.stringify(value);
  return element('code', '', text.length > TEXT_SHOWN ? `${text.slice(0, TEXT_SHOWN)}…` : text);
}

/**
 * Leaves the element alone while the operator selects text in it, or tabs through it.
 * @param {string} id @param {Node[]} nodes
 */
function redraw(id, nodes) {
  const selection = getSelection();
  const selected = selection && !selection.isCollapsed && byId(id).contains(selection.anchorNode);
  if (!selected && !byId(id).querySelector(':focus-visible')) byId(id).replaceChildren(...nodes);
}

/** JSON.parse, but ids past 2^53 keep their digits where the browser can. @param {string} text */
function parse(text) {
  const { rawJSON } = /** @type {{rawJSON?: (source: string) => unknown}} */ (JSON);
  /** @param {string} _ @param {unknown} value @param {any} [context] */
  const keep = (_, value, context) => (typeof value === 'number' && Math.abs(value) >= 2 ** 53 ? rawJSON?.(context.source) : value);
  return JSON.parse(text, rawJSON && keep);
}

/** @param {string} path @param {RequestInit} [options] */
async function call(path, options) {
  const response = await fetch(new URL(path, API), { signal: AbortSignal.timeout(15000), ...options });
  if (!response.ok) throw new Error((await response.json()).message);
  return response;
}

/** @param {Feed} feed @param {'in' | 'out'} way */
function plot(feed, way) {
  const taken = samples.get(feed.name) ?? [];
  const rates = taken.slice(1).map((now, i) => (1000 * Math.max(0, now[way] - taken[i][way])) / (now.time - taken[i].time));
  const top = 1.1 * Math.max(1, ...rates);
  const left = SAMPLES - rates.length;
  const points = rates.map((rate, i) => `L${left + i} ${20 - (20 * rate) / top}`);
  const [svg, path] = ['svg', 'path'].map((tag) => document.createElementNS('http://www.w3.org/2000/svg', tag));
  svg.setAttribute('viewBox', `0 0 ${SAMPLES - 1} 21`);
  svg.setAttribute('preserveAspectRatio', 'none');
  path.setAttribute('d', `M${left} 23${points.join('')}H${SAMPLES + 1}V23`);
  svg.append(path);
  return element('div', `plot ${way}`, element('b', '', count(rates.at(-1) ?? 0)), ` ${way} a second`, svg);
}

/** @param {Feed} feed */
const warnings = (feed) => [
  ...(feed.trouble ? [element('p', 'bad', feed.trouble)] : []),
  ...feed.hints.map(({ message }) => element('p', 'warning', message)),
];

/** @param {Feed} feed */
function drawFeed(feed) {
  const source = feed.queue ? ['queue ', code(feed.queue)] : ['exchange ', code(feed.exchange ?? `harecast.${feed.name}`)];
  const facts = {
    'Messages in': count(feed.messages_in),
    Newest: feed.newest_age_ms === null ? '–' : `${duration(feed.newest_age_ms)} ago`,
    History: `${count(feed.history_messages)} · ${count(feed.history_bytes / 2 ** 20)} MiB`,
    Gaps: count(sum(Object.values(feed.gaps))),
    'Outside bind': count(feed.unbound),
  };
  return element('article', 'card',
    element('h3', '', feed.name,
      element('small', '', `${feed.mode} · ${feed.public ? 'public' : 'private'}`),
      element('span', `badge ${feed.state}`, feed.state)),
    element('p', 'note source', `Broker ${feed.broker}, `, ...source, feed.bind.length ? ' bound with ' : '', ...feed.bind.map(code)),
    element('div', 'plots', plot(feed, 'in'), plot(feed, 'out')),
    element('dl', '', ...Object.entries(facts).map(([name, value]) => element('div', '', element('dt', '', name), element('dd', '', value)))),
    ...warnings(feed));
}

async function showFeeds() {
  /** @type {{version: string, draining: boolean, clients: Record<string, number>, feeds: Feed[]}} */
  const { version, draining, clients, feeds } = await (await call('feeds')).json();
  for (const { name, messages_in, messages_out } of feeds) {
    const sample = { time: performance.now(), in: messages_in, out: messages_out };
    samples.set(name, [...(samples.get(name) ?? []).slice(-SAMPLES), sample]);
  }
  redraw('feeds', feeds.map(drawFeed));
  if (byId('topics').children.length !== feeds.length)
    byId('topics').replaceChildren(...feeds.map(({ name }) => new Option(`${name}/#`)));
  const connected = Object.entries(clients).flatMap(([transport, number]) => (number ? `${count(number)} ${transport}` : []));
  byId('node').replaceChildren(`${connected.join(', ') || 'No clients'} · version ${version}`,
    element('span', `badge ${draining ? 'starting' : 'up'}`, draining ? 'draining' : 'running'));
}

/** @param {?string} user */
function userLink(user) {
  if (user === null) return element('span', 'note', 'anonymous');
  const link = element('button', 'link', user);
  link.dataset.user = user;
  return link;
}

/** @param {string} id @param {(Node | string)[][]} rows */
function drawTable(id, rows) {
  const shown = rows.length ? rows : [[element('span', 'note', 'None')]];
  redraw(id, shown.map((cells) => element('tr', '', ...cells.map((cell) => element('td', '', cell)))));
}

async function showSessions() {
  const user = shownUser;
  /** @type {{total: number, sessions: Session[], refusals: Refusal[]}} */
  const { total, sessions, refusals } = await (await call(`sessions?${new URLSearchParams({ user })}`)).json();
  if (user !== shownUser) return;
  byId('total').textContent = `${count(total)} on this node${total > sessions.length ? `; the first ${sessions.length} are listed` : ''}.`;
  button('disconnect').disabled = !user || !total;
  drawTable('sessions', sessions.map(({ user, transport, address, age_ms, subscriptions }) => [
    userLink(user), transport, address, duration(age_ms),
    element('span', 'source', ...subscriptions.flatMap(({ topics }) => topics.map(code))),
    count(Math.max(0, ...subscriptions.map(({ lag }) => lag ?? 0))),
  ]));
  drawTable('refusals', refusals.map(({ user, age_ms, error, message }) => [userLink(user), `${duration(age_ms)} ago`, code(error), message]));
}

/** @param {string} user */
function chooseUser(user) {
  shownUser = field('who', 'user').value = user;
  field('who', 'user').focus();
  button('disconnect').disabled = true;
  return showSessions();
}

/** @param {boolean | undefined} good @param {string} title @param {...(Node | string)} details */
const finding = (good, title, ...details) =>
  element('div', `finding ${good === undefined ? '' : good ? 'yes' : 'no'}`, element('b', '', title), element('div', '', ...details));

async function explain() {
  const who = field('explain', 'who').value.trim().replace(/^Bearer\s+/i, '');
  const identity = who.startsWith('{') ? { claims: parse(who) } : { token: who || undefined };
  const body = JSON.stringify({ topic: field('explain', 'topic').value.trim(), ...identity });
  const answer = parse(await (await call('explain', { method: 'POST', body })).text());
  const { identity: claims, identity_error: failure, subscribe, publish, feed, last } = answer;
  /** @type {{feed: string, subscribe: string[]}[]} */
  const grants = answer.grants;
  const topics = grants.flatMap((grant) => grant.subscribe.map((pattern) => code(`${grant.feed}/${pattern}`)));
  const silence = answer.unbound ? 'This key matches no pattern of the feed’s bind.' : 'Nothing in the history matches.';
  byId('explanation').replaceChildren(
    finding(failure ? false : claims ? true : undefined, 'Identity', failure?.message ?? (claims ? code(claims) : 'Anonymous')),
    finding(undefined, 'May read', topics.length ? element('span', 'source', ...topics) : 'Nothing'),
    finding(subscribe.allowed, 'Subscribe', ...(subscribe.allowed ? ['Allowed, as ', code(answer.pattern)] : [subscribe.message])),
    finding(publish.allowed || undefined, 'Publish', publish.allowed ? 'Allowed' : publish.message),
    finding(feed?.state === 'up', 'Feed', ...(feed ? [`It is ${feed.state}.`, ...warnings(feed)] : ['There is no such feed.'])),
    feed?.mode === 'work' ? finding(undefined, 'Last message', 'A work feed keeps no history.')
      : finding(Boolean(last), 'Last message', ...(last ? [`${duration(answer.last_age_ms)} ago: `, code(last)] : [silence])),
  );
}

/** @param {{topic?: string, type?: string, data?: unknown}} event */
function drawEvent({ topic, type, data, ...rest }) {
  const more = Object.keys(rest).length ? [code(rest)] : [];
  return element('li', topic ? '' : 'warning', element('time', '', new Date().toLocaleTimeString('en-GB')),
    element('b', '', topic ?? type ?? ''), ...(data === undefined ? [] : [code(data)]), ...more);
}

/** @param {string} topic @param {AbortSignal} signal */
async function readTail(topic, signal) {
  const { body } = await call(`tail?${new URLSearchParams({ topic, recent: '10' })}`, { signal });
  const reader = /** @type {ReadableStream} */ (body).pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = '', total = 0, piece; !(piece = await reader.read()).done; ) {
    const lines = (rest + piece.value).split('\n');
    rest = lines.pop() ?? '';
    const events = lines.flatMap((line) => (line ? parse(line).events : [])).filter(({ type }) => !/ready|heartbeat/.test(type));
    total += events.length;
    byId('events').prepend(...events.slice(-TAIL_ROWS).reverse().map(drawEvent));
    for (const old of [...byId('events').children].slice(TAIL_ROWS)) old.remove();
    byId('tail-state').textContent = `Following ${topic}: ${count(total)} so far.`;
    // On a busy feed this makes the next read a large one, of which only the end is drawn.
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
}

async function toggleTail() {
  if (tail) return tail.abort();
  const { signal } = (tail = new AbortController());
  button('follow').textContent = 'Stop';
  byId('events').replaceChildren();
  const outcome = await readTail(field('tail', 'topic').value.trim(), signal).then(() => 'The node ended the tail.', cause);
  byId('tail-state').textContent = signal.aborted ? 'Stopped.' : outcome;
  button('follow').textContent = 'Follow';
  tail = undefined;
}

async function disconnect() {
  await call(`sessions?${new URLSearchParams({ user: shownUser })}`, { method: 'DELETE' });
  await showSessions();
}

/** Runs `action`, and shows its failure in the element `id`. @param {string} id @param {() => Promise<void>} action */
const reporting = (id, action) => (/** @type {Event} */ event) => {
  event.preventDefault();
  action().catch((error) => byId(id).replaceChildren(element('span', 'bad', cause(error))));
};

async function refresh() {
  try {
    if (!document.hidden) await Promise.all([showFeeds(), showSessions()]);
    document.body.className = '';
  } catch (error) {
    byId('node').replaceChildren(cause(error), element('span', 'badge down', 'no answer'));
    document.body.className = 'stale';
  }
  setTimeout(refresh, REFRESH_MS);
}

byId('explain').onsubmit = reporting('explanation', explain);
byId('tail').onsubmit = reporting('tail-state', toggleTail);
byId('who').onsubmit = reporting('total', () => chooseUser(field('who', 'user').value.trim()));
byId('disconnect').onclick = reporting('total', disconnect);
document.addEventListener('click', (event) => {
  const { user } = /** @type {HTMLElement} */ (event.target).dataset;
  if (user) reporting('total', () => chooseUser(user))(event);
});
refresh();
