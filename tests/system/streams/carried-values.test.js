// Last values that were carried forward, read by a node that starts after the stream has rolled over.
// Slow: it rolls streams over.
import assert from 'node:assert/strict';
import test from 'node:test';
import { freshVhost, outline, publicFeed, startBridge, wholeSnapshot } from '../lib/index.js';
import { readStream, rollUntilCarried, streamOf } from '../lib/streams.js';

const feed = (more) => publicFeed('m', 'stream', `last_value = true history_size = "256k" ${more}`);

/** Publishes the messages, and then others until the stream has only copies of them. */
async function carry(t, config, messages) {
  const vhost = await freshVhost(t, 'm');
  const bridge = await startBridge(t, config, { vhost });
  await vhost.publishAll('m', messages);
  await rollUntilCarried(t, vhost, bridge, 'm');
  return { vhost, bridge };
}

const CASES = {
  // The strict broker's max_message_size is 512 KiB, so the last of these is the largest it takes.
  async 'values of any size that the broker took'(t) {
    const bodies = [10, 100_000, 450_000, 524_288].map((size) => 'v'.repeat(size));
    const config = feed('last_value_size = "1400k"');
    const { vhost, bridge } = await carry(t, config, bodies.map((body, n) => [`k.${n}`, body]));
    const sizes = (await readStream(vhost, streamOf('m'))).map(({ content }) => content.length);
    assert.ok(Math.max(...sizes) < 33 * 1024, `a record of ${Math.max(...sizes)} bytes`);
    assert.doesNotMatch(bridge.log, /cannot publish/);

    await bridge.restart();
    assert.deepEqual(outline(await wholeSnapshot(t, bridge, { topic: 'm/k.*' })), bodies);
    await bridge.restart(`max_message = "200k"\nmax_publish = "100k"\n${config}`);
    assert.deepEqual((await wholeSnapshot(t, bridge, { topic: 'm/k.*' })).map(({ error }) => error), [undefined, undefined, 'too_large', 'too_large']);
  },

  async 'headers, properties and keys that the feed did not yet use'(t) {
    const regionOf = (n) => (n % 2 ? 'eu' : 'us');
    const messages = Array.from({ length: 6 }, (_, n) => [`k.${n}`, n, { appId: 'shop', headers: { region: regionOf(n), secret: 1 } }]);
    const { bridge } = await carry(t, feed(''), messages);

    await bridge.restart(feed('headers = {"region"} properties = {"app_id"}'));
    assert.deepEqual(
      await wholeSnapshot(t, bridge, { topic: 'm/k.*', where: 'region:eu' }),
      [1, 3, 5].map((n) => ({ topic: `m/k.${n}`, data: n, headers: { region: 'eu' }, properties: { app_id: 'shop' }, snapshot: true })),
    );
    await bridge.restart(feed('key_headers = {"region"}'));
    assert.deepEqual(outline(await wholeSnapshot(t, bridge, { topic: ['m/eu', 'm/us'] })), [4, 5]);
  },
};

test('carried values', { concurrency: true }, async (t) => {
  await Promise.all(Object.entries(CASES).map(([name, body]) => t.test(name, { concurrency: true }, body)));
});
