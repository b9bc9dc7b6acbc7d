// What the broker's permissions refuse: the log gives the real cause once, and the harm does not last.
// Slow: it starts a broker of its own.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { renameSync, writeFileSync } from 'node:fs';
import net from 'node:net';
import { test } from 'node:test';
import { addUser, defer, freshVhost, privateBroker, publicFeed, startBridge, startTraffic, subscribe, until, within } from '../lib/index.js';
import { authSection, bearer, makeKey, makeToken, secondsFromNow, tempFile, tokenFor } from '../lib/tokens.js';

const feed = (bind) => `feed "f" { mode = "queue" exchange = "ex" bind = "${bind}" public = true allow { publish = "#" } }`;
const publish = (bridge, user, key) => bridge.request(`/publish?topic=f/${key}`, { body: '1', headers: bearer(tokenFor(user)) });

/** A vhost whose user may neither write nor read keys that begin with `no`. */
async function restrictedVhost(t) {
  const vhost = await freshVhost(t, 'ex');
  const { name, login } = await addUser(t, vhost);
  await vhost.broker.api('PUT', `/topic-permissions/${vhost.name}/${name}`, { exchange: 'ex', write: '^(?!no)', read: '^(?!no)' });
  vhost.login = login;
  return vhost;
}

/** A link to the broker that can hold back what the broker says, confirms included. */
async function startValve(t, port) {
  const pairs = [];
  const server = net.createServer({ noDelay: true }, (client) => {
    const broker = net.connect({ port, host: '127.0.0.1', noDelay: true });
    pairs.push([client, broker]);
    for (const socket of [client, broker]) socket.on('error', () => {});
    client.pipe(broker).pipe(client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(t, () => {
    server.close();
    pairs.flat().forEach((socket) => socket.destroy());
  });
  return {
    port: server.address().port,
    shut: () => pairs.forEach(([client, broker]) => broker.unpipe(client)),
    open: () => pairs.forEach(([client, broker]) => broker.pipe(client)),
  };
}

const CASES = {
  async 'a refused key makes only that user publish one at a time, and not for long'(t) {
    const vhost = await restrictedVhost(t);
    const valve = await startValve(t, vhost.broker.port);
    let arrive;
    await vhost.backEnd('ex', 'k', () => arrive?.());
    const bridge = await startBridge(t, `${authSection(t)}\nbroker "main" { url = "${vhost.urlVia(valve.port)}" }\n${feed('other')}`);
    for (let n = 0; n < 3; n++) assert.equal((await publish(bridge, 'alice', 'no')).status, 403);
    assert.equal(bridge.log.match(/topic permissions/g).length, 1);
    assert.equal((await publish(bridge, 'bob', 'k')).status, 204);

    // Two messages reach the back end without a confirm between them only if neither goes alone.
    const goTogether = async (user, patienceMs) => {
      let count = 0;
      const both = new Promise((resolve) => (arrive = () => ++count === 2 && resolve(true)));
      valve.shut();
      const answers = [publish(bridge, user, 'k'), publish(bridge, user, 'k')];
      const result = await within(both, 'both messages', patienceMs).catch(() => false);
      valve.open();
      assert.deepEqual((await Promise.all(answers)).map(({ status }) => status), [204, 204]);
      await both;
      return result;
    };
    assert.ok(await goTogether('bob', 3000));
    await until(() => goTogether('alice', 500), "alice's messages to go together again");
  },

  async 'a binding that a topic permission refuses'(t) {
    const bridge = await startBridge(t, feed('no.#'), { vhost: await restrictedVhost(t) });
    await bridge.logged(/feed f is down: .*topic permissions/);
    assert.doesNotMatch(bridge.log, /configure, write and read/);
  },

  async "the broker's OAuth 2 token"(t) {
    const key = makeKey('RS256', 'test');
    const pem = tempFile(t, key.publicKey.export({ type: 'spki', format: 'pem' }));
    const conf = `auth_backends.1 = internal\nauth_backends.2 = rabbit_auth_backend_oauth2\nauth_oauth2.resource_server_id = mq\nauth_oauth2.signing_keys.test = ${pem}\n`;
    const broker = await privateBroker(t, { plugins: ['auth_backend_oauth2'], conf });
    for (const exchange of ['ex', 's']) await broker.vhost.exchange(exchange);
    const scope = ['configure', 'read', 'write'].map((right) => `mq.${right}:*/*/*`);
    const token = (seconds) => makeToken({ sub: 'bridge', aud: 'mq', scope, exp: secondsFromNow(seconds) }, key);
    const start = (t, file, more = '') =>
      startBridge(t, `${authSection(t)}\nbroker "main" { url = "amqp://bridge@127.0.0.1:${broker.port}" password_file = "${file}" }\n${feed('#')}\n${more}`);

    /** Keeps a short token in a file, as a sidecar does, until stop() is called. */
    const renewing = (t) => {
      const file = tempFile(t, token(6));
      const timer = setInterval(() => {
        writeFileSync(`${file}.next`, token(6));
        renameSync(`${file}.next`, file);
      }, 500);
      const stop = () => clearInterval(timer);
      defer(t, stop);
      return { file, stop };
    };

    const expires = async (t) => {
      const { file, stop } = renewing(t);
      const bridge = await start(t, file);
      await until(async () => (await publish(bridge, 'alice', 'k')).status === 204);
      stop();
      await bridge.logged(/login refused: .*token .* has expired/);
      await until(async () => (await publish(bridge, 'alice', randomUUID())).status === 503);
      assert.doesNotMatch(bridge.log, /give the user|check the password|topic permissions/);
      await bridge.restart();
      assert.match(bridge.log, /login refused: .*token .* has expired/);

      writeFileSync(file, token(600));
      await bridge.logged(/feed f is up/);
    };

    const isRenewed = async (t) => {
      const bridge = await start(t, renewing(t).file, publicFeed('s', 'stream'));
      const readers = await Promise.all(['sse', 'websocket', 'long-poll'].map((transport) => subscribe(t, bridge, transport, { topic: 's' })));
      const onQueue = await subscribe(t, bridge, 'sse', { topic: 'f' });
      await Promise.all([...readers, onQueue].map((reader) => reader.ready()));
      const traffic = startTraffic(t, broker.vhost, 's');
      await until(async () => (await publish(bridge, 'alice', 'k')).status === 204);
      const from = bridge.log.length;

      for (const purpose of ['consuming', 'publishing']) await bridge.logged(new RegExp(`lost the connection .* for ${purpose}: .*expired`), from);
      await onQueue.next('gap');
      await until(async () => (await publish(bridge, 'alice', 'k')).status === 204);
      await traffic.finish(readers);
      for (const reader of readers) assert.deepEqual(traffic.check(reader), []);
      assert.doesNotMatch(bridge.log, /login refused/);
    };
    await Promise.all([t.test('expires, and the log says so', expires), t.test('is renewed under traffic, and a stream feed misses nothing', isRenewed)]);
  },
};

test('permissions', { concurrency: true }, async (t) => {
  await Promise.all(Object.entries(CASES).map(([name, body]) => t.test(name, { concurrency: true }, body)));
});
