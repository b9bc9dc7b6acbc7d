// What a newcomer gets wrong with a shaped feed is refused with its cause, and not met with silence.
import assert from 'node:assert/strict';
import test from 'node:test';
import { each, freshVhost, startBridge } from '../lib/index.js';
import { authSection, bearer, tokenFor } from '../lib/tokens.js';

test('mistakes in a subscription to a shaped feed', { concurrency: true }, async (t) => {
  const feed = (name, more) => `feed "${name}" { mode = "queue" ${more} allow { subscribe = "{sub}.#" } }`;
  const bridge = await startBridge(t, `${authSection(t)}
    ${feed('orders', 'key = {"body.user", "body.id"} fields = {"status", "total.amount", "lines.sku", "address", "notes.0.text"}')}
    ${feed('routed', 'key = {"body.user", "body.id|routing_key"}')}
    ${feed('whole', '')}`, { vhost: await freshVhost(t) });
  const ask = (resource) => bridge.request(resource, { headers: bearer(tokenFor('ann@example.com')) });

  await each(t, ['margin', 'message.status', 'total.tax', 'lines.cost'], async (_, path) => {
    for (const resource of ['/poll', '/history']) {
      const { status, json } = await ask(`${resource}?topic=orders/{sub}.*&where=data.${path}=1`);
      assert.equal(status, 400);
      assert.match(json.message, new RegExp(`only the fields that feed orders lists.* data.${path}$`));
    }
    assert.equal((await ask(`/poll?topic=orders/{sub}.*&topic=whole/{sub}.*&where=data.${path}=1`)).status, 200);
  });

  await each(t, ['status', 'total', 'total.amount', 'lines.sku', 'lines.0.sku', 'address.city', 'notes.text'], async (_, path) => {
    assert.equal((await ask(`/poll?topic=orders/{sub}.*&where=data.${path}=1`)).status, 200);
  });

  await each(t, ['{sub}', '{sub}.*.*', '{sub}.7.**.paid'], async (_, pattern) => {
    for (const resource of ['/poll', '/history']) {
      const { status, json } = await ask(`${resource}?topic=orders/{sub}.*&topic=orders/${pattern}`);
      assert.equal(status, 400);
      assert.match(json.message, /^every key of feed orders has 2 words, so nothing can match orders\/ann/);
    }
    for (const other of ['routed', 'whole']) assert.equal((await ask(`/poll?topic=${other}/${pattern}`)).status, 200);
  });

  await each(t, ['{sub}.7', '{sub}.**', '{sub}.*.**', '{sub}.**.7.**'], async (_, pattern) => {
    assert.equal((await ask(`/poll?topic=orders/${pattern}`)).status, 200);
  });

  await each(t, ['since=1h', 'recent=5', 'snapshot=1', 'latest=100', 'cursor=orders.1.1'], async (_, parameter) => {
    const { status, json } = await ask(`/history?topic=orders/{sub}.*&${parameter}`);
    assert.equal(status, 400);
    assert.match(json.message, new RegExp(`^${parameter.split('=')[0]} is for subscriptions.*limit and before`));
  });

  await t.test('a name with dots is written out', async () => {
    assert.match((await ask('/poll?topic=orders/ann@example.com.*')).json.message, /write \{sub\} in its place$/);
    assert.match((await ask('/poll?topic=orders/bob@example.com.*')).json.message, /add a grant/);
  });
});
