// A user who loses access while a request waits does not get its reply, on any transport.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { openSession } from '../lib/bayeux.js';
import { each, freshVhost, openSocket, query, request, startBridge, until } from '../lib/index.js';
import { openEventBus } from '../lib/sockjs.js';
import { connectStomp } from '../lib/stomp.js';
import { authSection, bearer, makeToken, secondsFromNow, tempFile, tokenFor } from '../lib/tokens.js';

const REPLY = 'the secret';

/** Each makes a request, and gives a function that waits for the reply's text or the refusal's code. */
const REQUESTERS = {
  async 'POST /request'(t, node, token) {
    const answer = node.request('/request?topic=ask/k', { body: '0', headers: bearer(token) });
    return () => answer.then(({ status, text }) => (status === 200 ? text : JSON.parse(text).error));
  },
  async '/ws'(t, node, token) {
    const socket = await openSocket(t, node, '/ws', { headers: bearer(token) });
    const answer = socket.ask({ op: 'request', id: 'r', topic: 'ask/k', data: 0 });
    return () => answer.then(({ data, error }) => data ?? error);
  },
  async STOMP(t, node, token) {
    const { client, errors } = await connectStomp(t, node, { connectHeaders: { passcode: token } });
    let reply;
    client.onUnhandledMessage = ({ body }) => (reply = body);
    client.publish({ destination: '/exchange/ask/k', body: '0', headers: { 'reply-to': '/temp-queue/r' } });
    return () => until(() => reply ?? errors.items[0]?.headers.error);
  },
  async Bayeux(t, node, token) {
    const peer = await openSession(t, node, 'long-polling', { ext: { token } });
    await peer.must({ channel: '/service/ask/k', data: 0 });
    return () => until(async () => {
      await peer.connect();
      return peer.events[0]?.data ?? peer.replies[0]?.ext.error;
    });
  },
  async 'Vert.x'(t, node, token) {
    const bus = await openEventBus(t, node, 'websocket', { headers: bearer(token) });
    bus.send({ type: 'send', address: 'ask.k', replyAddress: 'r', body: 0 });
    return () => bus.next().then(({ error, body }) => error ?? body);
  },
};

const configFor = (t, { grant = '#', auth = authSection(t, 'revocations = "revoked"') } = {}) => `
  admin_token_file = "${tempFile(t, 'admin')}"
  ${auth}
  feed "ask" { mode = "queue" exchange = "ask" bind = "none" allow { subscribe = "#" publish = "${grant}" } }
  feed "revoked" { mode = "stream" last_value = true }`;

async function setUp(t, vhost, waiting) {
  const node = await startBridge(t, configFor(t), { vhost });
  const admin = (method, parameters = {}) => request(node.admin, `/api/revocations?${query(parameters)}`, { method, headers: bearer('admin') });
  return {
    node,
    async ask(token, names = Object.keys(REQUESTERS)) {
      const outcomes = await Promise.all(names.map(async (name) => ({ name, outcome: await REQUESTERS[name](t, node, token) })));
      await until(() => waiting.length === names.length, 'the requests');
      return outcomes;
    },
    answer: () => waiting.splice(0).forEach((reply) => reply(REPLY, { contentType: 'text/plain' })),
    async revoke(user, more) {
      await admin('POST', { user, ...more });
      await until(async () => (await admin('GET')).text.includes(`"${user}"`), 'the revocation');
    },
    expired: (token) => until(async () => (await node.request('/poll?topic=ask&wait=0', { headers: bearer(token) })).status === 401, 'the expiry'),
  };
}

const assertAll = (t, outcomes, expected) => each(t, outcomes, async (_, { outcome }) => assert.equal(await outcome(), expected));

test('a reply that comes late', async (t) => {
  const vhost = await freshVhost(t, 'ask');
  const waiting = [];
  await vhost.backEnd('ask', 'k', (_, reply) => waiting.push(reply));
  const { node, ask, answer, revoke, expired } = await setUp(t, vhost, waiting);
  const check = (name, { token, names, expected = 'forbidden' }, meanwhile) =>
    t.test(name, async (t) => {
      const outcomes = await ask(token, names);
      await meanwhile(token);
      answer();
      await assertAll(t, outcomes, expected);
    });
  const shortLived = (sub) => makeToken({ sub, exp: secondsFromNow(4) });

  await check("arrives after another user's revocation and its own token's expiry", { token: shortLived('ann'), expected: REPLY }, async (token) => {
    await revoke('other');
    await expired(token);
  });
  await check('is withheld after a revocation', { token: tokenFor('bob') }, () => revoke('bob'));
  await check('is withheld after an expiry and then a revocation', { token: shortLived('cy') }, async (token) => {
    await expired(token);
    await revoke('cy');
  });
  await check('is withheld after issued_before', { token: makeToken({ sub: 'di', iat: secondsFromNow(-60) }) }, () => revoke('di', { issued_before: 'now' }));
  await check('is withheld if it was waiting for the next connect', { token: tokenFor('hal'), names: ['Bayeux'] }, () => {
    answer();
    return revoke('hal');
  });

  // The other transports disconnect such a user.
  const undated = { token: makeToken({ sub: 'ed', iat: undefined }), names: ['POST /request'] };
  await check('is withheld after issued_before, from a token without iat', undated, () => revoke('ed', { issued_before: 'now' }));
  await check('arrives if that user asks again', { ...undated, expected: REPLY }, () => {});

  await check('is withheld after a reload takes the grant', { token: tokenFor('flo') }, async () => assert.ok(await node.reload(configFor(t, { grant: 'other' }))));
  assert.ok(await node.reload(configFor(t)));
  const auth = `auth { secret = "${'x'.repeat(40)}" revocations = "revoked" }`;
  await check("is withheld after the token's key is withdrawn", { token: tokenFor('gus') }, async () => assert.ok(await node.reload(configFor(t, { auth }))));
});
