// Passwords, certificates, keys and secrets that change while the bridge runs, with no signal.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { mkdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import {
  addUser, freshVhost, isDown, makeCertificate, publicFeed, request, startBridge, startRelay, startTraffic, subscribe, tempDir, until,
} from '../lib/index.js';
import { AUDIENCE, ISSUER, SECRET, authSection, bearer, makeKey, makeToken, tempFile, tokenFor } from '../lib/tokens.js';

const PRIVATE = 'feed "p" { mode = "queue" allow { subscribe = "#" publish = "#" } }';
const status = async (target, resource, token) => (await request(target, resource, { headers: token && bearer(token) })).status;
const poll = (target, token) => status(target, '/poll?topic=p&wait=0', token);

/** A folder as Kubernetes mounts a secret: each file is a link through `..data`, which swap() replaces. */
function mountSecret(t, files) {
  const dir = tempDir(t);
  const swap = (contents) => {
    const version = `..${randomUUID()}`;
    mkdirSync(path.join(dir, version));
    for (const [name, text] of Object.entries(contents)) writeFileSync(path.join(dir, version, name), text);
    symlinkSync(version, path.join(dir, '..next'));
    renameSync(path.join(dir, '..next'), path.join(dir, '..data'));
  };
  swap(files);
  for (const name of Object.keys(files)) symlinkSync(`..data/${name}`, path.join(dir, name));
  return { dir, swap };
}

/** A user of the vhost, behind a relay: {section, file, relay, setPassword()}. */
async function brokerUser(t, vhost, inFile) {
  const { name } = await addUser(t, vhost, { password: 'first-password' });
  const setPassword = (password) => vhost.broker.api('PUT', `/users/${name}`, { password, tags: '' });
  const relay = await startRelay(t, vhost.broker.port);
  const file = tempFile(t, `${inFile}\n`);
  return { section: `broker "main" { url = "${vhost.urlVia(relay.port, name)}" password_file = "${file}" }\n`, file, relay, setPassword };
}

