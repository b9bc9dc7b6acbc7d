// When memory, connections, sessions or check_url run out, whoever holds most of it pays.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import net from 'node:net';
import { before, describe, test } from 'node:test';
import { openPeer, openSession } from '../lib/bayeux.js';
import {
  defer, freshVhost, many, openSocket, openTcp, outline, publicFeed, refusal, startBridge, subscribe, subscribeAll, suiteScope, until, within,
} from '../lib/index.js';
import { KIB, MIB, blurt, frame, get, metric, poolIsEmpty, post, upgrade } from '../lib/rude.js';
import { tlsSettings } from '../lib/tls.js';
import { authSection, bearer, startSite, tokenFor } from '../lib/tokens.js';

const HANDSHAKE = { channel: '/meta/handshake', version: '1.0', supportedConnectionTypes: ['websocket'] };
const POOL = 4 * MIB;
const SMALL_POOL = `max_client_memory = "${POOL}"`;
const FULL = /clients hold all of max_client_memory/;

/** A request's head, as a proxy passes it on for `address`. */
const via = (address, head) => head.replace('\r\n', `\r\nX-Forwarded-For: ${address}\r\n`);
const from = (address) => ({ headers: { 'x-forwarded-for': address } });
const drawn = (bridge) => metric(bridge, 'client_memory_bytes');
const isClosed = (socket) => socket.destroyed || socket.readableEnded;

