// The broker's side of publishing, requests and work: what one client or one feed cannot spoil.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { addUser, freshVhost, openSocket, startBridge, startRelay, subscribe, until } from '../lib/index.js';
import { authSection, bearer, makeToken } from '../lib/tokens.js';

const OPEN = 'public = true allow { subscribe = "#" publish = "#" }';
const HEADERS = bearer(makeToken({ sub: 'alice' }));
const feed = (name, mode, more = '', bind = '#') => `feed "${name}" { mode = "${mode}" exchange = "${name}" bind = "${bind}" ${OPEN} ${more} }\n`;
const publish = (bridge, topic, body = '1') => bridge.request(`/publish?topic=${topic}`, { body, headers: HEADERS });
const connect = (t, bridge) => openSocket(t, bridge, '/ws', { headers: HEADERS });

async function setUp(t, vhost, config, { login } = {}) {
  const relay = await startRelay(t, vhost.broker.port);
  const text = `${authSection(t)}\npublish_rate = 10000\nbroker "main" { url = "${vhost.urlVia(relay.port, login)}" }\n${config}`;
  return { relay, bridge: await startBridge(t, text) };
}

async function join(t, bridge, topic) {
  const socket = await connect(t, bridge);
  const events = [];
  const next = async (wanted = (event) => event.topic) => {
    while (!events.some(wanted)) events.push(...((await socket.next('w')).events ?? []));
    return events.splice(events.findIndex(wanted), 1)[0];
  };
  socket.send({ op: 'subscribe', id: 'w', topic });
  await next((event) => event.type === 'ready');
  return { next, ack: ({ tag }) => socket.send({ op: 'ack', id: 'w', tag }), leave: () => socket.ws.terminate() };
}