const CASES = {
  async 'a new password serves new connections, and leaves working ones alone'(t) {
    const vhost = await freshVhost(t, 's', 'q');
    const { section, file, relay, setPassword } = await brokerUser(t, vhost, 'first-password');
    const bridge = await startBridge(t, [section, authSection(t), publicFeed('s', 'stream'), publicFeed('q', 'queue'), PRIVATE].join('\n'));
    const readers = await Promise.all(['sse', 'websocket', 'long-poll'].map((transport) => subscribe(t, bridge, transport, { topic: 's' })));
    const onQueue = await subscribe(t, bridge, 'sse', { topic: 'q' });
    await Promise.all([...readers, onQueue].map((reader) => reader.ready()));
    const traffic = startTraffic(t, vhost, 's');
    await traffic.flowing(readers);

    await setPassword('second-password');
    writeFileSync(file, 'second-password\n');
    assert.equal((await bridge.request('/publish?topic=p/k', { body: '1', headers: bearer(tokenFor('alice')) })).status, 204);
    assert.ok(await bridge.reload());
    await vhost.publish('q', 'k', 1);
    assert.equal((await onQueue.next()).data, 1);
    assert.doesNotMatch(bridge.log, /lost the connection/);

    const reconnect = async () => {
      relay.cut();
      await readers[0].next(isDown);
      await traffic.flowing(readers);
    };
    await setPassword('third-password');
    writeFileSync(file, 'third-password\n');
    await reconnect();
    writeFileSync(file, '');
    await reconnect();
    assert.match(bridge.log, /password_file: .* is empty; the last password stays in use/);

    await traffic.finish(readers);
    for (const reader of readers) assert.deepEqual(traffic.check(reader), []);
    assert.doesNotMatch(bridge.log, /login refused|-password/);
  },

  async '/readyz fails until each broker has accepted a login, and not in a later outage'(t) {
    const vhost = await freshVhost(t);
    const { section, file, relay } = await brokerUser(t, vhost, 'wrong-password');
    const config = `${section}broker "good" { url = "${vhost.url}" }\nbroker "unused" { url = "${vhost.url}" }
      feed "a" { mode = "queue" broker = "main" }\nfeed "b" { mode = "work" broker = "good" }\n`;
    const bridge = await startBridge(t, config);
    assert.deepEqual([await status(bridge.admin, '/healthz'), await status(bridge.admin, '/readyz')], [200, 503]);
    assert.match((await request(bridge.admin, '/readyz')).text, /no login yet/);

    writeFileSync(file, 'first-password\n');
    await until(async () => (await status(bridge.admin, '/readyz?feed=a')) === 200);
    await until(async () => (await status(bridge.admin, '/readyz')) === 200);

    relay.targetPort = null;
    relay.cut();
    await until(async () => (await status(bridge.admin, '/readyz?feed=a')) === 503);
    assert.equal(await status(bridge.admin, '/readyz'), 200);
    assert.ok(await bridge.reload(`${config}broker "late" { url = "${vhost.urlVia(relay.port)}" }\nfeed "c" { mode = "queue" broker = "late" }`));
    await until(async () => (await status(bridge.admin, '/readyz')) === 200);
  },

  async 'a certificate, key set, secret and admin token that are swapped by a link'(t) {
    const generation = (secret) => {
      const [certificate, key] = [makeCertificate(t), makeKey('ES256')];
      const files = { cert: certificate.ca, key: readFileSync(certificate.keyFile), jwks: JSON.stringify({ keys: [key.jwk] }), secret, admin: randomUUID() };
      return { files, ca: certificate.ca, tokens: [makeToken({ sub: 'a' }, key), makeToken({ sub: 'a' }, { key: secret })] };
    };
    const [old, next] = [generation(SECRET), generation(`another ${SECRET}`)];
    const { dir, swap } = mountSecret(t, old.files);
    const config = `admin_token_file = "${dir}/admin"\ntls { cert_file = "${dir}/cert" key_file = "${dir}/key" }
      auth { secret_file = "${dir}/secret" jwks = "${dir}/jwks" issuer = "${ISSUER}" audience = "${AUDIENCE}" }\n${PRIVATE}\n${publicFeed('q', 'queue')}`;
    const vhost = await freshVhost(t, 'q');
    const bridge = await startBridge(t, config, { vhost, ca: old.ca });
    const kept = await subscribe(t, bridge, 'sse', { topic: 'q' });
    await kept.ready();
    const withOldKeys = await Promise.all(old.tokens.map((token) => subscribe(t, bridge, 'sse', { topic: 'p' }, { token })));

    // An edit of the configuration still waits for a reload.
    bridge.configure('not a configuration');
    swap(next.files);
    for (const name of ['admin token', 'secret', 'key set', 'certificate']) await bridge.logged(new RegExp(`the new ${name} in \\S+ is in use`));
    const renewed = { url: bridge.url, ca: next.ca };
    assert.deepEqual(await Promise.all([...next.tokens, ...old.tokens].map((token) => poll(renewed, token))), [200, 200, 401, 401]);
    assert.deepEqual(await Promise.all([next, old].map(({ files }) => status(bridge.admin, '/api/feeds', files.admin))), [200, 401]);
    for (const reader of withOldKeys) assert.equal((await reader.next('closed')).error, 'forbidden');
    await vhost.publish('q', 'k', 1);
    assert.equal((await kept.next()).data, 1);

    const from = bridge.log.length;
    swap(old.files);
    await bridge.logged(/the new certificate/, from);
    await until(async () => (await poll(bridge, old.tokens[1])) === 200);
  },

  async 'half-written files change nothing, and do not hold up the others'(t) {
    const [certificate, other, key] = [makeCertificate(t), makeCertificate(t), makeKey('ES256')];
    const keySet = JSON.stringify({ keys: [key.jwk] });
    const [jwks, secret, admin] = [keySet, SECRET, 'old-admin'].map((text) => tempFile(t, text));
    const config = `admin_token_file = "${admin}"\ntls { cert_file = "${certificate.certFile}" key_file = "${certificate.keyFile}" }
      auth { secret_file = "${secret}" jwks = "${jwks}" issuer = "${ISSUER}" audience = "${AUDIENCE}" }\n${PRIVATE}`;
    const bridge = await startBridge(t, config, { vhost: await freshVhost(t), ca: certificate.ca });

    writeFileSync(jwks, keySet.slice(0, 50));
    writeFileSync(secret, 'too sho');
    writeFileSync(admin, '');
    writeFileSync(certificate.certFile, certificate.ca + other.ca.slice(0, 200));
    for (const name of ['admin token', 'secret', 'key set', 'certificate']) await bridge.logged(new RegExp(`the changed ${name} in \\S+ cannot be used`));
    writeFileSync(certificate.certFile, other.ca);
    await bridge.logged(/the changed certificate .* its unencrypted key/);
    assert.deepEqual([await poll(bridge, makeToken({ sub: 'a' }, key)), await poll(bridge, tokenFor('a'))], [200, 200]);
    assert.equal(await status(bridge.admin, '/api/feeds', 'old-admin'), 200);

    writeFileSync(certificate.keyFile, readFileSync(other.keyFile));
    await bridge.logged(/the new certificate/);
    assert.equal(await poll({ url: bridge.url, ca: other.ca }, tokenFor('a')), 200);
    assert.equal(bridge.log.match(/the changed secret/g).length, 1);
    assert.doesNotMatch(bridge.log, /too sho|old-admin/);
  },
};

test('rotation', { concurrency: true }, async (t) => {
  await Promise.all(Object.entries(CASES).map(([name, body]) => t.test(name, body)));
});
