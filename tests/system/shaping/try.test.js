// harecast try, and what the configuration says about bad paths and conditions. No broker runs.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { HARECAST, ROOT, each, launch, many, runHarecast } from '../lib/index.js';
import { tempFile } from '../lib/tokens.js';

const feedWith = (more) => `feed "m" {\n mode = "queue" exchange = "m" bind = {"in.#", ""} public = true\n ${more}\n}\n`;

async function attempt(t, config, body, ...args) {
  const script = 'body=$1; shift; exec "$@" <"$body"';
  const child = launch('sh', ['-c', script, 'sh', tempFile(t, body), HARECAST, 'try', '-c', tempFile(t, config), ...args]);
  return { ...(await child.exited), output: child.output };
}

test("the manual's example prints what the manual shows", async (t) => {
  const page = readFileSync(path.join(ROOT, 'docs/shaping.md'), 'utf8');
  const [config, command, event, xml, json] = Array.from(page.matchAll(/^```\w*\n([^]*?)^```/gm), ([, block]) => block);
  assert.deepEqual(await attempt(t, config, command.match(/'(.*)'/)[1], '--feed', 'orders'), { code: 0, signal: null, output: event });
  const { output } = await attempt(t, feedWith('data = "body"'), xml, '--feed', 'm');
  assert.equal(output, `{"topic":"m/","data":${json.trim()}}\n`);
});

test('a row that moves gives two events', async (t) => {
  const config = feedWith('last_value = true key = "body.to" previous_key = "header.from" data = "body.n"');
  const { output } = await attempt(t, config, '{"to":"bob","n":1}', '--feed', 'm', '--header', 'from:ann');
  assert.equal(output, '{"topic":"m/ann","data":"","removed":true}\n{"topic":"m/bob","data":1}\n');
});

test('harecast try explains data that fields leaves empty', async (t) => {
  const outputFor = async (fields) => (await attempt(t, feedWith(`data = "body.row" fields = {${fields}}`), '{"row":{"id":1}}', '--feed', 'm')).output;
  for (const fields of ['"body.row.id"', '"id, status"']) assert.match(await outputFor(fields), /no path of fields is found in body.row/);
  assert.equal(await outputFor('"id", "status"'), '{"topic":"m/","data":{"id":1}}\n');
});

test('harecast try describes a message by options, and explains the result', { concurrency: true }, async (t) => {
  const config = `max_message = 100 max_publish = 10\n${feedWith('key = {"body.id", "header.ce:type", "property.type", "exchange", "routing_key"} data = "body.row"')}`;
  const whole = ['--header', 'ce:type:a:b', '--property', 'type:t', '--routing-key', 'in.x', '--exchange', 'm'];
  await each(t, [
    { name: 'all sources', body: '{"id":1,"row":2}', args: whole, code: 0, says: /^{"topic":"m\/1.a:b.t.m.in.x","data":2}\n$/ },
    { name: 'a missing word', body: '{"id":1,"row":2}', code: 0, says: /word 2 of the key is empty, since header.ce:type/ },
    { name: 'no data', body: '{"id":1}', args: whole, code: 0, says: /no value at body.row/ },
    { name: 'a binary type', body: '{"id":1}', args: ['--content-type', 'image/png'], code: 0, says: /belongs to nobody/ },
    { name: 'not bound', body: '{}', args: ['--routing-key', 'out'], code: 1, says: /no event: .*"out".*bind.*--routing-key/ },
    { name: 'too large', body: ' '.repeat(101), code: 1, says: /no event: .*max_message.*gap/ },
    { name: 'an unknown feed', body: '', feed: 'other', code: 1, says: /no feed "other"/ },
    { name: 'a repeated option', body: '', args: ['--feed', 'm'], code: 2, says: /--feed is given twice/ },
    { name: 'a bad header', body: '', args: ['--header', 'x'], code: 2, says: /NAME:VALUE/ },
  ], async (t, { body, feed = 'm', args = [], code, says }) => {
    const result = await attempt(t, config, body, '--feed', feed, ...args);
    assert.match(result.output, says);
    assert.equal(result.code, code, result.output);
  });
});

test('a bad path or condition is refused with its file, line and cause', { concurrency: true }, async (t) => {
  const list = (count, make) => `{${many(count, make).map((item) => `"${item}"`)}}`;
  await each(t, Object.entries({
    'key = {"customerId"}': /key: "customerId" is none of body.PATH/,
    'key = {"body.a..b"}': /key: .*empty name/,
    'key = {"body.a|"}': /key: "" is none of/,
    'key = {"header."}': /key: .*take a name/,
    'key = {"property.colour"}': /key: "colour" is no AMQP property/,
    'key = {"routing_key", "exchange"}': /key: .*must come last/,
    'key = {"exchange"} key_headers = {"a"}': /key: .*not both/,
    [`key = ${list(33, (i) => `body.${i}`)}`]: /key: .*32 words/,
    'last_value = true key = {"body.a"} previous_key = {"b"}': /previous_key: "b" is none of/,
    'last_value = true key = {"body.a", "body.id"} previous_key = {"body.b"}': /previous_key: .*as many words as key/,
    'last_value = true previous_key = {"body.b"}': /previous_key: .*as many words as key/,
    'last_value = true key = {"body.a", "body.id"} previous_key = {"routing_key", "body.b"}': /previous_key: .*must come last/,
    'key = {"body.a"} previous_key = {"body.b"}': /previous_key: .*last_value = true/,
    'data = "message"': /data: .*like body.message/,
    'fields = {"lines[].sku"}': /fields: .*write lines.sku/,
    'fields = {"a~b"}': /fields: .*~7E/,
    [`fields = ${list(257, (i) => `f${i}`)}`]: /fields: .*256 paths/,
    'last_value = true delete_when = {"body.gone"}': /delete_when: .*operators.*like body.status=archived/,
    'last_value = true delete_when = {"body.op == d"}': /delete_when: .*blank/,
    'last_value = true delete_when = {"op=d"}': /delete_when: "op" is none of/,
    'delete_when = {"body.op=d"}': /delete_when: .*last_value = true/,
  }).map(([setting, cause]) => ({ name: setting.slice(0, 60), setting, cause })), async (t, { setting, cause }) => {
    const file = tempFile(t, feedWith(setting));
    const { code, output } = await runHarecast(['-c', file, '--check']);
    assert.ok(code === 1 && output.startsWith(`${file}:3: `), output);
    assert.match(output, cause);
  });
});
