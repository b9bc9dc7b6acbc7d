// What a snapshot's reader is told: removals, stale values, a partial snapshot, and who pays for room.
import assert from 'node:assert/strict';
import test from 'node:test';
import { CONNECTION_TYPES, openSession } from '../lib/bayeux.js';
import {
  MODES, TRANSPORTS, each, freshVhost, outline, publicFeed, publishAndSettle, query, startBridge, startRelay, subscribe, until,
} from '../lib/index.js';
import { metric } from '../lib/rude.js';
import { connectStomp } from '../lib/stomp.js';
import { rollStream, streamOf } from '../lib/streams.js';
import { authSection, bearer, makeToken } from '../lib/tokens.js';

const region = (name) => ({ headers: { region: name } });
const removal = (topic) => ({ topic, data: '', removed: true });
const IN_EUROPE = { snapshot: true, where: 'region:eu' };

/** A snapshot's messages, and its `ready`. */
async function snapshot(t, bridge, topic, transport = 'ndjson') {
  const reader = await subscribe(t, bridge, transport, { topic, snapshot: true });
  const ready = await reader.ready();
  reader.close();
  return { messages: reader.messages, ready };
}

/** A node whose broker can be taken away and given back. */
async function startBehindRelay(t, vhost, config) {
  const relay = await startRelay(t, vhost.broker.port);
  const bridge = await startBridge(t, `broker "main" { url = "${vhost.urlVia(relay.port)}" }\n${config}`);
  bridge.missing = async (meanwhile) => {
    const reader = await subscribe(t, bridge, 'ndjson', { topic: 'm/quiet' });
    await reader.ready();
    relay.targetPort = null;
    relay.cut();
    await reader.next('status');
    await meanwhile();
    relay.targetPort = vhost.broker.port;
    await reader.next('gap');
    reader.close();
  };
  return bridge;
}

const ROW_CASES = {
  async 'a row that stops meeting where is removed, and reveals nothing'({ open, publish, topic }) {
    await publish([['a', 1, region('eu')], ['b', 1, region('us')]]);
    const reader = await open(IN_EUROPE);
    await reader.ready();
    await publish([['a', 2, region('us')], ['a', 3, region('us')], ['b', 2, region('us')], ['a', 4, region('eu')]]);
    assert.deepEqual(await reader.take(2), [removal(topic('a')), { topic: topic('a'), data: 4, ...region('eu') }]);
  },

  async 'without a snapshot there are no rows to remove'({ open, publish }) {
    const reader = await open({ where: 'region:eu' });
    await publish([['a', 1, region('eu')], ['a', 2, region('us')], ['a', 3, region('eu')]]);
    assert.deepEqual(outline(await reader.take(2)), [1, 3]);
  },

  async 'a row is removed after resuming, also under latest'({ open, publish, topic }) {
    await publish([['a', 1, region('eu')]]);
    const readers = await Promise.all([open(IN_EUROPE), open({ ...IN_EUROPE, latest: 50 })]);
    for (const reader of readers) {
      await reader.ready();
      reader.close();
    }
    await publish([['a', 2, region('eu')], ['a', 3, region('us')], ['a', 4], ['end', 5, region('eu')]]);
    for (const reader of readers) {
      await (await reader.resume()).next((event) => event.data === 5);
      assert.deepEqual(reader.messages.at(-2), removal(topic('a')));
    }
  },

  async 'recent messages are sent again after a gap'({ open, publish, feed }) {
    await publish([1, 2, 3].map((n) => ['a', n]));
    const reader = await open({ recent: 2, cursor: `${feed}.1.1` });
    assert.deepEqual(outline(await reader.through('ready')), ['gap reset', 2, 3, 'ready']);
  },
};

test('rows', { concurrency: true }, async (t) => {
  const vhost = await freshVhost(t, ...MODES);
  const bridge = await startBridge(t, MODES.map((mode) => publicFeed(mode, mode, 'last_value = true headers = {"region", "removed"}')).join(''), { vhost });
  let runs = 0;
  const corner = (t, feed, transport) => {
    const prefix = `run${runs++}`;
    const topic = (key) => `${feed}/${prefix}.${key}`;
    return {
      feed,
      topic,
      open: (parameters) => subscribe(t, bridge, transport, { topic: topic('#'), ...parameters }),
      publish: (messages) => publishAndSettle(t, vhost, bridge, feed, messages.map(([key, ...rest]) => [`${prefix}.${key}`, ...rest])),
    };
  };
  for (const [name, body] of Object.entries(ROW_CASES)) {
    const ways = MODES.flatMap((feed) => TRANSPORTS.map((transport) => ({ name: `${feed} ${transport}`, feed, transport })));
    await t.test(name, { concurrency: true }, (t) => each(t, ways, (t, { feed, transport }) => body(corner(t, feed, transport))));
  }

  await t.test('STOMP marks a removal, and a publisher cannot', async (t) => {
    const rows = await (await connectStomp(t, bridge)).listen('/exchange/queue/stomp.*', { snapshot: 'true', where: 'region:eu' });
    await vhost.publishAll('queue', [['stomp.a', 'one', { headers: { region: 'eu', removed: true } }], ['stomp.a', 'two', region('us')], ['stomp.b', '']]);
    const seen = (await rows.take(3)).map(({ body, headers }) => [body, headers.removed, headers.region]);
    assert.deepEqual(seen, [['one', undefined, 'eu'], ['', 'true', undefined], ['', 'true', undefined]]);
  });

  await each(t, CONNECTION_TYPES.map((type) => ({ name: `Bayeux marks a deletion on ${type}`, type })), async (t, { type }) => {
    const peer = await openSession(t, bridge, type, { channels: `/queue/${type}` });
    await vhost.publish('queue', type, '');
    assert.deepEqual(await peer.take(1), [{ channel: `/queue/${type}`, data: '', ext: { removed: true } }]);
  });
});

