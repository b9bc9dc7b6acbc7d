// Messages reach their owners, or the owners are told: long keys, unreadable bodies and changed keys.
import assert from 'node:assert/strict';
import test from 'node:test';
import { openSession } from '../lib/bayeux.js';
import { MODES, each, freshVhost, publicFeed, startBridge, subscribe, subscribeAll } from '../lib/index.js';
import { connectStomp } from '../lib/stomp.js';
import { declareStream, waitForHistory } from '../lib/streams.js';

const CASES = {
  async 'a key of over 255 bytes keeps every word that a topic can name'(t) {
    const vhost = await freshVhost(t, 'm');
    const bridge = await startBridge(t, publicFeed('m', 'stream', 'last_value = true key = {"body.user", "body.a", "body.b", "body.c", "body.d", "routing_key"}'), { vhost });
    const [user, other] = ['u', 'v'].map((letter) => letter.repeat(240));
    const [a, routingKey] = ['a'.repeat(230), Array(80).fill('rk').join('.')];
    const topic = `m/${[user, a, a, a, a, routingKey].join('.')}`;
    const readers = await subscribeAll(t, bridge, { topic: `m/${user}.#` });
    for (const reader of readers) await reader.ready();
    const stomp = await connectStomp(t, bridge);
    const frames = await stomp.listen(`/exchange/m/#.${user}.#`);
    const bayeux = await openSession(t, bridge, 'websocket', { channels: [`/m/${user}/**`, '/m/*'] });

    await vhost.publishAll('m', [other, user].map((name) => [routingKey, { user: name, a, b: a, c: a, d: a }]));
    for (const reader of readers) assert.equal((await reader.message()).topic, topic);
    assert.equal(JSON.parse((await frames.next()).body).user, user);
    assert.equal((await bayeux.take(1))[0].channel, `/${topic.replaceAll('.', '/')}`);
    const late = await subscribe(t, bridge, 'sse', { topic: `m/${user}.#.rk`, snapshot: true });
    await late.ready();
    assert.deepEqual(late.messages.map((message) => message.topic), [topic]);
  },

  async 'an owner who is named outside the body hears of a body that cannot be parsed'(t) {
    await each(t, MODES, async (t, mode) => {
      const vhost = await freshVhost(t, 'm');
      const bridge = await startBridge(t, publicFeed('m', mode, 'last_value = true key = {"header.user", "body.id"} data = "body.n"'), { vhost });
      const readers = await subscribeAll(t, bridge, { topic: 'm/ann.*' });
      for (const reader of readers) await reader.ready();
      await vhost.publishAll('m', [['bob', '{"id":1,'], ['ann', '{"id":1,'], ['ann', '{"id":2,"n":3}']].map(([user, body]) => ['k', body, { headers: { user } }]));
      for (const reader of readers) assert.deepEqual(await reader.take(2), [{ topic: 'm/ann.', error: 'unreadable' }, { topic: 'm/ann.2', data: 3 }]);
    });
  },

  async "key_headers that are added to somebody else's stream give older cursors a gap"(t) {
    const vhost = await freshVhost(t);
    await declareStream(vhost, 'theirs');
    const feed = (more) => `feed "m" { mode = "stream" queue = "theirs" public = true ${more} }`;
    const publish = (n) => vhost.publish('', 'theirs', n, { headers: { site: 'north' } });
    await publish(1);
    const bridge = await startBridge(t, feed(''), { vhost });
    await waitForHistory(bridge, 'm', 1);
    const [stays, leaves] = await subscribeAll(t, bridge, { topic: 'm' }, { transports: ['ndjson', 'sse'] });
    for (const reader of [stays, leaves]) await reader.ready();
    await publish(2);
    for (const reader of [stays, leaves]) await reader.message();
    leaves.close();

    // Release 0.1.0 wrote only the epoch and the offset, and such a cursor still resumes.
    const { cursor } = (await bridge.request('/history?topic=m')).json;
    const resumesReleased = async (n, topic) => {
      const reader = await subscribe(t, bridge, 'sse', { topic: 'm', cursor: cursor.split('.').slice(0, 3).join('.') });
      assert.deepEqual(await reader.next((event) => event.type === 'gap' || event.data === n), { topic, data: n });
    };
    await publish(3);
    await resumesReleased(3, 'm/theirs');

    assert.ok(await bridge.reload(feed('key_headers = {"site"}')));
    await publish(4);
    for (const reader of [stays, await leaves.resume()]) {
      assert.equal((await reader.next((event) => event.type === 'gap' || event.data === 4)).reason, 'reset');
    }
    await resumesReleased(4, 'm/north');
  },
};

test('owners', { concurrency: true }, async (t) => {
  await Promise.all(Object.entries(CASES).map(([name, body]) => t.test(name, { concurrency: true }, body)));
});
