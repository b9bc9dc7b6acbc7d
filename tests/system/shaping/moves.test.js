// A row whose key changes, on a feed with previous_key.
import assert from 'node:assert/strict';
import test from 'node:test';
import { openSession } from '../lib/bayeux.js';
import { MODES, each, freshVhost, publicFeed, query, startBridge, subscribe, subscribeAll, wholeSnapshot } from '../lib/index.js';
import { connectStomp } from '../lib/stomp.js';
import { authSection, bearer, tokenFor } from '../lib/tokens.js';

const KEYS = 'last_value = true key = {"body.owner", "body.id"} data = "body.n"';
const MOVES = `${KEYS} previous_key = {"body.was", "body.id"}`;
const ROWS = [{ owner: 'ann', id: 1, n: 1 }, { owner: 'ann', was: 'ann', id: 1, n: 2 }, { owner: 'bob', was: 'ann', id: 1, n: 3 }];
const [FIRST, SECOND, MOVED] = ROWS.map(({ owner, n }) => ({ topic: `m/${owner}.1`, data: n }));
const REMOVAL = { topic: 'm/ann.1', data: '', removed: true };

const load = async (t, bridge) => (await wholeSnapshot(t, bridge, { topic: 'm' })).map(({ topic }) => topic);

const CASES = {
  async 'the old owner gets a removal, and the new one the row'(t) {
    await each(t, MODES, async (t, mode) => {
      const vhost = await freshVhost(t, 'm');
      const bridge = await startBridge(t, publicFeed('m', mode, MOVES), { vhost });
      const expected = { 'm/ann.*': [FIRST, SECOND, REMOVAL], 'm/bob.1': [MOVED], m: [FIRST, SECOND, REMOVAL, MOVED] };
      const groups = await Promise.all(Object.keys(expected).map((topic) => subscribeAll(t, bridge, { topic })));
      for (const reader of groups.flat()) await reader.ready();
      const frames = await (await connectStomp(t, bridge)).listen('/exchange/m/#');
      const bayeux = await openSession(t, bridge, 'long-polling', { channels: ['/m/**'] });

      await vhost.publishAll('m', ROWS.map((row) => ['k', row]));
      for (const [i, events] of Object.values(expected).entries()) {
        for (const reader of groups[i]) assert.deepEqual(await reader.take(events.length), events);
      }
      assert.deepEqual(await frames.bodies(4), ['1', '2', '', '3']);
      assert.deepEqual((await bayeux.take(4)).map(({ channel }) => channel), ['/m/ann/1', '/m/ann/1', '/m/ann/1', '/m/bob/1']);
      assert.deepEqual(await load(t, bridge), [MOVED.topic]);

      const newest = async (topic) => (await bridge.request(`/history?${query({ topic, limit: 1 })}`)).json.events.map((event) => event.data);
      assert.deepEqual([await newest('m/ann.1'), await newest('m')], [[''], [3]]);
    });
  },

  async 'adding the setting gives a gap, and moves the rows that the stream holds'(t) {
    const vhost = await freshVhost(t, 'm');
    const bridge = await startBridge(t, publicFeed('m', 'stream', KEYS), { vhost });
    const reader = await subscribe(t, bridge, 'ndjson', { topic: 'm' });
    await reader.ready();
    await vhost.publishAll('m', ROWS.map((row) => ['k', row]));
    await reader.take(3);
    assert.deepEqual(await load(t, bridge), [SECOND.topic, MOVED.topic]);
    assert.ok(await bridge.reload(publicFeed('m', 'stream', MOVES)));
    assert.equal((await reader.next('gap')).reason, 'reset');
    assert.deepEqual(await load(t, bridge), [MOVED.topic]);
  },

  async "a client cannot move another user's row"(t) {
    const vhost = await freshVhost(t, 'm', 'commands');
    await (await vhost.channel()).bindExchange('m', 'commands', '#');
    const commands = (name) => `feed "${name}-in" { mode = "queue" publish_exchange = "${name}" allow { publish = "#" } }`;
    const bridge = await startBridge(t, `${authSection(t)} ${commands('m')} ${commands('commands')}
      ${publicFeed('m', 'queue', `${MOVES} allow { publish = "{sub}.*" }`)}`, { vhost });
    const reader = await subscribe(t, bridge, 'ndjson', { topic: 'm' });
    await reader.ready();
    const post = async (topic, row) => (await bridge.request(`/publish?topic=${topic}`, { body: JSON.stringify(row), headers: bearer(tokenFor('bob')) })).status;
    assert.deepEqual([await post('m/bob.1', ROWS[2]), await post('m-in/k', ROWS[2]), await post('commands-in/k', ROWS[2])], [403, 403, 204]);
    assert.equal(await post('commands-in/k', { owner: 'bob', was: 'bob', id: 1, n: 4 }), 204);
    assert.deepEqual(await reader.next(), { topic: 'm/bob.1', data: 4 });
  },
};

test('moves', { concurrency: true }, async (t) => {
  await Promise.all(Object.entries(CASES).map(([name, body]) => t.test(name, { concurrency: true }, body)));
});
