// Each recipe of docs/recipes.md: its feed takes its sample, and the owner gets the event that it shows.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import test from 'node:test';
import { ROOT, each, freshVhost, refusal, request, startBridge, subscribe, until } from '../lib/index.js';
import { authSection, bearer, tokenFor } from '../lib/tokens.js';

const RECIPES = readFileSync(path.join(ROOT, 'docs/recipes.md'), 'utf8').split(/^## /m).slice(1).map((section) => {
  const [config, sample, event] = Array.from(section.matchAll(/^```\w*\n([^]*?)^```/gm), ([, block]) => block);
  return { name: section.split('\n')[0], config, sample, event: JSON.parse(event) };
});

const JSON_TYPE = 'application/json';
const removalOf = ({ topic }) => ({ topic, data: '', removed: true });
const cloudHeaders = (prefix) => ({
  [`${prefix}specversion`]: '1.0', [`${prefix}id`]: 'e-881', [`${prefix}source`]: '/helpdesk/eu',
  [`${prefix}type`]: 'ticket.answered', [`${prefix}subject`]: 'ann',
});

// How each framework publishes the sample, and what else its recipe promises.
const FRAMEWORKS = {
  MassTransit: {
    options: { contentType: 'application/vnd.masstransit+json' },
    async check({ vhost, reader, sample, event }) {
      await vhost.publish('Shop.Contracts:OrderChanged', '', sample.replace('"paid"', '"archived"'), this.options);
      assert.deepEqual(await reader.message(), removalOf(event));
    },
  },
  NServiceBus: {
    options: {
      contentType: JSON_TYPE, type: 'Shipping.Events.ParcelSent',
      headers: { 'NServiceBus.EnclosedMessageTypes': 'Shipping.Events.ParcelSent, Shipping.Events, Version=1.0.0.0' },
    },
    encode: (sample) => `\ufeff${sample}`, // Its Newtonsoft serializer may write a BOM.
  },
  'Spring AMQP': {
    type: 'topic',
    key: 'payment.settled',
    options: { contentType: JSON_TYPE, contentEncoding: 'UTF-8', headers: { __TypeId__: 'com.example.bank.Payment' } },
  },
  'CloudEvents, structured mode': { options: { contentType: 'application/cloudevents+json; charset=utf-8' } },
  'CloudEvents, binary mode': {
    options: { contentType: JSON_TYPE, headers: cloudHeaders('cloudEvents_') },
    async check({ vhost, reader, sample, event }) {
      await vhost.publish('helpdesk', '', sample, { contentType: JSON_TYPE, headers: cloudHeaders('cloudEvents:') });
      assert.deepEqual(await reader.message(), event);
    },
  },
  Debezium: {
    async check({ vhost, reader, sample, event, load }) {
      const { schema, payload } = JSON.parse(sample);
      const change = (op, before, after) => ['', JSON.stringify({ schema, payload: { ...payload, op, before, after } })];
      const other = { ...payload.after, id: 6 };
      await vhost.publishAll('app.public.tasks', [change('d', payload.after, null), ['', ''], change('u', other, { ...other, done: true })]);
      const updated = { topic: 'tasks/ann.6', data: { ...event.data, id: 6, done: true } };
      assert.deepEqual(await reader.take(2), [removalOf(event), updated]);
      assert.deepEqual(await load(), [{ ...updated, snapshot: true }]);

      await vhost.publishAll('app.public.tasks', [change('u', other, { ...other, owner: 'bob' })]);
      assert.deepEqual(await reader.message(), removalOf(updated));
      assert.deepEqual(await load(), []);

      await vhost.publishAll('app.public.tasks', [change('c', null, payload.after), change('u', payload.after, { ...payload.after, owner: null })]);
      assert.deepEqual(await reader.take(2), [event, removalOf(event)]);
      assert.deepEqual(await load(), []);
    },
  },
  SOAP: { options: { contentType: 'text/xml' }, encode: (sample) => Buffer.from(sample, 'latin1') },
  'An inbox that survives days offline': {
    more: 'history_time = "1s"',
    async check({ bridge, event, load }) {
      const isEmpty = async () => /^harecast_feed_history_messages\S* 0$/m.test((await request(bridge.admin, '/metrics')).text);
      await until(isEmpty, 'the message to leave the history');
      assert.deepEqual(await load(), [{ ...event, snapshot: true }]);
      await bridge.restart();
      assert.deepEqual(await load(), [{ ...event, snapshot: true }]);

      const read = { body: '{"to":"ann","id":"n-204","read":true}', headers: bearer(tokenFor('ann')) };
      assert.equal((await bridge.request('/publish?topic=inbox/ann.n-204', read)).status, 204);
      await until(async () => (await load()).length === 0, 'the inbox to be empty');
    },
  },
};

test('recipes', { concurrency: true }, async (t) => {
  assert.deepEqual(RECIPES.map(({ name }) => name), Object.keys(FRAMEWORKS));
  const vhost = await freshVhost(t);

  await each(t, RECIPES, async (t, { name, config, sample, event }) => {
    const framework = FRAMEWORKS[name];
    const { type = 'fanout', key = '', options, encode = String, more = '' } = framework;
    // The two modes of CloudEvents have the same names.
    const own = name.endsWith('binary mode') ? await freshVhost(t) : vhost;
    const exchanges = Array.from(config.match(/exchange .*/)[0].matchAll(/"(.*?)"/g), ([, exchange]) => exchange);
    for (const exchange of exchanges) await own.exchange(exchange, type);
    const bridge = await startBridge(t, `${authSection(t)}\n${config.replace(/}\s*$/, `${more} }`)}`, { vhost: own });

    const feed = event.topic.split('/')[0];
    const open = (parameters) => subscribe(t, bridge, 'sse', { topic: `${feed}/{sub}.${more ? '*' : '#'}`, ...parameters }, { token: tokenFor('ann') });
    const load = async () => {
      const loader = await open({ snapshot: true });
      await loader.ready();
      loader.close();
      return loader.messages;
    };
    const reader = await open();
    await reader.ready();
    const others = { ...options, headers: JSON.parse(JSON.stringify(options?.headers ?? {}).replace('"ann"', '"bob"')) };
    await own.publishAll(exchanges[0], [[key, encode(sample.replace(/\bann\b/, 'bob')), others], [key, encode(sample), options]]);
    assert.deepEqual(await reader.message(), event);
    assert.equal((await refusal(t, bridge, 'sse', { topic: event.topic }, { token: tokenFor('bob') })).error, 'forbidden');
    await framework.check?.({ vhost: own, bridge, reader, sample, event, load });
  });
});
