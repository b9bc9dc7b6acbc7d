// The configurations of docs/proxies.md, on the real proxies.
// Slow: two nodes are drained and restarted in turn.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import {
  TRANSPORTS, assertRoundTrip, documented, freshVhost, publicFeed, refusal, request, startBridge, startProxy, startTraffic,
  subscribeAll, until,
} from './lib/index.js';

const BARE_NGINX = `server {
  listen 443 ssl;
  ssl_certificate /etc/ssl/example.com/cert.pem;
  ssl_certificate_key /etc/ssl/example.com/key.pem;
  location / { proxy_pass http://127.0.0.1:8080; }
}`;

// No heartbeat comes to push a held-back event through a buffer.
const CONFIG = `${documented('conf')}heartbeat = "5m"\n${publicFeed('m', 'stream')}`;

describe('proxies', { concurrency: 3 }, () => {
  test('two nodes behind HAProxy, restarted in turn under traffic', async (t) => {
    const vhost = await freshVhost(t, 'm');
    const nodes = await Promise.all([1, 2].map(() => startBridge(t, `${CONFIG}drain_time = "1s"`, { vhost })));
    const proxy = await startProxy(t, 'haproxy', nodes);
    const open = () => subscribeAll(t, proxy, { topic: 'm' }, { reconnect: true });
    const readers = [...(await open()), ...(await open())];
    const traffic = startTraffic(t, vhost, 'm');
    await traffic.flowing(readers);

    for (const [node, end] of [[nodes[0], 'stop'], [nodes[1], 'stop'], [nodes[0], 'kill']]) {
      await node[end]();
      await traffic.flowing(readers);
      await node.start();
      await until(async () => {
        const { text } = await request(node.admin, '/metrics');
        return /^harecast_clients\{.*\} [1-9]/m.test(text);
      }, 'HAProxy to use the node again');
    }
    await traffic.finish(readers);
    for (const reader of readers) {
      assert.deepEqual(traffic.check(reader), []);
      if (['sse', 'websocket'].includes(reader.transport)) assert.ok(reader.connections > 1, 'it had to move');
    }
  });

  for (const name of ['nginx', 'apache', 'haproxy']) {
    test(`${name} carries every transport, and keeps the site's origin apart from others`, async (t) => {
      const vhost = await freshVhost(t, 'm');
      const proxy = await startProxy(t, name, [await startBridge(t, CONFIG, { vhost })]);
      await assertRoundTrip(t, vhost, proxy, { headers: { origin: new URL(proxy.url).origin } });
      const foreign = await refusal(t, proxy, 'websocket', { topic: 'm' }, { headers: { origin: 'https://other.example' } });
      assert.equal(foreign.error, 'forbidden_origin', foreign.message);
    });
  }

  test('nginx with its default buffering and HTTP/1.0 passes events at once', async (t) => {
    const vhost = await freshVhost(t, 'm');
    const proxy = await startProxy(t, 'nginx', [await startBridge(t, CONFIG, { vhost })], BARE_NGINX);
    await assertRoundTrip(t, vhost, proxy, { transports: TRANSPORTS.filter((name) => !['websocket', 'iframe'].includes(name)) });
    const { message } = await refusal(t, proxy, 'websocket', { topic: 'm' });
    assert.match(message, /upgrade/i);
  });
});
