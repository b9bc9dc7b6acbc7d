// The forms of a feed, what it makes in the broker, and what becomes of it when that is changed.
import amqp from 'amqplib';
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { test } from 'node:test';
import { MODES, addUser, defer, each, freshVhost, isDown, isUp, needsLenientBroker, outline, publicFeed, startBridge, subscribe, until } from '../lib/index.js';
import { declareStream, streamOf } from '../lib/streams.js';

const SIDE_BY_SIDE = { concurrency: true };
const brief = (event) => [event.topic, event.data];
const ownQueue = (bridge, feed) => Array.from(bridge.log.matchAll(`feed ${feed} is up, reading (\\S+)`)).at(-1)[1];

async function makeUser(t, vhost, permissions) {
  const [password, nothing] = [`secret-${randomUUID()}`, { configure: '^$', write: '^$' }];
  const { name, login } = await addUser(t, vhost, { password, permissions: { ...nothing, ...permissions } });
  const permit = (given) => vhost.broker.api('PUT', `/permissions/${vhost.name}/${name}`, { ...nothing, ...given });
  return { permit, password, broker: `broker "main" { url = "${vhost.urlVia(vhost.broker.port, login)}" }\n` };
}

const u32 = (number) => Buffer.from([24, 16, 8, 0].map((shift) => number >> shift));

/** An empty message with the one header "h", as frames: amqplib refuses headers this large. */
async function publishField(t, vhost, field) {
  const connection = await amqp.connect(`${vhost.url}?frameMax=131072`);
  defer(t, () => connection.close());
  const { ch } = await connection.createChannel();
  const frame = (type, ...parts) => {
    const payload = Buffer.concat(parts.map((part) => Buffer.from(part)));
    return Buffer.concat([Buffer.from([type, 0, ch]), u32(payload.length), payload, Buffer.from([0xce])]);
  };
  const method = frame(1, [0, 60, 0, 40, 0, 0], '\x01m\x01k\0');
  const header = frame(2, [0, 60], Buffer.alloc(10), [0x20, 0], u32(field.length + 2), '\x01h', field);
  connection.connection.stream.write(Buffer.concat([method, header]));
}

async function inModes(t, name, body) {
  await t.test(name, SIDE_BY_SIDE, (t) => each(t, MODES, body));
}

