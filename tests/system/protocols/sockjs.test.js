// The SockJS carrier, with STOMP inside it: what arrives, and what ends a session.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import SockJS from 'sockjs-client';
import { each, freshVhost, openRequest, openSocket, publicFeed, startBridge, startRelay, until, within } from '../lib/index.js';
import { metric } from '../lib/rude.js';
import { SOCKJS_TRANSPORTS, openSockJS, sessionPath } from '../lib/sockjs.js';
import { connectStomp, openStompSocket } from '../lib/stomp.js';
import { authSection, bearer, startSite, tokenFor } from '../lib/tokens.js';

const CONNECT = 'CONNECT\naccept-version:1.2\n\n\0';
const INTERRUPTED = 'c[1002,"Connection interrupted"]\n';
const OVER_HTTP = SOCKJS_TRANSPORTS.slice(1);
const together = { concurrency: true };
const subscribeFrame = (destination, more = '') => `SUBSCRIBE\nid:0\ndestination:${destination}\nreceipt:r\n${more}\n\0`;
const bodyOf = (frame) => frame.slice(frame.indexOf('\n\n') + 2, -1);

async function listen(t, target, transport, destination, options) {
  const session = await openSockJS(t, target, '/stomp', transport, options);
  session.send(CONNECT, subscribeFrame(destination));
  assert.match(await session.next(), /^CONNECTED/);
  assert.match(await session.next(), /^RECEIPT/);
  return session;
}

/** A polling session whose requests the test makes one by one. */
async function openPolled(bridge, headers) {
  const path = sessionPath('/ws');
  const poll = (more) => bridge.request(`${path}/xhr`, { body: '', headers: { ...headers, ...more } });
  const send = (body, more) => bridge.request(`${path}/xhr_send`, { body: Array.isArray(body) ? JSON.stringify(body) : body, headers: { ...headers, ...more } });
  const first = await poll();
  assert.equal(first.text, 'o\n');
  return { path, poll, send, first };
}

