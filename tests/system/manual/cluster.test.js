// The promise on a three-node RabbitMQ cluster whose stream leader is killed. It is too slow for CI:
// tests/system/run manual/cluster
import assert from 'node:assert/strict';
import test from 'node:test';
import { privateBroker, publicFeed, startBridge, startTraffic, subscribeAll, until } from '../lib/index.js';

const STREAM = 'harecast.m.stream.m';

test('the stream leader is killed, and then its successor', async (t) => {
  const seed = await privateBroker(t);
  const nodes = [seed, await privateBroker(t, { join: seed }), await privateBroker(t, { join: seed })];
  await seed.vhost.exchange('m');
  const urls = nodes.map((node) => `"${node.vhost.url}"`);
  const config = (list) => `broker "main" { url = {${list}} }\n${publicFeed('m', 'stream')}`;
  const bridges = [await startBridge(t, config(urls)), await startBridge(t, config([...urls].reverse()))];
  const readers = (await Promise.all(bridges.map((bridge) => subscribeAll(t, bridge, { topic: 'm' })))).flat();

  const alive = new Set(nodes);
  const anyNode = () => alive.values().next().value;
  const cluster = {
    channel: () => anyNode().vhost.channel(),
    publishAll: (...args) => anyNode().vhost.publishAll(...args),
  };
  const leaderOfThree = async () => {
    const queues = JSON.parse(await anyNode().ctl('list_queues', 'name', 'leader', 'online', '--formatter', 'json'));
    const { leader, online } = queues.find((queue) => queue.name === STREAM);
    return online.length === 3 && nodes.find((node) => node.setting('NODE') === leader);
  };
  const traffic = startTraffic(t, cluster, 'm');

  for (let round = 0; round < 2; round++) {
    const leader = await until(leaderOfThree);
    await traffic.flowing(readers);
    await leader.kill();
    alive.delete(leader);
    await traffic.flowing(readers);
    await leader.start();
    alive.add(leader);
  }
  await traffic.finish(readers);
  for (const reader of readers) assert.deepEqual(traffic.check(reader), [], reader.transport);
  t.diagnostic(`${traffic.confirmed.length} confirmed messages, ${readers.length} readers`);
});
