// Headers that a feed lists, and whose names a protocol uses itself.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { freshVhost, publicFeed, startBridge, until } from '../lib/index.js';
import { openEventBus } from '../lib/sockjs.js';
import { openStompSocket } from '../lib/stomp.js';
import { authSection, tokenFor } from '../lib/tokens.js';

const STOMP_NAMES = [
  'time', 'subscription', 'destination', 'message-id', 'redelivered', 'ack', 'cursor', 'snapshot', 'stale', 'removed', 'too-large',
  'unreadable', 'content-length', 'content-type', 'content-transfer-encoding', 'timestamp',
];
const TOKEN_NAMES = ['Authorization', 'token', 'access_token'];

test('header names', { concurrency: true }, async (t) => {
  const vhost = await freshVhost(t, 'm');
  const listed = [...STOMP_NAMES, ...TOKEN_NAMES, 'region'].map((name) => `"${name}"`);
  const feed = publicFeed('m', 'queue', `headers = {${listed}} properties = {"timestamp"} allow { publish = "#" }`);
  const bridge = await startBridge(t, `${authSection(t)}\n${feed}`, { vhost });

  await t.test("STOMP repeats no header, and sends a publisher's time only where its own is not asked for", async (t) => {
    const { send, frames } = await openStompSocket(t, bridge);
    const subscribe = (id, more) => `SUBSCRIBE\nid:${id}\ndestination:/exchange/m/in\nack:client\nreceipt:${id}\n${more}\n\0`;
    send(`CONNECT\naccept-version:1.2\n\n\0${subscribe('plain', '')}${subscribe('time', 'time:true\n')}${subscribe('since', 'since:1h\n')}`);
    await frames.take(4);
    const headers = Object.fromEntries(STOMP_NAMES.map((name) => [name, 'theirs']));
    await vhost.publish('m', 'in', 'text', { headers, contentType: 'text/plain', timestamp: 1 });
    for (const frame of await frames.take(3)) {
      const lines = frame.split('\n\n')[0].split('\n').slice(1).map((line) => line.split(':'));
      const sent = Object.fromEntries(lines);
      assert.equal(lines.length, Object.keys(sent).length, frame);
      assert.deepEqual(Object.keys(sent).filter((name) => sent[name] === 'theirs'), sent.subscription === 'plain' ? ['time'] : []);
      if (sent.subscription !== 'plain') assert.match(sent.time, /^\d{13}$/);
    }
  });

  await t.test("Vert.x does not publish the header that holds the user's token", async (t) => {
    const received = await vhost.backEnd('m', 'out');
    const bus = await openEventBus(t, bridge, 'websocket');
    for (const name of TOKEN_NAMES) {
      bus.send({ type: 'publish', address: 'm.out', body: 0, headers: { [name]: `Bearer ${tokenFor('ann')}`, region: 'north' } });
      const { properties } = await until(() => received.shift(), `the message with ${name}`);
      assert.deepEqual({ ...properties.headers }, { region: 'north', 'x-harecast-user': 'ann' });
    }
  });
});
