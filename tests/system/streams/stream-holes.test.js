// Offsets that a stream does not deliver: the broker's own bookkeeping, or messages that retention took.
// Slow: it runs rabbitmqctl.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { freshVhost, outline, publicFeed, startBridge, subscribe, until } from '../lib/index.js';
import { declareStream, readStream, streamOf, waitForHistory } from '../lib/streams.js';

const range = (from, to) => Array.from({ length: to - from + 1 }, (_, i) => from + i);

/**
 * Appends the numbers `from` to `to`, padded to `size`, as clients of the stream protocol do: a nameless
 * producer, and `readers` that store their offset after each message. It calls the stream's writer as
 * that plug-in does, so the broker needs no other listener.
 */
function writeNatively(vhost, batches) {
  const write = ({ queue, from, to, size = 8, readers = 0 }) => `(fun() ->
    {ok, Q} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"${vhost.name}">>, queue, <<"${queue}">>)),
    Writer = amqqueue:get_pid(Q),
    Flush = fun() -> osiris:read_tracking(Writer) end,
    lists:foreach(fun(N) ->
      Body = iolist_to_binary(string:pad(integer_to_list(N), ${size})),
      osiris:write(Writer, undefined, N, <<0, 16#53, 16#75, 16#b0, ${size}:32, Body/binary>>),
      Flush(),
      [begin osiris:write_tracking(Writer, integer_to_binary(R), {offset, N}), Flush() end || R <- lists:seq(1, ${readers})]
    end, lists:seq(${from}, ${to}))
  end)()`;
  return vhost.broker.ctl('eval', `${batches.map(write).join(',')}.`);
}

async function firstOffset(vhost, queue) {
  const channel = await vhost.channel();
  let offset;
  await channel.prefetch(1);
  const take = (record) => (offset ??= record.properties.headers['x-stream-offset']);
  const { consumerTag } = await channel.consume(queue, take, { arguments: { 'x-stream-offset': 'first' } });
  await until(() => offset !== undefined, 'a record', 2000).catch(() => {});
  await channel.cancel(consumerTag);
  return offset;
}

const numbers = (events) => outline(events).map((event) => (/^\d/.test(event) ? Number(event) : event));

test('holes', { concurrency: true }, async (t) => {
  const stored = t.test('offsets that other readers store cost no markers and no messages', async (t) => {
    const vhost = await freshVhost(t, 'm');
    const config = publicFeed('m', 'stream');
    const queue = streamOf('m');
    const bridge = await startBridge(t, config, { vhost });
    const live = await subscribe(t, bridge, 'ndjson', { topic: 'm' });
    await live.ready();
    // The large ones fill what a node holds while it asks about a hole.
    await writeNatively(vhost, [
      { queue, from: 1, to: 1000, readers: 2 },
      { queue, from: 1001, to: 1060, readers: 2, size: 200_000 },
    ]);
    await live.take(1060);
    assert.deepEqual(numbers(live.events), ['ready', ...range(1, 1060)]);

    const late = await subscribe(t, await startBridge(t, config, { vhost }), 'ndjson', { topic: 'm', recent: 2000 });
    await late.ready();
    assert.deepEqual(numbers(late.events), [...range(1, 1060), 'ready']);
    const records = await readStream(vhost, queue);
    assert.ok(records.at(-1).offset > 3000, 'the stream has holes');
    assert.ok(records.filter((record) => record.marker).length < 20);
  });

  const lost = t.test('a single message that retention takes from before a node is a gap', async (t) => {
    const vhost = await freshVhost(t);
    const queue = 's';
    await declareStream(vhost, queue, { 'x-stream-max-segment-size-bytes': 20_000, 'x-max-length-bytes': 100_000 });
    await writeNatively(vhost, [{ queue, from: 0, to: 0 }]);
    // Its connection must outlast the stop below, however slow rabbitmqctl is.
    const broker = `broker "main" { url = "${vhost.url}" heartbeat = "5m" }`;
    const bridge = await startBridge(t, `${broker}\nfeed "m" { mode = "stream" queue = "${queue}" public = true }`);
    await waitForHistory(bridge, 'm', 1);
    const reader = await subscribe(t, bridge, 'ndjson', { topic: 'm' });
    await reader.ready();

    // The node's consumer stalls in the first segment, which ends with 121. Each later message has
    // a segment to itself, and three of those stay.
    bridge.signal('SIGSTOP');
    await writeNatively(vhost, [
      { queue, from: 1, to: 120 },
      { queue, from: 121, to: 125, size: 30_000 },
    ]);
    await until(async () => (await firstOffset(vhost, queue)) === 123, 'retention');
    bridge.signal('SIGCONT');
    assert.deepEqual(numbers(await reader.through('gap')), [...range(1, 121), 'gap expired']);
  });
  await Promise.all([stored, lost]);
});
