// The stock CometD and Faye clients, in Node and in Chromium.
// Slow: starts Chromium.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { after, test } from 'node:test';
import * as cometd from 'cometd';
import { adapt } from 'cometd-nodejs-client';
import faye from 'faye';
import { makeClient } from '../lib/bayeux-clients.js';
import { startEcho } from '../lib/bayeux.js';
import { ROOT, defer, each, freshVhost, launchBrowser, openPage, publicFeed, range, request, seeded, startBridge, startRelay, until, within } from '../lib/index.js';
import { authSection, makeToken, startSite } from '../lib/tokens.js';

adapt();

const word = () => randomUUID().slice(0, 8);
const named = (library, type, more) => ({ name: [library, type, ...Object.values(more ?? {})].join(' '), library, type, ...more });

const IN_NODE = ['cometd', 'faye'].flatMap((library) => ['websocket', 'long-polling'].map((type) => named(library, type)));
const IN_PAGES = [
  ...IN_NODE.map(({ library, type }) => named(library, type, { origin: 'same' })),
  ...['websocket', 'long-polling', 'callback-polling'].map((type) => named('cometd', type, { origin: 'other' })),
  ...['websocket', 'cross-origin-long-polling', 'callback-polling'].map((type) => named('faye', type, { origin: 'other' })),
];

/** A client is call(method, ...arguments), wherever it runs. */
function inNode(t, options) {
  const client = makeClient({ cometd, faye }, options);
  const call = (method, ...args) => within(Promise.resolve(client[method](...args)), `${options.library} to ${method}`);
  defer(t, () => call('stop'));
  return call;
}

async function inPage(page, site, options) {
  await page.addScriptTag({ url: `${site.url}node_modules/faye/client/faye-browser.js` });
  await page.evaluate(
    async ([base, given]) => {
      const { makeClient } = await import(`${base}tests/system/lib/bayeux-clients.js`);
      window.bayeux = makeClient({ cometd: await import(`${base}node_modules/cometd/cometd.js`), faye: window.Faye }, given);
    },
    [site.url, options],
  );
  return (...given) => within(page.evaluate(([method, ...args]) => window.bayeux[method](...args), given), `${options.library} to ${given[0]}`);
}

function serveScripts({ url }) {
  if (!/^\/(node_modules|tests)\/[\w/-]+\.js$/.test(url)) return { headers: { 'content-type': 'text/html' }, body: '<!doctype html><title>page</title>' };
  const headers = { 'content-type': 'text/javascript', 'access-control-allow-origin': '*' };
  return { headers, body: readFileSync(path.join(ROOT, url), 'utf8') };
}

async function received(call, count) {
  await until(async () => (await call('events')).length >= count, `${count} events`);
  return call('events');
}

const dataOf = (events) => events.map(([, data]) => data);

/** All that an application does, as the user `w`. */
async function assertWorks(call, vhost, { type, library, origin }, w) {
  assert.equal(await call('start'), 'ok');
  assert.deepEqual([await call('subscribe', `/m/${w}/**`), await call('subscribe', `/p/${w}/chat`)], ['ok', 'ok']);
  assert.match(await call('subscribe', '/p/another'), /^403:forbidden:user/);
  await until(async () => (await call('type')) === type, `the connection type ${type}`);

  // cometd-nodejs-client decodes each chunk of a response alone, and so breaks characters that straddle two.
  const letter = library === 'cometd' && type === 'long-polling' && !origin ? 'x' : '€';
  const awkward = [[`${w}.st albans.é`, '</script>\u2028'], [`${w}..x`, letter.repeat(100_000)]];
  await vhost.publishAll('m', [...awkward, ...range(200).map((n) => [`${w}.n`, { n }])]);
  assert.deepEqual(await received(call, 202), [
    [`/m/${w}/st~20albans/~C3~A9`, awkward[0][1]],
    [`/m/${w}/~/x`, awkward[1][1]],
    ...range(200).map((n) => [`/m/${w}/n`, { n }]),
  ]);

  assert.equal(await call('publish', `/p/${w}/chat`, { text: 'a+b & é%' }), 'ok');
  assert.deepEqual((await received(call, 203)).slice(202), [[`/p/${w}/chat`, { text: 'a+b & é%' }]]);
  assert.match(await call('publish', '/m/a', 1), /^403:forbidden:/);
  assert.deepEqual(await call('request', '/cmd/echo', { w }), { w });
  assert.equal((await call('meta')).filter(({ channel }) => channel === '/meta/handshake').length, 1);
  assert.equal(await call('stop'), 'ok');
}

