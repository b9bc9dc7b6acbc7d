// Pages come back to a node that cannot check their tokens for a while, as after a restart. They must
// keep trying, and go on by themselves once it can.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as cometd from 'cometd';
import { adapt } from 'cometd-nodejs-client';
import faye from 'faye';
import { makeClient } from '../lib/bayeux-clients.js';
import { CLIENT_TRANSPORTS, openClient, watch } from '../lib/client.js';
import { defer, each, freshVhost, openSocket, startBridge, startRelay, until } from '../lib/index.js';
import { AUDIENCE, ISSUER, authSection, makeKey, makeToken, startSite, tokenFor } from '../lib/tokens.js';

adapt();

const FEEDS = `
  feed "own" { mode = "stream" exchange = "ex" bind = "#" allow { subscribe = "{sub}" publish = "{sub}" } }
  feed "news" { mode = "queue" exchange = "ex" bind = "news" public = true }`;
const key = makeKey('ES256');

/** A site that fails until end() is called, and then gives `body`. */
async function startFailingSite(t, body) {
  let status = 500;
  const { url } = await startSite(t, () => ({ status, body }));
  return { url, end: () => (status = 200) };
}

/** Each gives a node's `config`, a `token` of Ann's, and end(), before which the node cannot check it. */
const OUTAGES = {
  async 'the list of revocations is unread'(t, vhost, name) {
    const feed = `feed "${name}" { mode = "stream" exchange = "${name}" bind = "#" last_value = true }`;
    return { config: `${authSection(t, `revocations = "${name}"`)} ${feed}`, token: tokenFor('ann'), end: () => vhost.exchange(name) };
  },
  async 'the jwks URL is down'(t) {
    const { url, end } = await startFailingSite(t, { keys: [key.jwk] });
    return { config: `auth { jwks = "${url}" issuer = "${ISSUER}" audience = "${AUDIENCE}" }`, token: makeToken({ sub: 'ann' }, key), end };
  },
  async 'check_url is down'(t) {
    const { url, end } = await startFailingSite(t, { sub: 'ann' });
    return { config: `auth { check_url = "${url}" }`, token: 'opaque', end };
  },
};

/** A stock client that subscribes after each handshake, as Faye does by itself and CometD's pages do. */
async function openBayeux(t, relay, library, token) {
  const peer = makeClient({ cometd, faye }, { library, type: 'long-polling', url: `${relay.url}/bayeux`, token });
  defer(t, peer.stop);
  await peer.start();
  assert.equal(await peer.subscribe('/own/ann'), 'ok');
  if (library === 'cometd') peer.client.addListener('/meta/handshake', ({ successful }) => successful && peer.subscribe('/own/ann'));
  return peer;
}

test('a node cannot check tokens', { concurrency: true }, (t) => each(t, Object.keys(OUTAGES), async (t, cause) => {
  const vhost = await freshVhost(t, 'ex');
  const [past, outage] = [await OUTAGES[cause](t, vhost, 'past'), await OUTAGES[cause](t, vhost, 'present')];
  const { token } = outage;
  await past.end();
  const [healthy, node] = await Promise.all([past, outage].map(({ config }) => startBridge(t, `${config} ${FEEDS}`, { vhost })));
  const relay = await startRelay(t, healthy.port);
  const clients = CLIENT_TRANSPORTS.map((transport) => openClient(t, relay, { transport, token }));
  const pages = await Promise.all(clients.map((client) => watch(client, 'own/{sub}').has('ready')));
  const peers = await Promise.all(['cometd', 'faye'].map((library) => openBayeux(t, relay, library, token)));

  relay.targetPort = node.port;
  relay.cut();
  await until(() => pages.every(({ error, closed }) => error.length + closed.length > 0), 'the refusals');
  assert.deepEqual(pages.map(({ error, closed }) => [error[0]?.code, closed]), pages.map(() => ['unavailable', []]));
  for (const client of clients) await assert.rejects(client.publish('own/ann', 0), { code: 'unavailable' });
  await until(() => peers.every((peer) => peer.meta().some(({ ext }) => ext?.error === 'unavailable')), "Bayeux's refusals");

  const socket = await openSocket(t, node, '/ws');
  assert.equal((await socket.ask({ op: 'auth', id: 'a', token })).error, 'unavailable');
  assert.equal((await socket.ask({ op: 'subscribe', id: 'own', topic: 'own/ann' })).error, 'unavailable');
  assert.equal((await socket.ask({ op: 'subscribe', id: 'news', topic: 'news' })).error, undefined);
  await vhost.publish('ex', 'ann', 'meanwhile');

  await outage.end();
  for (const page of pages) assert.deepEqual([(await page.has('data')).data, page.gap, page.closed], [['meanwhile'], [], []]);
  await until(async () => {
    await vhost.publish('ex', 'ann', 'later');
    return peers.every((peer) => peer.events().length > 0);
  }, 'the Bayeux clients to subscribe again');
}));