const CASES = {
  async 'every type of exchange'(t, mode) {
    const vhost = await freshVhost(t, 'topic');
    for (const type of ['direct', 'fanout', 'headers']) await vhost.exchange(type, type);
    const feed = (name, more) => `feed "${name}" { mode = "${mode}" exchange = "${name}" public = true ${more} }\n`;
    const config =
      feed('topic', 'bind = {"a.*", "b.#"}') +
      feed('direct', 'bind = {"red", "blue"}') +
      feed('fanout', 'bind = "keep.#"') +
      feed('headers', 'bind = "#" key_headers = {"site", "device"}');
    const bridge = await startBridge(t, config, { vhost });
    const check = async (name, messages, expected) => {
      const reader = await subscribe(t, bridge, 'ndjson', { topic: name });
      await vhost.publishAll(name, messages);
      assert.deepEqual((await reader.take(expected.length)).map(brief), expected);
    };
    await check('topic', [['a.1', 1], ['c', 2], ['b.1.2', 3]], [['topic/a.1', 1], ['topic/b.1.2', 3]]);
    await check('direct', [['green', 1], ['blue', 2]], [['direct/blue', 2]]);
    await check('fanout', [['secret', 1], ['keep.this', 2]], [['fanout/keep.this', 2]]);
    await check(
      'headers',
      [
        ['', 1, { headers: { site: 'a.b#', device: 7 } }],
        ['', 2, { headers: { site: 'x'.repeat(300), device: 7 } }],
        ['', 3, { headers: { device: true } }],
      ],
      [['headers/a~2Eb~23.7', 1], ['headers/~~c2f093e41879e412.7', 2], ['headers/.true', 3]],
    );
  },

  async 'a message that CC routes here under a key outside `bind` is dropped'(t, mode) {
    const vhost = await freshVhost(t, 'm');
    const bridge = await startBridge(t, `feed "m" { mode = "${mode}" exchange = "m" bind = "open.#" public = true }`, { vhost });
    const reader = await subscribe(t, bridge, 'ndjson', { topic: 'm' });
    await vhost.publishAll('m', [['secret', 1, { CC: 'open.door' }], ['open.door', 2]]);
    assert.deepEqual(brief(await reader.message()), ['m/open.door', 2]);
  },

  async 'operators route into a feed, and out again, while it runs'(t, mode) {
    const vhost = await freshVhost(t, 'one');
    await vhost.exchange('two', 'fanout');
    const bridge = await startBridge(t, `feed "m" { mode = "${mode}" public = true }`, { vhost });
    const reader = await subscribe(t, bridge, 'ndjson', { topic: 'm' });
    const channel = await vhost.channel();
    await channel.bindExchange('harecast.m', 'one', 'a.*');
    await channel.bindExchange('harecast.m', 'two', '');
    await vhost.publish('one', 'a.1', 1);
    await channel.unbindExchange('harecast.m', 'one', 'a.*');
    await vhost.publish('one', 'a.2', 2);
    await vhost.publish('two', 'b', 3);
    assert.deepEqual((await reader.take(2)).map(brief), [['m/a.1', 1], ['m/b', 3]]);
  },

  async "somebody else's queue needs only the read permission, and is awaited when deleted"(t, mode) {
    const vhost = await freshVhost(t);
    const declare = async () => (mode === 'stream' ? declareStream(vhost, 'theirs') : (await vhost.channel()).assertQueue('theirs'));
    await declare();
    const user = await makeUser(t, vhost, { read: '^theirs$' });
    const bridge = await startBridge(t, `${user.broker}feed "m" { mode = "${mode}" queue = "theirs" public = true }`);
    const reader = await subscribe(t, bridge, 'ndjson', { topic: 'm' });
    await vhost.publishAll('', Array.from({ length: 1200 }, (_, n) => ['theirs', n]));
    assert.deepEqual(outline(await reader.take(1200)), [...Array(1200).keys()]);

    await (await vhost.channel()).deleteQueue('theirs');
    await bridge.logged(/feed m is down: .*no queue 'theirs'.*have the queue declared/);
    await declare();
    await reader.next('gap');
    await reader.ready();
    await vhost.publish('', 'theirs', 'again');
    assert.equal((await reader.message()).data, 'again');
  },

  async 'a deleted queue is noticed, logged and rebuilt, with a gap'(t, mode) {
    const vhost = await freshVhost(t, 'm', 'other');
    const bridge = await startBridge(t, publicFeed('m', mode) + publicFeed('other', 'queue'), { vhost });
    const [reader, other] = await Promise.all(['m', 'other'].map((topic) => subscribe(t, bridge, 'sse', { topic })));
    await vhost.publish('m', 'k', 1);
    await reader.message();
    const queue = ownQueue(bridge, 'm');
    if (mode === 'stream') await (await vhost.channel()).deleteQueue(queue);
    else await vhost.broker.ctl('eval', `{ok, Q} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"${vhost.name}">>, queue, <<"${queue}">>)), rabbit_amqqueue:delete(Q, false, false, <<"test">>).`);
    await reader.ready();
    await vhost.publish('m', 'k', 2);
    await vhost.publish('other', 'k', 3);
    await Promise.all([reader.message(), other.message()]);
    assert.deepEqual(outline(reader.events), ['ready', 1, 'down', 'up', 'gap reset', 'ready', 2]);
    assert.deepEqual(outline(other.events), ['ready', 3]);
    assert.match(bridge.log, /feed m is down: the queue \S+ was deleted/);
  },

  async 'an exchange that is deleted and declared again is bound again, with no gap'(t, mode) {
    const vhost = await freshVhost(t, 'm');
    const bridge = await startBridge(t, publicFeed('m', mode), { vhost });
    const reader = await subscribe(t, bridge, 'sse', { topic: 'm' });
    const channel = await vhost.channel();
    await channel.deleteExchange('m');
    await vhost.exchange('m');
    await until(async () => (await vhost.broker.api('GET', `/exchanges/${vhost.name}/m/bindings/source`)).length > 0);
    await vhost.publish('m', 'k', 1);
    await reader.message();
    assert.ok(!reader.events.some((event) => event.type === 'gap'));
  },

  async 'a missing exchange takes down its feed alone, and is never made'(t, mode) {
    const vhost = await freshVhost(t, 'other');
    const bridge = await startBridge(t, publicFeed('m', mode) + publicFeed('other', mode), { vhost });
    assert.match(bridge.log, /feed m is down: .*no exchange 'm'.*have it declared/);
    const [reader, other] = await Promise.all(['m', 'other'].map((topic) => subscribe(t, bridge, 'sse', { topic })));
    await vhost.publish('other', 'k', 1);
    await other.message();
    await assert.rejects(vhost.broker.api('GET', `/exchanges/${vhost.name}/m`), /404/);

    await vhost.exchange('m');
    await reader.ready();
    await vhost.publish('m', 'k', 2);
    await reader.message();
    assert.deepEqual(outline(reader.events), ['down', 'up', 'ready', 2]);
  },

  async 'a revoked permission takes down its feed alone, until it is given back'(t, mode) {
    const vhost = await freshVhost(t, 'm', 'other');
    const own = { configure: '^harecast\\.', write: '^harecast\\.' };
    const user = await makeUser(t, vhost, { ...own, read: '^(harecast\\.|m$|other$)' });
    const bridge = await startBridge(t, user.broker + publicFeed('m', mode) + publicFeed('other', mode));
    const [reader, other] = await Promise.all(['m', 'other'].map((topic) => subscribe(t, bridge, 'sse', { topic })));
    await user.permit({ ...own, read: '^(harecast\\.|other$)' });
    await reader.next(isDown);
    assert.match(bridge.log, /feed m is down: ACCESS_REFUSED.*give the user/);
    // RabbitMQ 4 nacks a message that is on its way to a queue while the node deletes that queue.
    await vhost.publish('m', 'k', 1).catch((error) => assert.deepEqual([mode, error.message], ['queue', 'message nacked']));
    await vhost.publish('other', 'k', 2);
    await other.message();

    await user.permit({ ...own, read: '.*' });
    await reader.next(isUp);
    await vhost.publish('m', 'k', 3);
    await reader.next((event) => event.data === 3);
    const middle = mode === 'stream' ? [1] : ['gap reset', 'ready'];
    assert.deepEqual(outline(reader.events), ['ready', 'down', 'up', ...middle, 3]);
    assert.deepEqual(outline(other.events), ['ready', 2]);
    assert.ok(!bridge.log.includes(user.password));
  },

  async 'headers that fill a frame, or nest as deep as one allows, stall nothing'(t, mode) {
    const vhost = await freshVhost(t, 'm');
    const bridge = await startBridge(t, publicFeed('m', mode, 'headers = "h"'), { vhost });
    const reader = await subscribe(t, bridge, 'ndjson', { topic: 'm' });
    const length = 131072 - 33;
    await publishField(t, vhost, Buffer.concat([Buffer.from('S'), u32(length), Buffer.alloc(length, 'x')]));
    assert.equal((await reader.message()).headers.h.length, length);
    const depth = 26_000;
    const levels = Array.from({ length: depth }, (_, level) => [Buffer.from('A'), u32((depth - level - 1) * 5)]);
    await publishField(t, vhost, Buffer.concat(levels.flat()));
    assert.equal((await reader.message()).topic, 'm/k');
    assert.doesNotMatch(bridge.log, /lost the connection/);
  },

  async 'a large body is skipped or kept whole'(t, mode) {
    if (needsLenientBroker(t, 'messages of 8 MiB')) return;
    const vhost = await freshVhost(t, 'm');
    const bridge = await startBridge(t, `max_message = "1M"\n${publicFeed('m', mode, 'headers = "n"')}`, { vhost });
    const reader = await subscribe(t, bridge, 'ndjson', { topic: 'm' });
    const whole = 'x'.repeat(1 << 20);
    await vhost.publishAll('m', [
      ['k', `${whole}x`, { headers: { n: 1 } }],
      ['k', Buffer.alloc(8 << 20), { headers: { n: 2 } }],
      ['k', whole, { headers: { n: 3, filler: 'y'.repeat(60_000) } }],
    ]);
    const [over, far, kept] = await reader.take(3);
    assert.deepEqual([over, far], [1, 2].map((n) => ({ topic: 'm/k', error: 'too_large', headers: { n } })));
    assert.ok(kept.data === whole && kept.headers.n === 3);
  },
};

