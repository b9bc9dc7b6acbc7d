// Patterns, cursors, snapshot, recent, latest and where: each case on every transport, in both modes.
import assert from 'node:assert/strict';
import test from 'node:test';
import {
  MODES, POLLING, TRANSPORTS, each, freshVhost, outline, publicFeed, publishAndSettle, range, refusal, startBridge,
  subscribe,
} from '../lib/index.js';

const region = (value, more) => ({ headers: { region: value, ...more } });
const byTopic = (a, b) => a.topic.localeCompare(b.topic);

/** One run's own corner of a feed: keys and patterns are written without its prefix. */
function corner(t, { vhost, bridge }, feed, transport, prefix) {
  const topic = (pattern, name = feed) => `${name}/${prefix}.${pattern}`;
  const prefixed = (messages) => messages.map(([key, ...rest]) => [`${prefix}.${key}`, ...rest]);
  return {
    feed,
    other: MODES.find((mode) => mode !== feed),
    topic,
    /** What a resumed subscription begins with. */
    again: POLLING.includes(transport) ? [] : ['ready'],
    open: (parameters, options) => subscribe(t, bridge, transport, { topic: topic('#'), ...parameters }, options),
    refused: (parameters) => refusal(t, bridge, transport, parameters),
    publish: (messages, name = feed) => publishAndSettle(t, vhost, bridge, name, prefixed(messages)),
  };
}

/** The outline of a reader's unread events, through the message "end". */
const toEnd = async (reader) => outline(await reader.through((event) => event.data === 'end'));
const withoutReady = (events) => events.filter((event) => event !== 'ready');

