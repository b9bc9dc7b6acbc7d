// Bayeux message by message, on every connection type.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { CONNECTION_TYPES, exchange, openPeer, openSession, startEcho } from '../lib/bayeux.js';
import { each, freshVhost, publicFeed, publishAndSettle, query, range, startBridge, until } from '../lib/index.js';
import { authSection, bearer, makeKey, makeToken, secondsFromNow, startSite, ISSUER, AUDIENCE } from '../lib/tokens.js';

const HANDSHAKE = { channel: '/meta/handshake', version: '1.0' };
const RETRY = { reconnect: 'retry', interval: 0, timeout: 25000 };
const START_AGAIN = { reconnect: 'handshake', interval: 1000, timeout: 25000 };
const PAGE = 'https://page.example.com';
const NOW = { advice: { timeout: 0 } };

const PRIVATE = `feed "p" { mode = "queue" exchange = "p" bind = "#" publish_exchange = "p"
  allow { subscribe = "{sub}.#" publish = "{sub}.#" } }
  feed "cmd" { mode = "queue" publish_exchange = "commands" allow { publish = "#" } }`;

const word = () => randomUUID().slice(0, 8);

function assertRefused(reply, error) {
  assert.equal(reply.successful, false);
  assert.match(reply.error, error);
  assert.match(reply.error, /^\d{3}:[\w ,]*:[\w\-!~()$@ /*.]+$/, "Faye's grammar");
}

/** Each gets `w`, a word of its own, and open(options), which makes a session on its type. */
const onEveryType = {
  async 'a session, from handshake to disconnect'({ open, type }) {
    const peer = await open();
    assert.match(peer.clientId, /^[a-z0-9]{32,}$/);
    assert.deepEqual([peer.welcome.advice, peer.welcome.supportedConnectionTypes], [RETRY, CONNECTION_TYPES]);
    assert.deepEqual((await peer.connect({ advice: { timeout: 20 } })).advice, RETRY);

    const held = await peer.hold();
    await peer.must({ channel: '/meta/disconnect' });
    assert.equal((await held.reply).advice.reconnect, 'none');
    const { id: _, ...refusal } = await peer.connect();
    assert.deepEqual(refusal, { channel: '/meta/connect', successful: false, error: '402::Unknown client', advice: START_AGAIN }, type);
  },

  async 'bodies arrive as they were meant'({ open, vhost, w }) {
    const peer = await open({ channels: `/m/${w}` });
    const json = { contentType: 'application/json' };
    const text = 'one\r\ntwo\rthree\n\n</script><!--\u2028';
    const rows = [
      [text, {}, text],
      ['{\r\n  "a": 1\r\n}', json, { a: 1 }],
      ['{"id":9007199254740993,"p":1.10}', json, { id: 2 ** 53, p: 1.1 }],
      [Buffer.from([0xff, 0, 0xfe]), {}, '/wD+'],
      [gzipSync('[1]'), { contentEncoding: 'gzip' }, [1]],
      ['€'.repeat(100_000), {}, '€'.repeat(100_000)],
      ['{"cut":', json, '{"cut":'],
      ['', {}, ''],
      ['x'.repeat(400_001), {}, null],
      ['dead', { headers: { region: 'eu', channel: '/meta/connect', 'x-death': [{ count: 1 }] } }, 'dead'],
    ];
    await vhost.publishAll('m', rows.map(([body, options]) => [w, body, options]));
    const events = await peer.take(rows.length);
    assert.deepEqual(events.map(({ data }) => data), rows.map((row) => row[2]));
    assert.deepEqual(events[0], { channel: `/m/${w}`, data: text });
    assert.deepEqual([events[3].ext, events[8].ext, events[9].ext], [{ encoding: 'base64' }, { error: 'too_large' }, { headers: { region: 'eu' } }]);
    assert.ok(peer.raw.includes('{"id":9007199254740993,"p":1.10}'));
    if (peer.type === 'callback-polling') assert.doesNotMatch(peer.raw, /[<\u2028]/);
  },

  async 'channels match as clients match them, and a message comes once'({ open, vhost, w }) {
    const peer = await open({ channels: [`/m/${w}/a/*`, `/m/${w}/a/b`, `/m/${w}/c/**`, `/m/${w}/~/x`, `/m/${w}/~2A`, `/m/${w}/~7Bsub~7D`] });
    const keys = {
      a: null,
      'a.b': 'a/b',
      'a.b.c': null,
      c: null,
      'c.d.e': 'c/d/e',
      '.x': '~/x',
      other: null,
      '*': '~2A',
      '{sub}': '~7Bsub~7D',
      'c.st albans/é~': 'c/st~20albans~2F~C3~A9~7E',
    };
    await vhost.publishAll('m', Object.keys(keys).map((key) => [`${w}.${key}`, key]));
    const wanted = Object.entries(keys).filter(([, name]) => name);
    assert.deepEqual(await peer.take(wanted.length), wanted.map(([data, name]) => ({ channel: `/m/${w}/${name}`, data })));
  },

  async 'subscribing twice gives one copy, and one unsubscribe none'({ open, vhost, w }) {
    const peer = await open({ channels: [`/m/${w}/a`, `/m/${w}/end`] });
    await peer.subscribe(`/m/${w}/a`);
    await vhost.publishAll('m', [[`${w}.a`, 1], [`${w}.end`, 2]]);
    assert.deepEqual(await peer.data(2), [1, 2]);
    await peer.unsubscribe(`/m/${w}/a`);
    await vhost.publishAll('m', [[`${w}.a`, 3], [`${w}.end`, 4]]);
    assert.deepEqual(await peer.data(1), [4]);
  },

  async 'a refused subscribe names itself, and leaves the others alone'({ open, vhost, w }) {
    const peer = await open();
    const rows = [
      [`/m/${w}`, null],
      ['/nowhere/a', /^404:unknown_feed:.*nowhere/],
      ['/p/a', /^403:unauthorized:/],
      ['/meta/connect', /^403:/],
      ['/jobs/**', /^400:.*work feed/],
      [[`/m/${w}/half`, '/p/a'], /^403:/],
      ...['/**', '/*', 'm/a', '/m/*/a', '/m/a.b', '/m/~2a', '/m/~41', '/m/a//b', '/m/a/', `/m/${'k'.repeat(256)}`].map((name) => [name, /^405:/]),
      ...[7, [], [7], undefined].map((value) => [value, /^400:/]),
    ];
    const ids = peer.send(...rows.map(([subscription]) => ({ channel: '/meta/subscribe', subscription })));
    for (const [i, [subscription, error]] of rows.entries()) {
      const reply = await peer.reply(ids[i]);
      assert.deepEqual(reply.subscription, subscription);
      if (error) assertRefused(reply, error);
    }
    await vhost.publishAll('m', [[`${w}.half`, 1], [w, 2]]);
    assert.deepEqual(await peer.data(1), [2]);
  },

  async 'malformed messages get an error, and the session lives'({ open }) {
    const peer = await open();
    for (const text of ['', 'hello', '[', '[]', '[1]', '[{}]', '{"channel":7}', '[[]]', '['.repeat(3000), '{"channel":"/meta/ping"} x']) {
      peer.sendText(text);
      assertRefused(await peer.reply(() => true), /^400:/);
    }
    assertRefused(await peer.ask({ channel: '/meta/nothing' }), /^405:/);
    assertRefused(await peer.ask({ channel: '/m/a' }), /^400:.*needs data/);
    for (const clientId of [undefined, 7, '', 'f'.repeat(36), `0000${'0'.repeat(32)}`]) assertRefused(await peer.connect({ clientId }), /^402::/);
    assert.equal((await peer.connect({ ...NOW, ext: { ack: 'x', timesync: { tc: 1e300 } } })).successful, true);
  },

  async 'the first draft, and ids of any type'({ t, bridge, type }) {
    const peer = await openPeer(t, bridge, type);
    peer.sendText('{"channel":"/meta/handshake","version":0.1,"id":7}');
    const { clientId, authSuccessful } = await peer.reply(7);
    assert.equal(authSuccessful, true);
    peer.clientId = clientId;
    assert.ok((await peer.must({ channel: '/meta/reconnect' })).connectionId);
    await peer.must({ channel: '/meta/status' });
    assert.deepEqual(await peer.ask({ channel: '/meta/ping', id: undefined }), { channel: '/meta/ping', successful: true });
  },

  async 'publishing keeps the data as written, and a request is answered to its sender'({ open, w }) {
    const ext = { token: makeToken({ sub: w }) };
    const [peer, other] = [await open({ ext, channels: `/p/${w}/**` }), await open({ ext, channels: [`/p/${w}/**`, '/service/cmd/**'] })];
    peer.sendText(`[{"channel":"/p/${w}/a","clientId":"${peer.clientId}","id":"x","data":{"n":9007199254740993,"p":0.10,"s":"\\"]}"}}]`);
    assert.deepEqual(await peer.reply('x'), { channel: `/p/${w}/a`, id: 'x', successful: true });
    await peer.take(1);
    assert.ok(peer.raw.includes('{"n":9007199254740993,"p":0.10,"s":"\\"]}"}'));
    assertRefused(await peer.ask({ channel: '/p/another/a', data: 1 }), /^403:forbidden:/);
    assertRefused(await peer.ask({ channel: `/p/${w}/*`, data: 1 }), /^405:/);
    assertRefused(await peer.ask({ channel: '/cmd/nobody', data: 1 }), /^404:unroutable:/);

    await peer.must({ channel: '/service/cmd/echo', id: 'q', data: { q: w } });
    assert.deepEqual(await peer.take(1), [{ channel: '/service/cmd/echo', id: 'q', successful: true, data: { q: w } }]);
    await peer.must({ channel: '/service/cmd/nobody', id: 'lost', data: 1 });
    await peer.connect(peer.socket ? NOW : {});
    assertRefused(await peer.reply('lost'), /^404:unroutable:/);

    for (const id of peer.send({ channel: `/p/${w}/a`, data: 'last' }, { channel: '/meta/disconnect' })) assert.equal((await peer.reply(id)).successful, true);
    assert.equal((await other.data(2))[1], 'last');
  },

  async 'a publish needs no handshake, only a token'({ t, bridge, type, open, w }) {
    const token = makeToken({ sub: w });
    const reader = await open({ ext: { token }, channels: `/p/${w}` });
    const [anonymous, known] = await Promise.all([{}, { headers: bearer(token) }].map((options) => openPeer(t, bridge, type, options)));
    const channel = `/p/${w}`;
    assert.deepEqual(await anonymous.ask({ channel, id: 'a', data: 1, ext: { token } }), { channel, id: 'a', successful: true });
    assertRefused(await anonymous.ask({ channel, data: 'no token' }), /^403:unauthorized:/);
    assertRefused(await anonymous.ask({ channel, data: 'old', ext: { token: makeToken({ sub: w, exp: secondsFromNow(-600) }) } }), /^403:expired_token:/);
    assertRefused(await known.ask({ channel: '/p/another', data: 'no grant' }), /^403:forbidden:/);
    assertRefused(await known.ask({ channel, clientId: 'f'.repeat(36), data: 'a former session' }), /^402::/);
    assertRefused(await known.ask({ channel: '/service/cmd/echo', data: 'nowhere to reply' }), /^402::/);
    const [second, third, subscribe] = known.send({ channel, data: 2 }, { channel, data: 3 }, { channel: '/meta/subscribe', subscription: channel });
    for (const id of [second, third]) assert.equal((await known.reply(id)).successful, true);
    assertRefused(await known.reply(subscribe), /^402::/);
    assert.deepEqual(await reader.data(3), [1, 2, 3]);
  },

  async 'ack: a batch comes again until it is acknowledged, and never after'({ open, vhost, w }) {
    const peer = await open({ ext: { ack: true }, channels: `/m/${w}` });
    assert.equal(peer.welcome.ext.ack, true);
    const connect = async (ack, fields) => [(await peer.connect({ ext: { ack }, ...fields })).ext.ack, peer.events.splice(0).map(({ data }) => data)];
    await vhost.publish('m', w, 'a');
    assert.deepEqual(await connect(1), [2, ['a']]);
    assert.deepEqual(await connect(1), [3, ['a']]);
    await vhost.publish('m', w, 'b');
    assert.deepEqual(await connect(3), [4, ['b']]);
    assert.deepEqual(await connect(4, NOW), [5, []]);
    assert.deepEqual(await connect(0, NOW), [6, []], 'as after a reload');
  },

  async timesync({ open }) {
    const peer = await open();
    const { timesync } = (await peer.connect({ advice: { timeout: 100 }, ext: { timesync: { tc: 1000, l: 20, o: 3 } } })).ext;
    assert.ok(Math.abs(timesync.ts - Date.now()) < 60_000 && timesync.p >= 100, JSON.stringify(timesync));
    assert.deepEqual([timesync.tc, timesync.a], [1000, 1023 - timesync.ts]);
  },

  async 'a token that expires ends the session, unless a fresh one came'({ open, vhost, w }) {
    const ext = { token: makeToken({ sub: w, exp: secondsFromNow(6) }) };
    const [peer, renewed] = await Promise.all([0, 1].map(() => open({ ext, channels: `/p/${w}` })));
    await renewed.connect({ ...NOW, ext: { token: makeToken({ sub: w }) } });
    const reply = await peer.connect();
    assertRefused(reply, /^403:expired_token:/);
    assert.deepEqual(reply.advice, START_AGAIN);
    await vhost.publish('p', w, 1);
    assert.deepEqual(await renewed.data(1), [1]);

    const stale = await open({ ext, channels: `/m/${w}` });
    assertRefused(await stale.ask({ channel: '/meta/subscribe', subscription: `/p/${w}` }), /^403:expired_token:/);
  },

  async "the request's credentials count, but not a cookie on JSONP"({ open, type, w }) {
    const token = makeToken({ sub: w });
    await open({ headers: bearer(token), channels: `/p/${w}` });
    const peer = await open({ headers: { cookie: `token=${token}` } });
    assert.equal((await peer.ask({ channel: '/meta/subscribe', subscription: `/p/${w}` })).successful, type !== 'callback-polling');
  },
};

const once = {
  async 'a session moves between sockets, requests and workers'({ t, bridge, vhost, w }) {
    const { clientId } = await openSession(t, bridge, 'long-polling', { channels: `/m/${w}` });
    for (const [n, type] of [...CONNECTION_TYPES, 'websocket', 'websocket', 'websocket', 'long-polling'].entries()) {
      const peer = await openPeer(t, bridge, type, { clientId });
      await peer.connect(NOW);
      await vhost.publishAll('m', range(300).map((i) => [w, [n, i]]));
      assert.deepEqual(await peer.data(300), range(300).map((i) => [n, i]));
      // The connect after a reply shows that the socket's events have arrived.
      if (peer.socket) await peer.connect(NOW).then(() => peer.connect(NOW));
    }
  },

  async 'a new channel gets nothing from before it, and an old one misses nothing'({ t, bridge, vhost, w }) {
    const peer = await openSession(t, bridge, 'long-polling', { channels: `/m/${w}/old` });
    await publishAndSettle(t, vhost, bridge, 'm', [[`${w}.old`, 1], [`${w}.new`, 'early'], [`${w}.old`, 2]]);
    await publishAndSettle(t, vhost, bridge, 's', [[w, 'early']]);
    await peer.subscribe([`/m/${w}/**`, `/s/${w}`]);
    await vhost.publish('m', `${w}.new`, 3);
    assert.deepEqual(await peer.data(3), [1, 2, 3]);
    await vhost.publish('s', w, 4);
    assert.deepEqual(await peer.data(1), [4]);
  },

  async 'the empty key is the channel of the feed itself'({ t, bridge, vhost }) {
    const peer = await openSession(t, bridge, 'websocket', { channels: '/m' });
    await vhost.publish('m', '', 1);
    assert.deepEqual(await peer.take(1), [{ channel: '/m', data: 1 }]);
  },

  async 'a thousand channels, and no more'({ t, bridge, vhost, w }) {
    const peer = await openSession(t, bridge, 'websocket');
    await peer.reply(range(1000).flatMap((n) => peer.send({ channel: '/meta/subscribe', subscription: `/m/${w}/${n}` })).at(-1));
    assert.equal(peer.replies.filter(({ successful }) => successful).length, 999);
    assertRefused(await peer.ask({ channel: '/meta/subscribe', subscription: '/m/more' }), /^429:.*1000 channels/);
    await vhost.publishAll('m', range(1000).map((n) => [`${w}.${n}`, n]));
    assert.deepEqual(await peer.data(1000), range(1000));
    peer.replies.length = 0;
    peer.send(...range(2001).map(() => ({ channel: '/meta/ping' })));
    assertRefused(await peer.reply(() => true), /^413:.*2000 messages/);
  },

  async 'a batch: a handshake stands alone, and a connect is not held'({ t, bridge }) {
    const { replies } = await exchange(bridge, 'long-polling', JSON.stringify([{ channel: '/meta/ping' }, HANDSHAKE]));
    assert.deepEqual(replies.map(({ channel }) => channel), ['/meta/handshake']);
    const peer = await openSession(t, bridge, 'long-polling');
    const [id] = peer.send({ channel: '/meta/connect', ext: { timesync: { tc: 1 } } }, { channel: '/meta/ping' });
    assert.ok((await peer.reply(id)).ext.timesync.p < 25_000);
  },

  async 'connects that arrive after their successor repeat nothing, or end the session'({ t, bridge, vhost, w }) {
    for (const late of [3, 20]) {
      const peer = await openSession(t, bridge, 'long-polling', { ext: { ack: true }, channels: `/m/${w}/${late}` });
      const { ext: before } = await peer.connect({ advice: { timeout: 0 } });
      await vhost.publish('m', `${w}.${late}`, 1);
      const { ext: received } = await peer.connect({ ext: before });
      for (let i = 0; i < late; i++) await peer.connect({ ext: before });
      peer.events.length = 0;
      await vhost.publish('m', `${w}.${late}`, 2);
      const reply = await peer.connect({ ext: received });
      assert.deepEqual(peer.events.map(({ data }) => data), late === 3 ? [2] : []);
      if (late > 3) assertRefused(reply, /^410:gap/);
    }
  },

  async 'a late connect repeats no event or reply, even if it gets no batch itself'({ t, bridge, vhost, w }) {
    for (const getsBatch of [true, false]) {
      const peer = await openSession(t, bridge, 'long-polling', { ext: { ack: true, token: makeToken({ sub: w }) }, channels: `/m/${w}` });
      let { ext } = await peer.connect(NOW);
      for (const cause of [() => vhost.publish('m', w, 1), () => peer.must({ channel: '/service/cmd/echo', data: 2 })]) {
        await cause();
        const late = { channel: '/meta/connect', connectionType: 'long-polling', ext };
        ({ ext } = await peer.connect({ ext }));
        assert.equal(peer.events.length, 1);
        if (getsBatch) await peer.ask(late);
        peer.events.length = 0;
        // The second of two connects in one request replaces the first before anything is read.
        const ids = peer.send(...(getsBatch ? [] : [late]), { ...late, ...NOW, ext });
        ({ ext } = await peer.reply(ids.at(-1)));
        assert.deepEqual(peer.events, []);
      }
    }
  },

  async 'of the tabs of a browser one holds a connect, and all receive'({ t, bridge, vhost, w }) {
    const [cookie] = (await exchange(bridge, 'long-polling', JSON.stringify(HANDSHAKE))).headers['set-cookie'];
    assert.match(cookie, /^BAYEUX_BROWSER=\w{32}; Path=\/bayeux; HttpOnly/);
    const options = { headers: { cookie: cookie.split(';')[0] }, channels: `/m/${w}` };
    const [first, ...others] = await Promise.all(range(10).map(() => openSession(t, bridge, 'long-polling', options)));
    const held = await first.hold();
    for (const tab of others) assert.deepEqual((await tab.connect()).advice, { ...RETRY, interval: 2000, 'multiple-clients': true });
    const socket = await openSession(t, bridge, 'websocket', options);
    assert.deepEqual((await socket.connect({ advice: { timeout: 1 } })).advice, RETRY);
    await vhost.publish('m', w, 1);
    await held.reply;
    for (const tab of [first, ...others]) assert.deepEqual(await tab.data(1), [1]);
    assert.deepEqual((await others[0].connect({ advice: { timeout: 1 } })).advice, RETRY);
  },

  async 'origins, preflights and probes'({ t, bridge }) {
    const asked = 'content-type,pragma,x-requested-with,authorization';
    const preflight = await bridge.request('/bayeux/connect', { method: 'OPTIONS', headers: { origin: PAGE, 'access-control-request-headers': asked } });
    assert.deepEqual(['origin', 'headers', 'credentials'].map((name) => preflight.headers[`access-control-allow-${name}`]), [PAGE, asked, 'true']);
    const foreign = await bridge.request('/bayeux', { body: JSON.stringify(HANDSHAKE), headers: { origin: 'https://other.example.com' } });
    assert.equal(foreign.status, 403);
    assert.equal((await bridge.request('/bayeux/0123')).status, 400);
    assert.match((await bridge.request(`/bayeux?${query({ message: JSON.stringify(HANDSHAKE) })}`)).text, /^\/\*\*\/jsonpcallback\(\[/);
    const { socket } = await openPeer(t, bridge, 'websocket');
    socket.ws.send(Buffer.from('[]'));
    assert.equal(await socket.closed(), 1003);
  },
};

const onOwnBridge = {
  async 'a gap ends the session, with an error that says so'({ t, vhost }) {
    const bridge = await startBridge(t, publicFeed('m', 'queue', 'history_size = "64K"'), { vhost });
    const [slow, quiet] = await Promise.all(['/m/busy', '/m/quiet'].map((channels) => openSession(t, bridge, 'long-polling', { channels })));
    await publishAndSettle(t, vhost, bridge, 'm', [...range(200).map(() => ['busy', 'x'.repeat(1000)]), ['end', 0]]);
    await until(async () => (await bridge.request('/poll?topic=m/busy&recent=200')).json.events.length < 100, 'eviction');
    const reply = await slow.connect();
    assertRefused(reply, /^410:gap,m,slow:.*messages were missed/);
    assert.deepEqual([reply.advice, slow.events], [START_AGAIN, []]);
    assertRefused(await slow.connect(), /^402::/);
    await vhost.publish('m', 'quiet', 1);
    assert.deepEqual(await quiet.data(1), [1]);
  },

  async 'a reload keeps the sessions that are still allowed, and a stop sends them away'({ t, vhost, w }) {
    const bridge = await startBridge(t, publicFeed('m', 'queue') + publicFeed('p', 'queue'), { vhost });
    const [kept, ended] = await Promise.all([`/m/${w}`, '/p/a'].map((channels) => openSession(t, bridge, 'websocket', { channels })));
    assert.ok(await bridge.reload(publicFeed('m', 'queue')));
    assertRefused(await ended.connect(), /^404:feed_removed:/);
    await vhost.publish('m', w, 1);
    assert.deepEqual(await kept.data(1), [1]);
    const held = await (await openSession(t, bridge, 'long-polling')).hold();
    await bridge.stop();
    assert.deepEqual((await held.reply).advice, START_AGAIN);
    assert.equal(await kept.socket.closed(), 1001);
  },

  async 'without jsonp, only a handshake may use it'({ t, vhost }) {
    const bridge = await startBridge(t, `jsonp = false\n${publicFeed('m', 'queue')}`, { vhost });
    const [{ clientId, supportedConnectionTypes }] = (await exchange(bridge, 'callback-polling', JSON.stringify([HANDSHAKE]))).replies;
    assert.ok(!supportedConnectionTypes.includes('callback-polling'));
    const refused = await bridge.request(`/bayeux?${query({ message: JSON.stringify({ channel: '/meta/connect', clientId }) })}`);
    assert.equal(refused.status, 403);
    assert.match(refused.json.message, /jsonp = true/);
  },

  async 'a publish without a handshake leaves no session behind'({ t, vhost, w }) {
    const bridge = await startBridge(t, `max_connections = 16\n${authSection(t)}${publicFeed('m', 'queue')}${PRIVATE}`, { vhost });
    const peer = await openPeer(t, bridge, 'websocket', { headers: bearer(makeToken({ sub: w })) });
    for (const data of range(20)) await peer.must({ channel: `/p/${w}`, data });
  },

  async 'messages wait, in order, while the key set is fetched'({ t, vhost, w }) {
    const [first, second] = [makeKey('ES256'), makeKey('ES256')];
    const keys = [first.jwk];
    const site = await startSite(t, () => ({ body: { keys } }));
    const bridge = await startBridge(t, `auth { jwks = "${site.url}" issuer = "${ISSUER}" audience = "${AUDIENCE}" }\n${PRIVATE}`, { vhost });
    const peer = await openSession(t, bridge, 'websocket', { ext: { token: makeToken({ sub: 'first' }, first) }, channels: '/p/first' });
    await peer.unsubscribe('/p/first');
    keys.push(second.jwk);
    const [id] = peer.send({ channel: '/meta/ping', ext: { token: makeToken({ sub: w }, second) } });
    await peer.subscribe(`/p/${w}`);
    assert.ok(peer.replies.some((reply) => reply.id === id));
  },
};

test('Bayeux', { concurrency: true }, async (t) => {
  const vhost = await freshVhost(t, 'm', 's', 'p', 'commands');
  await startEcho(vhost, 'commands', 'echo');
  const bridge = await startBridge(
    t,
    `workers = 3
    max_message = "400000"
    allow_origins = "${PAGE}"
    ${authSection(t, 'cookie = "token"')}
    ${publicFeed('m', 'queue', 'headers = "region"')} ${publicFeed('s', 'stream')} ${PRIVATE}
    feed "jobs" { mode = "work" exchange = "s" bind = "jobs" public = true }`,
    { vhost },
  );
  const run = (body, type) => (t) => body({ t, bridge, vhost, type, w: word(), open: (options) => openSession(t, bridge, type, options) });
  await Promise.all([
    ...Object.entries(onEveryType).map(([name, body]) => t.test(name, (t) => each(t, CONNECTION_TYPES, (t, type) => run(body, type)(t)))),
    ...Object.entries(once).map(([name, body]) => t.test(name, run(body))),
    // These bridges stop early, and a broker may nack a publish to a queue that is being deleted.
    ...Object.entries(onOwnBridge).map(([name, body]) =>
      t.test(name, async (t) => body({ t, vhost: await freshVhost(t, 'm', 'p', 'commands'), w: word() })),
    ),
  ]);
});