test('feeds', SIDE_BY_SIDE, async (t) => {
  const alone = {
    async 'headers and properties of every type are shown only when listed'(t) {
      const vhost = await freshVhost(t, 'm');
      const typed = (type, value) => ({ '!': type, value });
      const headers = {
        flag: true,
        small: typed('byte', -5),
        long: typed('long', 2 ** 40),
        ratio: typed('float', 0.5),
        price: typed('decimal', { places: 2, digits: 1999 }),
        at: typed('timestamp', 1_700_000_000),
        nothing: null,
        bytes: Buffer.from([0x61, 0xff]),
        nested: { list: [1, 'two', { three: 3.5 }] },
      };
      const names = Object.keys(headers).map((name) => `"${name}"`);
      const more = `headers = {${names}} properties = {"message_id", "timestamp", "priority", "type"}`;
      const bridge = await startBridge(t, publicFeed('m', 'queue', more), { vhost });
      const reader = await subscribe(t, bridge, 'ndjson', { topic: 'm' });
      await vhost.publish('m', 'k', 1, { headers: { ...headers, secret: 1 }, messageId: 'id', timestamp: 5, priority: 3, appId: 'hidden' });
      assert.deepEqual(await reader.message(), {
        topic: 'm/k',
        data: 1,
        headers: { ...headers, small: -5, long: 2 ** 40, ratio: 0.5, price: 19.99, at: 1_700_000_000, bytes: 'a\ufffd' },
        properties: { message_id: 'id', timestamp: 5, priority: 3 },
      });
    },

    async 'a queue of the wrong kind, or one that another node reads, harms no other feed'(t) {
      const vhost = await freshVhost(t, 'other');
      await (await vhost.channel()).assertQueue('classic', { arguments: { 'x-queue-type': 'classic' } });
      await declareStream(vhost, 'stream');
      const feed = (name, mode, queue) => `feed "${name}" { mode = "${mode}" queue = "${queue}" public = true }\n`;
      await vhost.publish('', 'classic', 'waiting');
      const config = feed('a', 'stream', 'classic') + feed('b', 'queue', 'stream') + publicFeed('other', 'queue');
      const bridge = await startBridge(t, config, { vhost });
      assert.match(bridge.log, /feed a is down: .*(not a stream|fits the feed's mode)/);
      assert.doesNotMatch(bridge.log, /lost the connection|feed other is down/);
      await bridge.stop();

      await startBridge(t, feed('c', 'queue', 'classic'), { vhost });
      const second = await startBridge(t, feed('c', 'queue', 'classic'), { vhost });
      assert.match(second.log, /feed c is down: .*give each node a queue of its own/);
    },

    async 'the stream is made with the limits of the settings'(t) {
      const vhost = await freshVhost(t, 'log', 'state');
      const limits = 'history_size = "32M" history_time = "2h"';
      const config = publicFeed('log', 'stream', limits) + publicFeed('state', 'stream', `${limits} last_value = true last_value_size = "16M"`);
      const bridge = await startBridge(t, config, { vhost });
      const made = async (name) => (await vhost.broker.api('GET', `/queues/${vhost.name}/${streamOf(name)}`)).arguments;
      const sized = (size) => ({ 'x-queue-type': 'stream', 'x-max-length-bytes': size << 20, 'x-stream-max-segment-size-bytes': size << 16 });
      assert.deepEqual(await made('log'), { ...sized(32), 'x-max-age': '7200s' });
      assert.deepEqual(await made('state'), sized(64));
      await bridge.restart(config.replace('32M', '48M'));
      assert.match(bridge.log, /feed log: the stream \S+ was made with lower limits/);
      assert.doesNotMatch(bridge.log, /feed state: the stream|is down/);
    },

    async 'a reload adds and removes feeds and brokers, and says how to delete what is left'(t) {
      const [first, second] = await Promise.all([freshVhost(t, 'kept', 'gone'), freshVhost(t, 'added')]);
      const broker = (name, vhost) => `broker "${name}" { url = "${vhost.url}" }\n`;
      const kept = broker('first', first) + publicFeed('kept', 'queue', 'broker = "first"');
      const bridge = await startBridge(t, kept + publicFeed('gone', 'stream'));
      const reader = await subscribe(t, bridge, 'sse', { topic: 'kept' });
      assert.ok(await bridge.reload(kept + broker('second', second) + publicFeed('added', 'stream', 'broker = "second"')));
      assert.ok(bridge.log.includes(`rabbitmqctl delete_queue --vhost '${first.name}' '${streamOf('gone')}'`));
      const added = await subscribe(t, bridge, 'sse', { topic: 'added' });
      await added.ready();
      await second.publish('added', 'k', 1);
      await added.message();

      assert.ok(await bridge.reload(kept));
      await first.publish('kept', 'k', 2);
      await reader.message();
      assert.deepEqual(outline(reader.events), ['ready', 2]);
      await until(async () => (await (await second.channel()).checkQueue(streamOf('added'))).consumerCount === 0);
    },
  };
  await Promise.all([
    ...Object.entries(CASES).map(([name, body]) => inModes(t, name, body)),
    ...Object.entries(alone).map(([name, body]) => t.test(name, body)),
  ]);
});