const CASES = {
  async 'starts with ready and a cursor, from now'({ open, publish }) {
    await publish([['a', 'before']]);
    const reader = await open();
    assert.match(reader.cursor, /^[\w.~-]+$/);
    await publish([['a', 'end']]);
    assert.deepEqual(await toEnd(reader), ['ready', 'end']);
  },

  async 'patterns match by words'({ open, publish, topic }) {
    const keys = ['a', 'a.', 'a.b', 'a..b', 'a.b.c', 'a.x.b', 'A.b', 'ab', 'a*'];
    const matches = {
      a: ['a'],
      'a.*': ['a.', 'a.b'],
      'a.*.b': ['a..b', 'a.x.b'],
      'a.**': ['a', 'a.', 'a.b', 'a..b', 'a.b.c', 'a.x.b'],
      '#.b': ['a.b', 'a..b', 'a.x.b', 'A.b'],
      'a*': ['a*'],
    };
    const readers = await Promise.all(Object.keys(matches).map((pattern) => open({ topic: [topic(pattern), topic('end')] })));
    await publish([...keys, 'end'].map((key) => [key, key]));
    for (const [i, expected] of Object.values(matches).entries()) {
      assert.deepEqual(await toEnd(readers[i]), ['ready', ...expected, 'end']);
    }
  },

  async 'overlapping patterns give one copy'({ open, publish, topic }) {
    const reader = await open({ topic: [topic('a.*'), topic('a.b'), topic('a.b'), topic('#.b')] });
    await publish([['a.b', 1], ['a.c', 'end']]);
    assert.deepEqual(await toEnd(reader), ['ready', 1, 'end']);
  },

  async 'a drop before the first message misses nothing'({ open, publish, again }) {
    const reader = await open();
    await reader.ready();
    reader.close();
    await publish([['a', 1], ['b', 2]]);
    await reader.resume();
    await publish([['a', 'end']]);
    const events = await toEnd(reader);
    assert.deepEqual(withoutReady(events), [1, 2, 'end']);
    await reader.until(() => outline(reader.events).length === 4 + again.length);
  },

  async 'every cursor resumes right after its batch'({ open, publish }) {
    const places = [];
    const onBatch = (reader) => places.push({ cursor: reader.cursor, had: reader.messages.length });
    const reader = await open({}, { onBatch });
    const sent = [1, 2, 3, 4, 'end'];
    await publish([['a', 1]]);
    await reader.message();
    await publish(sent.slice(1).map((body) => [`k${body}`, body]));
    await toEnd(reader);
    for (const { cursor, had } of places.filter((place) => place.had < sent.length)) {
      assert.deepEqual(withoutReady(await toEnd(await open({ cursor }))), sent.slice(had));
    }
  },

  async 'one cursor covers several feeds, in any order'({ open, publish, topic, feed, other }) {
    const reader = await open({ topic: [topic('#'), topic('#', other)] });
    await publish([['a', 1]]);
    await publish([['a', 1]], other);
    await reader.take(2);
    reader.close();
    await publish([['a', 2], ['a', 3]], other);
    await publish([['a', 2], ['a', 3]]);
    const resumed = await open({ topic: [topic('#', other), topic('#')], cursor: reader.cursor });
    const messages = await resumed.take(4);
    for (const name of [feed, other]) {
      assert.deepEqual(outline(messages.filter((event) => event.topic === topic('a', name))), [2, 3]);
    }
  },

  async 'a feed that the cursor does not cover starts from now'({ open, publish, topic, other }) {
    const { cursor } = await open();
    await publish([['a', 'before']], other);
    await publish([['a', 'owed']]);
    const reader = await open({ topic: [topic('#'), topic('#', other)], cursor });
    await reader.until(() => reader.messages.length > 0);
    await publish([['a', 'end']], other);
    assert.deepEqual(withoutReady(await toEnd(reader)), ['owed', 'end']);
  },

  async 'a made-up cursor gives a gap, then live messages'({ open, publish, feed }) {
    await publish([['a', 'before']]);
    const readers = await Promise.all(['made-up', '0', '~.~.', 'A'.repeat(2000)].map((cursor) => open({ cursor })));
    for (const reader of readers) {
      assert.deepEqual(await reader.next(), { type: 'gap', feed, reason: 'reset' });
      assert.deepEqual(await reader.next(), { type: 'ready' });
    }
    await publish([['a', 'end']]);
    for (const reader of readers) assert.deepEqual(await toEnd(reader), ['end']);
  },

  async 'a pattern of 256 bytes is refused for that client alone'({ open, publish, refused, feed }) {
    const reader = await open();
    await open({ topic: `${feed}/${'k'.repeat(255)}` });
    assert.match((await refused({ topic: `${feed}/${'k'.repeat(256)}` })).message, /255/);
    await publish([['a', 'end']]);
    assert.deepEqual(await toEnd(reader), ['ready', 'end']);
  },

  async 'snapshot gives the last value of each matching key, then ready'({ open, publish, topic }) {
    await publish([['k.a', 1], ['k.b', 2], ['k.gone', 3], ['other', 4], ['k.a', 5], ['k.gone', '']]);
    const reader = await open({ topic: topic('k.*'), snapshot: true });
    assert.deepEqual((await reader.through('ready')).slice(0, -1).sort(byTopic), [
      { topic: topic('k.a'), data: 5, snapshot: true },
      { topic: topic('k.b'), data: 2, snapshot: true },
    ]);
    await publish([['k.b', '']]);
    assert.deepEqual(await reader.next(), { topic: topic('k.b'), data: '', removed: true });
  },

  async 'snapshot and recent are not sent again after ready'({ open, publish }) {
    await publish([['a', 1]]);
    const readers = [await open({ snapshot: true }), await open({ recent: 5 })];
    for (const reader of readers) {
      assert.deepEqual(outline(await reader.through('ready')), [1, 'ready']);
      await reader.resume();
    }
    await publish([['b', 'end']]);
    for (const reader of readers) assert.deepEqual(withoutReady(await toEnd(reader)), ['end']);
  },

  async 'a gap is followed by a fresh snapshot'({ open, publish }) {
    await publish([['a', 1], ['a', 2]]);
    const reader = await open({ snapshot: true, cursor: 'made-up' });
    assert.deepEqual(outline(await reader.through('ready')), ['gap reset', 2, 'ready']);
  },

  async 'recent gives the last matching messages, then ready'({ open, publish, topic }) {
    await publish(range(10).flatMap((n) => [[`k.${n % 3}`, n], ['other', 'no']]));
    const recent = async (pattern, count) => outline(await (await open({ topic: topic(pattern), recent: count })).through('ready'));
    assert.deepEqual(await recent('k.*', 4), [6, 7, 8, 9, 'ready']);
    assert.deepEqual(await recent('k.1', 2), [4, 7, 'ready']);
    assert.deepEqual(await recent('k.*', 100), [...range(10), 'ready']);
    assert.deepEqual(await recent('never', 3), ['ready']);
  },

  async 'with recent, the snapshot covers the other keys'({ open, publish }) {
    await publish([['a', 1], ['a', 2], ['b', 3], ['b', 4], ['b', 5]]);
    const reader = await open({ snapshot: true, recent: 2 });
    assert.deepEqual(outline(await reader.through('ready')), [2, 4, 5, 'ready']);
  },

  async 'recent counts for each feed'({ open, publish, topic, other }) {
    await publish([['a', 1], ['a', 2], ['a', 3]]);
    await publish([['a', 4], ['a', 5], ['a', 6]], other);
    const reader = await open({ topic: [topic('#'), topic('#', other)], recent: 2 });
    assert.deepEqual(outline(await reader.through('ready')).sort(), [2, 3, 5, 6, 'ready']);
  },

  async 'where wants any value of a name, and all names'({ open, publish }) {
    const any = await open({ where: ['region:eu', 'region:us:east'] });
    const all = await open({ where: ['region:eu', 'level:3'] });
    await publish([
      ['a', 1, region('eu')],
      ['a', 2, region('us:east', { level: 3 })],
      ['a', 3, region('europe', { level: 3 })],
      ['a', 4],
      ['a', 5, region('eu', { level: '3' })],
      ['a', 'end', region('eu', { level: 3 })],
    ]);
    assert.deepEqual(await toEnd(any), ['ready', 1, 2, 5, 'end']);
    assert.deepEqual(await toEnd(all), ['ready', 5, 'end']);
  },

  async 'where holds for snapshot and recent, and passes a deletion'({ open, publish }) {
    await publish([['a', 1, region('eu')], ['b', 2, region('eu')], ['c', 3, region('us')], ['b', 4, region('us')]]);
    const recent = await open({ where: 'region:eu', recent: 2 });
    assert.deepEqual(outline(await recent.through('ready')), [1, 2, 'ready']);
    const snapshot = await open({ where: 'region:eu', snapshot: true });
    assert.deepEqual(outline(await snapshot.through('ready')), [1, 'ready']);
    await publish([['a', ''], ['d', 'end', region('eu')]]);
    assert.deepEqual(await toEnd(snapshot), ['', 'end']);
  },

  async 'latest thins each key out and ends on its newest'({ open, publish, topic }) {
    const began = performance.now();
    const reader = await open({ latest: 500 });
    for (const round of range(10)) await publish(range(10).flatMap((n) => [['a', 10 * round + n], ['b', 10 * round + n]]));
    const values = (key) => outline(reader.messages.filter((event) => event.topic === topic(key)));
    await reader.until(() => values('a').at(-1) === 99 && values('b').at(-1) === 99);
    const allowed = 1 + (performance.now() - began) / 500;
    for (const key of ['a', 'b']) {
      assert.ok(values(key).length <= allowed, `${values(key)} are more than ${allowed}`);
      assert.deepEqual(values(key), [...new Set(values(key))].sort((x, y) => x - y));
    }
  },

  async 'latest skips none of the messages that recent and since ask for'({ open, publish }) {
    await publish([['a', 1], ['a', 2], ['b', 3], ['a', 4]]);
    assert.deepEqual(outline(await (await open({ recent: 3, latest: 500 })).through('ready')), [2, 3, 4, 'ready']);
    assert.deepEqual(outline(await (await open({ since: '1h', latest: 500 })).through('ready')), [1, 2, 3, 4, 'ready']);
  },

  async 'the cursor of latest never passes a message that is held back'({ open, publish }) {
    const reader = await open({ latest: 2000 });
    await publish([['a', 1]]);
    await reader.message();
    await publish([['a', 2], ['b', 3]]);
    reader.close();
    const { messages } = reader;
    await reader.resume();
    await reader.until(() => [2, 3].every((n) => outline(messages).includes(n)));
  },
};

test('subscriptions', async (t) => {
  const vhost = await freshVhost(t, ...MODES);
  const feeds = MODES.map((mode) => publicFeed(mode, mode, 'last_value = true headers = {"region", "level"}'));
  const bridge = await startBridge(t, feeds.join(''), { vhost });
  const runs = MODES.flatMap((feed) => TRANSPORTS.map((transport) => ({ name: `${feed} over ${transport}`, feed, transport })));

  let corners = 0;
  for (const [name, body] of Object.entries(CASES)) {
    await t.test(name, { concurrency: true }, (t) =>
      each(t, runs, (t, { feed, transport }) => body(corner(t, { vhost, bridge }, feed, transport, `c${corners++}`))),
    );
  }
});
