// How long the bridge bears with a peer, at its default settings. Each case takes over a minute.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { setTimeout as delay } from 'node:timers/promises';
import { openSession } from '../lib/bayeux.js';
import { defer, freshVhost, many, publicFeed, publishAndSettle, subscribe, until } from '../lib/index.js';
import {
  KIB, MIB, assertGrowth, blurt, frame, get, greedyOpenings, metric, poolIsEmpty, post, startCapped, unsentInKernel,
  upgrade,
} from '../lib/rude.js';
import { openHeldTls, tlsSettings } from '../lib/tls.js';

const SLACK_S = 15;

async function setUp(t, settings) {
  const vhost = await freshVhost(t, 'm');
  return { vhost, bridge: await startCapped(t, publicFeed('m', 'queue', settings), { vhost }) };
}

function eachSecond(t, act) {
  const timer = setInterval(act, 1000);
  defer(t, () => clearInterval(timer));
}

/** Asserts that a gauge, now `count`, stays so for about `seconds` and then falls to 0. */
async function assertGoneAfter(bridge, gauge, count, seconds) {
  await until(async () => (await metric(bridge, gauge)) === count, `${count} ${gauge}`);
  await delay((seconds - SLACK_S) * 1000);
  assert.equal(await metric(bridge, gauge), count, 'too early');
  await until(async () => (await metric(bridge, gauge)) === 0, `no ${gauge}`, 2 * SLACK_S * 1000);
  await poolIsEmpty(bridge);
}

describe('patience', { concurrency: true }, () => {
  test('60 s for connections that say nothing, or stop in a head, a body or a frame', async (t) => {
    const { bridge } = await setUp(t);
    const openings = [[], ['GET /ev'], [post('/poll', MIB), 'x'.repeat(100_000)], [upgrade('/ws'), frame('x', { length: MIB })]];
    await Promise.all(openings.map((pieces) => blurt(t, bridge, ...pieces)));
    await assertGoneAfter(bridge, 'connections', openings.length, 60);
  });

  for (const [setting, seconds] of [['', 75], ['idle_timeout = "100s"', 100]]) {
    test(`${seconds} s between requests`, async (t) => {
      const bridge = await startCapped(t, setting);
      await blurt(t, bridge, get('/missing'));
      await delay(62_000); // past libmicrohttpd's own time-out
      await assertGoneAfter(bridge, 'connections', 1, seconds - 60);
    });
  }

  test('60 s for a request that stops, after a long wait for it', async (t) => {
    const bridge = await startCapped(t, '');
    const socket = await blurt(t, bridge, get('/missing'));
    await delay(35_000);
    socket.write('GET /missing HTTP/1.1\r\nHost:');
    await assertGoneAfter(bridge, 'connections', 1, 58);
  });

  test('75 s for heads and bodies that come a byte a second', async (t) => {
    const { bridge } = await setUp(t);
    const sockets = await Promise.all(['GET /events?topic=', post('/poll', 1000)].map((start) => blurt(t, bridge, start)));
    eachSecond(t, () => sockets.forEach((socket) => socket.write('x')));
    await assertGoneAfter(bridge, 'connections', sockets.length, 75);
  });

  test('75 s for TLS handshakes that stop before, in or after the hello', async (t) => {
    const { section, ca } = tlsSettings(t);
    const bridge = await startCapped(t, section, { ca });
    const lengths = [0, 50, Infinity];
    for (const length of lengths) {
      const client = await openHeldTls(t, bridge);
      client.tcp.write((await client.written()).subarray(0, length));
    }
    await assertGoneAfter(bridge, 'connections', lengths.length, 75);
  });

  test('60 s for a WebSocket frame that comes a byte a second', async (t) => {
    const { bridge } = await setUp(t);
    const socket = await blurt(t, bridge, upgrade('/ws'), frame('x', { length: 1000 }));
    eachSecond(t, () => socket.write('x'));
    await assertGoneAfter(bridge, 'connections', 1, 60);
  });

  test('60 s for readers that take nothing, or a byte a second', async (t) => {
    const { vhost, bridge } = await setUp(t);
    await publishAndSettle(t, vhost, bridge, 'm', many(3000, (i) => [i < 2999 ? 'k' : 'end', 'x'.repeat(1000)]));
    const sockets = await Promise.all([0, 1].flatMap((i) => greedyOpenings('m').map((opening) => blurt(t, bridge, ...opening(i)))));
    eachSecond(t, () => sockets.slice(sockets.length / 2).forEach((socket) => socket.read(1)));
    await assertGoneAfter(bridge, 'connections', sockets.length, 60);
  });

  test('no end for a slow link that makes progress', async (t) => {
    const { vhost, bridge } = await setUp(t);
    await publishAndSettle(t, vhost, bridge, 'm', [['k', `${'x'.repeat(2 * MIB)}the end`]]);
    const openings = [get('/events?topic=m&recent=1'), get('/poll?topic=m&recent=1'), upgrade('/ws?topic=m&recent=1')];
    const download = async (opening) => {
      let tail = '';
      for await (const chunk of await blurt(t, bridge, opening)) {
        tail = tail.slice(-10) + chunk;
        if (tail.includes('the end')) return;
        await delay((1000 * chunk.length) / (22 * KIB));
      }
      assert.fail(`cut off: ${opening}`);
    };
    await Promise.all(openings.map(download));
  });

  test('90 s for a Bayeux session, so a tab whose timers fire once a minute keeps its own', async (t) => {
    const { vhost, bridge } = await setUp(t);
    const hidden = await openSession(t, bridge, 'long-polling', { channels: '/m/k' });
    await vhost.publish('m', 'k', 1);
    await delay(61_000);
    assert.deepEqual(await hidden.data(1), [1]);
    await assertGoneAfter(bridge, 'clients{transport="bayeux"', 1, 90);
  });

  test('none for stalled readers that keep more than 256 MiB of evicted messages alive', async (t) => {
    const { vhost, bridge } = await setUp(t, 'history_size = "1M"');
    const watcher = await subscribe(t, bridge, 'sse', { topic: 'm/tick' });
    const body = Buffer.alloc(4 * MIB - 100, 'x');
    const aSecondsWorth = 128 * MIB; // they are looked at once a second
    for (const path of ['/events', '/poll']) {
      await assertGrowth(t, bridge, 256 * MIB + aSecondsWorth, async () => {
        for (let i = 0; i < 120; i++) {
          await blurt(t, bridge, get(`${path}?topic=m/k${path.length}.${i}&cursor=${watcher.cursor}`));
          await vhost.publishAll('m', [[`k${path.length}.${i}`, body], ['tick', i]]);
          await watcher.message();
          await delay(40);
        }
        await until(() => unsentInKernel(bridge).filter((bytes) => bytes > 0).length <= 66, 'some to be dropped', 10_000);
      });
    }
  });
});
