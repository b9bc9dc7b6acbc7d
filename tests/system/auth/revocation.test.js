// Shutting a user out of every node by one message, and what keeps that safe when the broker fails.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { CONNECTION_TYPES, openPeer, openSession } from '../lib/bayeux.js';
import {
  STREAMING, TRANSPORTS, freshVhost, openSocket, publicFeed, query, refusal, request, runHarecast, startBridge, startRelay, subscribe, until, within,
} from '../lib/index.js';
import { openPlainEvents, openPlainSocket } from '../lib/plain.js';
import { KIB, blurt, get, metric } from '../lib/rude.js';
import { SOCKJS_TRANSPORTS, openEventBus, openSockJS } from '../lib/sockjs.js';
import { connectStomp } from '../lib/stomp.js';
import { readStream, remakeStream, rollStream, streamOf } from '../lib/streams.js';
import { authSection, bearer, makeToken, secondsFromNow, startSite, tempFile, tokenFor } from '../lib/tokens.js';

const ORDERS = 'feed "orders" { mode = "stream" exchange = "orders" bind = "#" allow { subscribe = "#" publish = "#" } }';
const revokedFeed = (more = '') => `feed "revoked" { mode = "stream" exchange = "revoked" bind = "#" last_value = true ${more} }`;
const makeVhost = (t) => freshVhost(t, 'orders', 'revoked');

function configFor(t, { auth = '', feed = revokedFeed(), more = '' } = {}) {
  return [`admin_token_file = "${tempFile(t, 'admin')}"`, authSection(t, `revocations = "revoked" ${auth}`), ORDERS, feed, more].join('\n');
}

/** A node whose broker can be taken away: away() and back(). */
async function startBehindRelay(t, vhost, config) {
  const relay = await startRelay(t, vhost.broker.port);
  const node = await startBridge(t, config, { vhost: { url: vhost.urlVia(relay.port) } });
  const away = () => {
    relay.targetPort = null;
    relay.cut();
    return until(async () => (await request(node.admin, '/readyz?feed=revoked')).status === 503);
  };
  return Object.assign(node, { away, back: () => (relay.targetPort = vhost.broker.port) });
}

const admin = (node, method, parameters = {}) => request(node.admin, `/api/revocations?${query(parameters)}`, { method, headers: bearer('admin') });
const listed = async (node) => (await admin(node, 'GET')).json.revocations;
const poll = (node, token) => node.request('/poll?topic=orders&wait=0', { headers: bearer(token) });
const statusOf = async (node, sub) => (await poll(node, tokenFor(sub))).status;
const becomes = (nodes, sub, status) => Promise.all([nodes].flat().map((node) => until(async () => (await statusOf(node, sub)) === status, `${status} for ${sub}`)));

async function revoke(node, ...args) {
  const { code, output } = await runHarecast(['revoke', '-c', node.file, ...args]);
  assert.equal(code, 0, output);
  return output;
}

/** The error with which a native subscription ends. A poller that is between two polls is refused. */
const endOf = (reader) => reader.next('closed').then(({ error }) => error, (error) => error.error ?? Promise.reject(error));

function takeFirst(items, accepts) {
  const index = items.findIndex(accepts);
  return index >= 0 && items.splice(index, 1)[0];
}

