// Plain output: the data alone, on /events and /ws.
// Slow: it rolls a stream over.
import assert from 'node:assert/strict';
import test from 'node:test';
import { gzipSync } from 'node:zlib';
import { MODES, compressing, each, freshVhost, many, openSocket, publicFeed, publishAndSettle, query, request, startBridge, startRelay, until } from '../lib/index.js';
import { PLAIN_WAYS, openPlainEvents, openPlainSocket } from '../lib/plain.js';
import { rollUntilCarried } from '../lib/streams.js';
import { authSection, bearer, tokenFor } from '../lib/tokens.js';

const HTML = { contentType: 'text/html' };
const JSON_TYPE = { contentType: 'application/json' };
const MARKUP = '<b title="it\'s">A & B</b>';
const ESCAPED = '&lt;b title=&quot;it&#39;s&quot;&gt;A &amp; B&lt;/b&gt;';
const FORGERY = 'a\n\nevent: harecast:gap\rid: 1\r\rretry: 1\r\n\r\n: x\n';
const BYTES = Buffer.from([0xff, 0, 0xfe, 10]);

// A body, its properties, and what format=data and format=html give for it, if that is not the body.
const BODIES = [
  ['Grüße \u{1F407}\0\u2028\\n'],
  ['  indented '],
  [''],
  [FORGERY],
  [MARKUP, {}, MARKUP, ESCAPED],
  [MARKUP, { contentType: 'text/html-like' }, MARKUP, ESCAPED],
  [MARKUP, { contentType: 'text/plain; was=text/html' }, MARKUP, ESCAPED],
  [`${MARKUP}\n${FORGERY}`, HTML],
  [gzipSync(MARKUP), { ...HTML, contentEncoding: 'gzip' }, MARKUP],
  [Buffer.from('<i>é</i>', 'latin1'), { contentType: 'TEXT/HTML ; charset=ISO-8859-1' }, '<i>é</i>'],
  ['{"n":9007199254740993,\n"s":"<\\n"}', JSON_TYPE, '{"n":9007199254740993, "s":"<\\n"}', '{&quot;n&quot;:9007199254740993, &quot;s&quot;:&quot;&lt;\\n&quot;}'],
  ['"a string"', JSON_TYPE, '"a string"', '&quot;a string&quot;'],
  ['<p>line</p>\n'.repeat(20_000), HTML],
];
const expected = (format) => BODIES.map(([body, , data = body, html = data]) => (format === 'data' ? data : html));

// A key, and the name of its event.
const NAMES = [
  ['order.7'],
  ['größe eins'],
  ['errors'],
  ['ready'],
  ['', undefined],
  ['error', '~65rror'],
  ['open', '~6Fpen'],
  ['harecast:gap', '~68arecast:gap'],
  [' harecast:gap ', '~20harecast:gap~20'],
  ['a\nevent: harecast:gap\r\rdata: x', 'a~0Aevent: harecast:gap~0D~0Ddata: x'],
];

const dataOf = (events) => events.map(({ data }) => data);

async function start(t, mode, more = '', top = '') {
  const vhost = await freshVhost(t, 'm');
  const config = `${top}\n${authSection(t)}\n${publicFeed('m', mode, `${more} allow { publish = "#" }`)}`;
  return { vhost, bridge: await startBridge(t, config, { vhost }) };
}

const postHtml = async (bridge, key, sub) => {
  const headers = { ...bearer(tokenFor(sub)), 'content-type': 'text/html' };
  const answer = await bridge.request(`/publish?${query({ topic: `m/${key}`, header: 'x-harecast-user:' })}`, { body: MARKUP, headers });
  assert.equal(answer.status, 204, answer.text);
};

