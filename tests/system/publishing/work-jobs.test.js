// No job is dropped or done by everybody, and a worker is told when its acknowledgement came too late.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { test } from 'node:test';
import { connect } from '../../../http/web/harecast.js';
import { WebSocket } from 'ws';
import { addUser, defer, each, freshVhost, isDown, needsLenientBroker, needsRabbit4, startBridge, startRelay, until } from '../lib/index.js';
import { connectStomp } from '../lib/stomp.js';
import { openWorkers, takeFrom } from '../lib/workers.js';

const QUEUE = 'harecast.jobs.work.ex';
const PARKED = 'harecast.jobs.parked';
const LARGE = 'x'.repeat(300_000);

/** The bridge's user has only the permissions that the manual asks for. `prepare(vhost)` runs first. */
async function start(t, { feed = 'exchange = "ex" bind = "job.#"', type, policy, prepare, ready } = {}) {
  const vhost = await freshVhost(t, 'ex');
  const { broker, name } = vhost;
  if (type) await broker.api('PUT', `/vhosts/${name}`, { default_queue_type: type });
  if (policy) await setPolicy(vhost, QUEUE, policy);
  await prepare?.(vhost, await vhost.channel());
  const { login } = await addUser(t, vhost, { permissions: { configure: '^harecast\\.', write: '^harecast\\.', read: '^(harecast\\..*|ex|theirs)$' } });
  const relay = await startRelay(t, broker.port);
  const configuration = `
    max_message = "1k"
    broker "main" { url = "${vhost.urlVia(relay.port, login)}" }
    feed "jobs" { mode = "work" public = true ${feed} }`;
  return { vhost, relay, bridge: await startBridge(t, configuration, { ready }) };
}

const setPolicy = ({ broker, name }, queue, definition) =>
  broker.api('PUT', `/policies/${name}/${queue}`, { pattern: `^${queue}$`, 'apply-to': 'queues', definition });

const typeOf = async ({ broker, name }, queue) => (await broker.api('GET', `/queues/${name}/${queue}`)).type;

async function hired(t, bridge, settings) {
  const worker = await openWorkers(t, bridge);
  await worker.hire('w', settings);
  return worker;
}

/** As a page that is reloaded before it has done its job. */
async function reload(t, bridge, times) {
  for (let n = 0; n < times; n++) {
    const worker = await hired(t, bridge);
    await worker.job();
    worker.socket.ws.terminate();
  }
}

const DEAD_LETTERS = { 'dead-letter-exchange': 'dead' };

async function declareDeadLetters(vhost, channel) {
  await vhost.exchange('dead', 'fanout');
  await channel.assertQueue('dead');
  await channel.bindQueue('dead', 'dead', '');
}

const refuseParking = (_, channel) =>
  channel.assertQueue(PARKED, { maxLength: 0, arguments: { 'x-queue-type': 'classic', 'x-overflow': 'reject-publish' } });

const LATE = 'exchange = "ex" bind = "#" ack_timeout = "1s"';