/** For each transport and protocol: subscribes, and gives {message(), ended()}. */
const READERS = {
  ...Object.fromEntries(TRANSPORTS.map((transport) => [transport, async (t, node, token) => {
    const reader = await subscribe(t, node, transport, { topic: 'orders' }, { token });
    await reader.ready();
    return { message: async () => (await reader.message()).data, ended: () => endOf(reader) };
  }])),
  ...Object.fromEntries(CONNECTION_TYPES.map((type) => [`Bayeux by ${type}`, async (t, node, token) => {
    const peer = await openSession(t, node, type, { ext: { token }, channels: '/orders/**' });
    const ended = async () => (await until(async () => (await peer.connect()).error)).match(/^403/) && 'forbidden';
    return { message: async () => (await peer.data(1))[0], ended };
  }])),
  ...Object.fromEntries(SOCKJS_TRANSPORTS.map((transport) => [`STOMP by SockJS's ${transport}`, async (t, node, token) => {
    const session = await openSockJS(t, node, '/stomp', transport);
    session.send(`CONNECT\naccept-version:1.2\npasscode:${token}\n\n\0`, 'SUBSCRIBE\nid:1\ndestination:/exchange/orders/#\nreceipt:r\n\n\0');
    assert.match((await session.next()) + (await session.next()), /^CONNECTED.*RECEIPT/s);
    return { message: async () => Number((await session.next()).match(/\n\n(\d+)/)[1]), ended: async () => (await session.next()).match(/^ERROR\nerror:(.*)/)[1] };
  }])),
  ...Object.fromEntries(SOCKJS_TRANSPORTS.map((transport) => [`Vert.x by ${transport}`, async (t, node, token) => {
    const bus = await openEventBus(t, node, transport, { headers: bearer(token) });
    bus.send({ type: 'register', address: 'orders.k', headers: { cursor: '' } });
    assert.equal((await bus.next()).event, 'ready');
    return { message: async () => (await bus.next()).body, ended: async () => (await bus.next()).error };
  }])),
  async 'plain events'(t, node, token) {
    const { events } = await openPlainEvents(t, node, { topic: 'orders', format: 'data' }, bearer(token));
    const next = (name) => until(() => takeFirst(events, ({ event = 'message' }) => event === name));
    return { message: async () => Number((await next('message')).data), ended: async () => JSON.parse((await next('harecast:closed')).data).error };
  },
  async 'a plain socket'(t, node, token) {
    const { messages, closed } = await openPlainSocket(t, node, { topic: 'orders', format: 'data' }, bearer(token));
    return { message: async () => Number(await until(() => messages.shift())), ended: async () => (await closed())[1].match(/^\w+/)[0] };
  },
  async STOMP(t, node, token) {
    const stomp = await connectStomp(t, node, { connectHeaders: { passcode: token } });
    const messages = await stomp.listen('/exchange/orders/#');
    return { message: async () => Number((await messages.next()).body), ended: async () => (await stomp.errors.next()).headers.error };
  },
};

const readEverywhere = (t, nodes, sub) =>
  Promise.all(nodes.flatMap((node) => Object.entries(READERS).map(async ([name, open]) => ({ name, ...(await open(t, node, tokenFor(sub))) }))));

async function assertAll(readers, what, expected) {
  await Promise.all(readers.map(async (reader) => assert.equal(await reader[what](), expected, reader.name)));
}

/** No way in is open to this user: neither to subscribe nor to publish. */
async function assertRefused(t, node, sub, error) {
  const token = tokenFor(sub);
  const status = { forbidden: 403, unavailable: 503 }[error];
  // An EventSource gives up at a 503, so /events tells it to retry instead.
  const transports = TRANSPORTS.filter((transport) => transport !== 'sse' || status !== 503);
  assert.doesNotMatch((await node.request('/events?topic=orders', { headers: bearer(token) })).text, /ready/);
  for (const transport of transports) assert.equal((await refusal(t, node, transport, { topic: 'orders' }, { token })).error, error, transport);
  for (const path of ['/publish', '/request']) assert.equal((await node.request(`${path}?topic=orders/k`, { body: '0', headers: bearer(token) })).status, status);
  assert.equal((await node.request('/history?topic=orders', { headers: bearer(token) })).status, status);
  for (const transport of SOCKJS_TRANSPORTS) {
    const bus = await openEventBus(t, node, transport);
    for (const type of ['publish', 'register']) {
      bus.send({ type, address: 'orders.k', headers: bearer(token), body: 0 });
      assert.equal((await bus.next()).error, error, `${type} by ${transport}`);
    }
  }
  const stomp = await connectStomp(t, node, { connectHeaders: { passcode: token } });
  stomp.client.subscribe('/exchange/orders/#', () => {});
  assert.equal((await stomp.errors.next()).headers.error, error);

  // Bayeux clients try a handshake again, but not a subscribe.
  const peer = await openPeer(t, node, 'long-polling');
  const welcome = await peer.ask({ channel: '/meta/handshake', version: '1.0', supportedConnectionTypes: ['long-polling'], ext: { token } });
  const reply = status === 503 ? welcome : await peer.ask({ channel: '/meta/subscribe', subscription: '/orders/**', clientId: welcome.clientId });
  assert.deepEqual([reply.ext.error, welcome.advice.reconnect], [error, status === 503 ? 'handshake' : 'retry']);
}