describe('fair shares', { concurrency: 2 }, () => {
  const scope = suiteScope();
  let vhost;
  let feeds = 0;
  before(async () => (vhost = await freshVhost(scope)));

  /** A bridge behind a proxy, with a feed of its own that any user may publish to. */
  async function setUp(t, top, { auth = authSection(t), workers = 2, ...options } = {}) {
    const feed = `f${feeds++}`;
    await vhost.exchange(feed);
    const config = `workers = ${workers}\ntrusted_proxies = "127.0.0.1"\n${top}\n${auth}\n${publicFeed(feed, 'queue', 'allow { publish = "#" }')}`;
    const bridge = await startBridge(t, config, { vhost, ...options });
    const assertServed = async (readers) => {
      await vhost.publish(feed, 'news', 'still here');
      for (const reader of readers) assert.deepEqual(outline(await reader.take(1)), ['still here'], reader.transport);
    };
    return { bridge, feed, news: { topic: `${feed}/news` }, assertServed };
  }

  /** Opens unfinished uploads, ever smaller, until the pool has no room for another 4 KiB. */
  async function fillPool(t, bridge, opening) {
    // A request's body is released just after its answer has left. A reload waits for every worker.
    assert.ok(await bridge.reload());
    const sockets = [];
    for (let room; (room = POOL - (await drawn(bridge))) > 4 * KIB; ) {
      const size = 16 * KIB + Math.min(room - KIB, 400 * KIB);
      sockets.push((await blurt(t, bridge, ...opening(Buffer.alloc(size, 'x'), sockets.length))).resume());
      await until(async () => (await drawn(bridge)) >= POOL - room + size - 16 * KIB, 'the upload to be counted');
    }
    return sockets;
  }

  const UPLOADS = {
    frames: (address, bytes) => [via(address, upgrade('/ws')), frame(bytes, { length: MIB })],
    bodies: (address, bytes) => [via(address, post('/poll', MIB)), bytes],
  };
  for (const [name, upload] of Object.entries(UPLOADS)) {
    test(`unfinished ${name} from one /64 give way to publishers, subscribers and workers`, async (t) => {
      const { bridge, feed, news, assertServed } = await setUp(t, `${SMALL_POOL}\nfeed "${name}" { mode = "work" public = true }`);
      const reader = await subscribe(t, bridge, 'websocket', news, from('2001:db8::1'));
      const worker = await openSocket(t, bridge, '/ws', from('192.0.2.7'));
      await worker.ask({ op: 'subscribe', id: 'w', topic: name });
      const fill = () => fillPool(t, bridge, (bytes, i) => upload(`2001:db8::${i + 2}`, bytes));
      const hogs = await fill();

      const padded = { body: `[{"topic":"${feed}"}${' '.repeat(30 * KIB)}]` };
      const refused = await bridge.request('/poll', { ...padded, ...from('2001:db8::ffff') });
      assert.deepEqual([refused.status, hogs.filter(isClosed).length], [503, 0], 'a newcomer of the same network evicts nobody');

      const headers = { ...from('2001:db8::ffff').headers, ...bearer(tokenFor('ann')) };
      const published = await bridge.request(`/publish?topic=${feed}/other`, { body: 'x'.repeat(30 * KIB), headers });
      assert.equal(published.status, 204, 'a user in that network is a holder of their own');
      await until(() => hogs.some(isClosed), 'one to be evicted');
      assert.equal(hogs.filter(isClosed).length, 1);
      assert.ok(!isClosed(hogs.at(-1)), 'the smallest stays');

      hogs.push(...(await fill()));
      assert.equal((await bridge.request('/poll', { ...padded, ...from('2001:db8:0:1::1') })).status, 200);

      hogs.push(...(await fill()));
      await vhost.publish(`harecast.${name}`, 'k', 'j'.repeat(50 * KIB));
      await worker.next(({ events }) => events?.some(({ data }) => data?.length === 50 * KIB));

      hogs.push(...(await fill()));
      const late = await openSocket(t, bridge, '/ws', from('2001:db8::ffff'));
      await late.ask({ op: 'auth', id: 'a', token: tokenFor('bob') });
      assert.equal((await late.ask({ op: 'subscribe', id: 's', topic: many(100, (i) => `${feed}/${i}`) })).error, undefined);

      await assertServed([reader]);
      hogs.forEach((socket) => socket.destroy());
      [worker, late].forEach(({ ws }) => ws.terminate());
      await poolIsEmpty(bridge);
    });
  }

  const SUBSCRIBERS = {
    '/ws': async (t, bridge, topics) => {
      const socket = await openSocket(t, bridge, '/ws', from('192.0.2.1'));
      return !(await socket.ask({ op: 'subscribe', id: 's', topic: topics })).error;
    },
    Bayeux: async (t, bridge, topics) => {
      const peer = await openSession(t, bridge, 'long-polling', from('192.0.2.1'));
      const subscribed = await peer.ask({ channel: '/meta/subscribe', subscription: topics.map((topic) => `/${topic}`) });
      return subscribed.successful && (await peer.connect({ advice: { timeout: 0 } })).successful;
    },
  };
  for (const [name, open] of Object.entries(SUBSCRIBERS)) {
    test(`large subscriptions on ${name} give way too`, async (t) => {
      const { bridge, feed } = await setUp(t, 'max_client_memory = "1M"');
      for (let n = 0; await open(t, bridge, many(150, (i) => `${feed}/${i}`)); n++) assert.ok(n < 20, 'the pool should be full by now');
      const before = await metric(bridge, 'closes_total{reason="full"');
      const body = `[{"topic":"${feed}"}${' '.repeat(300 * KIB)}]`;
      assert.equal((await bridge.request('/poll', { body, ...from('192.0.2.2') })).status, 200);
      await until(async () => (await metric(bridge, 'closes_total{reason="full"')) > before, 'an eviction');
    });
  }

  const OPENINGS = {
    WebSockets: () => upgrade('/ws'),
    'STOMP sockets': () => upgrade('/stomp'),
    'Bayeux sockets': () => upgrade('/bayeux'),
    streams: (feed) => get(`/events?topic=${feed}`),
    'idle connections': () => get('/harecast.js'),
  };
  for (const [name, opening] of Object.entries(OPENINGS)) {
    test(`one address's ${name} take all of max_connections only until others come`, async (t) => {
      const { bridge, feed, news, assertServed } = await setUp(t, 'max_connections = 12');
      const hogs = await Promise.all(many(12, () => blurt(t, bridge, via('192.0.2.1', opening(feed)))));
      await within(Promise.all(hogs.map((socket) => once(socket.resume(), 'data'))), 'all to be answered');
      assert.match((await refusal(t, bridge, 'ndjson', news, from('192.0.2.1'))).message, /max_connections/);
      assert.equal(hogs.filter(isClosed).length, 0, 'a newcomer from that address evicts nobody');

      const transports = ['sse', 'websocket'];
      const readers = [
        ...(await subscribeAll(t, bridge, news, { transports, ...from('192.0.2.2') })),
        ...(await subscribeAll(t, bridge, news, { transports, token: tokenFor('ann'), ...from('192.0.2.1') })),
      ];
      await until(() => hogs.filter(isClosed).length === 4, 'one to be evicted for each');
      await assertServed(readers);
    });
  }

  test('a socket counts as the user who logs in on it', async (t) => {
    const { bridge, news } = await setUp(t, 'max_connections = 5');
    const sockets = [];
    for (let i = 0; i < 5; i++) sockets.push(await openSocket(t, bridge, '/ws', from(`192.0.2.${i}`)));
    await refusal(t, bridge, 'ndjson', news, from('192.0.2.9'));
    for (const socket of sockets.slice(3)) await socket.ask({ op: 'auth', id: 'a', token: tokenFor('ann') });
    await subscribe(t, bridge, 'ndjson', news, from('192.0.2.9'));
    await sockets[3].closed();
  });

  test('under TLS, readers and unfinished handshakes give way too', async (t) => {
    const { section, ca } = tlsSettings(t);
    const { bridge, news, assertServed } = await setUp(t, `max_connections = 8\n${section}`, { ca });
    const transports = ['sse', 'websocket'];
    const hogs = await subscribeAll(t, bridge, news, { transports: [...transports, ...transports], ...from('192.0.2.1') });
    const silent = await Promise.all(many(4, () => blurt(t, bridge)));
    await until(async () => (await metric(bridge, 'connections')) === 8, 'the node to be full');
    const readers = [];
    for (let i = 0; i < 4; i++) readers.push(await subscribe(t, bridge, transports[i % 2], news, from(`198.51.100.${i}`)));
    await until(() => hogs.filter(({ end }) => end).length === 2 && silent.filter((socket) => isClosed(socket.resume())).length === 2, 'two of each to go');
    await assertServed(readers);
  });

  test('a full queue for check_url drops the calls of whoever has most', async (t) => {
    const never = new Promise(() => {});
    const site = await startSite(t, ({ headers }) => (headers.authorization === 'Bearer ann' ? { body: { sub: 'ann' } } : never));
    const { bridge } = await setUp(t, '', { auth: `auth { check_url = "${site.url}" }`, workers: 1 });
    const peer = await openPeer(t, bridge, 'websocket', from('192.0.2.1'));
    // A session waits 5 s for its answer and asks again 5 s later. So more than twice the queue's
    // 10,000 fill it, however slowly they arrive.
    many(24_000, (i) => peer.send({ ...HANDSHAKE, ext: { token: `guess-${i}` } }));
    await bridge.logged(/too many calls of check_url are waiting/);
    const socket = await openSocket(t, bridge, '/ws', from('192.0.2.2'));
    assert.equal((await socket.ask({ op: 'auth', id: 'a', token: 'ann' })).ok, true);
  });

  const LIMITS = {
    max_connections: ['max_connections = 20', {}],
    'the limit on open files': ['', { wrapper: ['prlimit', '--nofile=450'] }],
  };
  for (const [name, [top, options]] of Object.entries(LIMITS)) {
    test(`silent connections past ${name} shut nobody else out`, async (t) => {
      const { bridge, news, assertServed } = await setUp(t, top, options);
      const early = await subscribe(t, bridge, 'websocket', news);
      const hogs = [];
      for (let i = 0; i < 500; i++) {
        const socket = net.connect({ port: bridge.port, host: '127.0.0.1', localAddress: '127.0.0.2' });
        defer(t, () => socket.destroy());
        hogs.push(socket.on('error', () => {}).resume());
        await within(once(socket, 'connect'), 'a connection');
      }
      await until(() => hogs.filter(isClosed).length >= 150, 'the surplus to be closed');
      await assertServed([early, ...(await subscribeAll(t, bridge, news, { transports: ['sse', 'websocket', 'long-poll'] }))]);
      assert.equal(early.connections, 1);
    });
  }

  test('Bayeux sessions are limited only when there is no room, and then at the cost of whoever has most', async (t) => {
    const { bridge } = await setUp(t, 'max_connections = 10050');
    const office = await openPeer(t, bridge, 'websocket', from('192.0.2.1'));
    const [last] = many(10_051, () => office.send(HANDSHAKE)).at(-1);
    assert.match((await office.reply(last)).error, /^503:unavailable:.*max_connections/);
    await until(() => office.replies.filter(({ successful }) => successful).length === 10_050);
    const ping = (index) => office.ask({ channel: '/meta/ping', clientId: office.replies[index].clientId });
    assert.equal((await ping(0)).successful, true);

    await openSession(t, bridge, 'long-polling', from('192.0.2.2'));
    await openSession(t, bridge, 'long-polling', { ...from('192.0.2.1'), ext: { token: tokenFor('ann') } });
    await until(async () => (await metric(bridge, 'closes_total{reason="full"')) === 2, 'two evictions');
    assert.deepEqual([(await ping(0)).error, (await ping(1)).error, (await ping(2)).error], ['402::Unknown client', '402::Unknown client', undefined]);
  });

  test('made-up cookies that check_url is slow to refuse leave it to others', async (t) => {
    const never = new Promise(() => {});
    const site = await startSite(t, ({ headers }) => (headers.cookie === 'id=ann' ? { body: { sub: 'ann' } } : never));
    const { bridge, feed } = await setUp(t, '', { auth: `auth { check_url = "${site.url}" }` });
    const guess = (i) => via('192.0.2.1', upgrade('/ws')).replace('\r\n', `\r\nCookie: id=${i}\r\n`);
    const hogs = await Promise.all(many(200, (i) => blurt(t, bridge, guess(i))));
    await until(() => site.requests.length >= 64, 'every place to be taken');
    const answer = await bridge.request(`/publish?topic=${feed}/a`, { body: 'x', headers: { cookie: 'id=ann', ...from('192.0.2.2').headers } });
    assert.equal(answer.status, 204, answer.text);
    assert.ok(site.requests.findIndex(({ headers }) => headers.cookie === 'id=ann') < 130, 'it did not wait behind them');
    await within(Promise.all(hogs.map((socket) => once(socket.resume(), 'data'))), 'every guess to time out');
  });

  for (const type of ['websocket', 'long-polling']) {
    test(`padded Bayeux connects on ${type} are counted`, async (t) => {
      const { bridge } = await setUp(t, SMALL_POOL);
      const connect = { channel: '/meta/connect', connectionType: type, pad: 'x'.repeat(500 * KIB) };
      const first = await openSession(t, bridge, type);
      first.send(connect);
      await until(async () => (await drawn(bridge)) > 900 * KIB, 'the connect to be counted');
      for (let i = 0; i < 5; i++) (await openSession(t, bridge, type)).send(connect);
      await bridge.logged(FULL);
      assert.ok((await drawn(bridge)) <= POOL);
    });
  }

  /** A back end that takes requests and never answers. */
  const ignoreRequests = async (feed) => {
    const channel = await vhost.channel();
    await channel.bindQueue((await channel.assertQueue('', { exclusive: true })).queue, feed, 'ask');
  };

  test('the ids of Bayeux requests are counted, also after their socket has closed', async (t) => {
    const { bridge, feed } = await setUp(t, SMALL_POOL);
    await ignoreRequests(feed);
    const peer = await openSession(t, bridge, 'websocket', { headers: bearer(tokenFor('ann')) });
    const ask = (i) => peer.ask({ channel: `/service/${feed}/ask`, id: `${i}`.padEnd(300 * KIB, 'x'), data: 1 });
    let taken = 0;
    let reply;
    while ((reply = await ask(taken)).successful && taken < 20) taken++;
    assert.match(`${reply.error}`, /^503:unavailable:.*max_client_memory/);
    peer.socket.ws.terminate();
    await until(async () => (await metric(bridge, 'connections')) === 0, 'the socket to close');
    assert.ok((await drawn(bridge)) >= (taken - 1) * 300 * KIB);
    await (await openPeer(t, bridge, 'long-polling', { clientId: peer.clientId })).must({ channel: '/meta/disconnect' });
    await poolIsEmpty(bridge);
  });

  test('the ids and receipts of STOMP frames are counted', async (t) => {
    const { bridge, feed } = await setUp(t, SMALL_POOL);
    await ignoreRequests(feed);
    const drawnBy = async (make) => {
      const connect = `CONNECT\npasscode:${tokenFor('ann')}\n\n\0`;
      const socket = await openTcp(t, bridge.port);
      socket.write(upgrade('/stomp'));
      for (const text of [connect, ...many(90, make), 'UNSUBSCRIBE\nid:none\nreceipt:last\n\n\0']) socket.write(frame(text));
      await socket.received(/receipt-id:last/);
      const bytes = await drawn(bridge);
      socket.destroy();
      await poolIsEmpty(bridge);
      return bytes;
    };
    const long = 'x'.repeat(200);
    const subscription = (padding) => (i) => `SUBSCRIBE\nid:${i}${padding}\ndestination:/exchange/${feed}/a\n\n\0`;
    assert.ok((await drawnBy(subscription(long))) >= (await drawnBy(subscription(''))) + 90 * long.length);
    const request = () => `SEND\ndestination:/exchange/${feed}/ask\nreply-to:/temp-queue/${long}\nreceipt:${long}\n\n\0`;
    assert.ok((await drawnBy(request)) >= 90 * 2 * long.length - 16 * KIB);
  });

  test('Bayeux replies that a socket does not read are counted, however small', async (t) => {
    const { bridge } = await setUp(t, SMALL_POOL);
    const reader = await openSession(t, bridge, 'long-polling');
    const connect = (clientId) => frame(JSON.stringify({ channel: '/meta/connect', clientId, id: 'x'.repeat(5 * KIB) }));
    const ids = [];
    for (let i = 0; i < 200; i++) ids.push((await reader.must(HANDSHAKE)).clientId);
    for (const clientId of ids) await reader.must({ channel: '/meta/connect', clientId });
    const socket = await blurt(t, bridge, upgrade('/bayeux'), ...ids.map(connect));
    await until(() => socket.writableLength === 0, 'the connects to be sent');
    for (const clientId of ids) await reader.must({ channel: '/meta/disconnect', clientId });
    await until(async () => (await drawn(bridge)) > 300 * KIB, 'the replies to be counted');
    socket.destroy();
    await poolIsEmpty(bridge);
  });
});
