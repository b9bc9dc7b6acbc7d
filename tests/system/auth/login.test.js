// Where identities come from: a provider's key set, an application's check_url, `harecast token`.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { test } from 'node:test';
import {
  TRANSPORTS, each, freshVhost, makeCertificate, openSocket, openTcp, query, refusal, runHarecast, startBridge, subscribe, until,
} from '../lib/index.js';
import { AUDIENCE, ISSUER, SECRET, authSection, bearer, makeKey, makeToken, secondsFromNow, startSite, tempFile } from '../lib/tokens.js';

const FEEDS = `
  feed "o" {
    mode = "queue" exchange = "ex" bind = "#"
    allow { subscribe = "user.{sub}.#" }
    allow { claim = "realm_access.roles" value = "ops" subscribe = "ops.#" }
    allow { claim = "roles" value = "Orders.Read" subscribe = {"ops.#", "group.{groups}"} }
  }
  feed "news" { mode = "queue" exchange = "ex" bind = "news.#" public = true }`;

const provider = (jwks) => `auth { jwks = "${jwks}" issuer = "${ISSUER}" audience = "${AUDIENCE}" } ${FEEDS}`;
const keySet = (...keys) => ({ keys: keys.map((key) => key.jwk) });
const poll = (bridge, headers, topic = 'o/user.{sub}') => bridge.request(`/poll?${query({ topic })}`, { headers });
const statusFor = async (bridge, key) => (await poll(bridge, bearer(makeToken({ sub: 'alice' }, key)))).status;

// Made first, since that stalls this process, which also plays the sites that the bridge waits for.
const [keycloak, entra] = [makeKey('RS256'), makeKey('RS256')];
const others = ['ES256', 'ES384', 'ES512', 'PS256'].map((alg) => makeKey(alg));
let certificate, unrelated;

