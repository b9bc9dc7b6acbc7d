// Keys that are made from messages: who can publish under one, what happens without one, and changes of the settings.
import assert from 'node:assert/strict';
import test from 'node:test';
import { gzipSync } from 'node:zlib';
import { openSession } from '../lib/bayeux.js';
import {
  TRANSPORTS, each, freshVhost, openSocket, outline, publicFeed, query, request, startBridge, subscribe, subscribeAll, wholeSnapshot,
} from '../lib/index.js';
import { connectStomp } from '../lib/stomp.js';
import { rollUntilCarried } from '../lib/streams.js';
import { authSection, bearer, makeToken, tempFile, tokenFor } from '../lib/tokens.js';

const topicsOf = (messages) => messages.map(({ topic }) => topic);

const CASES = {
  async "a publish grant cannot put a message under another user's key"(t) {
    const vhost = await freshVhost(t, 'm', 'routed');
    const feed = (name, more) => `feed "${name}" { mode = "queue" bind = "#" ${more}
      allow { subscribe = "{sub}.#" publish = "{sub}.#" } allow { claim = "role" value = "boss" subscribe = "#" } }`;
    const bridge = await startBridge(t, `${authSection(t)}
      ${feed('notes', 'exchange = "m" key = {"body.to|body.note.to", "body.id|body.note.id"}')}
      ${feed('copies', 'exchange = {"m", "amq.fanout"} publish_exchange = "amq.fanout" key = {"header.cc|body.cc|body.to|body.note.to", "exchange"}')}
      ${feed('plain', 'exchange = "m" headers = {"cc"}')}
      ${feed('routed', 'exchange = "routed" key = {"header.user", "routing_key"}')}`, { vhost });
    const boss = await subscribe(t, bridge, 'ndjson', { topic: ['notes', 'copies', 'routed'] }, { token: makeToken({ sub: 'x', role: 'boss' }) });
    await boss.ready();

    const headers = bearer(tokenFor('ann'));
    const post = async (topic, body, header) => (await bridge.request(`/publish?${query({ topic, header })}`, { body, headers })).status;
    for (const [status, ...attempt] of [
      [403, 'notes/ann.1', '{"to":"bob","id":1}'],
      [403, 'notes/ann.1', '{"to":"ann","id":2}'],
      [403, 'notes/ann.1', '{"to":"ann","id":1,"to":"bob"}'],
      [403, 'notes/ann.1', '{"to":"ann","id":1,"\\u0074o":"bob"}'],
      [403, 'notes/ann.1', '{"to":null,"note":{"to":"bob"},"id":1}'],
      [403, 'notes/ann.1', '<note><to>bob</to><id>1</id></note>'],
      [403, 'notes/ann.1', Buffer.from('\ufeff<note><to>bob</to><id>1</id></note>', 'utf16le')],
      [403, 'notes/ann.1', '{"to":"ann","id":1,"cc":"bob"}'],
      [403, 'plain/ann.1', '{"to":"bob","id":1}'],
      [403, 'plain/ann.1', '{"to":"ann","id":1}', 'cc:bob'],
      [403, 'copies/ann.m', '{"to":"ann","id":1}'],
      [400, 'notes/ann.1', '{"to":"bob",'],
      [400, 'notes/ann.1', ''],
      [400, 'notes/ann.1.2', '{"to":"ann","id":1}'],
      [400, 'routed/ann', '1'],
    ]) assert.equal(await post(...attempt), status, String(attempt));

    const forged = { to: 'bob', id: 1 };
    const socket = await openSocket(t, bridge, '/ws', { headers });
    for (const op of ['publish', 'request']) assert.equal((await socket.ask({ op, id: op, topic: 'notes/ann.1', data: forged })).error, 'forbidden');
    const bayeux = await openSession(t, bridge, 'websocket', { headers });
    assert.match((await bayeux.ask({ channel: '/notes/ann/1', data: forged })).error, /^403/);
    const stomp = await connectStomp(t, bridge, { socket: { headers } });
    stomp.client.publish({ destination: '/exchange/notes/ann.1', body: JSON.stringify(forged) });
    assert.match((await stomp.errors.next()).body, /key of the topic/);

    assert.equal(await post('notes/ann.1', '{"to":"ann","id":1}'), 204);
    assert.equal(await post('plain/ann.any', '<note><to>ann</to><id>2</id></note>'), 204);
    assert.equal(await post('routed/ann.a.b', '1'), 204);
    assert.deepEqual(topicsOf(await boss.take(5)).sort(), ['copies/ann.m', 'copies/ann.m', 'notes/ann.1', 'notes/ann.2', 'routed/ann.a.b']);
  },

  async 'a changed set of exchanges is a new queue'(t) {
    const vhost = await freshVhost(t, 'a', 'b', 'c');
    const config = (exchanges) => `feed "m" { mode = "stream" exchange = {${exchanges}} bind = "k" public = true key = {"exchange"} }`;
    const bridge = await startBridge(t, config('a, b'), { vhost });
    const reader = await subscribe(t, bridge, 'ndjson', { topic: 'm' });
    const publishToAll = async () => {
      for (const exchange of ['a', 'b', 'c']) await vhost.publish(exchange, 'k', 1);
    };
    await reader.ready();
    await publishToAll();
    assert.deepEqual(topicsOf(await reader.take(2)), ['m/a', 'm/b']);

    await bridge.restart(config('b, a'));
    await publishToAll();
    await reader.resume();
    assert.deepEqual(topicsOf(await reader.take(2)), ['m/a', 'm/b']);

    assert.ok(await bridge.reload(config('b, c')));
    await reader.next('gap');
    await reader.ready();
    await publishToAll();
    assert.deepEqual(topicsOf(await reader.take(2)), ['m/b', 'm/c']);
  },

  async 'the operator sees what lacked a word or could not be read'(t) {
    const vhost = await freshVhost(t, 'm');
    const token = 'the-operators-own-token-0123456789';
    const feed = publicFeed('m', 'queue', 'last_value = true key = {"body.user", "header.n"} data = "body.row"');
    const bridge = await startBridge(t, `admin_token_file = "${tempFile(t, token)}"\n${feed}`, { vhost });
    const admin = async (resource, options) => (await request(bridge.admin, resource, { headers: bearer(token), ...options })).json;
    assert.deepEqual(await admin('/api/examples?feed=m'), { missing_word: null, unreadable: null });

    const reader = await subscribe(t, bridge, 'ndjson', { topic: 'm' });
    await reader.ready();
    const headers = { n: 1 };
    await vhost.publishAll('m', [
      ['k', { user: 'ann', row: 1, cost: 2 }, { headers }],
      ['k', { user: 'bob' }, { headers }],
      ['lost', { user: ['cy'], row: 3 }, { headers }],
      ['broken', gzipSync('{"user":"dee",'), { headers, contentEncoding: 'gzip' }],
    ]);
    const events = [{ topic: 'm/ann.1', data: 1 }, { topic: 'm/bob.1', error: 'unreadable' }, { topic: 'm/.1', data: 3 }];
    assert.deepEqual(await reader.take(4), [...events, { topic: 'm/.1', error: 'unreadable' }]);
    assert.deepEqual(await wholeSnapshot(t, bridge, { topic: 'm' }), events.map((event) => ({ ...event, snapshot: true })));

    const { text } = await request(bridge.admin, '/metrics');
    assert.match(text, /^harecast_feed_missing_words_total{feed="m"} 1$/m);
    assert.match(text, /^harecast_feed_unreadable_total{feed="m"} 2$/m);
    assert.deepEqual((await admin('/api/feeds')).feeds[0].hints.map(({ hint }) => hint), ['missing_word', 'unreadable']);

    const { missing_word: missing, unreadable } = await admin('/api/examples?feed=m');
    assert.deepEqual([missing.missing, missing.raw.routing_key, JSON.parse(missing.event)], ['body.user', 'lost', events[2]]);
    assert.deepEqual(unreadable.raw, { exchange: 'm', routing_key: 'broken', content_type: '', content_encoding: 'gzip', body: '{"user":"dee",', cut: false });
    const { last, last_raw: raw } = await admin('/api/explain', { body: '{"topic":"m/ann.*"}' });
    assert.deepEqual([last, raw.body], [events[0], '{"user":"ann","row":1,"cost":2}']);
    assert.equal((await admin('/api/examples?feed=none')).error, 'unknown_feed');
    assert.equal((await request(bridge.admin, '/api/examples?feed=m')).status, 401);
  },

  async 'a body too large to show its key gives everybody a gap'(t) {
    const vhost = await freshVhost(t, 'm');
    const feed = publicFeed('m', 'stream', 'last_value = true key = {"body.user"}');
    const bridge = await startBridge(t, `max_message = "10k"\nmax_publish = "1k"\n${feed}`, { vhost });
    const readers = await subscribeAll(t, bridge, { topic: 'm/ann' }, { transports: ['sse', 'long-poll', 'websocket'] });
    const away = await subscribe(t, bridge, 'ndjson', { topic: 'm/ann', latest: 10 });
    await vhost.publish('m', 'k', { user: 'ann', n: 1 });
    for (const reader of [...readers, away]) await reader.message();
    away.close();

    const large = JSON.stringify({ user: 'ann', text: 'x'.repeat(20_000) });
    for (const [body, options] of [[large], [gzipSync(large), { contentEncoding: 'gzip' }]]) {
      await vhost.publish('m', 'k', body, options);
      for (const reader of readers) {
        assert.equal((await reader.next('gap')).reason, 'expired');
        await reader.ready();
      }
    }
    await vhost.publish('m', 'k', { user: 'ann', n: 2 });
    for (const reader of readers) assert.equal((await reader.message()).data.n, 2);

    await bridge.restart();
    await (await away.resume()).next('gap');
    await vhost.publish('m', 'k', { user: 'ann', n: 3 });
    const kept = await (await readers[0].resume()).through((event) => event.data?.n === 3);
    assert.ok(kept.every(({ type }) => type !== 'gap'), JSON.stringify(kept));
  },

  async 'a client cannot cause that gap, even if max_publish is above max_message'(t) {
    const vhost = await freshVhost(t, 'm');
    const feed = (name, more) => `feed "${name}" { mode = "queue" exchange = "m" bind = "#" public = true ${more} allow { publish = "#" } }`;
    const bridge = await startBridge(t, `max_message = "1k"\n${authSection(t)}\n${feed('keyed', 'key = {"body.user"}')}\n${feed('plain', '')}`, { vhost });
    const reader = await subscribe(t, bridge, 'ndjson', { topic: 'keyed' });
    await reader.ready();
    const post = async (topic, body) => (await bridge.request(`/publish?${query({ topic })}`, { body, headers: bearer(tokenFor('ann')) })).status;
    const large = JSON.stringify({ user: 'ann', text: 'x'.repeat(2000) });
    for (const topic of ['keyed/ann', 'plain/ann']) {
      for (const body of [large, gzipSync(large)]) assert.equal(await post(topic, body), 400);
    }
    assert.equal(await post('keyed/ann', '{"user":"ann"}'), 204);
    assert.deepEqual((await reader.next()).data, { user: 'ann' });
  },

  async 'after a body that was too large, values are stale and snapshots partial until max_message admits it'(t) {
    const vhost = await freshVhost(t, 'm');
    const config = (limit) => `max_message = "${limit}"\nmax_publish = "1k"\n${publicFeed('m', 'stream', 'last_value = true key = {"body.user"}')}`;
    const bridge = await startBridge(t, config('10k'), { vhost });
    const live = await subscribe(t, bridge, 'ndjson', { topic: 'm' });
    await live.ready();
    await vhost.publishAll('m', [{ user: 'ann', n: 1 }, { user: 'bob', n: 2 }, { user: 'ann', n: 3, text: 'x'.repeat(20_000) }].map((body) => ['k', body]));
    await live.next('gap');
    await vhost.publish('m', 'k', { user: 'bob', n: 4 });
    await live.through((event) => event.data?.n === 4);
    live.close();

    const snapshot = async () => {
      const reader = await subscribe(t, bridge, 'ndjson', { topic: 'm', snapshot: true });
      const { partial } = await reader.ready();
      reader.close();
      return [...reader.messages.map(({ data, stale }) => (stale ? `${data.n} stale` : data.n)), partial ? 'partial' : 'whole'];
    };
    assert.deepEqual(await snapshot(), ['1 stale', 4, 'partial']);
    await bridge.restart();
    assert.deepEqual(await snapshot(), ['1 stale', 4, 'partial']);
    await bridge.restart(config('100k'));
    assert.deepEqual(await snapshot(), [3, 4, 'whole']);
  },

  async 'after a change of key_headers, older cursors get a gap'(t) {
    const vhost = await freshVhost(t, 'm');
    const feed = (more) => publicFeed('m', 'stream', `last_value = true ${more}`);
    const bridge = await startBridge(t, feed(''), { vhost });
    const reader = await subscribe(t, bridge, 'ndjson', { topic: 'm', snapshot: true });
    await reader.ready();
    await vhost.publish('m', 'k', 'x', { headers: { site: 'north', device: 'pump' } });
    await reader.message();
    for (const [setting, topic] of [['key_headers = {"site"}', 'm/north'], ['key_headers = {"device"}', 'm/pump'], ['', 'm/k']]) {
      assert.ok(await bridge.reload(feed(setting)));
      assert.equal((await reader.next('gap')).reason, 'reset');
      assert.equal((await reader.message()).topic, topic);
    }
  },

  async 'after a change of shaping, older cursors get a gap and values are shaped anew'(t) {
    const vhost = await freshVhost(t, 'm');
    const feed = (more) => publicFeed('m', 'stream', `last_value = true history_size = "256k" ${more}`);
    const bridge = await startBridge(t, feed('key = {"body.id|routing_key"} fields = {"a", "id"}'), { vhost });
    await vhost.publishAll('m', [1, 2].map((id) => [`k.${id}`, { id: `r${id}`, a: id, b: -id }]));
    const readers = await subscribeAll(t, bridge, { topic: 'm/r1', snapshot: true });
    for (const reader of readers) await reader.message();
    await bridge.restart(feed('key = {"body.id|routing_key"} fields = {"id", "a"}'));
    await vhost.publish('m', 'k.1', { id: 'r1', a: 3, b: -3 });
    await each(t, TRANSPORTS, async (t, transport) => {
      const reader = await readers[TRANSPORTS.indexOf(transport)].resume();
      assert.deepEqual((await reader.message()).data, { id: 'r1', a: 3 });
      assert.ok(reader.events.every(({ type }) => type !== 'gap'));
    });

    readers.slice(1).forEach((reader) => reader.close());
    const { cursor } = (await bridge.request('/history?topic=m')).json;
    assert.ok(await bridge.reload(feed('key = {"body.id|routing_key"} fields = {"b"}')));
    for (const reader of [readers[0], await readers[1].resume(), await subscribe(t, bridge, 'sse', { topic: 'm/r1', snapshot: true, cursor })]) {
      assert.equal((await reader.next('gap')).reason, 'reset');
      assert.deepEqual((await reader.message()).data, { b: -3 });
    }
  },

  async 'values are carried forward as they were published'(t) {
    const vhost = await freshVhost(t, 'm');
    const feed = (more) => publicFeed('m', 'stream', `last_value = true history_size = "256k" ${more}`);
    const bridge = await startBridge(t, feed('fields = {"a"}'), { vhost });
    await vhost.publishAll('m', [1, 2, 3].map((n) => [`k.${n}`, { id: `r${n}`, a: n, b: -n }]));
    await rollUntilCarried(t, vhost, bridge, 'm');

    await bridge.restart(feed('key = {"body.id"} data = "body.b" delete_when = {"body.a=2"}'));
    const values = await wholeSnapshot(t, bridge, { topic: ['m/r1', 'm/r2', 'm/r3'] });
    assert.deepEqual([topicsOf(values), outline(values)], [['m/r1', 'm/r3'], [-1, -3]]);
  },
};

test('keys', { concurrency: true }, async (t) => {
  await Promise.all(Object.entries(CASES).map(([name, body]) => t.test(name, { concurrency: true }, body)));
});
