// A condition that people really type does what they mean or is refused. None misses a message in silence.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { freshVhost, publicFeed, publishAndSettle, query, startBridge, subscribe } from '../lib/index.js';

const VALUES = ['open', '"open"', "'open'", '>5', ' x ', '', 'a\\b\n', '{sub}', 'x*', 'a and b=1', 'vøid'];

const REFUSED = {
  'data.x=>5': /unknown operator.*>=/,
  'data.x=<5': /unknown operator.*<=/,
  'data.x=!5': /unknown operator.*!=/,
  'data.x=~op': /unknown operator/,
  'data.x^=op': /unknown operator/,
  'data.x= open': /blank around.*%2B/,
  'data.x=open ': /blank around/,
  'data.x="open': /JSON string/,
  'data.x="a" or "b"': /JSON string/,
  "data.x='": /single quote/,
  "data.x='it's'": /single quote/,
  'data.x=[1,2]': /repeat the condition/,
  'data.x={sub}': /claim/,
  'data.x=op*': /wildcard/,
  'data.x=1 and data.y=2': /several/,
  'data.x>1&&data.x<5': /several/,
};

test('the values of conditions', async (t) => {
  const vhost = await freshVhost(t, 'm');
  const more = String.raw`last_value = true headers = "region" delete_when = {'body.x="g\u006fne"'}`;
  const bridge = await startBridge(t, `max_message = "1k"\n${publicFeed('m', 'queue', more)}`, { vhost });
  const publish = (messages) => publishAndSettle(t, vhost, bridge, 'm', messages);
  const history = (topic, where) => bridge.request(`/history?${query({ topic, where })}`);
  const found = async (topic, where) => (await history(topic, where)).json.events.map(({ data }) => data.x);

  await t.test('any text can be written as a JSON string for data, and as it is for a header', async (t) => {
    const conditions = VALUES.flatMap((x) => [[x, `data.x=${JSON.stringify(x)}`], [x, `region:${x}`]]);
    const readers = await Promise.all(conditions.map(([, where]) => subscribe(t, bridge, 'sse', { topic: 'm/any', where })));
    await publish(VALUES.map((x) => ['any', { x }, { headers: { region: x } }]));
    for (const [n, [x, where]] of conditions.entries()) {
      assert.deepEqual(await found('m/any', where), [x], where);
      assert.deepEqual((await readers[n].message()).data, { x });
    }
  });

  await t.test('single quotes work too, and ordinary values need none', async () => {
    await publish(['open', 10, "it's", 'YQ==', 'auth0|7', 'a\\n'].map((x) => ['some', { x }]));
    const matches = { "='open'": 'open', "='a\\n'": 'a\\n', '="10"': 10, '>"9"': 10, "=it's": "it's", '=YQ==': 'YQ==', '=auth0|7': 'auth0|7' };
    for (const [rest, x] of Object.entries(matches)) assert.deepEqual(await found('m/some', `data.x${rest}`), [x], rest);
  });

  await t.test('delete_when reads quotes in the same way', async () => {
    await publish([['row', { x: 'gone' }]]);
    assert.equal((await history('m/row', [])).json.events[0].removed, true);
  });

  await t.test("other languages' habits are refused with advice", async () => {
    for (const [where, advice] of Object.entries(REFUSED)) {
      const { status, json } = await history('m', where);
      assert.equal(status, 400, where);
      assert.match(json.message, advice);
      assert.match(json.message, /write it like \S+/);
    }
  });

  await t.test('a message that is too large to be tested is reported, unless its headers rule it out', async (t) => {
    const conditions = ['data.status=open', 'data.total>5', ['data.status=open', 'region:south']];
    const [equal, bound, south] = await Promise.all(conditions.map((where) => subscribe(t, bridge, 'sse', { topic: 'm/big.*', snapshot: true, where })));
    await Promise.all([equal, bound, south].map((reader) => reader.through('ready')));
    await publish([
      ['big.a', { status: 'open', total: 9, note: 'x'.repeat(2000) }, { headers: { region: 'north' } }],
      ['big.a', { status: 'paid', total: 0 }],
      ['big.end', ''],
    ]);
    const told = async (reader) => (await reader.through(({ topic }) => topic === 'm/big.end')).map(({ error, removed }) => error ?? (removed && 'removed'));
    for (const reader of [equal, bound]) assert.deepEqual(await told(reader), ['too_large', 'removed', 'removed']);
    assert.deepEqual(await told(south), ['removed']);
    assert.equal((await history('m/big.a', 'data.status=open')).json.events[0].error, 'too_large');
  });
});