const cases = {
  async 'bodies reach sockjs-client unchanged, or as base64'(t, vhost, bridge) {
    const texts = ['100% "sure"\\ %41 %zz\r\n\ndata: forged\n\n', '\u2028\u200d\ufffe\ufeff😀\x7f\x01', '€'.repeat(100_000), '"]\na["forged', ''];
    const binaries = [Buffer.from([0xff, 0, 0xfe]), Buffer.from('a\0b'), Buffer.alloc(5000, 0x80)];
    await each(t, SOCKJS_TRANSPORTS, async (t, transport) => {
      const webSocketFactory = () => new SockJS(`${bridge.url}/ws`, null, { transports: transport, timeout: 60_000 });
      const stomp = await connectStomp(t, bridge, { webSocketFactory });
      const messages = await stomp.listen(`/exchange/m/${transport}`);
      const forged = { headers: { 'content-transfer-encoding': 'base64' } };
      await vhost.publishAll('m', [...texts, ...binaries].map((body) => [transport, body, forged]));
      for (const text of texts) {
        const { headers, binaryBody } = await messages.next();
        assert.equal(Buffer.from(binaryBody).toString(), text);
        assert.equal(headers['content-transfer-encoding'], undefined);
      }
      for (const bytes of binaries) {
        const { headers, body } = await messages.next();
        assert.deepEqual([headers['content-transfer-encoding'], Buffer.from(body, 'base64')], ['base64', bytes]);
      }
    });
  },

  async 'readers on every carrier share a topic, in order, over many responses'(t, vhost, bridge) {
    const sessions = await Promise.all([...SOCKJS_TRANSPORTS, ...SOCKJS_TRANSPORTS].map((transport) => listen(t, bridge, transport, '/exchange/m/shared')));
    const plain = await openStompSocket(t, bridge);
    plain.send(CONNECT + subscribeFrame('/exchange/m/shared'));
    await plain.frames.take(2);
    const bodies = Array.from({ length: 600 }, (_, n) => `"${n}"`.padEnd(1000));
    await vhost.publishAll('m', bodies.map((body) => ['shared', body]));
    assert.deepEqual((await plain.frames.take(bodies.length)).map(bodyOf), bodies);
    for (const session of sessions) for (const body of bodies) assert.equal(bodyOf(await session.next()), body);
  },

  async 'a stream ends after 128 KiB, and the session goes on'(t, vhost, bridge) {
    let responses = 0;
    const session = await listen(t, bridge, 'xhr-streaming', '/exchange/m/long', { pace: () => responses++ });
    await vhost.publish('m', 'long', 'x'.repeat(120_000));
    await session.next();
    await vhost.publish('m', 'long', 'y'.repeat(12_000));
    await session.next();
    await until(() => responses === 1);
    await vhost.publish('m', 'long', 'after');
    assert.equal(bodyOf(await session.next()), 'after');
  },

  async 'a frame may be split over messages, and half a surrogate pair is replaced'(t, vhost, bridge) {
    await each(t, SOCKJS_TRANSPORTS, async (t, transport) => {
      const session = await listen(t, bridge, transport, `/exchange/m/split.${transport}`, { headers: bearer(tokenFor('ann')) });
      session.send(`SEND\ndestination:/exchange/m/split.${transport}\n\n`, ...Array(5000).fill('abcd'), '\ud83d');
      session.send('\0');
      assert.equal(bodyOf(await session.next()), `${'abcd'.repeat(5000)}\ufffd`);
    });
  },

  async 'an ERROR arrives before the close frame'(t, vhost, bridge) {
    await each(t, SOCKJS_TRANSPORTS, async (t, transport) => {
      const session = await listen(t, bridge, transport, '/exchange/m/none');
      session.send('NONSENSE\n\n\0');
      assert.match(await session.next(), /^ERROR\nerror:bad_request/);
      assert.deepEqual(await session.closed(), [1000, 'protocol']);
    });
  },

  async 'a session whose receiver was cut is closed'(t, vhost, bridge) {
    await each(t, [['xhr_streaming', ''], ['xhr', ''], ['eventsource']].map(([name, body]) => ({ name, body })), async (t, { name, body }) => {
      const relay = await startRelay(t, bridge.port);
      const path = `${sessionPath('/stomp')}/${name}`;
      if (name === 'xhr') await bridge.request(path, { body });
      (await openRequest(relay, path, { body })).on('error', () => {});
      relay.cut();

      // The bridge may not have seen the cut yet, and then finds a second receiver.
      assert.match((await bridge.request(path, { body })).text, /c\[(1002|2010),/);
      assert.match((await bridge.request(path, { body })).text, /c\[1002,"Connection interrupted"\]/);
    });
  },

  async 'a second receiver is turned away, and ends the session'(t, vhost, bridge) {
    const session = await listen(t, bridge, 'eventsource', '/exchange/m/none');
    assert.equal((await bridge.request(`${session.path}/eventsource`)).text, '\r\ndata: c[2010,"Another connection still open"]\r\n\r\n');
    assert.deepEqual(await session.closed(), [1002, 'Connection interrupted']);
  },

  async 'a poll that the browser repeats after a lost answer closes the session'(t, vhost, bridge) {
    const session = await openPolled(bridge);
    const cookieOf = (answer) => ({ cookie: answer.headers['set-cookie'][0].split(';')[0], connection: 'keep-alive' });
    await session.send([CONNECT]);
    const second = await session.poll(cookieOf(session.first));
    assert.match(second.text, /^a\["CONNECTED/);
    assert.notEqual(second.headers.connection, 'close');
    await session.send([subscribeFrame('/exchange/m/lost')]);
    assert.match((await session.poll(cookieOf(second))).text, /RECEIPT/);
    await vhost.publish('m', 'lost', 'after the loss');
    const repeated = await session.poll(cookieOf(second));
    assert.equal(repeated.text, INTERRUPTED);
    assert.match(repeated.headers['set-cookie'][0], /Max-Age=0;/);
  },

  async 'without cookies, no connection is kept for a browser to repeat a poll on'(t, vhost, bridge) {
    const session = await openPolled(bridge, { connection: 'keep-alive' });
    assert.equal((await session.send([CONNECT])).headers.connection, 'close');
    const { headers } = await session.poll();
    assert.deepEqual([headers.connection, headers['transfer-encoding']], ['close', 'chunked']);
  },

  async 'a session belongs to the user who opened it'(t, vhost, bridge) {
    const session = await openPolled(bridge, bearer(tokenFor('ann')));
    for (const other of [bearer(tokenFor('bob')), { authorization: '' }]) {
      assert.equal((await session.send([CONNECT], other)).status, 404);
      assert.equal((await session.poll(other)).status, 404);
    }
    assert.equal((await session.send([CONNECT], bearer(tokenFor('ann', 900)))).status, 204);
    assert.match((await session.poll()).text, /^a\["CONNECTED/);
  },

  async 'bad requests get the answers that the protocol names'(t, vhost, bridge) {
    const session = await openPolled(bridge);
    for (const body of ['["a', '[1]', '[["a"]]', '{}', Buffer.from('["\xff"]', 'latin1'), '']) {
      const answer = await session.send(body);
      assert.equal(answer.status, 500);
      assert.match(answer.json.message, body ? /^Broken JSON encoding\./ : /^Payload expected\./);
    }
    assert.equal((await session.send(JSON.stringify(['x'.repeat(1_200_000)]))).status, 413);
    assert.equal((await session.send([CONNECT])).status, 204);
    assert.match((await session.poll()).text, /^a\["CONNECTED/);

    assert.equal((await bridge.request(`${sessionPath('/ws')}/xhr_send`, { body: '[]' })).status, 404);
    assert.equal((await bridge.request(`${session.path}/xhr_streaming`, { body: '' })).status, 404);
    assert.equal((await bridge.request(`${session.path}/xhr`)).headers.allow, 'POST');
    for (const path of ['iframe.html', '0/a/jsonp?c=f', '0/a/htmlfile?c=f', '0/a.b/eventsource', '0//eventsource', `0/${'a'.repeat(129)}/eventsource`]) {
      assert.equal((await bridge.request(`/ws/${path}`)).status, 404, path);
    }
    for (const path of ['info', '0/a/eventsource']) {
      assert.equal((await bridge.request(`/ws/${path}`, { headers: { origin: 'https://evil.example' } })).status, 403);
    }

    const socket = await openStompSocket(t, bridge, { path: `${sessionPath('/ws')}/websocket` });
    socket.ws.send('["a');
    assert.match((await within(once(socket.ws, 'close'), 'the close')).join(), /^1003,.*JSON array/);
  },

  async 'a bare WebSocket is served at /websocket'(t, vhost, bridge) {
    assert.equal((await connectStomp(t, bridge, { path: '/ws/websocket' })).connected.headers.version, '1.2');
    assert.equal((await (await openSocket(t, bridge, '/eventbus/websocket')).ask({ type: 'nonsense' })).body, 'invalid_type');
  },

  async 'a client that sends and never receives is dropped'(t, vhost, bridge) {
    const session = await openPolled(bridge);
    const frames = Array(2500).fill(`UNSUBSCRIBE\nid:0\nreceipt:${'r'.repeat(255)}\n\n\0`);
    await session.send([CONNECT]);
    let sends = 0;
    while ((await session.send(frames)).status === 204) assert.ok(++sends < 30);
    assert.ok(sends > 8);
  },
};

test('SockJS', together, async (t) => {
  const vhost = await freshVhost(t, 'm');
  const feed = 'feed "m" { mode = "queue" exchange = "m" bind = "#" public = true headers = "content-transfer-encoding" allow { publish = "#" } }';
  const bridge = await startBridge(t, `${authSection(t)}\n${feed}`, { vhost });
  await Promise.all(Object.entries(cases).map(([name, run]) => t.test(name, together, (t) => run(t, vhost, bridge))));
});

test('SockJS sessions and the node', together, async (t) => {
  const start = async (t, config) => startBridge(t, `${config}\n${publicFeed('m', 'queue')}`, { vhost: await freshVhost(t, 'm') });
  await Promise.all([
    t.test('heartbeats keep a session, one without a receiver expires, and a shutdown says so', async (t) => {
      const bridge = await start(t, 'heartbeat = "200ms"');
      const beats = SOCKJS_TRANSPORTS.map(() => 0);
      const sessions = await Promise.all(SOCKJS_TRANSPORTS.map((transport, i) => listen(t, bridge, transport, '/exchange/m', { onHeartbeat: () => beats[i]++ })));
      const ends = sessions.map((session) => session.closed().catch((error) => error));
      const idle = await openPolled(bridge);
      await idle.send([CONNECT]);
      assert.equal(await metric(bridge, 'clients{transport="stomp"}'), 5);
      await until(async () => (await idle.send([])).status === 404);
      assert.equal(await metric(bridge, 'clients{transport="stomp"}'), 4);
      assert.equal(await metric(bridge, 'closes_total{reason="silent"}'), 1);
      assert.ok(beats.every((count) => count > 1), String(beats));

      // A poll may find the node draining instead.
      await bridge.stop();
      const [socket, , , events] = await Promise.all(ends);
      assert.deepEqual([socket, events], [[1001, 'shutdown'], [1001, 'shutdown']]);
    }),

    t.test('sessions count against max_connections', async (t) => {
      const bridge = await start(t, 'max_connections = 5');
      for (let i = 0; i < 5; i++) await openPolled(bridge);
      const answer = await bridge.request(`${sessionPath('/ws')}/xhr`, { body: '' });
      assert.equal(answer.status, 503);
      assert.match(answer.json.message, /as many sessions/);
    }),

    t.test('unfinished frames count against max_client_memory', async (t) => {
      const bridge = await start(t, 'max_client_memory = "1M"');
      for (const transport of SOCKJS_TRANSPORTS) {
        const session = await listen(t, bridge, transport, '/exchange/m');
        const before = await metric(bridge, 'closes_total{reason="full"}');
        session.send('SEND\n\n');
        for (let i = 0; i < 10; i++) session.send('x'.repeat(100_000));
        await until(async () => (await metric(bridge, 'closes_total{reason="full"}')) > before);
      }
    }),

    t.test('frames wait while check_url is asked, which is once for a session', async (t) => {
      const site = await startSite(t, () => ({ body: { sub: 'ann' } }));
      const bridge = await start(t, `auth { check_url = "${site.url}" }`);
      for (const transport of SOCKJS_TRANSPORTS) {
        const session = await openSockJS(t, bridge, '/ws', transport);
        session.send(`CONNECT\naccept-version:1.2\npasscode:${transport}\n\n\0`, subscribeFrame('/exchange/m/{sub}'));
        assert.match(await session.next(), /^CONNECTED/);
        assert.match(await session.next(), /^RECEIPT/);
      }
      for (const transport of OVER_HTTP) await listen(t, bridge, transport, '/exchange/m/{sub}', { headers: { cookie: 'JSESSIONID=a' } });
      assert.deepEqual(new Set(site.requests.map(({ headers }) => headers.cookie)), new Set([undefined, 'JSESSIONID=a']));
    }),
  ]);
});