const CASES = {
  async 'the publishing connection is made when first needed, and again after a break'(t, vhost) {
    const { bridge, relay } = await setUp(t, vhost, feed('lazy', 'queue'));
    assert.equal(relay.accepted, 1);
    assert.equal((await publish(bridge, 'lazy/k')).status, 204);
    assert.equal(relay.accepted, 2);
    relay.targetPort = null;
    relay.cut();
    await bridge.logged(/lost the connection .* for publishing/);
    assert.match((await publish(bridge, 'lazy/k')).json.message, /cannot be reached/);
    relay.targetPort = vhost.broker.port;
    await until(() => bridge.log.match(/feed lazy is up/g).length === 2);
    assert.equal((await publish(bridge, 'lazy/k')).status, 204);
  },

  async 'a broker that stops reading gives 503, and large messages are whole afterwards'(t, vhost) {
    const { bridge, relay } = await setUp(t, vhost, feed('frozen', 'queue'));
    const reader = await subscribe(t, bridge, 'ndjson', { topic: 'frozen' });
    const body = 'x'.repeat(450_000);
    assert.equal((await publish(bridge, 'frozen/k', body)).status, 204);
    relay.freeze();
    const answers = await Promise.all(Array.from({ length: 28 }, () => publish(bridge, 'frozen/k', body)));
    assert.deepEqual(new Set(answers.map((answer) => answer.status)), new Set([503]));
    relay.thaw();
    assert.equal((await publish(bridge, 'frozen/last', body)).status, 204);
    await reader.next((event) => event.topic === 'frozen/last');
    assert.ok(reader.messages.every((event) => event.data === body));
    assert.equal(relay.accepted, 2);
  },

  async "one feed's missing exchange or refused permission fails no other's messages"(t, vhost) {
    const { name, login } = await addUser(t, vhost, { permissions: { write: '^(harecast|apart|missing)' } });
    await vhost.broker.api('PUT', `/topic-permissions/${vhost.name}/${name}`, { exchange: 'apart', write: '^(?!no)', read: '.*' });
    const elsewhere = (exchange) => `feed "${exchange}" { mode = "queue" publish_exchange = "${exchange.replace('-', '.')}" ${OPEN} }\n`;
    const { bridge } = await setUp(t, vhost, feed('apart', 'queue', '', 'k') + elsewhere('missing') + elsewhere('amq-topic'), { login });
    const statuses = async (expected) => {
      const topics = Array.from({ length: 15 }, () => Object.keys(expected)).flat();
      const answers = await Promise.all(topics.map((topic) => publish(bridge, topic)));
      assert.deepEqual(answers.map((answer) => answer.status), topics.map((topic) => expected[topic]));
    };
    await statuses({ 'apart/k': 204, 'apart/unbound': 404, 'missing/k': 404, 'amq-topic/k': 503 });
    assert.match(bridge.log, /cannot publish to the exchange amq.topic .*write permission/);
    assert.equal((await publish(bridge, 'apart/no')).status, 403);
    await statuses({ 'apart/k': 204, 'apart/no': 403 });
  },

  async "a socket's messages keep their order, and the key becomes the key_headers"(t, vhost) {
    const { bridge } = await setUp(t, vhost, feed('ordered', 'stream', 'key_headers = {"site", "device"}'));
    const reader = await subscribe(t, bridge, 'ndjson', { topic: 'ordered/a~2Eb.*' });
    const socket = await connect(t, bridge);
    const bodies = Array.from({ length: 60 }, (_, n) => String(n).padEnd((n * 7919) % 9000, '.'));
    bodies.forEach((data, n) => socket.send({ op: 'publish', id: `${n}`, topic: 'ordered/a~2Eb.7', data }));
    assert.deepEqual((await reader.take(bodies.length)).map((event) => event.data), bodies);
    assert.equal((await publish(bridge, 'ordered/a.b.c')).status, 400);
  },

  async "a client's correlation id goes out unchanged, and leads to nobody else's reply"(t, vhost) {
    const requests = await vhost.backEnd('asking', 'ask');
    const reply = ({ content, properties }) => vhost.publish('', properties.replyTo, content, { correlationId: properties.correlationId, contentType: 'application/json' });
    const { bridge } = await setUp(t, vhost, feed('asking', 'queue', '', 'none'));
    const socket = await connect(t, bridge);
    const ask = (n, more) => socket.ask({ op: 'request', id: `${n}`, topic: 'asking/ask', data: n, ...more });

    assert.equal((await ask(99, { correlation_id: 'same', timeout: 1 })).error, 'timeout');
    const answers = Promise.all(Array.from({ length: 20 }, (_, n) => ask(n, n % 2 ? { correlation_id: 'same' } : {})));
    await until(() => requests.length === 21);
    assert.equal(requests.filter((request) => request.properties.correlationId === 'same').length, 11);
    for (const request of [requests[0], ...requests.slice(1).reverse()]) await reply(request);
    assert.deepEqual((await answers).map((answer) => answer.data), [...Array(20).keys()]);
    assert.equal((await ask(21, { topic: 'asking/nobody' })).error, 'unroutable');
  },

  async 'work waits for a worker, goes to another after ack_timeout, and goes on after a break'(t, vhost) {
    const { bridge, relay } = await setUp(t, vhost, feed('idle', 'work', 'ack_timeout = "2s"'));
    await vhost.publish('idle', 'k', 1);
    const first = await join(t, bridge, 'idle');
    assert.equal((await first.next()).data, 1);
    const second = await join(t, bridge, 'idle');
    assert.equal((await second.next()).data, 1);
    first.leave();
    relay.cut();
    const again = await second.next();
    assert.equal(again.data, 1);
    second.ack(again);

    await (await vhost.channel()).deleteQueue('harecast.idle.work.idle');
    await until(() => bridge.log.match(/feed idle is up/g).length === 3);
    await vhost.publish('idle', 'k', 2);
    assert.equal((await second.next()).data, 2);
  },

  async 'work that is unbound, or too large and not acknowledged, is dead-lettered'(t, vhost) {
    const channel = await vhost.channel();
    const dead = [];
    await channel.assertQueue('dead');
    await channel.consume('dead', (message) => dead.push(message.content.length), { noAck: true });
    await channel.assertQueue('harecast.poison.work.poison', { deadLetterExchange: '', deadLetterRoutingKey: 'dead' });
    await channel.bindQueue('harecast.poison.work.poison', 'poison', 'old');
    const { bridge } = await setUp(t, vhost, `max_message = "1k"\n${feed('poison', 'work', '', 'k')}`);
    await vhost.publishAll('poison', [['old', 'abc'], ['k', 'x'.repeat(2000)], ['k', 'good']]);
    const first = await join(t, bridge, 'poison');
    assert.equal((await first.next()).error, 'too_large');
    first.leave();
    assert.equal((await (await join(t, bridge, 'poison')).next()).data, 'good');
    await until(() => dead.length === 2);
    assert.deepEqual(dead, [3, 2000]);
  },
};

test('the way back', { concurrency: true }, async (t) => {
  const vhost = await freshVhost(t, 'lazy', 'frozen', 'apart', 'ordered', 'asking', 'idle', 'poison');
  await Promise.all(Object.entries(CASES).map(([name, body]) => t.test(name, (t) => body(t, vhost))));
});
