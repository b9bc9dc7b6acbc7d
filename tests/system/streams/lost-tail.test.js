// A power cut takes every node and the tail of the stream, and new messages use the offsets again.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { TRANSPORTS, each, freshVhost, outline, publicFeed, startBridge, subscribe } from '../lib/index.js';
import { CLAIM, epochOf, readStream, remakeStream, streamOf } from '../lib/streams.js';

const STREAM = streamOf('m');
const FEED = publicFeed('m', 'stream');
const at = (site) => ({ headers: { site } });

const nextOf = (cursor) => parseInt(cursor.split('.')[2], 16);

/** Makes the stream again with the records, markers included, that `change` makes of the present ones. */
async function rewrite(vhost, change) {
  const kept = change(await readStream(vhost, STREAM));
  await remakeStream(vhost, 'm');
  for (const { fields, content, properties } of kept) await vhost.publish(fields.exchange, fields.routingKey, content, { ...properties, headers: {} });
}

/** A new bridge, and a reader who has had the message 1. */
async function readFirstMessage(t) {
  const vhost = await freshVhost(t, 'm');
  const bridge = await startBridge(t, FEED, { vhost });
  const reader = await subscribe(t, bridge, 'ndjson', { topic: 'm/k' });
  await reader.ready();
  await vhost.publish('m', 'k', 1);
  await reader.message();
  return { vhost, bridge, reader };
}

/** What a reader gets up to the message 'end', but for `ready`. */
async function resume(t, vhost, bridge, transport, cursor) {
  const reader = await subscribe(t, bridge, transport, { topic: ['m/k', `m/${transport}`], cursor });
  await reader.until(({ events }) => events.some((event) => event.type === 'gap' || event.topic));
  await vhost.publish('m', transport, 'end');
  await reader.next((event) => event.data === 'end');
  reader.close();
  return outline(reader.events).filter((event) => event !== 'ready');
}

// The lost messages are 2 and then 'same', both from site a.
const CASES = [
  { name: 'other messages', now: [['k', 12], ['k', 13]], transports: TRANSPORTS },
  { name: 'the same last message', now: [['k', 12, at('a')], ['k', 'same', at('a')]] },
  { name: 'the same bodies with other headers', now: [['k', 2, at('b')], ['k', 'same', at('b')]] },
];

test('a lost tail that no node witnessed', { concurrency: true }, async (t) => {
  await each(t, CASES, async (t, { now, transports = ['ndjson'] }) => {
    const { vhost, bridge, reader } = await readFirstMessage(t);
    const survivor = reader.cursor;
    await vhost.publishAll('m', [['k', 2, at('a')], ['k', 'same', at('a')]]);
    await reader.take(2);
    const lost = reader.cursor;
    await bridge.kill();
    await rewrite(vhost, (records) => records.filter(({ offset }) => offset < nextOf(survivor)));
    await vhost.publishAll('m', [...now, ['k', 14]]);
    await bridge.start();

    for (const transport of transports) assert.deepEqual(await resume(t, vhost, bridge, transport, lost), ['gap reset', 'end'], transport);
    const spared = await subscribe(t, bridge, 'ndjson', { topic: 'm/k', cursor: survivor });
    await spared.take(3);
    assert.deepEqual(outline(spared.events).filter((event) => event !== 'ready'), [...now.map(([, body]) => body), 14]);
    assert.equal(epochOf(spared.cursor), epochOf(lost));
  });
});

test('a cursor from before the oldest marker cannot be checked, and gets a gap', async (t) => {
  const { vhost, bridge, reader } = await readFirstMessage(t);
  await bridge.kill();
  // The markers become records that nodes pass over, and the claim is repeated after the message.
  await rewrite(vhost, (records) => [
    ...records.map((record) => (record.marker ? { ...record, properties: {} } : record)),
    records.findLast(({ marker }) => marker?.kind === CLAIM),
  ]);
  await bridge.start();
  assert.deepEqual(await resume(t, vhost, bridge, 'ndjson', reader.cursor), ['gap expired', 'end']);
});

test('a cursor holds on a node with another bind and max_message', async (t) => {
  const vhost = await freshVhost(t, 'm');
  const bridge = await startBridge(t, FEED, { vhost });
  const reader = await subscribe(t, bridge, 'ndjson', { topic: 'm' });
  await reader.ready();
  await vhost.publishAll('m', [['k', 'x'.repeat(5000)], ['other', 1]]);
  await reader.take(2);
  const { cursor } = reader;
  const other = await startBridge(t, `max_message = "1k"\n${FEED.replace('"#"', '"k"')}`, { vhost });
  const resumed = await subscribe(t, other, 'ndjson', { topic: 'm/k', cursor });
  await vhost.publish('m', 'k', 2);
  await resumed.message();
  assert.deepEqual(outline(resumed.events), ['ready', 2]);
});
