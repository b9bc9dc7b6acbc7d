// Each limit on a client of docs/reliability.md that no other file tries: what is just within it
// works, and what is just past it is refused with the number.
import assert from 'node:assert/strict';
import test from 'node:test';
import { openSession } from './lib/bayeux.js';
import { each, freshVhost, openSocket, openTcp, publicFeed, subscribe } from './lib/index.js';
import { MIB, frame, many, startCapped, upgrade } from './lib/rude.js';

const FEEDS = many(65, (i) => `f${i}`);

const poll = async ({ bridge }, subscriptions) => (await bridge.request('/poll?wait=0', { body: JSON.stringify(subscriptions) })).json;
const pollOne = async (scene, subscription) => {
  const answer = await poll(scene, [{ topic: 'm', ...subscription }]);
  return answer[0] ?? answer;
};

async function subscribeBayeux({ t, bridge }, subscription) {
  const session = await openSession(t, bridge, 'websocket');
  await session.subscribe(subscription.slice(1));
  return { message: (await session.ask({ channel: '/meta/subscribe', subscription: subscription[0] })).error };
}

async function sendFragments({ t, bridge }, count) {
  const socket = await openTcp(t, bridge.port);
  const middle = many(count - 2, () => frame(' ', { first: 0x00 }));
  socket.write(upgrade('/ws'));
  socket.write(Buffer.concat([frame('{"op":"unsubscribe","id":1', { first: 0x01 }), ...middle, frame('}', { first: 0x80 })]));
  const [found] = await socket.received(new RegExp('"ok":true|\x88\x02\x03\xf1'));
  return found.includes('ok') ? {} : { message: 'close code 1009' };
}

// The limit, what the refusal says, and an attempt at a size that gives the refusal's {message}.
const LIMITS = {
  'bytes of a pattern': [255, /255/, (scene, n) => pollOne(scene, { topic: `m/${'k'.repeat(n)}` })],
  '# words of a pattern': [2, /2 # words/, (scene, n) => pollOne(scene, { topic: `m/${many(n, () => '#.a').join('.')}` })],
  'feeds of a subscription': [64, /64 feeds/, (scene, n) => pollOne(scene, { topic: FEEDS.slice(0, n) })],
  'bytes of a condition': [512, /512/, (scene, n) => pollOne(scene, { where: 'region:'.padEnd(n, 'x') })],
  'bytes of an id': [128, /128/, (scene, n) => pollOne(scene, { id: 'i'.repeat(n) })],
  recent: [100_000, /100000/, (scene, recent) => pollOne(scene, { recent })],
  latest: [3_600_000, /3600000/, (scene, latest) => pollOne(scene, { latest })],
  wait: [300, /300/, async ({ bridge }, n) => (await bridge.request(`/poll?topic=m&wait=${n}`)).json],
  'subscriptions of a poll': [1000, /1000/, (scene, n) => poll(scene, many(n, (id) => ({ id, topic: 'm' })))],
  'topics of a connection': [4000, /4000/, async (scene, n) => {
    const counts = [1000, 1000, 1000, 500, n - 3500];
    return (await poll(scene, counts.map((count) => ({ topic: many(count, (i) => `m/${i}`) })))).at(-1);
  }],
  'bytes of a body': [MIB + 65_536, /max_publish/, async ({ bridge }, n) => (await bridge.request('/poll', { body: '[{"topic":"m"}]'.padEnd(n) })).json],
  'bytes of a JSONP callback': [128, /callback/, async ({ bridge }, n) => {
    const answer = await bridge.request(`/poll?topic=m&callback=${'c'.repeat(n)}`);
    return answer.status === 200 ? {} : answer.json;
  }],
  'fragments of a WebSocket message': [16_384, /1009/, sendFragments],
  prefetch: [1000, /1000/, async ({ t, bridge }, prefetch) => (await openSocket(t, bridge)).ask({ op: 'subscribe', id: 1, topic: 'm', prefetch })],
  'channels of a Bayeux session': [1000, /1000 channels/, (scene, n) => subscribeBayeux(scene, many(n, (i) => `/m/${i}`))],
  'feeds of a Bayeux session': [64, /64 feeds/, (scene, n) => subscribeBayeux(scene, FEEDS.slice(0, n).map((feed) => `/${feed}/a`))],
};

test('limits', { concurrency: true }, async (t) => {
  const vhost = await freshVhost(t, 'm');
  const more = FEEDS.map((feed) => `feed "${feed}" { mode = "queue" exchange = "m" bind = "none" public = true }\n`);
  const bridge = await startCapped(t, publicFeed('m', 'queue', 'headers = "region"') + more.join(''), { vhost });

  await each(t, Object.keys(LIMITS), async (t, name) => {
    const [limit, refusal, attempt] = LIMITS[name];
    assert.equal((await attempt({ t, bridge }, limit)).message, undefined);
    assert.match((await attempt({ t, bridge }, limit + 1)).message, refusal);
  });

  await t.test('a URL has room for 100 topics beside 4 KB of cookies, and for a cursor of 64 feeds', async (t) => {
    const headers = { cookie: `other=${'c'.repeat(4000)}` };
    await subscribe(t, bridge, 'sse', { topic: many(100, (i) => `m/devices.site-${i}.*.temperature`) }, { headers });
    await (await subscribe(t, bridge, 'sse', { topic: FEEDS.slice(0, 64) }, { headers })).resume();
    assert.equal((await bridge.request(`/poll?topic=m&padding=${'x'.repeat(21_000)}`)).status, 414);
  });
});
