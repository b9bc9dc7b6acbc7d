// Stream feeds: epochs, markers, retention, last values, and streams that are not what they were.
// Slow: it rolls streams over.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { each, freshVhost, outline, publicFeed, publishAndSettle, startBridge, startRelay, startTraffic, subscribe, until } from '../lib/index.js';
import { CLAIM, MARKER_TYPE, PROBE, PROPOSAL, VALUES, epochOf, markerBody, readStream, remakeStream, rollStream, streamOf, waitForHistory } from '../lib/streams.js';

const STREAM = streamOf('m');
const FEED = publicFeed('m', 'stream');
const SMALL = publicFeed('m', 'stream', 'history_size = "1M"');
const numbered = (from, count) => Array.from({ length: count }, (_, i) => ['k', from + i]);
const open = (t, bridge, parameters) => subscribe(t, bridge, 'ndjson', { topic: 'm/k', ...parameters });
const withoutStatus = (reader) => outline(reader.events.filter((event) => event.type !== 'status'));

async function load(t, bridge, parameters) {
  const reader = await open(t, bridge, parameters);
  await reader.ready();
  reader.close();
  return reader;
}

/** A node whose broker can be taken away and given back. */
async function startBehindRelay(t, vhost, config) {
  const relay = await startRelay(t, vhost.broker.port);
  const bridge = await startBridge(t, `broker "main" { url = "${vhost.urlVia(relay.port)}" }\n${config}`);
  bridge.detach = () => {
    const from = bridge.log.length;
    relay.targetPort = null;
    relay.cut();
    return bridge.logged(/lost the connection .* for consuming/, from);
  };
  bridge.relay = relay;
  bridge.attach = () => (relay.targetPort = vhost.broker.port);
  return bridge;
}

/** Deletes the stream, and declares it again holding these [exchange, key, body, options]. */
async function rewrite(vhost, records) {
  await remakeStream(vhost, 'm');
  for (const record of records) await vhost.publish(...record);
}

/** Waits until the node has read all that is published so far. */
const settle = (t, vhost, bridge) => publishAndSettle(t, vhost, bridge, 'm', [['settled', '']]);

