// Requests and publishes share the broker's channels and the node's memory: with each other, and with the feeds.
import amqp from 'amqplib';
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { addUser, defer, freshVhost, many, needsLenientBroker, openSocket, outline, startBridge, startRelay, subscribe, until } from '../lib/index.js';
import { authSection, bearer, tokenFor } from '../lib/tokens.js';

const feed = (name, more = '') => `feed "${name}" { mode = "queue" exchange = "ask" bind = "news" public = true allow { publish = "#" } ${more} }\n`;

/** A bridge whose broker user may have `limit` channels, and a back end that answers only the key `echo`. */
async function setUp(t, { limit, feeds = feed('ask'), exchanges = [] } = {}) {
  const vhost = await freshVhost(t, 'ask', ...exchanges);
  if (limit) vhost.login = (await addUser(t, vhost, { channels: limit })).login;
  await vhost.backEnd('ask', 'echo', (_, reply) => reply('echo'));
  const waiting = await vhost.backEnd('ask', 'wait');
  const relay = await startRelay(t, vhost.broker.port);
  const bridge = await startBridge(t, `${authSection(t)}\npublish_rate = 0\nbroker "main" { url = "${vhost.urlVia(relay.port)}" }\n${feeds}`);
  const post = (user, path, body = '1') => bridge.request(path, { body, headers: bearer(tokenFor(user)) });
  const echo = async (user, more = '&correlation_id=same') => (await post(user, `/request?topic=ask/echo${more}`)).status;
  return { vhost, relay, bridge, waiting, post, echo };
}

/** Sends requests that nobody answers yet, and waits until each has reached the back end or been refused. */
async function leaveWaiting(t, { bridge, waiting }, user, count, more = { correlation_id: 'same' }) {
  const socket = await openSocket(t, bridge, '/ws', { headers: bearer(tokenFor(user)) });
  const answers = [];
  const before = waiting.length;
  socket.ws.on('message', (text) => answers.push(JSON.parse(text)));
  for (let n = 0; n < count; n++) socket.send({ op: 'request', id: `${n}`, topic: 'ask/wait', timeout: 300, ...more });
  await until(() => waiting.length - before + answers.length >= count, () => `${count} requests to be taken or refused:\n${bridge.log}`);
  return { socket, answers };
}

async function assertFeedGoesOn({ vhost, bridge }, reader) {
  await vhost.publish('ask', 'news', 'news');
  assert.deepEqual(outline(await reader.through((event) => event.topic)), ['ready', 'news']);
  assert.doesNotMatch(bridge.log, /lost the connection .* for consuming/);
}

/** Opens channels as the bridge's user, until the broker has none left. */
async function useUpChannels(t, vhost) {
  for (let count = 0; count < 100; count++) {
    const connection = (await amqp.connect(`${vhost.url}?frameMax=131072`)).on('error', () => {});
    defer(t, () => connection.close().catch(() => {}));
    const closed = new Promise((resolve) => connection.once('close', () => resolve(false)));
    if (!(await Promise.race([connection.createChannel().catch(() => false), closed]))) return;
  }
  assert.fail('the broker has no limit');
}

