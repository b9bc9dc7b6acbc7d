// One subscriber over any native transport, so that a test is written once and run on them all.
import assert from 'node:assert/strict';
import { EventEmitter, once } from 'node:events';
import { setTimeout as delay } from 'node:timers/promises';
import { defer } from './scope.js';
import { CLIENTS, Refusal, TRANSPORTS } from './transports.js';
import { within } from './wait.js';

const RECONNECT_MS = 50;

export const isMessage = (event) => 'topic' in event;
export const isUp = (event) => event.type === 'status' && event.up;
export const isDown = (event) => event.type === 'status' && !event.up;

/** Trouble that a client rides out, unlike a final refusal or a breach of the protocol. */
export function isPassing(error) {
  if (error instanceof Refusal) return error.status >= 500 || error.error === 'unavailable';
  return /^E[A-Z]+$/.test(error.code);
}

class Subscriber {
  /** All that came, over every connection. */
  events = [];
  messages = [];
  cursor;
  /** The last response's headers, and how many connections have brought a batch. */
  headers;
  connections = 0;
  /** Once the connection is over: {error} if it failed, {code} for a WebSocket's close. */
  end;

  #chunks = [];
  #read = 0;
  #changes = new EventEmitter().setMaxListeners(0);
  #abort;
  #pause;
  #lastTrouble;

  constructor(target, transport, parameters, options) {
    Object.assign(this, { target, transport, parameters, options, cursor: parameters.cursor });
    assert.ok(CLIENTS[transport], `no transport ${transport}`);
  }

  /** The bytes of every response body or WebSocket message. */
  get raw() {
    return Buffer.concat(this.#chunks);
  }

  #link(signal) {
    const { token, headers, onBatch, wait = 25 } = this.options;
    const inQuery = ['jsonp', 'iframe'].includes(this.transport);
    let [first, closed] = [true, false];
    const link = {
      signal,
      wait,
      target: this.target,
      headers: { ...(token && !inQuery && { authorization: `Bearer ${token}` }), ...headers },
      parameters: () => ({ ...(inQuery && { access_token: token }), ...this.parameters, cursor: this.cursor }),
      head: (received) => (this.headers = link.responseHeaders = received),
      bytes: (chunk) => this.#chunks.push(chunk),
      over: () => closed || signal.aborted,
      unpaused: (onPause) => {
        if (this.#pause) onPause?.();
        return this.#pause?.promise;
      },
      batch: (events, cursor) => {
        if (signal.aborted) return;
        if (first) this.connections++;
        first = false;
        for (const event of events) {
          this.events.push(event);
          if (isMessage(event)) this.messages.push(event);
          closed ||= event.type === 'closed';
        }
        this.cursor = cursor ?? this.cursor;
        onBatch?.(this, events);
        this.#changes.emit('change');
      },
    };
    return link;
  }

  async #run() {
    const abort = (this.#abort = new AbortController());
    const end = await CLIENTS[this.transport](this.#link(abort.signal)).catch((error) => ({ error }));
    if (abort.signal.aborted) return;
    if (this.options.reconnect && (!end?.error || isPassing(end.error))) {
      this.#lastTrouble = end?.error;
      await delay(RECONNECT_MS);
      if (abort.signal.aborted) return;
      abort.abort();
      this.#run();
    } else {
      this.end = end ?? {};
      abort.abort();
      this.#changes.emit('change');
    }
  }

  #story() {
    const last = JSON.stringify(this.events.slice(-5)).slice(0, 1000);
    return `${this.transport} has ${this.events.length} events, ending ${last}${this.#lastTrouble ? `, and met ${this.#lastTrouble}` : ''}`;
  }

  /** Waits until `check(subscriber)` gives something truthy. Fails at once if the connection ends. */
  until(check, what = check.toString()) {
    const watch = async () => {
      for (;;) {
        const result = check(this);
        if (result) return result;
        if (this.end) throw this.end.error ?? new Error(`ended before ${what}; ${this.#story()}`);
        await once(this.#changes, 'change');
      }
    };
    return within(watch(), () => `${what}; ${this.#story()}`);
  }

  /** The next unread events, through the first that `wanted` accepts: a type, or a predicate. */
  async through(wanted) {
    const accepts = typeof wanted === 'string' ? (event) => event.type === wanted : wanted;
    const from = this.#read;
    await this.until(() => {
      while (this.#read < this.events.length) if (accepts(this.events[this.#read++])) return true;
      return false;
    }, String(wanted));
    return this.events.slice(from, this.#read);
  }

  /** The next unread event that `wanted` accepts; by default, any but a heartbeat. */
  async next(wanted = (event) => event.type !== 'heartbeat') {
    return (await this.through(wanted)).at(-1);
  }

  ready = () => this.next('ready');
  message = () => this.next(isMessage);

  /** The next `count` unread messages. */
  async take(count) {
    let seen = 0;
    return (await this.through((event) => isMessage(event) && ++seen === count)).filter(isMessage);
  }

  /** Waits for the server to end the connection, and returns `end`. */
  ended() {
    return this.until(() => this.end, 'the connection to end');
  }

  /** Stops reading, like a sleeping laptop, after the piece that it is now waiting for. */
  pause() {
    const pause = (this.#pause ??= {});
    pause.promise ??= new Promise((resolve) => (pause.resolve = resolve));
  }

  unpause() {
    this.#pause?.resolve();
    this.#pause = undefined;
  }

  /** Drops the connection; nothing more is taken from it. */
  close() {
    this.#abort?.abort();
    this.unpause();
  }

  /** Connects again with the cursor, to the same target or another, and waits for the first batch. */
  async resume(target = this.target) {
    this.close();
    Object.assign(this, { target, end: undefined });
    const before = this.connections;
    this.#run();
    await this.until(() => this.connections > before, 'the first batch');
    return this;
  }
}

/**
 * Subscribes, and resolves at the first batch or rejects with a Refusal {status, error, message}.
 *
 * parameters: topic, cursor, snapshot, recent, latest, where, access_token
 * options:    headers; token; wait, of long polls; onBatch(subscriber, events);
 *             reconnect, to resume whenever it drops
 */
export function subscribe(t, target, transport, parameters, options = {}) {
  const subscriber = new Subscriber(target, transport, parameters, options);
  defer(t, () => subscriber.close());
  return subscriber.resume();
}

/** A subscriber on each of `options.transports`; by default, on all. */
export function subscribeAll(t, target, parameters, { transports = TRANSPORTS, ...options } = {}) {
  return Promise.all(transports.map((transport) => subscribe(t, target, transport, parameters, options)));
}

/** The messages of a snapshot, which must not be partial. */
export async function wholeSnapshot(t, target, parameters) {
  const reader = await subscribe(t, target, 'ndjson', { snapshot: true, ...parameters });
  assert.deepEqual(await reader.ready(), { type: 'ready' });
  reader.close();
  return reader.messages;
}

/** The Refusal of a subscription that must be refused. */
export async function refusal(...args) {
  const outcome = await subscribe(...args).catch((error) => error);
  if (outcome instanceof Refusal) return outcome;
  throw outcome instanceof Error ? outcome : new Error(`accepted: ${JSON.stringify(outcome.events)}`);
}