const cases = {
  async 'tokens as Keycloak and Entra ID issue them'(t, vhost) {
    const keys = [
      { ...keycloak.jwk, kid: 'for encryption', use: 'enc', alg: 'RSA-OAEP' },
      { ...keycloak.jwk, x5c: ['MIIC'], x5t: 'x' },
      { ...entra.jwk, alg: undefined, x5t: entra.kid, issuer: ISSUER },
      ...others.map((key) => key.jwk),
    ];
    const file = tempFile(t, `\uFEFF${JSON.stringify({ keys }, null, 2).replaceAll('\n', '\r\n')}\r\n`);
    const bridge = await startBridge(t, provider(file), { vhost });
    const groups = Array.from({ length: 115 }, () => randomUUID());
    const common = { sub: randomUUID(), iat: secondsFromNow(0), name: 'Zoë Example' };
    const tokens = [
      ['ops.#', makeToken({ ...common, aud: ['account', AUDIENCE], typ: 'Bearer', scope: 'openid email', realm_access: { roles: [...groups, 'ops'] } }, keycloak)],
      [`group.${groups.at(-1)}`, makeToken({ ...common, nbf: secondsFromNow(-300), groups, roles: ['Orders.Read'], ver: '2.0' }, { ...entra, header: { x5t: entra.kid } })],
    ];
    for (const [pattern, token] of tokens) {
      assert.ok(token.length > 6144);
      for (const transport of TRANSPORTS) await (await subscribe(t, bridge, transport, { topic: `o/${pattern}` }, { token })).ready();
      assert.equal((await poll(bridge, bearer(token), 'o')).status, 403);
    }
    for (const key of others) assert.equal(await statusFor(bridge, key), 200, key.alg);
    assert.equal(await statusFor(bridge, { ...others[0], kid: undefined }), 200);
  },

  async 'a token may end in a line end, as one from a file or a command does'(t, vhost) {
    const bridge = await startBridge(t, `${authSection(t)} ${FEEDS}`, { vhost });
    const socket = await openSocket(t, bridge);
    for (const end of ['\n', '\r\n', ' ']) {
      const token = makeToken({ sub: 'alice' }) + end;
      assert.equal((await socket.ask({ op: 'auth', id: 'a', token })).ok, true);
      assert.equal((await bridge.request(`/poll?${query({ topic: 'o/user.alice', access_token: token })}`)).status, 200);
    }
  },

  async 'keys rotate at an https URL'(t, vhost) {
    const [old, fresh] = [makeKey('ES256'), makeKey('ES256')];
    let body = keySet(old);
    const site = await startSite(t, () => ({ body }), certificate);
    const bridge = await startBridge(t, `workers = 1\n${provider(site.url)}`, { vhost, env: { SSL_CERT_FILE: certificate.certFile } });
    const open = (transport, key) => subscribe(t, bridge, transport, { topic: 'o/user.{sub}' }, { token: makeToken({ sub: 'rotating' }, key) });
    const early = await open('sse', old);

    body = keySet(fresh);
    const [fetched, since] = [site.requests.length, Date.now()];
    const socket = await openSocket(t, bridge);
    socket.send({ op: 'auth', id: 'a', token: makeToken({ sub: 'rotating' }, fresh) });
    socket.send({ op: 'subscribe', id: 's', topic: 'o/user.{sub}' });
    const guesses = Array.from({ length: 20 }, () => statusFor(bridge, { ...fresh, kid: randomUUID() }));
    const late = await Promise.all(TRANSPORTS.map((transport) => open(transport, fresh)));
    assert.deepEqual(new Set(await Promise.all(guesses)), new Set([401]));
    assert.ok(site.requests.length - fetched <= 1 + (Date.now() - since) / 3000, 'unknown keys cause few fetches');
    assert.deepEqual((await socket.next('s')).events, [{ type: 'ready' }]);

    assert.equal((await early.next('closed')).error, 'forbidden');
    await vhost.publish('ex', 'user.rotating', 'hello');
    for (const reader of late) assert.equal((await reader.message()).data, 'hello');
  },

  async 'known keys outlast their provider, and a withdrawn one goes unasked'(t, vhost) {
    const [first, second] = [makeKey('ES256'), makeKey('ES256')];
    const serve = (key) => ({ body: keySet(key), headers: { 'cache-control': 'public, max-age=1' } });
    let answer = serve(first);
    const site = await startSite(t, () => answer);
    const bridge = await startBridge(t, `workers = 1\n${provider(site.url)}`, { vhost });
    const reader = await subscribe(t, bridge, 'sse', { topic: 'o/user.x' }, { token: makeToken({ sub: 'x' }, first) });
    answer = { status: 500 };
    await bridge.logged(/no keys from the jwks URL: the status is 500/);
    assert.deepEqual([await statusFor(bridge, first), await statusFor(bridge, second)], [200, 503]);
    answer = serve(second);
    assert.equal((await reader.next('closed')).error, 'forbidden');
    assert.equal(await statusFor(bridge, second), 200);
  },

  async 'a key set behind an untrusted certificate is not used'(t, vhost) {
    const key = makeKey('ES256');
    const site = await startSite(t, () => ({ body: keySet(key) }), certificate);
    const bridge = await startBridge(t, provider(site.url), { vhost, env: { SSL_CERT_FILE: unrelated.certFile } });
    assert.equal(await statusFor(bridge, key), 503);
    await bridge.logged(/no keys from the jwks URL: .*certificate/);
  },

  async 'check_url gives the identity, until it stops'(t, vhost) {
    const sessions = new Map([...TRANSPORTS.map((name) => [`sid=${name}`, name]), ['Bearer opaque', 7]]);
    const site = await startSite(t, ({ headers }) => {
      const sub = sessions.get(headers.cookie ?? headers.authorization);
      return sub ? { body: { sub }, headers: { 'cache-control': 'max-age=1' } } : { status: 401 };
    });
    const bridge = await startBridge(t, `${authSection(t, `check_url = "${site.url}"`)} ${FEEDS}`, { vhost });
    const topic = 'o/user.{sub}';
    assert.equal((await poll(bridge, {})).status, 401);
    assert.equal((await poll(bridge, { cookie: 'sid=sse' }, 'news')).status, 200);
    assert.equal((await poll(bridge, bearer(makeToken({ sub: 'x' })))).status, 200);
    const ambient = { headers: { cookie: 'sid=jsonp', authorization: 'Basic eDp5' } };
    assert.equal((await refusal(t, bridge, 'jsonp', { topic }, ambient)).error, 'unauthorized');
    const socket = await openSocket(t, bridge);
    assert.equal((await socket.ask({ op: 'auth', id: 'a', token: 'x\r\nCookie: sid=sse' })).error, 'unauthorized');
    assert.equal(site.requests.length, 0, 'none of these is a reason to ask');

    assert.equal((await socket.ask({ op: 'auth', id: 'a', token: 'opaque' })).ok, true);
    assert.equal((await poll(bridge, bearer('opaque'), 'o/user.7')).status, 200);
    assert.equal((await poll(bridge, { cookie: 'sid=unknown' })).status, 401);
    await each(t, TRANSPORTS.filter((name) => name !== 'jsonp'), async (t, transport) => {
      const cookie = `sid=${transport}`;
      const reader = await subscribe(t, bridge, transport, { topic }, { headers: { cookie } });
      await until(() => site.requests.filter(({ headers }) => headers.cookie === cookie).length > 1);
      await vhost.publish('ex', `user.${transport}`, 'logged in');
      assert.equal((await reader.message()).data, 'logged in');
      sessions.delete(cookie);
      const { error } = await reader.next('closed').catch((refused) => refused); // a poll may come too late
      assert.match(error, /^(forbidden|unauthorized)$/);
    });
  },

  async 'an outage of check_url ends a subscription, which resumes on the same socket'(t, vhost) {
    const good = { body: { sub: 'patient' }, headers: { 'cache-control': 'max-age=1' } };
    let answer = good;
    const site = await startSite(t, () => answer);
    const bridge = await startBridge(t, `auth { check_url = "${site.url}" } ${FEEDS}`, { vhost });
    const socket = await openSocket(t, bridge, '/ws', { headers: { cookie: 's=1' } });
    const open = (cursor) => socket.ask({ op: 'subscribe', id: 's', topic: 'o/user.{sub}', cursor });
    await open();
    answer = { status: 502 };
    const { events, cursor } = await socket.next('s');
    assert.deepEqual(events.map(({ type, error }) => [type, error]), [['closed', 'unavailable']]);
    await vhost.publish('ex', 'user.patient', 'meanwhile');
    answer = good;
    await until(async () => !(await socket.ask({ op: 'subscribe', id: 'probe', topic: 'o/user.{sub}.probe' })).error);
    const resumed = [...(await open(cursor)).events];
    while (!resumed.some(({ data }) => data === 'meanwhile')) resumed.push(...(await socket.next('s')).events);
  },

  async 'check_url fails closed, and holds up nobody else'(t, vhost) {
    const answers = {
      good: [200, { body: { sub: 'a' } }],
      redirect: [401, { status: 302, headers: { location: '/' } }],
      anonymous: [401, { body: {} }],
      expired: [401, { body: { sub: 'a', exp: 1 } }],
      broken: [503, { status: 500, body: { sub: 'a' } }],
      page: [503, { body: '<html>' }],
      huge: [503, { body: { sub: 'a', more: 'x'.repeat(70000) } }],
    };
    const site = await startSite(t, ({ headers }) => answers[headers.cookie.slice(2)]?.[1] ?? new Promise(() => {}));
    const bridge = await startBridge(t, `workers = 1\nauth { check_url = "${site.url}" } ${FEEDS}`, { vhost });
    await Promise.all(Array.from({ length: 10 }, () => poll(bridge, { cookie: 's=good' })));
    assert.equal(site.requests.length, 1, 'one answer serves them all');
    for (const [name, [status]] of Object.entries(answers)) {
      assert.equal((await poll(bridge, { cookie: `s=${name}` })).status, status, name);
    }

    const leaver = await openTcp(t, bridge.port);
    leaver.write('GET /events?topic=o HTTP/1.1\r\nHost: x\r\nCookie: s=leaves\r\n\r\n');
    await until(() => site.requests.some(({ headers }) => headers.cookie === 's=leaves'));
    leaver.destroy();
    let settled = 0;
    const stuck = Array.from({ length: 40 }, (_, n) => poll(bridge, { cookie: `s=silent${n}` }).finally(() => settled++));
    await until(() => site.requests.length >= Object.keys(answers).length + 32);
    assert.equal((await poll(bridge, {}, 'news')).status, 200);
    assert.equal(settled, 0);
    for (const answer of await Promise.all(stuck)) assert.equal(answer.status, 503);

    // Stopping does not wait for an answer either.
    poll(bridge, { cookie: 's=last' }).catch(() => {});
    await until(() => site.requests.some(({ headers }) => headers.cookie === 's=last'));
  },

  async 'harecast token mints what the bridge accepts'(t, vhost) {
    const bridge = await startBridge(t, `${authSection(t)} ${FEEDS}`, { vhost });
    const mint = async (...args) => (await runHarecast(['token', '--sub', 'alice', ...args])).output.trim();
    const token = await mint('-c', bridge.file, '--ttl', '90m', '--subscribe', 'o/x.**', '--claim', 'roles=a', '--claim', 'roles=Orders.Read');
    const claims = JSON.parse(Buffer.from(token.split('.')[1], 'base64url'));
    assert.equal(claims.exp - claims.iat, 5400);
    for (const [topic, status] of [['o/user.alice', 200], ['o/x.y', 200], ['o/ops.z', 200], ['o/y', 403]]) {
      assert.equal((await poll(bridge, bearer(token), topic)).status, status, topic);
    }
    const plain = await mint('--secret-file', tempFile(t, `\uFEFF${SECRET}\r\n`), '--claim', `iss=${ISSUER}`, '--claim', `aud=${AUDIENCE}`);
    assert.equal((await poll(bridge, bearer(plain))).status, 200);
    assert.match(await mint(), /-c FILE or --secret-file/);
    assert.match(await mint('-c', bridge.file, '--ttl', '5'), /--ttl: "5" is not a duration/);
  },

  async 'unsafe auth settings are refused'(t) {
    const named = 'issuer = "i" audience = "a"';
    for (const [settings, cause] of [
      [`secret_file = "${tempFile(t, 'short')}"`, /has 5 bytes/],
      ['jwks = "https://127.0.0.1/keys"', /issuer/],
      [`jwks = "http://login.example.com/keys" ${named}`, /https/],
      [`jwks = "${tempFile(t, '{"keys":[]}')}" ${named}`, /no signing key/],
    ]) {
      const { code, output } = await runHarecast(['-c', tempFile(t, `auth { ${settings} } ${FEEDS}`), '--check']);
      assert.equal(code, 1);
      assert.match(output, cause);
    }
  },
};

test('login', { concurrency: true }, async (t) => {
  [certificate, unrelated] = [makeCertificate(t), makeCertificate(t)];
  const vhost = await freshVhost(t, 'ex');
  await each(t, Object.keys(cases), (t, name) => cases[name](t, vhost));
});
