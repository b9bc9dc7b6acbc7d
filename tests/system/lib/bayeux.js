// Bayeux spoken by hand, on each connection type, for what the stock clients never send or show.
import assert from 'node:assert/strict';
import { openRequest, query, readResponse } from './request.js';
import { defer } from './scope.js';
import { openSocket } from './socket.js';
import { until } from './wait.js';

export const CONNECTION_TYPES = ['websocket', 'long-polling', 'cross-origin-long-polling', 'callback-polling'];

/** One HTTP exchange: the response, with its `replies`. Each has a connection, so a worker, of its own. */
export async function exchange(target, type, text, options = {}) {
  const [path, body] = {
    'long-polling': ['/bayeux/any', text],
    'cross-origin-long-polling': ['/bayeux', `other=1&${new URLSearchParams({ message: text })}`],
    'callback-polling': [`/bayeux?${query({ message: text, jsonp: 'cb' })}`],
  }[type];
  const answer = await openRequest(target, path, { body, ...options }).then(readResponse);
  assert.equal(answer.status, 200, answer.text);
  const json = body === undefined ? answer.text.match(/^\/\*\*\/cb\((.*)\);$/s)[1] : answer.text;
  const replies = JSON.parse(json);
  assert.ok(replies.length > 0, 'an answer is an array that is not empty');
  return Object.assign(answer, { replies });
}

class Peer {
  events = [];
  replies = [];
  /** All that has come, as text. */
  raw = '';
  #ids = 0;
  #failure;

  constructor(t, target, type, headers) {
    Object.assign(this, { target, type, headers, ended: new AbortController() });
    defer(t, () => this.ended.abort());
  }

  receive(text, messages) {
    this.raw += text;
    for (const message of messages) (message.data === undefined ? this.replies : this.events).push(message);
  }

  sendText(text) {
    if (this.socket) return this.socket.send(text);
    return void exchange(this.target, this.type, text, { headers: this.headers, signal: this.ended.signal }).then(
      (answer) => this.receive(answer.text, answer.replies),
      (error) => (this.#failure = error),
    );
  }

  /** Sends the messages as one batch, and returns their ids. */
  send(...messages) {
    const batch = messages.map((message) => ({ id: `${++this.#ids}`, clientId: this.clientId, ...message }));
    this.sendText(JSON.stringify(batch));
    return batch.map(({ id }) => id);
  }

  #until(check, what) {
    const look = () => {
      const found = check();
      if (!found && this.#failure) throw this.#failure;
      return found;
    };
    return until(look, () => `${what} on ${this.type}, after ${this.raw.slice(-1000)}`);
  }

  /** Takes the reply with this id, or the first that a predicate accepts. */
  reply(wanted) {
    const accepts = typeof wanted === 'function' ? wanted : (reply) => reply.id === wanted;
    return this.#until(() => {
      const index = this.replies.findIndex(accepts);
      return index >= 0 && this.replies.splice(index, 1)[0];
    }, `the reply ${wanted}`);
  }

  ask(message) {
    return this.reply(this.send(message)[0]);
  }

  async must(message) {
    const reply = await this.ask(message);
    assert.equal(reply.successful, true, JSON.stringify(reply));
    return reply;
  }

  subscribe = (subscription) => this.must({ channel: '/meta/subscribe', subscription });
  unsubscribe = (subscription) => this.must({ channel: '/meta/unsubscribe', subscription });
  connect = (fields) => this.ask({ channel: '/meta/connect', connectionType: this.type, ...fields });

  /** Resolves with {reply}, the promise of a connect that the bridge is known to hold. */
  async hold() {
    const ids = [0, 1].flatMap(() => this.send({ channel: '/meta/connect', connectionType: this.type }));
    const released = await this.reply(({ id }) => ids.includes(id));
    return { reply: this.reply(ids.find((id) => id !== released.id)) };
  }

  /** Connects until `count` events have come, and takes them. */
  async take(count) {
    if (this.socket) await this.connect({ advice: { timeout: 0 } });
    while (!this.socket && this.events.length < count) assert.equal((await this.connect()).successful, true, this.raw.slice(-500));
    await this.#until(() => this.events.length >= count, `${count} events`);
    return this.events.splice(0, count);
  }

  async data(count) {
    return (await this.take(count)).map(({ data }) => data);
  }
}

/** A way to the bridge, without a session unless `clientId` is given. */
export async function openPeer(t, target, type, { headers, clientId } = {}) {
  const peer = Object.assign(new Peer(t, target, type, headers), { clientId });
  if (type === 'websocket') {
    peer.socket = await openSocket(t, target, '/bayeux', { headers });
    peer.socket.ws.on('message', (text) => peer.receive(`${text}`, peer.socket.inbox.pop()));
  }
  return peer;
}

/** A peer that has been through its handshake, its first connect, and a subscribe to `channels`. */
export async function openSession(t, target, type, { headers, ext, channels } = {}) {
  const peer = await openPeer(t, target, type, { headers });
  peer.welcome = await peer.must({ channel: '/meta/handshake', version: '1.0', supportedConnectionTypes: [type], ext });
  peer.clientId = peer.welcome.clientId;
  await peer.connect();
  if (channels) await peer.subscribe(channels);
  return peer;
}

/** Answers each message to `key` with its own body. */
export function startEcho(vhost, exchangeName, key) {
  return vhost.backEnd(exchangeName, key, ({ content, properties: { contentType } }, reply) => reply(content, { contentType }));
}