const CASES = {
  async 'each message is its data alone, and no body forges a field'(t) {
    const { vhost, bridge } = await start(t, 'queue');
    const formats = many(8, (i) => (i % 2 ? 'html' : 'data'));
    const streams = await Promise.all(formats.map((format) => openPlainEvents(t, bridge, { topic: 'm', format })));
    const sockets = await Promise.all(formats.map((format, i) => openPlainSocket(t, i < 4 ? bridge : compressing(bridge), { topic: 'm', format })));
    sockets[0].ws.send('{"op":"subscribe"}');
    await vhost.publishAll('m', [...BODIES.map(([body, properties]) => ['k', body, properties]), ['k', BYTES, HTML]]);
    const base64 = BYTES.toString('base64');
    for (const [i, format] of formats.entries()) {
      const events = await streams[i].take(BODIES.length + 1);
      assert.deepEqual(dataOf(events), [...expected(format).map((text) => text.replace(/\r\n?/g, '\n')), base64]);
      assert.ok(events.every(({ event, id }) => event === undefined && id.startsWith('m.')));
      assert.deepEqual(await sockets[i].take(BODIES.length + 1), [...expected(format), format === 'data' ? BYTES : base64]);
    }
  },

  async 'event=key names events, and no key passes for another event'(t) {
    const { vhost, bridge } = await start(t, 'queue');
    const formats = [undefined, 'data', 'html'];
    const streams = await Promise.all(formats.map((format) => openPlainEvents(t, bridge, { topic: 'm', event: 'key', format })));
    await vhost.publishAll('m', NAMES.map(([key]) => [key, 1]));
    for (const [i, format] of formats.entries()) {
      const events = await streams[i].take(NAMES.length);
      assert.deepEqual(events.map(({ event }) => event), NAMES.map((row) => row.at(-1)));
      assert.deepEqual(dataOf(events), NAMES.map(([key]) => (format ? '1' : JSON.stringify({ topic: `m/${key}`, data: 1 }))));
    }
  },

  async 'a deletion is empty, and a message without data is reported'(t) {
    const { vhost, bridge } = await start(t, 'queue', 'last_value = true', 'max_message = "1k"');
    const stream = await openPlainEvents(t, bridge, { topic: 'm', format: 'html', event: 'key' });
    const socket = await openPlainSocket(t, bridge, { topic: 'm', format: 'data' });
    await vhost.publishAll('m', [['a', ''], ['<img>', 'x'.repeat(2000)], ['a', 'next']]);
    const events = await stream.take(3);
    assert.deepEqual(events.map(({ event }) => event), ['a', 'harecast:error', 'a']);
    assert.deepEqual([events[0].data, JSON.parse(events[1].data)], ['', { topic: 'm/<img>', error: 'too_large' }]);
    assert.ok(!events[1].data.includes('<'));
    assert.deepEqual(await socket.take(3), ['', '', 'next']);
  },

  async 'a shaped feed gives only its fields, and never HTML'(t) {
    const { vhost, bridge } = await start(t, 'queue', 'data = "body.message" fields = "text"');
    const stream = await openPlainEvents(t, bridge, { topic: 'm', format: 'html' });
    const socket = await openPlainSocket(t, bridge, { topic: 'm', format: 'data' });
    await vhost.publishAll('m', [['k', { message: { text: '<b>', secret: 1 }, secret: 2 }], ['k', '<p>secret', HTML]]);
    assert.deepEqual(dataOf(await stream.take(2)), ['{&quot;text&quot;:&quot;&lt;b&gt;&quot;}', '{"topic":"m/k","error":"unreadable"}']);
    assert.deepEqual(await socket.take(2), ['{"text":"<b>"}', '']);
  },

  async 'a gap and the end of a subscription are told'(t) {
    const { vhost, bridge } = await start(t, 'queue', '', 'heartbeat = "100ms"');
    await publishAndSettle(t, vhost, bridge, 'm', many(3, (n) => ['k', n]));
    const lost = { topic: 'm', format: 'data', recent: 2, cursor: '17' };
    const stream = await openPlainEvents(t, bridge, lost);
    await until(() => stream.events.at(-1).event === 'harecast:heartbeat');
    assert.deepEqual(stream.events.slice(0, 4).map(({ event, data }) => event ?? data), ['harecast:gap', '1', '2', 'harecast:ready']);
    const gapped = await openPlainSocket(t, bridge, lost);
    assert.deepEqual(await gapped.closed(), [4000, 'gap: messages may have been missed']);
    assert.deepEqual(gapped.messages, []);

    const socket = await openPlainSocket(t, bridge, { ...lost, cursor: undefined });
    await socket.take(2);
    assert.ok(await bridge.reload(publicFeed('other', 'queue', '').replace('exchange = "other"', 'exchange = "m"')));
    assert.deepEqual(await socket.closed(), [1008, 'feed_removed']);
    assert.deepEqual(socket.messages, ['1', '2']);
    await until(() => stream.events.at(-1).event === 'harecast:closed');
  },

  async 'a socket is refused until its feeds have started, since it cannot be told when they have'(t) {
    const vhost = await freshVhost(t, 'm');
    const relay = await startRelay(t, null);
    const bridge = await startBridge(t, publicFeed('m', 'stream'), { vhost: { url: vhost.urlVia(relay.port) }, ready: false });
    const open = () => openPlainSocket(t, bridge, { topic: 'm', format: 'data' });
    await assert.rejects(open(), { status: 503, message: /feed m is starting/ });
    relay.targetPort = vhost.broker.port;
    await until(async () => (await request(bridge.admin, '/readyz?feed=m')).status === 200);
    const socket = await open();
    await vhost.publish('m', 'k', 1);
    assert.deepEqual(await socket.take(1), ['1']);
  },

  async 'bad parameters are refused by name'(t) {
    const { bridge } = await start(t, 'queue');
    for (const [open, parameters] of PLAIN_WAYS) {
      await assert.rejects(open(t, bridge, { ...parameters, topic: 'm', format: 'text' }), { status: 400, message: /json, data or html/ });
      await assert.rejects(open(t, bridge, parameters), { status: 400, message: /no topic/ });
    }
    await assert.rejects(openPlainEvents(t, bridge, { topic: 'm', event: 'topic' }), { status: 400, message: /event=key/ });
  },

  // A stream stores headers in another encoding, which treats long and odd strings differently.
  "a client's HTML is escaped, whatever its name": (t) =>
    each(t, MODES, async (t, mode) => {
      const { vhost, bridge } = await start(t, mode, 'headers = "x-harecast-user"');
      const stream = await openPlainEvents(t, bridge, { topic: 'm', format: 'html' });
      const socket = await openPlainSocket(t, bridge, { topic: 'm', format: 'html' });
      const subs = ['alice', 'é'.repeat(127), 'a\u0001\uffff'];
      for (const sub of subs) await postHtml(bridge, 'k', sub);
      const writer = await openSocket(t, bridge, '/ws', { headers: bearer(tokenFor('bob')) });
      const forged = { op: 'publish', id: 1, topic: 'm/k', data: MARKUP, content_type: 'text/html', headers: { 'x-harecast-user': null } };
      assert.ok((await writer.ask(forged)).ok);
      const marks = ['', 7, Buffer.from('bob'), 'x'.repeat(1000)];
      await vhost.publishAll('m', marks.map((mark) => ['k', MARKUP, { ...HTML, headers: { 'x-harecast-user': mark } }]));
      await vhost.publish('m', 'k', MARKUP, HTML);
      const all = [...many(subs.length + 1 + marks.length, () => ESCAPED), MARKUP];
      assert.deepEqual(dataOf(await stream.take(all.length)), all);
      assert.deepEqual(await socket.take(all.length), all);
    }),

  async "a client's HTML is still escaped after it was carried forward, on a node that starts later"(t) {
    const { vhost, bridge } = await start(t, 'stream', 'last_value = true history_size = "256k"');
    await postHtml(bridge, 'k.client', 'alice');
    await vhost.publish('m', 'k.server', MARKUP, HTML);
    await rollUntilCarried(t, vhost, bridge, 'm');
    await bridge.restart();
    const stream = await openPlainEvents(t, bridge, { topic: 'm/k.*', format: 'html', snapshot: true });
    assert.deepEqual(dataOf(await stream.take(2)), [ESCAPED, MARKUP]);
  },
};

test('plain output', { concurrency: true }, (t) => each(t, Object.keys(CASES), (t, name) => CASES[name](t)));