const CASES = {
  async 'two nodes and a later one, on every transport: a revocation, a lift, and one while the broker is away'(t) {
    const vhost = await makeVhost(t);
    const config = configFor(t);
    const [one, two] = await Promise.all([startBridge(t, config, { vhost }), startBehindRelay(t, vhost, config)]);
    const [ann, bob] = await Promise.all(['ann.lee@example.com', 'bob'].map((sub) => readEverywhere(t, [one, two], sub)));
    const socket = await openSocket(t, two, '/ws', { headers: bearer(tokenFor('ann.lee@example.com')) });
    const publish = () => socket.ask({ op: 'publish', id: 'p', topic: 'orders/k', data: 1 });
    assert.equal((await publish()).error, undefined);
    await assertAll([...ann, ...bob], 'message', 1);

    assert.match(await revoke(one, '--sub', 'ann.lee@example.com'), /is revoked/);
    await assertAll(ann, 'ended', 'forbidden');
    assert.equal((await publish()).error, 'forbidden');
    await vhost.publish('orders', 'k', 2);
    await assertAll(bob, 'message', 2);

    const three = await startBridge(t, config, { vhost });
    for (const node of [three, two, one]) await assertRefused(t, node, 'ann.lee@example.com', 'forbidden');
    assert.equal(await statusOf(three, 'bob'), 200);

    await two.away();
    await assertRefused(t, two, 'ann.lee@example.com', 'forbidden');
    assert.equal(await statusOf(two, 'bob'), 200);
    assert.equal((await admin(two, 'POST', { user: 'carol' })).status, 503);
    await vhost.publish('revoked', 'bob', 'dismissed');
    await becomes([one, three], 'bob', 403);
    two.back();
    await assertAll(bob, 'ended', 'forbidden');

    await revoke(three, '--sub', 'ann.lee@example.com', '--lift');
    await becomes([one, two, three], 'ann.lee@example.com', 200);
    const again = await readEverywhere(t, [two], 'ann.lee@example.com');
    assert.equal((await publish()).error, undefined);
    await assertAll(again, 'message', 1);
    assert.deepEqual(await listed(two), [{ user: 'bob', issued_before: null, lost: false }]);
  },

  async 'nobody gets into a private feed before the list has been read'(t) {
    const vhost = await freshVhost(t, 'orders', 'news');
    const node = await startBridge(t, configFor(t, { more: publicFeed('news', 'queue') }), { vhost });
    await assertRefused(t, node, 'alice', 'unavailable');
    await (await subscribe(t, node, 'sse', { topic: 'news' }, { token: tokenFor('alice') })).ready();
    assert.match((await request(node.admin, '/readyz')).text, /revocations/);
    assert.equal(await metric(node, 'revocations_at_risk'), 1);

    await vhost.exchange('revoked');
    await becomes(node, 'alice', 200);
    assert.equal((await request(node.admin, '/readyz')).status, 200);
    assert.equal(await metric(node, 'revocations_at_risk'), 0);
  },

  async 'issued_before refuses older tokens, and disconnects those without iat once'(t) {
    const vhost = await makeVhost(t);
    const node = await startBridge(t, configFor(t), { vhost });
    const [old, undated, newer] = [{ iat: secondsFromNow(0) }, {}, { iat: secondsFromNow(600) }].map((claims) => makeToken({ sub: 'alice', ...claims }));
    const open = (token) => Promise.all(STREAMING.map((transport) => subscribe(t, node, transport, { topic: 'orders' }, { token })));
    const [withOld, withUndated, withNewer] = await Promise.all([old, undated, newer].map(open));
    const connect = await (await openSession(t, node, 'long-polling', { ext: { token: undated }, channels: '/orders/**' })).hold();
    const stomp = await connectStomp(t, node, { connectHeaders: { passcode: undated } });
    const buses = await Promise.all(SOCKJS_TRANSPORTS.map((transport) => openEventBus(t, node, transport, { headers: bearer(undated) })));

    const [, seconds] = (await revoke(node, '--sub', 'alice', '--issued-before', 'now')).match(/before (\d+)/);
    assert.equal((await poll(node, makeToken({ sub: 'alice', iat: secondsFromNow(0) }))).status, 200);
    for (const reader of withOld) assert.equal(await endOf(reader), 'expired_token');
    assert.equal((await poll(node, old)).json.error, 'expired_token');
    for (const reader of withUndated) await reader.ended();
    await stomp.closed();
    // A session that is ended between two polls gets no close frame: its next poll finds it gone.
    for (const bus of buses) await assert.rejects(bus.next(), ({ close, message }) => close?.[1] === 'revoked' || /lost the session/.test(message));
    assert.equal((await connect.reply).advice.reconnect, 'handshake');

    const returned = await open(undated);
    await vhost.publish('revoked', 'alice', { issued_before: Number(seconds) });
    await vhost.publish('revoked', 'bob', { issued_before: 'yesterday' });
    await becomes(node, 'bob', 403);
    await vhost.publish('orders', 'k', 1);
    for (const reader of [...returned, ...withNewer]) assert.equal((await reader.message()).data, 1);
  },

  async 'a stream that is behind when it is disconnected gets nothing that was published afterwards'(t) {
    const vhost = await makeVhost(t);
    const node = await startBridge(t, `workers = 1\n${configFor(t)}`, { vhost });
    const prompt = await subscribe(t, node, 'sse', { topic: 'orders' }, { token: tokenFor('alice') });
    await prompt.ready();
    // JSON doubles each backslash, so the event is far more than the kernel takes.
    await vhost.publish('orders', 'k', '\\'.repeat(450 * KIB));
    await prompt.message();
    const paths = ['/events', '/stream'].map((path) => `${path}?topic=orders&recent=1&access_token=${tokenFor('alice')}`);
    const stalled = await Promise.all(paths.map((path) => blurt(t, node, get(path))));
    await within(Promise.all(stalled.map((socket) => once(socket, 'readable'))), 'the streams to begin');
    const witness = await subscribe(t, node, 'sse', { topic: 'orders' }, { token: tokenFor('bob') });
    await witness.ready();

    await admin(node, 'POST', { user: 'alice', issued_before: 'now' });
    await prompt.ended();
    await vhost.publish('orders', 'k', 'afterwards');
    await witness.message();
    for (const socket of stalled) {
      const received = await within(text(socket), 'the stream to end');
      assert.ok(received.length > 900 * KIB);
      assert.equal(received.includes('afterwards'), false);
    }
  },

  async 'check_url is overruled by a revocation, and asked again after issued_before'(t) {
    const vhost = await makeVhost(t);
    const sessions = { 's=1': 'alice', 's=2': 'alice', 's=3': 'bob' };
    let meanwhile;
    const site = await startSite(t, async ({ headers: { cookie } }) => {
      const sub = sessions[cookie];
      await meanwhile?.();
      return sub ? { headers: { 'cache-control': 'max-age=300' }, body: { sub } } : { status: 401 };
    });
    const node = await startBridge(t, `workers = 1\n${configFor(t, { auth: `check_url = "${site.url}"` })}`, { vhost });
    const args = (cookie) => [t, node, 'sse', { topic: 'orders' }, { headers: { cookie } }];
    const [first, second, bob] = await Promise.all(Object.keys(sessions).map((cookie) => subscribe(...args(cookie))));

    delete sessions['s=1'];
    await admin(node, 'POST', { user: 'alice', issued_before: 'now' });
    await Promise.all([first.ended(), second.ended()]);
    assert.equal((await refusal(...args('s=1'))).error, 'unauthorized');
    await second.resume();

    await admin(node, 'POST', { user: 'bob' });
    assert.equal(await endOf(bob), 'forbidden');
    assert.equal((await refusal(...args('s=3'))).error, 'forbidden');

    // The application ends a session while its good answer is on the way.
    sessions['s=4'] = 'carol';
    meanwhile = async () => {
      meanwhile = undefined;
      delete sessions['s=4'];
      await admin(node, 'POST', { user: 'carol', issued_before: 'now' });
      await until(async () => (await listed(node)).length === 3);
    };
    assert.equal((await refusal(...args('s=4'))).error, 'unauthorized');
  },

  async "a revoked user's jobs go to another, and public feeds go on"(t) {
    const vhost = await freshVhost(t, 'orders', 'revoked', 'jobs', 'news');
    const more = `feed "jobs" { mode = "work" exchange = "jobs" bind = "#" ack_timeout = "20m" allow { subscribe = "#" } }\n${publicFeed('news', 'queue')}`;
    const node = await startBridge(t, configFor(t, { more }), { vhost });
    const work = async (sub) => {
      const socket = await openSocket(t, node, '/ws', { headers: bearer(tokenFor(sub)) });
      socket.send({ op: 'subscribe', id: 'w', topic: 'jobs' });
      return (wanted) => until(async () => (await socket.next('w')).events?.find(wanted), `${wanted}`);
    };
    const alice = await work('alice');
    const news = await subscribe(t, node, 'sse', { topic: 'news' }, { token: tokenFor('alice') });
    await vhost.publish('jobs', 'k', 1);
    await alice(({ data }) => data === 1);

    await vhost.publish('revoked', 'alice', 1);
    await alice(({ error }) => error === 'forbidden');
    await (await work('bob'))(({ data }) => data === 1);
    await vhost.publish('news', 'k', 2);
    assert.equal((await news.message()).data, 2);
  },

  async 'a reload that gives the feed another stream keeps the list in force, and moves it there'(t) {
    const vhost = await makeVhost(t);
    const node = await startBridge(t, configFor(t), { vhost });
    await vhost.publish('revoked', 'alice', 1);
    await becomes(node, 'alice', 403);
    const moved = configFor(t, { feed: 'feed "revoked" { mode = "stream" last_value = true }' });
    assert.ok(await node.reload(moved));
    assert.deepEqual([await statusOf(node, 'alice'), await statusOf(node, 'bob')], [403, 200]);

    await node.logged(/its stream lacks 1 revocations/);
    await until(async () => !(await listed(node))[0].lost);
    await node.restart();
    await vhost.publish('harecast.revoked', 'bob', 1);
    await becomes(node, 'bob', 403);
    assert.equal(await statusOf(node, 'alice'), 403);
  },

  async 'a key may be raw or escaped, and a sub may be longer than a key'(t) {
    const vhost = await makeVhost(t);
    const node = await startBridge(t, configFor(t), { vhost });
    const long = 'x.'.repeat(400);
    await vhost.publishAll('revoked', [['a.b@c', 1], ['d~2Ee', 1], ['f~g', 1], ['7', 1], ['#', 1]]);
    await revoke(node, '--sub', long);
    for (const sub of [long, 'a.b@c', 'd.e', 'f~g', 7, '#']) await becomes(node, sub, 403);
    for (const sub of ['a', `${long}y`]) assert.equal(await statusOf(node, sub), 200);

    await vhost.publishAll('revoked', [['a~2Eb@c', ''], ['d.e', '']]);
    await becomes(node, 'd.e', 200);
    await node.restart();
    assert.deepEqual(await Promise.all(['a.b@c', 'd.e', long].map((sub) => statusOf(node, sub))), [200, 200, 403]);
  },

  async "an identity provider's own events drive the list, and the command works beside them"(t) {
    const vhost = await freshVhost(t, 'orders', 'idp');
    const heard = await vhost.backEnd('idp', '#');
    const feed = (bind) => `feed "revoked" { mode = "stream" exchange = "idp" bind = {${bind}} last_value = true
      key = {"body.user.id"} data = "body.details" delete_when = {"body.type=ENABLED"} }`;
    const node = await startBridge(t, configFor(t, { feed: feed('"user.state", "user.login"') }), { vhost });
    const event = (key, type, id, details) => vhost.publish('idp', key, { type, user: { id }, details });
    const reader = await subscribe(t, node, 'sse', { topic: 'orders' }, { token: tokenFor('ann.lee') });

    await event('user.state', 'DISABLED', 'ann.lee');
    assert.equal(await endOf(reader), 'forbidden');
    await event('user.state', 'LOGOUT', 17, { issued_before: secondsFromNow(-10) });
    await vhost.publish('idp', 'user.state', 'no event at all');
    await event('user.state', 'DISABLED', 'y.'.repeat(200), {});
    await revoke(node, '--sub', 'carol');
    await becomes(node, 'carol', 403);
    assert.equal(await statusOf(node, 'y.'.repeat(200)), 403);
    assert.deepEqual(await Promise.all([-20, 0].map(async (age) => (await poll(node, makeToken({ sub: 17, iat: secondsFromNow(age) }))).status)), [401, 200]);

    await revoke(node, '--sub', 'ann.lee', '--lift');
    await event('user.state', 'ENABLED', 'carol');
    await event('user.login', 'LOGIN', 'dave');
    await becomes(node, 'dave', 403);
    assert.deepEqual([await statusOf(node, 'ann.lee'), await statusOf(node, 'carol')], [200, 200]);
    assert.equal(heard.filter(({ fields }) => !fields.routingKey.startsWith('user.')).length, 0);

    // A corrected bind takes back what the wrong one let in, and nothing else.
    assert.ok(await node.reload(configFor(t, { feed: feed('"user.state"') })));
    assert.equal(await statusOf(node, 'y.'.repeat(200)), 403);
    await becomes(node, 'dave', 200);
    assert.deepEqual([await metric(node, 'revocations'), await metric(node, 'revocations_lost_total')], [2, 0]);
  },

  async 'no client can read the list or change it'(t) {
    const vhost = await makeVhost(t);
    const other = 'feed "other" { mode = "queue" exchange = "revoked" bind = "#" allow { publish = "#" } }';
    const node = await startBridge(t, configFor(t, { more: other }), { vhost });
    const token = makeToken({ sub: 'mallory', harecast: { subscribe: ['revoked'], publish: ['revoked'] } });
    await vhost.publish('revoked', 'bob', 1);
    assert.equal((await refusal(t, node, 'sse', { topic: 'revoked', snapshot: true }, { token })).error, 'forbidden');
    for (const topic of ['revoked/alice', 'other/alice']) assert.equal((await node.request(`/publish?topic=${topic}`, { body: '1', headers: bearer(token) })).status, 403);

    // A node that does not know of the list passes such messages on, and they do not count.
    const unaware = await startBridge(t, `${authSection(t)}\n${other}`, { vhost });
    for (const [sub, body] of [['alice', '1'], ['bob', '']]) assert.equal((await unaware.request(`/publish?topic=other/${sub}`, { body, headers: bearer(token) })).status, 204);
    await vhost.publish('revoked', 'last', 1);
    await becomes(node, 'last', 403);
    assert.deepEqual((await listed(node)).map(({ user }) => user), ['bob', 'last']);
  },

  async 'a node that finds the stream gone keeps its entries, publishes them again, and raises the alert'(t) {
    const vhost = await makeVhost(t);
    const config = configFor(t);
    const node = await startBehindRelay(t, vhost, config);
    await vhost.publishAll('revoked', [['alice', 1], ['bob', { issued_before: 1000 }], ['lifted', 1], ['lifted', ''], ['carol', 1]]);
    await becomes(node, 'carol', 403);

    await node.away();
    await remakeStream(vhost, 'revoked');
    await vhost.publishAll('revoked', [['carol', ''], ['dave', 1]]);
    node.back();
    await node.logged(/its stream lacks 2 revocations/);
    assert.equal(await statusOf(node, 'alice'), 403);
    await until(async () => (await metric(node, 'revocations_at_risk')) === 0);
    assert.equal(await metric(node, 'revocations_lost_total'), 2);

    const later = await startBridge(t, config, { vhost });
    for (const each of [node, later]) {
      const entries = Object.fromEntries((await listed(each)).map(({ user, issued_before: time }) => [user, time]));
      assert.deepEqual(entries, { alice: null, bob: 1000, dave: null });
    }
  },

  async 'entries outlast last_value_size and the retention of the stream'(t) {
    const vhost = await makeVhost(t);
    const config = configFor(t, { feed: 'feed "revoked" { mode = "stream" exchange = "revoked" bind = {"user.*"} last_value = true history_size = "1k" last_value_size = "1k" }' });
    const node = await startBridge(t, config, { vhost });
    await revoke(node, '--sub', 'first');
    await vhost.publishAll('revoked', Array.from({ length: 250 }, (_, n) => [`user.${n}`, 1]));
    await becomes(node, 'user.249', 403);
    assert.equal(await metric(node, 'revocations_at_risk'), 1);
    const page = (await admin(node, 'GET', { offset: 200 })).json;
    assert.deepEqual([(await listed(node)).length, page.total, page.revocations.length], [200, 251, 51]);

    await (await vhost.channel()).bindQueue(streamOf('revoked'), 'revoked', '#');
    const { offset } = (await readStream(vhost, streamOf('revoked'))).at(-1);
    const head = () => metric(node, 'feed_unbound_total{feed="revoked"}');
    let seen = 0;
    await rollStream(vhost, 'revoked', offset, async () => (seen = await until(async () => (await head()) > seen && head())));
    const later = await startBridge(t, config, { vhost });
    await until(async () => (await metric(later, 'revocations')) === 251);
    assert.equal(await statusOf(later, 'first'), 403);
  },

  async 'the command works before any node has run, and names what is wrong'(t) {
    const vhost = await makeVhost(t);
    const file = (url, config = configFor(t)) => tempFile(t, `${config}\nbroker "main" { url = "${url}" }`);
    const good = file(vhost.url);
    await revoke({ file: good }, '--sub', 'alice');
    assert.equal(await statusOf(await startBridge(t, configFor(t), { vhost }), 'alice'), 403);

    for (const [args, code, cause] of [
      [['-c', good], 2, /say whom/],
      [['-c', good, '--sub', 'a', '--issued-before', `${Date.now()}`], 2, /whole seconds/],
      [['-c', good, '--sub', 'a', '--issued-before', 'now', '--lift'], 2, /--lift takes no/],
      [['-c', file(vhost.url, ORDERS), '--sub', 'a'], 1, /has no revocations/],
      [['-c', file(vhost.urlVia(vhost.broker.port, 'nobody:wrong')), '--sub', 'a'], 1, /not confirmed.*login refused/],
      [['-c', file(vhost.url, configFor(t, { feed: '' })), '--sub', 'a'], 1, /:2: revocations: .* is not defined/],
      [['-c', file(vhost.url, configFor(t, { feed: revokedFeed('public = true') })), '--sub', 'a'], 1, /closed to all clients/],
      [['-c', file(vhost.url, configFor(t, { feed: 'feed "revoked" { mode = "queue" last_value = true }' })), '--sub', 'a'], 1, /needs mode = "stream"/],
    ]) {
      const result = await runHarecast(['revoke', ...args]);
      assert.match(result.output, cause);
      assert.equal(result.code, code);
    }
  },

  async 'the admin API revokes, lists, explains and lifts'(t) {
    const vhost = await makeVhost(t);
    const node = await startBridge(t, configFor(t), { vhost });
    assert.equal((await request(node.admin, '/api/revocations?user=a', { method: 'POST' })).status, 401);
    for (const parameters of [{}, { user: 'a', issued_before: 'soon' }]) assert.equal((await admin(node, 'POST', parameters)).status, 400);
    assert.equal((await admin(node, 'PUT')).headers.allow, 'GET, POST, DELETE');

    assert.deepEqual((await admin(node, 'POST', { user: 'a.b' })).json, { user: 'a.b', issued_before: null });
    await becomes(node, 'a.b', 403);
    const entry = { user: 'a.b', issued_before: null, lost: false };
    assert.deepEqual((await admin(node, 'GET', { user: 'a.b' })).json, { feed: 'revoked', usable: true, total: 1, revocations: [entry] });
    assert.deepEqual((await admin(node, 'GET', { user: 'c' })).json.revocations, []);
    const body = JSON.stringify({ topic: 'orders', claims: { sub: 'a.b' } });
    assert.match((await request(node.admin, '/api/explain', { body, headers: bearer('admin') })).json.subscribe.message, /revoked/);
    assert.equal((await request(node.admin, '/api/sessions?user=a.b', { headers: bearer('admin') })).json.refusals[0].error, 'forbidden');

    assert.equal((await admin(node, 'DELETE', { user: 'a.b' })).status, 200);
    await becomes(node, 'a.b', 200);

    await admin(node, 'POST', { user: 'c' });
    await becomes(node, 'c', 403);
    assert.ok(await node.reload(configFor(t).replace('revocations = "revoked"', '')));
    assert.equal(await statusOf(node, 'c'), 200);
    assert.equal((await admin(node, 'GET')).json.feed, null);
    assert.equal((await admin(node, 'POST', { user: 'c' })).status, 404);
    assert.ok(await node.reload(configFor(t)));
    await becomes(node, 'c', 403);
  },
};

test('revocation', { concurrency: 4 }, async (t) => {
  await Promise.all(Object.entries(CASES).map(([name, body]) => t.test(name, body)));
});