const CASES = {
  async 'nodes that start together on an empty stream agree on one epoch'(t) {
    const names = Array.from({ length: 6 }, (_, i) => `f${i}`);
    const vhost = await freshVhost(t, ...names);
    const config = names.map((name) => publicFeed(name, 'stream')).join('');
    const relay = await startRelay(t, vhost.broker.port);
    relay.freeze();
    const nodes = await Promise.all([1, 2, 3].map(() => startBridge(t, `broker "main" { url = "${vhost.urlVia(relay.port)}" }\n${config}`, { ready: false })));
    relay.thaw();
    for (const topic of names) {
      const readers = await Promise.all(nodes.map((node) => load(t, node, { topic })));
      assert.equal(new Set(readers.map((reader) => epochOf(reader.cursor))).size, 1);
    }
    for (const node of nodes) assert.doesNotMatch(node.log, /new epoch/);
  },

  async 'the epoch outlives the markers that began it, and nodes share the work of repeating it'(t) {
    const vhost = await freshVhost(t, 'm');
    const nodes = await Promise.all([1, 2, 3].map(() => startBridge(t, SMALL, { vhost })));
    const { cursor } = await load(t, nodes[0]);
    const records = await rollStream(vhost, 'm', 150, () => settle(t, vhost, nodes[0]));
    const claims = records.filter((record) => record.marker?.kind === CLAIM).length;
    assert.ok(claims > 0 && claims < records.length / 2, `${claims} claims among ${records.length} records`);
    const fresh = await load(t, nodes[0]);
    await Promise.all(nodes.map((node) => node.stop()));

    await vhost.publish('m', 'k', 1);
    await nodes[1].start();
    assert.deepEqual(outline([await (await open(t, nodes[1], { cursor: fresh.cursor })).message()]), [1]);
    assert.deepEqual(outline((await load(t, nodes[1], { cursor })).events), ['gap expired', 'ready']);
  },

  async 'a node that retention has passed tells a gap, and goes on'(t) {
    const vhost = await freshVhost(t, 'm');
    const [away, slow] = await Promise.all([1, 2].map(() => startBehindRelay(t, vhost, SMALL)));
    const readers = await Promise.all([away, slow].map((bridge) => open(t, bridge)));
    await Promise.all(readers.map((reader) => reader.ready()));
    await away.detach();
    slow.relay.freeze();
    const { offset } = (await rollStream(vhost, 'm', 50)).at(-1);
    await vhost.publish('m', 'k', 'lost');
    await rollStream(vhost, 'm', offset + 10);
    away.attach();
    slow.relay.thaw();
    await Promise.all(readers.map((reader) => reader.ready()));
    await vhost.publish('m', 'k', 1);
    for (const reader of readers) {
      await reader.message();
      assert.match(withoutStatus(reader).join(), /^ready,gap \w+,ready,1$/);
    }
    for (const bridge of [away, slow]) assert.match(bridge.log, /dropped messages before this node had read them/);
  },

  async 'a stream made again'(t) {
    const cases = [
      { name: 'empty', count: 0 },
      { name: 'shorter', count: 2 },
      { name: 'longer, with the same messages at the same offsets', count: 40 },
    ];
    await each(t, cases, async (t, { count }) => {
      const vhost = await freshVhost(t, 'm');
      const [watching, stopped] = [await startBehindRelay(t, vhost, FEED), await startBridge(t, FEED, { vhost })];
      const reader = await open(t, watching);
      const same = (length) => Array.from({ length }, () => ['k', 'same']);
      await vhost.publishAll('m', same(10));
      await reader.take(10);
      const { cursor } = reader;
      await Promise.all([watching.detach(), stopped.stop()]);
      await rewrite(vhost, same(count).map(([key, body]) => ['m', key, body]));

      watching.attach();
      await stopped.start();
      await reader.ready();
      const resumed = await open(t, stopped, { cursor });
      await resumed.ready();
      await vhost.publish('m', 'k', 1);
      await Promise.all([reader.message(), resumed.message()]);
      assert.deepEqual(withoutStatus(reader).slice(11), ['gap reset', 'ready', 1]);
      assert.deepEqual(withoutStatus(resumed), ['gap reset', 'ready', 1]);
      assert.equal(epochOf(reader.cursor), epochOf(resumed.cursor));
    });
  },

  async 'a lost tail whose offsets are used again gets a new epoch, on every node'(t) {
    const vhost = await freshVhost(t, 'm');
    const witness = await startBehindRelay(t, vhost, FEED);
    const reader = await open(t, witness);
    await vhost.publishAll('m', numbered(1, 10));
    await reader.take(10);
    const { cursor } = reader;
    await witness.detach();
    const kept = (await readStream(vhost, STREAM)).slice(0, -5);
    const copy = ({ fields, content, properties }) => [fields.exchange, fields.routingKey, content, { ...properties, headers: {} }];
    await rewrite(vhost, [...kept.map(copy), ...numbered(101, 10).map((message) => ['m', ...message])]);

    const unaware = await startBridge(t, FEED, { vhost });
    const other = await open(t, unaware);
    await other.ready();
    assert.equal(epochOf(other.cursor), epochOf(cursor));
    witness.attach();
    await Promise.all([reader.ready(), other.ready()]);
    assert.deepEqual(withoutStatus(reader).slice(11), ['gap reset', 'ready']);
    assert.notEqual(epochOf(reader.cursor), epochOf(cursor));
    assert.equal(epochOf(other.cursor), epochOf(reader.cursor));
    await unaware.restart();
    assert.deepEqual(outline((await load(t, unaware, { cursor })).events), ['gap reset', 'ready']);
  },

  async "a publisher cannot forge a marker; the markers' own exchange can carry one"(t) {
    const vhost = await freshVhost(t, 'm');
    const bridge = await startBridge(t, FEED, { vhost });
    const reader = await open(t, bridge);
    const claim = markerBody({ kind: CLAIM, epoch: 77, born: Date.now() + 1e6 });
    const options = { type: MARKER_TYPE, headers: { 'x-exchange': STREAM, 'x-original-exchange': STREAM } };
    await vhost.publish('m', 'k', claim, options);
    assert.equal((await reader.message()).data, claim.toString('base64'));
    for (const body of ['', 'short', markerBody({ version: 2, kind: CLAIM, epoch: 78 }), markerBody({ kind: 99 }), markerBody({ kind: VALUES })]) {
      await vhost.publish(STREAM, 'k', body, options);
    }
    await vhost.publish(STREAM, 'k', markerBody({ kind: PROPOSAL, epoch: 79, born: Date.now() }), options);
    await vhost.publish('m', 'k', 1);
    assert.equal((await reader.next()).data, 1);

    await vhost.publish(STREAM, '', claim, options);
    assert.deepEqual(outline(await reader.through('ready')), ['gap reset', 'ready']);
    assert.equal(epochOf(reader.cursor), 77n);
  },

  async 'made-up cursors get a gap, and put few markers in the stream'(t) {
    const vhost = await freshVhost(t, 'm');
    const bridge = await startBridge(t, FEED, { vhost });
    const epoch = epochOf((await load(t, bridge)).cursor).toString(16);
    const [before, began] = [(await readStream(vhost, STREAM)).length, Date.now()];
    for (let round = 0; round < 4; round++) {
      const cursors = Array.from({ length: 10 }, (_, i) => (i % 2 ? `m.${epoch}.ffff${i}` : `m.abc${i}.1`));
      for (const reader of await Promise.all(cursors.map((cursor) => load(t, bridge, { cursor })))) {
        assert.deepEqual(outline(reader.events), ['gap reset', 'ready']);
      }
    }
    const added = (await readStream(vhost, STREAM)).slice(before).filter((record) => record.marker).length;
    assert.ok(added <= 1 + (Date.now() - began) / 5000, `${added} markers`);
  },

  async 'a cursor from a node that is further on waits for this one to catch up'(t) {
    const vhost = await freshVhost(t, 'm');
    const [ahead, behind] = [await startBridge(t, FEED, { vhost }), await startBehindRelay(t, vhost, FEED)];
    const reader = await open(t, ahead);
    await behind.detach();
    await vhost.publishAll('m', numbered(1, 300));
    await reader.take(300);
    await reader.resume(behind);
    await vhost.publish('m', 'k', 301);
    behind.attach();
    assert.equal((await reader.message()).data, 301);
    assert.ok(!reader.events.some((event) => event.type === 'gap'));
  },

  async 'a key written once is in the snapshot after the stream has rolled over; a deleted one is not'(t) {
    const vhost = await freshVhost(t, 'm');
    const feed = (headers) => publicFeed('m', 'stream', `last_value = true history_size = "256k" last_value_size = "384k" headers = {${headers}}`);
    const nodes = await Promise.all([1, 2].map(() => startBridge(t, feed('"a", "b"'), { vhost })));
    const keys = Array.from({ length: 400 }, (_, n) => [`k.${n}`, { n }, { headers: { a: 1, b: 2 } }]);
    const bytes = Buffer.from([0xff, 0, 0xfe]);
    await vhost.publishAll('m', [...keys, ['k.bytes', bytes], ['k.deleted', 1], ['k.changed', 1]]);
    const pause = () => Promise.all(nodes.map((node) => settle(t, vhost, node)));
    const rolled = await rollStream(vhost, 'm', 420, pause);
    await vhost.publishAll('m', [['k.deleted', ''], ['k.changed', 2]]);
    await nodes[0].restart();
    await rollStream(vhost, 'm', rolled.at(-1).offset + 10, pause);

    await nodes[1].stop();
    await nodes[0].restart(feed('"a"'));
    const { messages } = await load(t, nodes[0], { topic: 'm/k.*', snapshot: true });
    assert.deepEqual(messages, [
      ...keys.map(([key, data]) => ({ topic: `m/${key}`, data, headers: { a: 1 }, snapshot: true })),
      { topic: 'm/k.bytes', data: bytes.toString('base64'), encoding: 'base64', snapshot: true },
      { topic: 'm/k.changed', data: 2, snapshot: true },
    ]);
  },

  async 'values that fill last_value_size are carried, and the carrying comes to rest'(t) {
    const vhost = await freshVhost(t, 'm');
    const config = publicFeed('m', 'stream', 'last_value = true history_size = "16k" last_value_size = "1M"');
    const bridge = await startBridge(t, config, { vhost });
    const keys = Array.from({ length: 45 }, (_, n) => [`k.${n}`, String(n).padEnd(20_000, 'v')]);
    await vhost.publishAll('m', keys);
    await rollStream(vhost, 'm', 60, () => settle(t, vhost, bridge));
    const lastCopy = async () => {
      await settle(t, vhost, bridge);
      return (await readStream(vhost, STREAM)).findLast((record) => record.marker?.kind === VALUES).offset;
    };
    await until(async () => (await lastCopy()) === (await lastCopy()), 'the copies to end');
    await bridge.restart();
    const { messages } = await load(t, bridge, { topic: 'm/k.*', snapshot: true });
    assert.deepEqual(outline(messages), keys.map(([, body]) => body));
  },

  async 'history_time holds for messages that came while no node ran'(t) {
    const vhost = await freshVhost(t, 'm');
    const config = (time) => publicFeed('m', 'stream', `history_time = "${time}"`);
    const bridge = await startBridge(t, config('1h'), { vhost });
    await bridge.stop();
    await vhost.publish('m', 'k', 'old');
    const published = Date.now();
    await until(() => Date.now() > published + 3500, 'it to grow old');
    await bridge.restart(config('2s'));
    assert.deepEqual(outline((await load(t, bridge, { recent: 5 })).events), ['ready']);
    await bridge.restart(config('1h'));
    assert.deepEqual(outline((await load(t, bridge, { recent: 5 })).events), ['old', 'ready']);
  },

  async "somebody else's stream is never written to, and its cursors hold across nodes"(t) {
    const vhost = await freshVhost(t, 'm');
    await rewrite(vhost, numbered(1, 3).map((message) => ['m', ...message]));
    const config = `feed "m" { mode = "stream" queue = "${STREAM}" public = true }`;
    const [first, second] = await Promise.all([startBehindRelay(t, vhost, config), startBridge(t, config, { vhost })]);
    for (const node of [first, second]) await waitForHistory(node, 'm', 3);
    const reader = await load(t, first, { recent: 2 });
    await vhost.publish('m', 'k', 4);
    await (await reader.resume(second)).message();
    await first.detach();
    await vhost.publish('m', 'k', 5);
    first.attach();
    await (await reader.resume(first)).message();
    assert.deepEqual(withoutStatus(reader).filter((event) => event !== 'ready'), [2, 3, 4, 5]);
    assert.equal((await readStream(vhost, STREAM)).length, 5);

    const { cursor } = reader;
    await first.detach();
    await rewrite(vhost, numbered(101, 20).map((message) => ['m', ...message]));
    first.attach();
    assert.equal((await reader.next('gap')).reason, 'reset');
    assert.deepEqual(withoutStatus(await load(t, first, { cursor })), ['gap reset', 'ready']);
  },

  async 'a busy stream that is made again is noticed long before it is as long as the old one'(t) {
    const vhost = await freshVhost(t, 'm');
    const bridge = await startBehindRelay(t, vhost, FEED);
    await vhost.publishAll('m', numbered(0, 4000));
    await vhost.publish(STREAM, '', markerBody({ kind: PROBE }), { type: MARKER_TYPE }); // a check begins at the last marker
    await publishAndSettle(t, vhost, bridge, 'm', [['end', 0]]);

    // The consumer asks for the last chunk late, when other messages have followed the probe.
    bridge.signal('SIGSTOP');
    await rewrite(vhost, []);
    await vhost.disconnect(); // its channel still knows the old stream
    const traffic = startTraffic(t, vhost, 'm');
    await until(() => traffic.confirmed.length > 0);
    bridge.relay.delayOldest(100);
    bridge.signal('SIGCONT');
    await bridge.logged(/was made again/);
    assert.ok(traffic.confirmed.length < 3900);
  },
};

test('streams', { concurrency: true }, async (t) => {
  await Promise.all(Object.entries(CASES).map(([name, body]) => t.test(name, { concurrency: true }, body)));
});
