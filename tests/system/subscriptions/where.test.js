// Conditions on data: what they mean, and that they are the same on every transport.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import {
  TRANSPORTS, each, freshVhost, many, openSocket, outline, publicFeed, publishAndSettle, query, refusal, startBridge,
  subscribe, subscribeAll, until,
} from '../lib/index.js';
import { connectStomp } from '../lib/stomp.js';

async function setUp(t, more, mode = 'queue') {
  const vhost = await freshVhost(t, 'm');
  const bridge = await startBridge(t, publicFeed('m', mode, more), { vhost });
  return { bridge, publish: (messages) => publishAndSettle(t, vhost, bridge, 'm', messages) };
}

const keysOf = (events) => events.filter(({ topic }) => topic).map(({ topic, removed }) => `${removed ? '-' : ''}${topic.slice(2)}`);
const history = async (bridge, where) => (await bridge.request(`/history?${query({ topic: 'm', where })}`)).json;

const BODIES = {
  a: '{"status":"open","total":10.50,"day":"2026-05-01","lines":[{"sku":"x"},{"sku":"y"}],"rush":true}',
  b: '{"status":"paid","total":"100.00","day":"2026-04-30","lines":[{"sku":"y"}],"note":null,"a.b":1}',
  c: '{"status":"open","st\\u0061tus":"v\\u00f8id","total":9007199254740993,"lines":[],"at":"12:30"}',
  d: '{"total":"n/a","status":{"open":1}}',
  e: 'plain text',
};

const MATCHES = [
  ['data.status=open', 'a'],
  ['data.status=vøid', 'c'],
  ['data.status!=open', 'bcd'],
  [['data.status=open', 'data.status=paid'], 'ab'],
  [['data.status!=open', 'data.status!=paid'], 'cd'],
  [['data.status=open', 'data.status=paid', 'data.total>50'], 'b'],
  ['data.total=10.5', 'a'],
  ['data.total=100.00', 'b'],
  ['data.total=100', ''],
  ['data.total>=100', 'bc'],
  ['data.total<100', 'a'],
  [['data.total>10', 'data.total<=1e2'], 'ab'],
  ['data.total>9007199254740992', 'c'],
  ['data.total=9007199254740992', ''],
  ['data.day>=2026-05', 'a'],
  ['data.lines.sku=y', 'ab'],
  ['data.lines.0.sku=y', 'b'],
  ['data.lines.~30.sku=y', 'b'],
  [['data.lines.0.sku=y', 'data.lines.~30.sku=x'], 'ab'],
  ['data.rush=true', 'a'],
  ['data.note=null', 'b'],
  ['data.a~2Eb=1', 'b'],
  ['data.at=12:30', 'c'],
  ['data.missing!=1', ''],
  ['data=plain text', 'e'],
  [['region:north', 'data.lines.sku=y'], 'b'],
  ['data.kind:x=1', 'b'],
];