/** An HTTP proxy that loses a third of the replies that hold events, after the bridge has sent them. */
async function startLossyProxy(t, bridge) {
  const random = seeded(12345);
  const proxy = { dropped: 0 };
  const server = http.createServer(async (incoming, outgoing) => {
    const chunks = [];
    for await (const chunk of incoming) chunks.push(chunk);
    const answer = await request(bridge, incoming.url, { body: Buffer.concat(chunks) }).catch(() => null);
    const isLost = !answer || (answer.text.includes('"data"') && random(3) === 0);
    proxy.dropped += isLost;
    outgoing.writeHead(isLost ? 502 : 200, { 'content-type': 'application/json' }).end(isLost ? '' : answer.bytes);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(t, () => {
    server.close();
    server.closeAllConnections();
  });
  return Object.assign(proxy, { url: `http://127.0.0.1:${server.address().port}` });
}

/** A relay that cuts the connection in the middle of what the bridge sends, again and again. */
async function startLossyRelay(t, bridge) {
  const random = seeded(54321);
  const relay = Object.assign(await startRelay(t, bridge.port), { dropped: 0 });
  relay.begin = async () => {
    for (; relay.dropped < 20; relay.dropped++) await relay.cutAfter(random(4000));
  };
  return relay;
}

async function assertNothingLost(t, { vhost, bridge }, options) {
  const w = word();
  const way = await (options.type === 'websocket' ? startLossyRelay : startLossyProxy)(t, bridge);
  const call = inNode(t, { ...options, url: `${way.url}/bayeux` });
  await call('start');
  assert.deepEqual([await call('subscribe', `/m/${w}`), await call('subscribe', `/s/${w}`)], ['ok', 'ok']);
  way.begin?.();
  let sent = 0;
  await until(async () => {
    await Promise.all(['m', 's'].map((feed) => vhost.publishAll(feed, range(5).map((n) => [w, sent + n]))));
    sent += 5;
    return way.dropped >= 20;
  });
  const events = await received(call, 2 * sent);
  for (const feed of ['m', 's']) assert.deepEqual(dataOf(events.filter(([channel]) => channel === `/${feed}/${w}`)), range(sent));
}

// A Faye client that a failure left behind would retry for ever.
after(() => void setTimeout(() => process.exit(1), 10_000).unref());

test('stock Bayeux clients', { concurrency: true }, async (t) => {
  const [vhost, site, browser] = await Promise.all([freshVhost(t, 'm', 's', 'p', 'commands'), startSite(t, serveScripts), launchBrowser(t)]);
  const configuration = `workers = 3
    allow_origins = "${site.url.slice(0, -1)}"
    ${authSection(t)} ${publicFeed('m', 'queue')} ${publicFeed('s', 'stream')}
    feed "p" { mode = "queue" exchange = "p" bind = "#" allow { subscribe = "{sub}.#" publish = "{sub}.#" } }
    feed "cmd" { mode = "queue" publish_exchange = "commands" allow { publish = "#" } }`;
  const [bridge, withJsonp] = await Promise.all([
    startBridge(t, `jsonp = false\n${configuration}`, { vhost }),
    startBridge(t, configuration, { vhost }),
    startEcho(vhost, 'commands', 'echo'),
  ]);
  const url = `${bridge.url}/bayeux`;

  const cases = {
    'in Node': (t) =>
      each(t, IN_NODE, (t, options) => {
        const w = word();
        return assertWorks(inNode(t, { ...options, url, token: makeToken({ sub: w }) }), vhost, options, w);
      }),

    'in Chromium': (t) =>
      each(t, ['same', 'other'].map((origin) => ({ name: `${origin} origin`, origin })), async (t, { origin }) => {
        const page = await openPage(t, browser, origin === 'same' ? `${bridge.url}/harecast.js` : site.url);
        for (const options of IN_PAGES.filter((candidate) => candidate.origin === origin)) {
          await t.test(options.name, async () => {
            const w = word();
            const target = options.type === 'callback-polling' ? withJsonp : bridge;
            await assertWorks(await inPage(page, site, { ...options, url: `${target.url}/bayeux`, token: makeToken({ sub: w }) }), vhost, options, w);
          });
        }
      }),

    'replies dropped at random lose and repeat nothing': (t) =>
      each(
        t,
        [...['websocket', 'long-polling'].map((type) => named('cometd', type, { extensions: ['ack'] })), named('faye', 'long-polling')],
        (t, options) => assertNothingLost(t, { vhost, bridge }, options),
      ),

    'a page that reloads keeps its session, and misses nothing': (t) =>
      each(t, ['websocket', 'long-polling'], async (t, type) => {
        const w = word();
        const options = { library: 'cometd', type, url, extensions: ['ack', 'reload', 'timesync'] };
        const page = await openPage(t, browser, site.url);
        let call = await inPage(page, site, options);
        const connects = async () => (await call('meta')).filter(({ channel, successful }) => channel === '/meta/connect' && successful);
        await call('start');
        await call('subscribe', `/m/${w}`);
        await until(async () => (await connects()).length > 0);
        assert.ok((await connects())[0].ext.timesync.ts > 0);
        await page.evaluate(() => window.bayeux.client.reload());
        await page.reload();
        await vhost.publish('m', w, 'meanwhile');

        call = await inPage(page, site, options);
        await page.evaluate((channel) => window.bayeux.start().then(() => window.bayeux.subscribe(channel)), `/m/${w}`);
        await vhost.publish('m', w, 'after');
        assert.deepEqual(dataOf(await received(call, 2)), ['meanwhile', 'after']);
      }),

    async 'without the ack extension, a reloaded page counts past its old ids with no gap'(t) {
      const w = word();
      const page = await openPage(t, browser, site.url);
      const receiveOneByOne = async (count) => {
        const call = await inPage(page, site, { library: 'cometd', type: 'long-polling', url, extensions: ['reload'] });
        await page.evaluate((channel) => window.bayeux.start().then(() => window.bayeux.subscribe(channel)), `/m/${w}`);
        for (let n = 0; n < count; n++) {
          await vhost.publish('m', w, n);
          await until(async () => (await call('events')).length > n, `message ${n}`);
        }
        await call('subscribe', '/m/unused');
        assert.deepEqual((await call('meta')).filter(({ error }) => error), []);
      };
      await receiveOneByOne(5);
      await page.evaluate(() => window.bayeux.client.reload());
      await page.reload();
      await receiveOneByOne(12);
    },

    async 'after a restart, clients make a new session by themselves'(t) {
      // RabbitMQ 4 could nack the other cases' messages while the stopped node's queue is deleted.
      const vhost = await freshVhost(t, 'm');
      const node = await startBridge(t, publicFeed('m', 'queue'), { vhost });
      const w = word();
      const calls = IN_NODE.map((options) => inNode(t, { ...options, url: `${node.url}/bayeux` }));
      const count = async (call, name) => (await call('meta')).filter(({ channel, successful }) => channel === name && successful).length;
      await Promise.all(calls.map((call) => call('start').then(() => call('subscribe', `/m/${w}`))));
      await node.restart();
      for (const [i, call] of calls.entries()) {
        await until(async () => (await count(call, '/meta/handshake')) >= 2, `${IN_NODE[i].name} to handshake again`);
        if (IN_NODE[i].library === 'cometd') await call('subscribe', `/m/${w}`);
        await until(async () => (await count(call, '/meta/subscribe')) >= 2, `${IN_NODE[i].name} to subscribe again`);
      }
      await vhost.publish('m', w, 1);
      for (const call of calls) assert.deepEqual(dataOf(await received(call, 1)), [1]);
    },
  };
  await Promise.all(Object.entries(cases).map(([name, body]) => t.test(name, body)));
});