const CASES = {
  async "under a user's max-channels only the surplus requests are refused"(t) {
    const stage = await setUp(t, { limit: 12 });
    const reader = await subscribe(t, stage.bridge, 'ndjson', { topic: 'ask' });
    const { answers } = await leaveWaiting(t, stage, 'greedy', 40);
    const taken = stage.waiting.length;
    assert.ok(taken >= 3 && taken < 12, `${taken} were taken`);
    assert.deepEqual(new Set(answers.map((answer) => answer.error)), new Set(['unavailable']));
    for (const { properties } of stage.waiting) await stage.vhost.publish('', properties.replyTo, 'late', { correlationId: 'same' });
    await until(() => answers.length === 40);
    assert.equal(answers.filter((answer) => answer.data === 'late').length, taken);
    await assertFeedGoesOn(stage, reader);
    assert.doesNotMatch(stage.bridge.log, /lost the connection/);
  },

  async 'others are served while one user holds all the channels that requests may have'(t) {
    const stage = await setUp(t, { limit: 12 });
    await leaveWaiting(t, stage, 'greedy', 40);
    assert.equal(await stage.echo('greedy'), 503);
    assert.equal(await stage.echo('polite'), 200);
    await leaveWaiting(t, stage, 'greedy', 40);
    assert.equal(await stage.echo('polite', ''), 200);
    assert.equal((await stage.post('polite', '/publish?topic=ask/echo.not')).json.error, 'unroutable');
  },

  async 'requests that come and go at the limit cost no connection'(t) {
    const stage = await setUp(t, { limit: 30 });
    const statuses = await Promise.all(many(40, async (n) => {
      const own = [];
      for (let round = 0; round < 10; round++) own.push(await stage.echo(`user${n % 4}`));
      return own;
    }));
    assert.deepEqual(statuses.flat().filter((status) => status !== 200 && status !== 503), []);
    assert.equal(await stage.echo('polite'), 200);
    assert.doesNotMatch(stage.bridge.log, /lost the connection/);
  },

  async 'the feeds connect again while requests hold their channels'(t) {
    const stage = await setUp(t, { limit: 14, feeds: feed('ask') + feed('second') });
    const { answers } = await leaveWaiting(t, stage, 'greedy', 40);
    const refused = answers.length;
    stage.relay.cutOldest();
    await until(() => stage.bridge.log.match(/ is up/g).length === 4);
    assert.doesNotMatch(stage.bridge.log, /number of channels/);
    assert.equal(answers.length, refused);
  },

  async 'requests give their channels to a feed that finds none left'(t) {
    const stage = await setUp(t, { limit: 24 });
    await leaveWaiting(t, stage, 'greedy', 40);
    await useUpChannels(t, stage.vhost);
    await stage.bridge.reload(`${authSection(t)}\nbroker "main" { url = "${stage.vhost.urlVia(stage.relay.port)}" }\n${feed('ask')}${feed('added')}`);
    await stage.bridge.logged(/feed added is up/);
  },

  async "a running feed needs no new channel, when others have used up the user's"(t) {
    const stage = await setUp(t, { limit: 6 });
    const reader = await subscribe(t, stage.bridge, 'ndjson', { topic: 'ask' });
    const bindAgain = async () => {
      await (await stage.vhost.channel()).deleteExchange('ask');
      await stage.vhost.exchange('ask');
      const isBound = async () => (await stage.vhost.broker.api('GET', `/exchanges/${stage.vhost.name}/ask/bindings/source`)).length > 0;
      await until(isBound, () => `the feed to bind again:\n${stage.bridge.log}`);
    };
    await bindAgain();
    await useUpChannels(t, stage.vhost);
    await bindAgain();
    await stage.vhost.publish('ask', 'news', 'news');
    assert.equal((await reader.message()).data, 'news');
    assert.doesNotMatch(stage.bridge.log, /lost the connection/);
  },

  async 'publishing to more exchanges than there are channels'(t) {
    const exchanges = many(4, (n) => `out${n}`);
    const stage = await setUp(t, { limit: 13, exchanges, feeds: feed('ask') + exchanges.map((name) => feed(name, `publish_exchange = "${name}"`)).join('') });
    const reader = await subscribe(t, stage.bridge, 'ndjson', { topic: 'ask' });
    for (const name of exchanges) await stage.vhost.backEnd(name, 'k', ({ properties }, reply) => properties.replyTo && reply('ok'));
    const paths = exchanges.flatMap((name) => [`/publish?topic=${name}/k`, `/request?topic=${name}/k`]);
    const answers = await Promise.all([...paths, ...paths].map((path) => stage.post('polite', path)));
    assert.deepEqual(answers.filter(({ status }) => status >= 300).map(({ text }) => text), []);
    await assertFeedGoesOn(stage, reader);
  },

  async "one user's 1,024 unanswered requests leave room for others, and go when the user does"(t) {
    if (needsLenientBroker(t, 'over 1,024 channels')) return;
    const stage = await setUp(t, {});
    let last;
    for (let round = 0; stage.waiting.length < 1024 && round < 40; round++) last = await leaveWaiting(t, stage, 'greedy', 64);
    assert.equal(await stage.echo('greedy'), 503, `${stage.waiting.length} wait`);
    assert.equal(await stage.echo('polite'), 200);
    await leaveWaiting(t, stage, 'greedy', 2);
    assert.equal(await stage.echo('greedy'), 503);
    last.socket.ws.terminate();
    await until(async () => (await stage.echo('greedy')) === 200, 'the channels of a closed socket to be free');
  },

  async 'users who fill the room for unanswered messages pay for a newcomer'(t) {
    const stage = await setUp(t, {});
    const greedy = [];
    for (const user of many(5, (n) => `greedy${n}`)) greedy.push(await leaveWaiting(t, stage, user, 34, { data: 'x'.repeat(450_000) }));
    assert.equal(await stage.echo('polite', ''), 200);
    await until(() => greedy.some(({ answers }) => answers.some(({ message }) => /had the most waiting/.test(message))));
  },

  async "a user's own limit is freed when they leave"(t) {
    const stage = await setUp(t, {});
    const { socket } = await leaveWaiting(t, stage, 'greedy', 40, { data: 'x'.repeat(450_000) });
    assert.equal(await stage.echo('greedy', ''), 429);
    socket.ws.terminate();
    await until(async () => (await stage.echo('greedy', '')) === 200);
  },
};

test('channels and memory for publishing', { concurrency: 4 }, async (t) => {
  await Promise.all(Object.entries(CASES).map(([name, body]) => t.test(name, body)));
});
