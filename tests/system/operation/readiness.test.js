// A node whose first connection to the broker fails is not ready before its feeds have caught up.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { freshVhost, many, publicFeed, publishAndSettle, request, startBridge, startRelay, until, within } from '../lib/index.js';

test('/readyz waits for a feed that catches up after a failed connection', async (t) => {
  const vhost = await freshVhost(t, 'm');
  const config = publicFeed('m', 'stream');
  const first = await startBridge(t, config, { vhost });
  await publishAndSettle(t, vhost, first, 'm', many(100, () => ['k', 'x'.repeat(4000)]));

  const relay = await startRelay(t, null);
  const node = await startBridge(t, config, { vhost: { url: vhost.urlVia(relay.port) } });
  const status = async (path) => (await request(node.admin, path)).status;
  assert.equal(await status('/readyz'), 503);

  const inMidStream = relay.silenceAfter(100_000);
  relay.targetPort = vhost.broker.port;
  await within(inMidStream, 'the node to read the stream');
  assert.deepEqual([await status('/readyz'), await status('/readyz?feed=m')], [503, 503]);

  relay.cut();
  await until(async () => (await status('/readyz')) === 200, 'the node to be ready');
  assert.equal(await status('/readyz?feed=m'), 200);
});