const cases = {
  async 'a job outlasts any number of reloads on a quorum queue, and is not parked'(t) {
    if (needsRabbit4(t)) return;
    const { vhost, bridge } = await start(t, { type: 'quorum' });
    assert.equal(await typeOf(vhost, QUEUE), 'quorum');
    await vhost.publish('ex', 'job.a', 1);
    await reload(t, bridge, 25);
    assert.equal((await takeFrom(vhost, QUEUE)).content.toString(), '1');
    assert.doesNotMatch(bridge.log, /is parked/);
  },

  async 'on a quorum queue with the default delivery limit, it is parked before that drops it'(t) {
    if (needsRabbit4(t)) return;
    const prepare = (_, channel) => channel.assertQueue(QUEUE, { arguments: { 'x-queue-type': 'quorum' } });
    const { vhost, bridge } = await start(t, { prepare });
    await vhost.publish('ex', 'job.a', 1);
    await reload(t, bridge, 21);
    assert.equal((await takeFrom(vhost, PARKED)).content.toString(), '1');
    await bridge.logged(/delivery limit; it is parked/);
  },

  async "an operator's delivery limit and dead-letter exchange stand"(t) {
    if (needsRabbit4(t)) return;
    const { vhost, bridge } = await start(t, { type: 'quorum', policy: { 'delivery-limit': 2, ...DEAD_LETTERS }, prepare: declareDeadLetters });
    await vhost.publish('ex', 'job.a', 1);
    await reload(t, bridge, 3);
    assert.equal((await takeFrom(vhost, 'dead')).properties.headers['x-first-death-reason'], 'delivery_limit');
  },

  async 'a job outside bind is parked as it was published, and still dead-lettered'(t) {
    const { vhost, bridge } = await start(t, { policy: DEAD_LETTERS, prepare: declareDeadLetters });
    await (await vhost.channel()).bindQueue(QUEUE, 'ex', 'old');
    const worker = await hired(t, bridge, { prefetch: 1 });
    const options = { headers: { a: { b: [1] } }, messageId: 'm', userId: 'guest', expiration: 600_000 };
    await vhost.publishAll('ex', [['old', 'abc', options], ['old', ''], ['job.a', 'good']]);
    assert.equal((await worker.job()).data, 'good');

    const { fields, properties, content } = await takeFrom(vhost, PARKED);
    assert.deepEqual([fields.routingKey, properties.headers.a, properties.messageId, String(content)], ['old', { b: [1] }, 'm', 'abc']);
    assert.deepEqual([properties.expiration, properties.deliveryMode], [undefined, 2]);
    assert.equal((await takeFrom(vhost, PARKED)).content.length, 0);
    assert.equal(String((await takeFrom(vhost, 'dead')).content), 'abc');
    await bridge.logged(/"old" is outside bind.*parked in the queue harecast.jobs.parked/);
  },

  async 'a job that is too large is parked whole, whatever its worker does'(t) {
    const { vhost, bridge } = await start(t);
    const worker = await hired(t, bridge, { prefetch: 1 });
    for (const op of ['ack', 'nack', 'leave']) {
      await vhost.publish('ex', 'job.large', op + LARGE);
      const job = await worker.job();
      assert.equal(job.error, 'too_large');
      if (op === 'leave') worker.socket.ws.terminate();
      else assert.ok((await worker.settle(job, op)).ok);
      assert.ok(String((await takeFrom(vhost, PARKED)).content) === op + LARGE);
    }
    await vhost.publish('ex', 'job.a', 'good');
    assert.equal((await (await hired(t, bridge)).job()).data, 'good');
  },

  async 'a job that is larger than a socket holds is parked whole, also after a break'(t) {
    if (needsLenientBroker(t, 'messages over 512 KiB')) return;
    const { vhost, relay, bridge } = await start(t, { feed: LATE });
    const body = randomBytes(12 << 20);
    const worker = await hired(t, bridge);
    await vhost.publish('ex', 'job.huge', body);
    await worker.job();
    relay.cut();
    assert.ok((await takeFrom(vhost, PARKED)).content.equals(body));
  },

  async 'a job that cannot be parked stays in its queue, and holds up no other'(t) {
    const { vhost, bridge } = await start(t, { prepare: refuseParking, feed: 'exchange = "ex" bind = "job.#" ack_timeout = "20m"' });
    await (await vhost.channel()).bindQueue(QUEUE, 'ex', 'old');
    const worker = await hired(t, bridge, { prefetch: 1 });
    await vhost.publishAll('ex', [['old', 'abc'], ['job.a', 'good']]);
    assert.ok((await worker.settle(await worker.job())).ok);
    await bridge.logged(/cannot be parked/);
    await bridge.stop();
    assert.equal(String((await takeFrom(vhost, QUEUE)).content), 'abc');
  },

  async 'it is parked at its next delivery, once that is possible'(t) {
    const { vhost, bridge } = await start(t, { prepare: refuseParking, feed: LATE });
    await hired(t, bridge);
    await vhost.publish('ex', 'job.large', LARGE);
    await bridge.logged(/cannot be parked/);
    await (await vhost.channel()).deleteQueue(PARKED);
    assert.equal((await takeFrom(vhost, PARKED)).content.length, LARGE.length);
  },

  async 'where streams are the default type, each job still goes to one worker'(t) {
    if (needsRabbit4(t)) return;
    const { vhost, bridge } = await start(t, { type: 'stream' });
    assert.equal(await typeOf(vhost, QUEUE), 'classic');
    const workers = await openWorkers(t, bridge);
    for (const id of 'ab') await workers.hire(id, { prefetch: 1 });
    await vhost.publishAll('ex', [['job.a', 1], ['job.a', 2]]);
    assert.deepEqual([(await workers.job()).data, (await workers.job()).data].sort(), [1, 2]);
  },

  async 'a stream is refused by name, whoever declared it'(t) {
    for (const [queue, feed] of [[QUEUE], ['theirs', 'queue = "theirs"']]) {
      const prepare = (_, channel) => channel.assertQueue(queue, { arguments: { 'x-queue-type': 'stream' } });
      const { vhost, bridge } = await start(t, { feed, prepare, ready: false });
      await bridge.logged(new RegExp(`feed jobs is down: the queue ${queue} is a stream`));
      assert.doesNotMatch(bridge.log, /feed jobs is up/);
      const worker = await openWorkers(t, bridge);
      const hiring = worker.hire();
      await worker.event(isDown);

      const channel = await vhost.channel();
      await channel.deleteQueue(queue);
      if (feed) await channel.assertQueue(queue);
      assert.equal((await hiring).type, 'ready');
    }
  },

  async 'an ack or nack after ack_timeout is refused'(t) {
    const { vhost, bridge } = await start(t, { feed: LATE });
    const slow = await hired(t, bridge);
    await vhost.publishAll('ex', [['a', 1], ['a', 2]]);
    const [first, second] = [await slow.job(), await slow.job()];
    const other = await hired(t, bridge);
    for (let n = 0; n < 2; n++) assert.ok((await other.settle(await other.job())).ok);
    assert.equal((await slow.settle(first)).error, 'not_found');
    assert.equal((await slow.settle(second, 'nack')).error, 'not_found');
  },

  async 'an ack after the broker was lost is refused'(t) {
    const { vhost, relay, bridge } = await start(t);
    const worker = await hired(t, bridge);
    await vhost.publish('ex', 'job.a', 1);
    const job = await worker.job();
    relay.cut();
    const again = await worker.job();
    assert.equal((await worker.settle(job)).error, 'not_found');
    assert.ok((await worker.settle(again)).ok);
  },

  async 'job.ack() reports the outcome'(t) {
    const { vhost, relay, bridge } = await start(t);
    const client = connect(bridge.url, { WebSocket });
    defer(t, () => client.close());
    const [jobs, errors] = [[], []];
    const subscription = client.subscribe('jobs', (job) => jobs.push(job)).on('error', ({ code }) => errors.push(code));
    await vhost.publishAll('ex', [['job.a', 1], ['job.a', 2]]);
    await until(() => jobs.length === 2);
    relay.cut();
    await until(() => jobs.length === 4);

    // A program that ignores the result gets the event, and no unhandled rejection.
    jobs[0].ack();
    const [late, timely] = await Promise.allSettled([jobs[1].ack(), jobs[2].ack()]);
    assert.deepEqual([late.reason.code, timely.status, errors], ['not_found', 'fulfilled', ['not_found', 'not_found']]);
    subscription.close();
    await assert.rejects(jobs[3].ack(), { code: 'disconnected' });
  },

  async 'a late STOMP ACK is refused if it asks for a receipt, and otherwise passed over'(t) {
    await each(t, ['client', 'client-individual'], async (t, ack) => {
      const { vhost, relay, bridge } = await start(t);
      const { client, errors, receipt } = await connectStomp(t, bridge);
      const jobs = [];
      client.subscribe('/queue/jobs', (job) => jobs.push(job), { ack });
      await vhost.publishAll('ex', [['job.a', 1], ['job.a', 2]]);
      await until(() => jobs.length === 2);
      relay.cut();
      await until(() => jobs.length === 4);
      jobs[0].ack();
      await receipt((headers) => jobs[2].ack(headers));
      jobs[1].ack({ receipt: 'late' });
      const { headers } = await errors.next();
      assert.match(headers.message, /no longer holds/);
      assert.equal(headers['receipt-id'], 'late');
    });
  },
};

test('jobs', { concurrency: 4 }, (t) => each(t, Object.keys(cases), (t, name) => cases[name](t)));