describe('where on data', { concurrency: 4 }, () => {
  test('each condition selects the same messages live and from the history', async (t) => {
    const { bridge, publish } = await setUp(t, 'headers = {"region", "data.kind"} last_value = true');
    const socket = await openSocket(t, bridge);
    for (const [id, [where]] of MATCHES.entries()) await socket.ask({ op: 'subscribe', id, topic: 'm', where });
    const headers = { region: 'north', 'data.kind': 'x=1' };
    await publish(Object.entries(BODIES).map(([key, body]) => [key, body, key === 'b' ? { headers } : {}]));
    await publish([['end', '']]);

    for (const [id, [where, keys]] of MATCHES.entries()) {
      const live = () => keysOf(socket.inbox.filter((batch) => batch.id === id).flatMap(({ events }) => events));
      await until(() => live().includes('-end'), `the deletion for ${where}`);
      const expected = [...keys, '-end'];
      assert.deepEqual({ where, keys: live() }, { where, keys: expected });
      assert.deepEqual({ where, keys: keysOf((await history(bridge, where)).events) }, { where, keys: expected });
    }
  });

  test('a row that leaves the filter is removed, on every transport and by STOMP', async (t) => {
    const { bridge, publish } = await setUp(t, 'last_value = true', 'stream');
    const row = (key, status, total) => [key, { status, total }];
    await publish([row('a', 'open', 200), row('b', 'open', 5), row('c', 'paid', 200)]);
    const readers = await subscribeAll(t, bridge, { topic: 'm', snapshot: true, where: ['data.status=open', 'data.total>=100'] });
    for (const reader of readers) assert.deepEqual(keysOf(await reader.through('ready')), ['a']);
    const frames = await (await connectStomp(t, bridge)).listen('/exchange/m/#', { snapshot: 'true', where: 'data.total>=100' });

    await publish([row('b', 'open', 100), row('a', 'paid', 200), row('c', 'void', 1)]);
    for (const reader of readers) {
      assert.deepEqual(await reader.take(2), [
        { topic: 'm/b', data: { status: 'open', total: 100 } },
        { topic: 'm/a', data: '', removed: true },
      ]);
      reader.close();
    }
    const brief = ({ headers }) => `${headers.removed ? '-' : ''}${headers.destination.at(-1)}`;
    assert.deepEqual((await frames.take(5)).map(brief), ['a', 'c', 'b', 'a', '-c']);

    await publish([row('b', 'open', 99), row('c', 'open', 100)]);
    for (const reader of readers) assert.deepEqual(keysOf(await (await reader.resume()).take(2)), ['-b', 'c']);
  });

  test('a change to a row that has left the history concerns only those who had it', async (t) => {
    const { bridge, publish } = await setUp(t, 'last_value = true history_size = "16k" last_value_size = "1M"');
    await publish([['a', { owner: 1 }], ...many(8, () => ['filler', 'x'.repeat(4096)])]);
    await until(async () => (await history(bridge, 'data.owner=1')).events.length === 0);
    const readers = await Promise.all([1, 2, 3].map((owner) => subscribe(t, bridge, 'sse', { topic: 'm/a', snapshot: true, where: `data.owner=${owner}` })));
    await Promise.all(readers.map((reader) => reader.ready()));
    await publish([['a', { owner: 2 }], ['a', { owner: 3 }]]);
    assert.deepEqual(keysOf(await readers[0].take(1)), ['-a']);
    assert.deepEqual(keysOf(await readers[1].take(2)), ['a', '-a']);
    assert.deepEqual(outline(await readers[2].take(1)), [{ owner: 3 }]);
  });

  test('a condition sees only what the subscriber would get', async (t) => {
    // With a number among the fields, a condition on a hidden member is evaluated rather than refused.
    const { bridge, publish } = await setUp(t, 'data = "body.order" fields = {"total", "0.total"}');
    await publish([['json', { order: { total: 150, margin: 40 }, host: 'db1' }], ['unreadable', '{"order":']]);
    await publish([['xml', '<order><total>120.50</total><margin>40</margin></order>', { contentType: 'application/xml' }]]);
    const found = async (where) => keysOf((await history(bridge, where)).events);
    assert.deepEqual(await found('data.total>100'), ['json', 'xml']);
    for (const where of ['data.margin=40', 'data.margin>0', 'data.margin!=0', 'data.host=db1', 'data.order.total>0']) {
      assert.deepEqual(await found(where), []);
    }
  });

  test('a bad condition is refused with an example', async (t) => {
    const { bridge } = await setUp(t);
    const bad = {
      'total>5': /data\.total>=100.*region:north/,
      'body.total>5': /data\.total>=100/,
      '': /data\.total>=100/,
      'data.total': /none of the operators.*data\.status=open/,
      'data.status:open': /none of the operators.*data\.status=open/,
      'data.total == 5': /blank before.*data\.status=open/,
      'data.total==5': /unknown operator.*data\.status=open/,
      'data..total=5': /empty name.*order\.total/,
      'data.lines[0]=5': /lines\.0\.sku/,
      [`data${'.a'.repeat(33)}=5`]: /32 names/,
      [`data.a=${'x'.repeat(506)}`]: /512 bytes/,
    };
    for (const [where, expected] of Object.entries(bad)) {
      const { status, message } = await refusal(t, bridge, 'sse', { topic: 'm', where });
      assert.equal(status, 400, where);
      assert.match(message, expected);
    }
    await each(t, TRANSPORTS, async (t, transport) => {
      assert.match((await refusal(t, bridge, transport, { topic: 'm', where: 'data.total' })).message, bad['data.total']);
    });
    const { client, errors } = await connectStomp(t, bridge);
    client.subscribe('/exchange/m/#', () => {}, { where: 'data.total' });
    assert.match((await errors.next()).headers.message, bad['data.total']);
  });
});
