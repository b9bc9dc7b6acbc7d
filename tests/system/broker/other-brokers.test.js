// Brokers that are not to be had here. A relay before RabbitMQ changes the methods in which they differ.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import net from 'node:net';
import { test } from 'node:test';
import { addUser, defer, each, freshVhost, openSocket, outline, publicFeed, startBridge, subscribe, until } from '../lib/index.js';
import { declareStream } from '../lib/streams.js';

const [CHANNEL_CLOSE, QUEUE_DECLARE, BASIC_CONSUME] = [0x14_0028, 0x32_000a, 0x3c_0014];
const PROTOCOL_HEADER_BYTES = 8;
const FRAME_HEAD_BYTES = 7;
/** Where the queue's name begins in queue.declare and basic.consume, after its length. */
const NAME_AT = 7;

/** Passes frames on. `change(id, payload)` may alter a method's payload in place, or return another. */
function forward(from, to, skip, change) {
  let rest = Buffer.alloc(0);
  from.on('error', () => {}).on('close', () => to.destroySoon());
  from.on('data', (chunk) => {
    rest = Buffer.concat([rest, chunk]);
    const passed = Math.min(skip, rest.length);
    to.write(rest.subarray(0, passed));
    [rest, skip] = [rest.subarray(passed), skip - passed];
    while (rest.length >= FRAME_HEAD_BYTES && rest.length > FRAME_HEAD_BYTES + rest.readUInt32BE(3)) {
      const end = FRAME_HEAD_BYTES + rest.readUInt32BE(3);
      const [head, sent] = [rest.subarray(0, FRAME_HEAD_BYTES), rest.subarray(FRAME_HEAD_BYTES, end)];
      const payload = (head[0] === 1 && change?.(sent.readUInt32BE(0), sent)) || sent;
      head.writeUInt32BE(payload.length, 3);
      to.write(Buffer.concat([head, payload, rest.subarray(end, end + 1)]));
      rest = rest.subarray(end + 1);
    }
  });
}

/** A broker section for a relay. `behave()` gives {request, reply}, the changes for each new connection. */
async function brokerThat(t, vhost, behave, login) {
  const server = net.createServer({ noDelay: true }, (client) => {
    const broker = net.connect({ port: vhost.broker.port, host: '127.0.0.1', noDelay: true });
    const { request, reply } = behave();
    forward(client, broker, PROTOCOL_HEADER_BYTES, request);
    forward(broker, client, 0, reply);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(t, () => void server.close());
  return `broker "main" { url = "${vhost.urlVia(server.address().port, login)}" }\n`;
}

/** Changes for a connection on which the consumers that `refuses(payload)` picks get a 406 with this text. */
function refusingConsumers(text, refuses) {
  return {
    request(id, payload) {
      if (id === BASIC_CONSUME && refuses(payload)) payload[NAME_AT] = '?'.charCodeAt(0);
    },
    reply(id, payload) {
      if (id !== CHANNEL_CLOSE || !payload.includes("no queue '?")) return undefined;
      return Buffer.concat([payload.subarray(0, 4), Buffer.from([406 >> 8, 406 & 255, text.length]), Buffer.from(text), payload.subarray(-4)]);
    },
  };
}

async function testFindsReplica(t, text) {
  const vhost = await freshVhost(t, 'm');
  let consuming = 0;
  const behave = () => {
    let number;
    return refusingConsumers(text, () => (number ??= ++consuming) <= 3);
  };
  const bridge = await startBridge(t, (await brokerThat(t, vhost, behave)) + publicFeed('m', 'stream'));
  assert.match(bridge.log, /feed m is down.*add a replica/);
  await until(() => /feed m is up/.test(bridge.log), () => bridge.log);
  assert.equal(consuming, 4);
  const reader = await subscribe(t, bridge, 'ndjson', { topic: 'm' });
  await reader.ready();
  await vhost.publish('m', 'k', 1);
  assert.equal((await reader.message()).data, 1);
}

const CASES = {
  async 'RabbitMQ 4.2.6 and 4.3.0 want configure for a passive declare, and reading needs none'(t) {
    await each(t, ['stream', 'queue', 'work'], async (t, mode) => {
      const vhost = await freshVhost(t);
      const { login } = await addUser(t, vhost, { permissions: { configure: '^$', write: '^$', read: '^theirs$' } });
      await declareStream(vhost, 'theirs', { 'x-queue-type': mode === 'stream' ? 'stream' : 'classic' });
      let declares = 0;
      // Without its passive bit, a declare needs that permission on every version.
      const request = (id, payload) => {
        if (id === QUEUE_DECLARE && ++declares) payload[NAME_AT + payload[NAME_AT - 1]] &= ~1;
      };
      const broker = await brokerThat(t, vhost, () => ({ request }), login);
      const bridge = await startBridge(t, `${broker}feed "m" { mode = "${mode}" queue = "theirs" public = true }`);
      assert.doesNotMatch(bridge.log, /is down/);
      const socket = await openSocket(t, bridge, '/ws');
      const next = (wanted) => until(async () => (await socket.next('s')).events?.find(wanted), `${wanted}`);
      socket.send({ op: 'subscribe', id: 's', topic: 'm', ...(mode !== 'work' && { recent: 1 }) });
      await vhost.publish('', 'theirs', 1);
      assert.equal((await next((event) => event.topic)).data, 1);
      assert.equal(declares, 1);
    });
  },

  async 'LavinMQ refuses an interval as a stream offset'(t) {
    const vhost = await freshVhost(t, 'm');
    const text = "PRECONDITION_FAILED - x-stream-offset must be an integer, a timestamp, 'first', 'next' or 'last'";
    const isInterval = (payload) => /x-stream-offsetS.{4}(?!first|next|last)/s.test(payload.toString('latin1'));
    const bridge = await startBridge(t, (await brokerThat(t, vhost, () => refusingConsumers(text, isInterval))) + publicFeed('m', 'stream'));
    assert.doesNotMatch(bridge.log, /is down/);
    await vhost.publish('m', 'k', 1);
    await bridge.restart();
    const reader = await subscribe(t, bridge, 'ndjson', { topic: 'm', recent: 1 });
    await reader.ready();
    assert.deepEqual(outline(reader.events), [1, 'ready']);
  },

  'behind one URL of a load balancer, a node with a replica is found': (t) =>
    testFindsReplica(t, "PRECONDITION_FAILED - stream queue 'x' in vhost '/' does not have a running replica on the local node"),

  'a node with a replica is also found when the refusal is worded as in RabbitMQ 3.10': (t) =>
    testFindsReplica(t, "PRECONDITION_FAILED - queue 'queue 'x' in vhost '/'' does not have a replica on the local node"),
};

test('other brokers', { concurrency: true }, async (t) => {
  await Promise.all(Object.entries(CASES).map(([name, body]) => t.test(name, { concurrency: true }, body)));
});
