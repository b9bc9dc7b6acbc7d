// Clients' messages that the broker's own bindings take on to a feed that makes keys.
import assert from 'node:assert/strict';
import test from 'node:test';
import { gzipSync } from 'node:zlib';
import { MODES, each, freshVhost, outline, query, startBridge, subscribe } from '../lib/index.js';
import { declareStream } from '../lib/streams.js';
import { authSection, bearer, tokenFor } from '../lib/tokens.js';

const OWN_KEYS = 'public = true last_value = true allow { publish = "{sub}" }';
const COMMANDS = 'feed "cmd" { mode = "queue" exchange = "commands" bind = "#" public = true headers = {"to", "x-harecast-denied"} allow { publish = "#" } }';

async function start(t, vhost, config, topic = 'm') {
  const bridge = await startBridge(t, `max_message = "1k"\n${authSection(t)}\n${COMMANDS}\n${config}`, { vhost });
  const reader = await subscribe(t, bridge, 'ndjson', { topic });
  await reader.ready();
  const post = async (body, parameters) => {
    const { status } = await bridge.request(`/publish?${query({ topic: 'cmd/k', ...parameters })}`, { body, headers: bearer(tokenFor('ann')) });
    assert.equal(status, 204);
  };
  return { bridge, reader, post };
}

const SOURCES = {
  async 'another exchange'(vhost) {
    await (await vhost.channel()).bindExchange('events', 'commands', '#');
    return 'exchange = "events" bind = "#"';
  },
  async "somebody else's queue"(vhost, mode) {
    const channel = await vhost.channel();
    await (mode === 'stream' ? declareStream(vhost, 'theirs') : channel.assertQueue('theirs'));
    await channel.bindQueue('theirs', 'commands', '#');
    return 'queue = "theirs" publish_exchange = "events"';
  },
};

const CASES = {
  async "a client's message takes no key there without a grant, and causes no gap"(t) {
    const kinds = Object.keys(SOURCES).flatMap((source) => MODES.map((mode) => ({ name: `${source}, ${mode}`, source, mode })));
    await each(t, kinds, async (t, { source, mode }) => {
      const vhost = await freshVhost(t, 'commands', 'events');
      const { bridge, reader, post } = await start(t, vhost, `feed "m" { mode = "${mode}" ${await SOURCES[source](vhost, mode)} key = "body.to" ${OWN_KEYS} }`);
      const large = JSON.stringify({ to: 'ann', text: 'x'.repeat(2000) });
      for (const body of ['{"to":"bob"}', large, gzipSync(large), '{"to":']) await post(body, { header: 'x-harecast-denied:none' });
      await post('{"to":"ann"}');
      assert.deepEqual(await reader.next(), { topic: 'm/ann', data: { to: 'ann' } });
      await bridge.logged(/feed m: dropped a message that the user "ann" published to the exchange commands/);
      if (mode !== 'stream') return;

      await bridge.restart();
      const late = await subscribe(t, bridge, 'ndjson', { topic: 'm', snapshot: true });
      assert.deepEqual(await late.ready(), { type: 'ready' });
      assert.deepEqual(outline(late.messages), [{ to: 'ann' }]);
    });
  },

  async 'the same holds for key_headers'(t) {
    const vhost = await freshVhost(t, 'commands', 'events');
    const { reader, post } = await start(t, vhost, `feed "m" { mode = "queue" ${await SOURCES['another exchange'](vhost)} key_headers = "to" ${OWN_KEYS} }`);
    await post('1', { header: 'to:bob' });
    await post('2', { header: 'to:ann' });
    assert.deepEqual(await reader.next(), { topic: 'm/ann', data: '2' });
  },

  async 'a back end may pass the message on with all its headers'(t) {
    const vhost = await freshVhost(t, 'commands', 'events');
    const { reader, post } = await start(t, vhost, `feed "m" { mode = "queue" exchange = "events" bind = "#" key = "body.to" ${OWN_KEYS} }`);
    const seen = await vhost.backEnd('commands', ['#'], ({ fields, content, properties }) => vhost.publish('events', fields.routingKey, content, properties));
    await post('{"to":"bob"}');
    assert.deepEqual(await reader.next(), { topic: 'm/bob', data: { to: 'bob' } });
    assert.equal(seen[0].properties.headers['x-harecast-denied'], '95a2e20eee8ccb6b');
  },
};

test('bindings', { concurrency: true }, async (t) => {
  await Promise.all(Object.entries(CASES).map(([name, body]) => t.test(name, { concurrency: true }, body)));
});
