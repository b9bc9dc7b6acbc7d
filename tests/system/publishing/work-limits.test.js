// Workers come and go as they like, and meet the broker's limits, at no cost to the other feeds.
import amqp from 'amqplib';
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { addUser, defer, each, freshVhost, needsRabbit4, publicFeed, range, startBridge, subscribe, until } from '../lib/index.js';
import { authSection, bearer, makeToken } from '../lib/tokens.js';
import { openWorkers, takeFrom } from '../lib/workers.js';

/** `undisturbed()` checks that a reader of another feed has noticed nothing. */
async function start(t, { channels } = {}) {
  const vhost = await freshVhost(t, 'jobs', 'chores', 'news');
  if (channels) vhost.login = (await addUser(t, vhost, { channels })).login;
  const feeds = [publicFeed('jobs', 'work'), publicFeed('chores', 'work', 'ack_timeout = "1s"'), publicFeed('news', 'queue')];
  const bridge = await startBridge(t, `max_message = "1k"\n${authSection(t)}\n${feeds.join('')}`, { vhost });
  const reader = await subscribe(t, bridge, 'websocket', { topic: 'news' });
  await reader.ready();
  const undisturbed = async () => {
    await vhost.publish('news', 'k', 'still here');
    assert.equal((await reader.next()).data, 'still here');
    assert.doesNotMatch(bridge.log, /for consuming:|feed news is down/);
  };
  const as = (sub) => openWorkers(t, bridge, { headers: bearer(makeToken({ sub })) });
  return { vhost, bridge, undisturbed, as };
}

/** Only the strict broker limits the consumers of a channel, to ten. */
function needsConsumerLimit(t) {
  if (process.env.HARECAST_STRICT) return needsRabbit4(t);
  t.skip('it needs consumer_max_per_channel, which ./run strict has');
  return true;
}

const closed = ({ events }) => events.filter(({ type }) => type === 'closed');

const cases = {
  async 'workers that leave at once disturb nobody'(t) {
    const { vhost, bridge, undisturbed, as } = await start(t);
    const steady = await as('steady');
    await steady.hire('w', { topic: 'chores' });
    const { socket } = await as('restless');
    for (const round of range(100)) {
      const ids = range(1 + (round % 3));
      for (const n of ids) socket.send({ op: 'subscribe', id: `w${n}`, topic: 'jobs' });
      if (round % 2) await socket.ask({ op: 'unsubscribe', id: 'none' });
      for (const n of ids) socket.send({ op: 'unsubscribe', id: `w${n}` });
      const passing = await openWorkers(t, bridge);
      passing.socket.send({ op: 'subscribe', id: 'w', topic: 'jobs' });
      passing.socket.ws.close();
      await passing.socket.closed();
    }
    await steady.hire('last');
    await vhost.publish('jobs', 'k', 1);
    assert.ok((await steady.settle(await steady.job())).ok);
    await undisturbed();
    assert.doesNotMatch(bridge.log, /lost the connection|is down/);
    await until(async () => (await (await vhost.channel()).checkQueue('harecast.jobs.work.jobs')).consumerCount === 1);
  },

  async 'more workers than a channel may have all work'(t) {
    if (needsConsumerLimit(t)) return;
    const { vhost, bridge, undisturbed, as } = await start(t);
    const workers = await as('many');
    for (const n of range(35)) assert.equal((await workers.hire(`w${n}`, { prefetch: 1 })).type, 'ready');
    await vhost.publishAll('jobs', range(35).map((n) => ['k', n]));
    await until(() => workers.jobs().length === 35);
    assert.equal(new Set(workers.jobs().map(({ id }) => id)).size, 35);
    await undisturbed();
    assert.equal(bridge.log.match(/lost the connection/g).length, 1);
  },

  async 'when channels run out, whoever has most workers pays, on any work feed'(t) {
    if (needsConsumerLimit(t)) return;
    const { vhost, undisturbed, as } = await start(t, { channels: 16 });
    const [early, greedy, late] = [await as('early'), await as('greedy'), await as('late')];
    await early.hire();
    await Promise.all(range(200).map((n) => greedy.hire(`w${n}`)));
    assert.equal((await greedy.hire('one more')).error, 'unavailable');

    const before = closed(greedy).length;
    assert.equal((await late.hire('same feed')).type, 'ready');
    await until(() => closed(greedy).length === before + 1);
    for (const n of range(12)) assert.equal((await late.hire(`w${n}`, { topic: 'chores', prefetch: 1 })).type, 'ready');
    await vhost.publishAll('chores', range(12).map((n) => ['k', n]));
    await until(() => new Set(late.jobs().map(({ id }) => id)).size === 12);

    greedy.socket.ws.terminate();
    await until(async () => (await (await vhost.channel()).checkQueue('harecast.jobs.work.jobs')).consumerCount === 2);
    assert.deepEqual([closed(early), closed(late)], [[], []]);
    await undisturbed();
  },

  async "workers give up channels when another of the node's connections is refused one"(t) {
    if (needsConsumerLimit(t)) return;
    const { vhost, undisturbed, as } = await start(t, { channels: 24 });
    const [greedy, modest] = [await as('greedy'), await as('modest')];
    await modest.hire('w', { topic: 'chores' });
    await Promise.all(range(250).map((n) => greedy.hire(`w${n}`)));
    const before = closed(greedy).length;

    // Another program with the same login takes what is left, each channel on its own connection.
    const takeChannel = async () => {
      const connection = (await amqp.connect(`${vhost.url}?frameMax=131072`)).on('error', () => {});
      defer(t, () => connection.close().catch(() => {}));
      return connection.createChannel().catch(() => undefined);
    };
    for (let n = 0; n < 24; n++) if (!(await takeChannel())) break;

    await vhost.publish('chores', 'k', 'x'.repeat(2000));
    assert.equal((await takeFrom(vhost, 'harecast.chores.parked')).content.length, 2000);
    assert.ok(closed(greedy).length > before);
    assert.deepEqual(closed(modest), []);
    await undisturbed();
  },
};

test('workers', { concurrency: true }, (t) => each(t, Object.keys(cases), (t, name) => cases[name](t)));