const CASES = {
  async 'recent messages follow the gap of an expired cursor'(t) {
    const vhost = await freshVhost(t, 'm');
    const bridge = await startBridge(t, publicFeed('m', 'stream', 'history_size = "16k"'), { vhost });
    const { cursor } = await subscribe(t, bridge, 'sse', { topic: 'm/other' });
    await publishAndSettle(t, vhost, bridge, 'm', [...Array.from({ length: 200 }, (_, n) => ['k', n]), ['end', 0]]);
    await until(async () => (await metric(bridge, 'feed_history_bytes')) <= 16 << 10, 'the eviction that follows a burst');
    await each(t, TRANSPORTS, async (t, transport) => {
      const reader = await subscribe(t, bridge, transport, { topic: 'm/k', recent: 5, cursor });
      assert.deepEqual(outline(await reader.through('ready')), ['gap expired', 195, 196, 197, 198, 199, 'ready']);
    });
  },

  async 'a node that missed messages keeps its values as stale'(t) {
    await each(t, MODES, async (t, mode) => {
      const vhost = await freshVhost(t, 'm');
      const bridge = await startBehindRelay(t, vhost, publicFeed('m', mode, 'last_value = true history_size = "256k"'));
      await publishAndSettle(t, vhost, bridge, 'm', [['k.old', 1], ['k.changed', 1], ['k.deleted', 1]]);
      await bridge.missing(() => mode === 'stream' && rollStream(vhost, 'm', 30));
      await until(async () => (await metric(bridge, 'feed_up')) === 1);
      await publishAndSettle(t, vhost, bridge, 'm', [['k.deleted', ''], ['k.changed', 2]]);
      const expected = {
        messages: [{ topic: 'm/k.old', data: 1, snapshot: true, stale: true }, { topic: 'm/k.changed', data: 2, snapshot: true }],
        ready: { type: 'ready', partial: true },
      };
      for (const transport of TRANSPORTS) assert.deepEqual(await snapshot(t, bridge, 'm/k.*', transport), expected);
      assert.equal(await metric(bridge, 'feed_last_values_stale_total'), 3);
      assert.equal(await metric(bridge, 'feed_last_values_partial'), 1);

      const rows = await (await connectStomp(t, bridge)).listen('/exchange/m/k.*', { snapshot: 'true' });
      assert.deepEqual((await rows.take(2)).map(({ headers }) => headers.stale), ['true', undefined]);
      assert.equal(rows.receipt.headers.partial, 'true');
      if (mode === 'queue') return;

      const other = await startBridge(t, publicFeed('m', mode, 'last_value = true history_size = "256k"'), { vhost });
      await until(async () => (await snapshot(t, other, 'm/k.*')).messages.length === 2, 'the stale value to be carried');
      assert.deepEqual(await snapshot(t, other, 'm/k.*'), expected);
    });
  },

  async 'quiet keys outlast a flood on other keys while the node is stopped'(t) {
    const vhost = await freshVhost(t, 'm');
    const bridge = await startBridge(t, publicFeed('m', 'stream', 'last_value = true history_size = "1M"'), { vhost });
    await publishAndSettle(t, vhost, bridge, 'm', Array.from({ length: 1000 }, (_, n) => [`k.${n}`, n]));
    bridge.signal('SIGSTOP');
    await rollStream(vhost, 'm', 1300);
    await vhost.publish('m', 'end', 1);
    bridge.signal('SIGCONT');
    await until(async () => (await snapshot(t, bridge, 'm/end')).messages.length === 1, 'the node to catch up');
    assert.equal((await snapshot(t, bridge, 'm/k.*')).messages.length, 1000);
  },

  async 'a node that kept up puts right one that did not'(t) {
    const vhost = await freshVhost(t, 'm');
    const config = publicFeed('m', 'stream', 'last_value = true history_size = "256k"');
    const [away, steady] = await Promise.all([startBehindRelay(t, vhost, config), startBridge(t, config, { vhost })]);
    await publishAndSettle(t, vhost, away, 'm', [['k.old', 1], ['k.changed', 1], ['k.deleted', 1]]);
    await away.missing(async () => {
      await vhost.publishAll('m', [['k.deleted', ''], ['k.changed', 2], ['k.new', 1]]);
      await rollStream(vhost, 'm', 30, () => publishAndSettle(t, vhost, steady, 'm', [['settled', 0]]));
    });
    await until(async () => !(await snapshot(t, away, 'm/k.*')).ready.partial, 'a claim that confirms the values');
    const messages = [['old', 1], ['changed', 2], ['new', 1]].map(([key, data]) => ({ topic: `m/k.${key}`, data, snapshot: true }));
    for (const node of [away, steady]) assert.deepEqual(await snapshot(t, node, 'm/k.*'), { messages, ready: { type: 'ready' } });
  },

  async 'a stream that rolled over while no node ran gives a partial snapshot, until it is deleted'(t) {
    const vhost = await freshVhost(t, 'm');
    const bridge = await startBridge(t, publicFeed('m', 'stream', 'last_value = true history_size = "256k"'), { vhost });
    await vhost.publish('m', 'k.lost', 1);
    await bridge.stop();
    await rollStream(vhost, 'm', 30);
    for (let start = 0; start < 2; start++) {
      await bridge.restart();
      assert.deepEqual(await snapshot(t, bridge, 'm/k.*'), { messages: [], ready: { type: 'ready', partial: true } });
    }

    const reader = await subscribe(t, bridge, 'ndjson', { topic: 'm/k.*', snapshot: true });
    await reader.ready();
    await (await vhost.channel()).deleteQueue(streamOf('m'));
    await reader.next('gap');
    assert.deepEqual(await reader.ready(), { type: 'ready' });
    await vhost.publish('m', 'k.lost', 2);
    assert.equal((await reader.message()).data, 2);
    await bridge.restart();
    assert.deepEqual(await snapshot(t, bridge, 'm/k.*'), { messages: [{ topic: 'm/k.lost', data: 2, snapshot: true }], ready: { type: 'ready' } });
  },

  async 'a user who fills the room loses only their own values, also after a restart'(t) {
    await each(t, MODES, async (t, mode) => {
      const vhost = await freshVhost(t, 'm');
      const config = `${authSection(t)}${publicFeed('m', mode, 'last_value = true history_size = "256k" allow { publish = "k.{sub}.#" }')}`;
      const bridge = await startBridge(t, config, { vhost });
      const post = async (sub, key, body) => {
        const parameters = query({ topic: `m/k.${sub}.${key}`, header: 'x-harecast-user:alice' });
        assert.equal((await bridge.request(`/publish?${parameters}`, { body, headers: bearer(makeToken({ sub })) })).status, 204);
      };
      const settle = () => publishAndSettle(t, vhost, bridge, 'm', [['settled', '']]);
      const flood = async (round) => {
        for (let n = 0; n < 20; n++) await post('mallory', `${round}.${n}`, 'x'.repeat(20_000));
        await settle();
        const { messages, ready } = await snapshot(t, bridge, 'm/k.#');
        const others = messages.filter(({ topic }) => !topic.includes('mallory'));
        assert.deepEqual(others.map(({ topic }) => topic), ['m/k.server', 'm/k.alice.a']);
        assert.ok(messages.length > 5 && messages.length < 14, `${messages.length} values`);
        assert.ok(messages.every(({ headers }) => headers === undefined));
        assert.equal(ready.partial, true);
      };
      await vhost.publish('m', 'k.server', 's'.repeat(50_000));
      await post('alice', 'a', 'a'.repeat(30_000));
      await flood(1);
      if (mode === 'queue') return;
      await rollStream(vhost, 'm', 40, settle);
      await bridge.restart();
      await flood(2);
    });
  },

  async 'a value that cannot fit goes alone'(t) {
    const vhost = await freshVhost(t, 'm');
    const bridge = await startBridge(t, publicFeed('m', 'queue', 'last_value = true last_value_size = "64k"'), { vhost });
    await publishAndSettle(t, vhost, bridge, 'm', [['k.small', 1], ['k.large', 1]]);
    assert.deepEqual((await snapshot(t, bridge, 'm/k.*')).ready, { type: 'ready' });
    await publishAndSettle(t, vhost, bridge, 'm', [['k.large', 'x'.repeat(70_000)]]);
    const expected = { messages: [{ topic: 'm/k.small', data: 1, snapshot: true }], ready: { type: 'ready', partial: true } };
    await each(t, TRANSPORTS, async (t, transport) => assert.deepEqual(await snapshot(t, bridge, 'm/k.*', transport), expected));
  },
};

test('last values', { concurrency: true }, async (t) => {
  await Promise.all(Object.entries(CASES).map(([name, body]) => t.test(name, { concurrency: true }, body)));
});
