// Public feeds, numbered traffic through them, and the promise as a check on what a reader got.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { defer } from './scope.js';
import { subscribe, subscribeAll } from './subscriber.js';
import { until, within } from './wait.js';

const TICK_MS = 10;
const CONFIRM_MS = 5000;

export const MODES = ['stream', 'queue'];

/** A public feed of all that goes to the exchange of the same name. */
export function publicFeed(name, mode, more = '') {
  return `feed "${name}" { mode = "${mode}" exchange = "${name}" bind = {"#"} public = true ${more} }\n`;
}

/** Publishes [key, body, options] messages, and waits until the bridge has the last of them. */
export async function publishAndSettle(t, vhost, bridge, feed, messages) {
  const [lastKey] = messages.at(-1);
  const watcher = await subscribe(t, bridge, 'ndjson', { topic: `${feed}/${lastKey}` });
  await vhost.publishAll(feed, messages);
  await watcher.take(messages.filter(([key]) => key === lastKey).length);
  watcher.close();
}

/** Events in short, without heartbeats: a message is its data, a gap "gap REASON", a status "up" or "down". */
export function outline(events) {
  const brief = (event) => {
    if (event.type === 'gap') return `gap ${event.reason}`;
    if (event.type === 'status') return event.up ? 'up' : 'down';
    return event.type ?? event.data;
  };
  return events.filter((event) => event.type !== 'heartbeat').map(brief);
}

/**
 * Publishes 1, 2, 3... to a feed's exchange, through any fault, until it is stopped. `confirmed`
 * holds the numbers that the broker confirmed and did not return; the others may or may not arrive.
 */
class Traffic {
  confirmed = [];
  #sent = 0;
  #returned = new Set();
  #watched = new WeakSet();
  #stopped = false;
  #loop;

  constructor(vhost, feed) {
    Object.assign(this, { vhost, feed });
    this.#loop = this.#run();
  }

  async #send() {
    const channel = await this.vhost.channel();
    if (!this.#watched.has(channel)) {
      this.#watched.add(channel);
      channel.on('return', (message) => {
        if (message.fields.exchange === this.feed) this.#returned.add(Number(message.content));
      });
    }
    const numbers = [++this.#sent, ++this.#sent, ++this.#sent];
    const messages = numbers.map((n) => [`n.${n % 5}`, n, { mandatory: true, persistent: true }]);
    await within(this.vhost.publishAll(this.feed, messages), 'confirms', CONFIRM_MS);
    this.confirmed.push(...numbers.filter((n) => !this.#returned.has(n)));
  }

  async #run() {
    while (!this.#stopped) {
      await this.#send().catch(() => {});
      await delay(TICK_MS);
    }
  }

  stop() {
    this.#stopped = true;
    return this.#loop;
  }

  #reached(readers, n) {
    const newest = (reader) => reader.messages.findLast((event) => event.topic.startsWith(`${this.feed}/`));
    return Promise.all(readers.map((reader) => reader.until(() => newest(reader)?.data >= n, `${this.feed} ${n}`)));
  }

  /** Waits until every reader has a message that is not yet published now. */
  async flowing(readers) {
    const from = this.#sent + 10;
    await until(() => this.confirmed.at(-1) > from, `the broker to take messages for ${this.feed}`);
    await this.#reached(readers, from);
  }

  /** Stops, and waits until every reader has the last confirmed message. */
  async finish(readers) {
    await this.flowing(readers);
    await this.stop();
    await this.#reached(readers, this.confirmed.at(-1));
  }

  /** The confirmed numbers that some reader has passed over. */
  missedBy(readers) {
    const missed = readers.flatMap(({ messages }) => {
      const numbers = messages.filter(({ topic }) => topic.startsWith(`${this.feed}/`)).map(({ data }) => data);
      const had = new Set(numbers);
      return this.confirmed.filter((n) => n < numbers.at(-1) && !had.has(n));
    });
    return [...new Set(missed)];
  }

  /**
   * Asserts that a reader who was there from the start has each confirmed message once and in
   * order, or a gap in its place. Returns the gaps. After one, a reader starts afresh from its
   * node's present, which may be earlier than that of the node it left.
   */
  check(reader) {
    const gaps = [];
    let [last, owed, excused] = [0, 0, false];
    for (const event of reader.events) {
      if (event.type === 'gap' && event.feed === this.feed) {
        gaps.push(event);
        [last, owed, excused] = [0, 0, true];
      } else if (event.topic?.startsWith(`${this.feed}/`)) {
        const n = event.data;
        assert.ok(n > last, `${reader.transport} got ${n} after ${last} on ${this.feed}`);
        assert.ok(excused || !(this.confirmed[owed] < n), `${reader.transport} missed ${this.confirmed[owed]} on ${this.feed}`);
        while (this.confirmed[owed] <= n) owed++;
        [last, excused] = [n, false];
      }
    }
    assert.ok(last > 0, `${reader.transport} is not live on ${this.feed}`);
    return gaps;
  }
}

export function startTraffic(t, vhost, feed) {
  const traffic = new Traffic(vhost, feed);
  defer(t, () => traffic.stop());
  return traffic;
}

/**
 * Asserts that every transport works through `target`, whose feed "m" is public: a small message
 * alone, large ones whole, and a resume by cursor.
 */
export async function assertRoundTrip(t, vhost, target, options) {
  const key = randomUUID();
  const readers = await subscribeAll(t, target, { topic: `m/${key}` }, options);
  const assertNext = async (bodies) => {
    for (const reader of readers) assert.ok(isDeepStrictEqual(outline(await reader.take(bodies.length)), bodies), reader.transport);
  };
  const publish = (bodies) => vhost.publishAll('m', bodies.map((body) => [key, body]));

  await publish(['small']);
  await assertNext(['small']);
  readers.forEach((reader) => reader.close());
  await publish(['missed']);
  await Promise.all(readers.map((reader) => reader.resume()));
  await assertNext(['missed']);
  const large = ['€'.repeat(30_000), 'after'];
  await publish(large);
  await assertNext(large);
}
