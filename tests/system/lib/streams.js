// A feed's stream as the broker has it: its records and markers, read and written by the format in
// docs/formats.md.
import { randomUUID } from 'node:crypto';
import { publishAndSettle } from './traffic.js';
import { until, within } from './wait.js';

const PATIENCE_MS = 5000;
const FIELDS = ['version', 'kind', 'id', 'time', 'seen', 'epoch', 'born', 'replaces', 'bytes', 'age'];
export const [PROBE, PROPOSAL, CLAIM, REDUCED_VALUES, VALUES] = [1n, 2n, 3n, 4n, 5n];
export const MARKER_TYPE = 'harecast.marker';

/** The stream of publicFeed(name, 'stream'), and the exchange for its markers. */
export const streamOf = (name) => `harecast.${name}.stream.${name}`;

export function markerBody(marker) {
  const body = Buffer.alloc(FIELDS.length * 8);
  const fields = { version: 1, time: Date.now(), bytes: 1 << 30, ...marker };
  FIELDS.forEach((name, i) => body.writeBigUInt64BE(BigInt(fields[name] ?? 0), i * 8));
  return body;
}

/** The epoch in a cursor of one feed. */
export const epochOf = (cursor) => BigInt(`0x${cursor.split('.')[1]}`);

export async function declareStream(vhost, queue, more) {
  await (await vhost.channel()).assertQueue(queue, { durable: true, arguments: { 'x-queue-type': 'stream', ...more } });
}

/** On somebody else's stream a node only guesses the end, so a slow broker can make it ready too soon. */
export function waitForHistory(bridge, feed, count) {
  return until(async () => (await bridge.request(`/history?topic=${feed}`)).json.events?.length === count, `${count} messages in the history`);
}

/** Makes the stream of publicFeed(name, 'stream') afresh and empty, bound as a node would bind it. */
export async function remakeStream(vhost, name, more) {
  const [channel, stream] = [await vhost.channel(), streamOf(name)];
  await channel.deleteQueue(stream);
  await channel.deleteExchange(stream);
  await declareStream(vhost, stream, more);
  await channel.assertExchange(stream, 'fanout', { durable: true, autoDelete: true });
  await channel.bindQueue(stream, stream, '');
  await channel.bindQueue(stream, name, '#');
}

/** All that a stream holds: amqplib's messages, each with its `offset`, and its `marker` if it is one. */
export async function readStream(vhost, queue) {
  const channel = await vhost.channel();
  const records = [];
  const end = randomUUID();
  const take = (record) => {
    channel.ack(record);
    const isMarker = record.fields.exchange === queue && record.properties.type === MARKER_TYPE;
    const marker = isMarker && Object.fromEntries(FIELDS.map((name, i) => [name, record.content.readBigUInt64BE(i * 8)]));
    records.push({ ...record, marker, offset: record.properties.headers['x-stream-offset'] });
  };
  await channel.prefetch(1000);
  const isEnd = (record) => record.content.equals(Buffer.from(end));
  // A consumer that starts while segments are dropped may get no further.
  const readAll = async () => {
    records.length = 0;
    // Not of the markers' type, so nodes pass over it.
    await within(vhost.publish(queue, '', end), 'a confirm', PATIENCE_MS).catch(() => {});
    const { consumerTag } = await channel.consume(queue, take, { arguments: { 'x-stream-offset': 'first' } });
    const isWhole = await until(() => records.some(isEnd), 'the end', PATIENCE_MS).catch(() => false);
    await channel.cancel(consumerTag);
    return isWhole;
  };
  await until(readAll, `the end of ${queue}`);
  return records.slice(0, records.findIndex(isEnd));
}

/** Asks the stream itself which of these confirmed numbers never reached it. */
export async function neverStored(vhost, feed, numbers) {
  const records = await readStream(vhost, streamOf(feed));
  const held = records.filter(({ fields }) => fields.exchange === feed).map(({ content }) => Number(content));
  const isHeld = new Set(held);
  return numbers.filter((n) => n > held[0] && !isHeld.has(n));
}

/** Publishes until retention has dropped the record at `offset`. `pause` is awaited after each tenth of a megabyte. */
export async function rollStream(vhost, name, offset, pause = () => {}) {
  for (let round = 0; ; round++) {
    for (let i = 0; i < 5; i++) {
      await vhost.publishAll(name, Array.from({ length: 10 }, () => ['filler', 'x'.repeat(10_000)]));
      await pause();
    }
    const records = await readStream(vhost, streamOf(name));
    if (records[0].offset > offset) return records;
    if (round > 100) throw new Error(`retention keeps ${streamOf(name)} from ${records[0].offset}`);
  }
}

/** Publishes until the stream has only the bridge's copies of the present last values, and a claim after those. */
export async function rollUntilCarried(t, vhost, bridge, name) {
  const read = () => readStream(vhost, streamOf(name));
  await rollStream(vhost, name, (await read()).at(-1).offset, () => publishAndSettle(t, vhost, bridge, name, [['settled', '']]));
  await until(async () => {
    const records = await read();
    const last = (kind) => records.findLast(({ marker }) => marker?.kind === kind);
    return last(CLAIM).marker.seen > last(VALUES).offset;
  }, 'a claim after the last copy');
}
