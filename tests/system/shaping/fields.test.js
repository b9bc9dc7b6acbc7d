// `data` and `fields` as a boundary. Random bodies go through random lists of fields: each result
// equals a plain reference's, and a marker in all that is not listed leaves by no way out.
import assert from 'node:assert/strict';
import test from 'node:test';
import { gzipSync } from 'node:zlib';
import { CONNECTION_TYPES, openSession } from '../lib/bayeux.js';
import {
  TRANSPORTS, compressing, each, freshVhost, many, openSocket, query, range, seeded, startBridge, subscribe, until,
} from '../lib/index.js';
import { PLAIN_WAYS } from '../lib/plain.js';
import { SOCKJS_TRANSPORTS, openEventBus, openSockJS } from '../lib/sockjs.js';
import { openStompSocket } from '../lib/stomp.js';
import { authSection, bearer, tokenFor } from '../lib/tokens.js';

const SEED = process.env.HARECAST_SEED ?? 1;
const FEEDS = 12;
const BODIES = 30;
const MARKER = 'xHIDDENxMARKERx';
const NAMES = ['a', 'b', 'é.x', '0', '1'];
const SCALARS = ['1.10', '9007199254740993', '-1e999', 'true', 'null', '"text"', '"}\\"\\n\\\\"'];

const below = seeded(SEED);
const any = (list) => list[below(list.length)];

// A value is {text}, {items} or {members: [[name, spelling, value]]}, so that it can repeat a member.
function randomValue(depth, kind = below(depth === 0 ? 1 : 4)) {
  if (kind === 0) return { text: any(SCALARS) };
  if (kind === 1) return { items: many(below(4), () => randomValue(depth - 1)) };
  const escaped = (name) => name.replace(/./g, (letter) => `\\u${letter.charCodeAt().toString(16).padStart(4, '0')}`);
  const names = many(below(6), () => any([...NAMES, MARKER]));
  return { members: names.map((name) => [name, name === MARKER || below(4) > 0 ? name : escaped(name), randomValue(depth - 1)]) };
}

/** The reference: the JSON text that `paths` leave of a value, or undefined. It notes what passes whole. */
function allowed(value, paths) {
  if (paths.some((path) => path.length === 0)) return write(Object.assign(value, { isListed: true }));
  if (paths.length === 0 || value.text) return undefined;
  const present = (texts) => texts.filter((text) => text !== undefined).join();
  if (value.items) {
    const forItem = (index) => paths.flatMap((path) => (!/^\d+$/.test(path[0]) ? [path] : path[0] === `${index}` ? [path.slice(1)] : []));
    return `[${present(value.items.map((item, index) => allowed(item, forItem(index))))}]`;
  }
  return `{${present(value.members.map(([name, spelling, member], index) => {
    if (value.members.findLastIndex(([other]) => other === name) !== index) return undefined;
    const text = allowed(member, paths.filter((path) => path[0] === name).map((path) => path.slice(1)));
    return text && `"${spelling}":${text}`;
  }))}}`;
}

/** The marker stands in every value and some names outside what is listed, and nowhere inside. */
function write(value, isListed = value.isListed) {
  const inner = (part) => write(part, isListed || part.isListed);
  if (value.text) return isListed ? value.text : `"${MARKER}"`;
  if (value.items) return `[${value.items.map(inner).join(', ')}]`;
  return `{${value.members.map(([name, spelling, member]) => `"${isListed && name === MARKER ? 'z' : spelling}" :${inner(member)}`)}}`;
}

const ENCODINGS = [
  (text) => [text, { contentType: 'application/json' }],
  (text) => [text, { contentType: 'text/plain' }],
  (text) => [gzipSync(text), { contentEncoding: 'gzip' }],
  (text) => [Buffer.from(text, 'utf16le'), { contentType: 'application/json; charset=utf-16le' }],
];

const UNREADABLE = { error: 'unreadable' };
const ODD_BODIES = [
  [`{"row":{"a":"${MARKER}"`, {}, UNREADABLE],
  [`{"row":"${MARKER}"}`, {}, UNREADABLE],
  [`{"other":"${MARKER}"}`, {}, UNREADABLE],
  [Buffer.from(`\xff${MARKER.repeat(3)}`, 'latin1'), {}, UNREADABLE],
  [`{"row":{"a":"${MARKER.repeat(3)}"}}`, { contentType: 'application/x-protobuf' }, UNREADABLE],
  [MARKER.repeat(3), { contentEncoding: 'gzip' }, UNREADABLE],
  [`<row note="${MARKER}"><${MARKER}>${MARKER}</${MARKER}></row>`, { contentType: `text/xml; note=${MARKER}` }, { text: '{}' }],
  [gzipSync(MARKER.repeat(10_000), { level: 1 }), { contentEncoding: 'gzip' }, { error: 'too_large' }],
  [`{"gone":1,"row":"${MARKER}"}`, {}, { text: '""', removed: true }],
];

function randomFeed(index) {
  const paths = many(1 + below(6), () => many(1 + below(3), () => any(NAMES)));
  const fields = new Set(paths.map((path) => `"${path.map((name) => name.replace('.', '~2E')).join('.')}"`));
  const random = many(BODIES, () => {
    const row = randomValue(4, 1 + below(3));
    const text = allowed(row, paths);
    return [...any(ENCODINGS)(`{"row":"${MARKER}",\r\n"row":${write(row)},"host":"${MARKER}"}`), { text }];
  });
  const messages = [...ODD_BODIES, ...random].map(([body, options, expected], n) => ({
    key: `f${index}.${n}`, body, options: { ...options, headers: { note: MARKER }, appId: MARKER }, ...expected,
  }));
  return { name: `f${index}`, shape: `exchange = "m" bind = "f${index}.*" data = "body.row" fields = {${[...fields]}}`, messages };
}

function assertHidden(bytes) {
  const inBase64 = range(3).map((shift) => Buffer.from(MARKER.repeat(2).slice(shift)).toString('base64').slice(0, 16));
  for (const form of [MARKER, ...inBase64, Buffer.from(MARKER, 'utf16le').toString('latin1'), '\x1f\x8b']) {
    assert.ok(!Buffer.from(bytes).includes(form, 0, 'latin1'), `seed ${SEED}: ${form} is in ${bytes}`);
  }
}

const eventOf = ({ key, text, error, removed }) => ({
  topic: `${key.split('.')[0]}/${key}`, ...(error ? { error } : { data: JSON.parse(text) }), ...(removed && { removed }),
});
const sorted = (events) => [...events].sort((a, b) => a.topic.localeCompare(b.topic));

test('only listed fields leave', { concurrency: true }, async (t) => {
  const feeds = many(FEEDS, randomFeed);
  const all = feeds.flatMap(({ messages }) => messages);
  const events = sorted(all.map(eventOf));
  const topics = feeds.map(({ name }) => name);
  assert.ok(new Set(all.map(({ text }) => text)).size > 50, 'the results are varied');

  // The protocols that take one feed at a time get the one of which most is left.
  const sizeOf = ({ messages }) => messages.map(({ text }) => text).join().length;
  const one = feeds.reduce((most, feed) => (sizeOf(feed) > sizeOf(most) ? feed : most));
  const texts = one.messages.filter(({ text, removed }) => text && !removed).map(({ text }) => text);

  const vhost = await freshVhost(t, 'm', 'commands');
  const bridge = await startBridge(t, `max_message = "100k" max_publish = "10k"\n${authSection(t)}
    ${feeds.map(({ name, shape }) => `feed "${name}" { mode = "queue" public = true last_value = true delete_when = {"body.gone=1"} ${shape} }`).join('\n')}
    feed "jobs" { mode = "work" public = true publish_exchange = "commands" allow { publish = "#" } ${one.shape} }`, { vhost });
  const headers = bearer(tokenFor('ann'));

  const stompOpening = (more = '') => `CONNECT\naccept-version:1.2\n\n\0SUBSCRIBE\nid:0\ndestination:/exchange/${one.name}/#\nreceipt:r\n${more}\n\0`;

  /** `next` gives the next piece of text that has come. */
  async function stomp(next) {
    let seen = '';
    while (!seen.includes('RECEIPT')) seen += await next();
    return async () => {
      const frames = () => seen.split('\0').filter((frame) => /^\n*MESSAGE/.test(frame));
      while (frames().length < one.messages.length) seen += await next();
      assert.deepEqual(frames().map((frame) => frame.split('\n\n').at(-1)).filter(Boolean), texts);
      assert.deepEqual(frames().map((frame) => frame.includes('\nunreadable:true')), one.messages.map(({ error }) => error === 'unreadable'));
      return seen;
    };
  }

  const stompOnSocket = (target, more) => async (t) => {
    const socket = await openStompSocket(t, target);
    socket.send(stompOpening(more));
    return stomp(async () => Buffer.from(await socket.frames.next(), 'latin1').toString());
  };

  const stompOnSockJS = (transport) => async (t) => {
    const session = await openSockJS(t, bridge, '/stomp', transport);
    session.send(stompOpening());
    return stomp(session.next);
  };

  const eventBus = (transport) => async (t) => {
    const bus = await openEventBus(t, bridge, transport);
    // Frames are performed in order, so the refusal of the second shows that the first has been.
    bus.send({ type: 'register', address: `${one.name}.#` }, { type: 'register', address: 'no-such-feed' });
    assert.equal((await bus.next()).type, 'err');
    return async () => {
      const frames = [];
      while (frames.length < one.messages.length) frames.push(await bus.next());
      assert.deepEqual(frames.map(({ body, error }) => error ?? body), one.messages.map(({ text, error }) => error ?? JSON.parse(text)));
      return JSON.stringify(frames);
    };
  };

  const native = (transport, parameters, { expected = events, target = bridge } = {}) => async (t) => {
    const reader = await subscribe(t, target, transport, { topic: topics, ...parameters });
    await reader.ready();
    return async () => {
      await reader.until(({ messages }) => messages.length === expected.length);
      assert.deepEqual(sorted(reader.messages), expected);
      if (target.compresses) assert.match(JSON.stringify(reader.headers), /gzip|permessage-deflate/);
      return reader.raw;
    };
  };

  // Each subscribes, and gives a function that checks what came and returns its bytes.
  const LIVE = {
    ...Object.fromEntries(TRANSPORTS.map((transport) => [transport, native(transport)])),
    latest: native('sse', { latest: 10 }),
    ...Object.fromEntries(['sse', 'ndjson', 'websocket'].map((transport) => [`${transport}, compressed`, native(transport, {}, { target: compressing(bridge) })])),
    STOMP: stompOnSocket(bridge),
    'STOMP, compressed': stompOnSocket(compressing(bridge)),
    ...Object.fromEntries(SOCKJS_TRANSPORTS.flatMap((transport) => [
      [`STOMP on SockJS, ${transport}`, stompOnSockJS(transport)],
      [`Vert.x, ${transport}`, eventBus(transport)],
    ])),
    ...Object.fromEntries(CONNECTION_TYPES.map((type) => [`Bayeux, ${type}`, async (t) => {
      const peer = await openSession(t, bridge, type, { channels: `/${one.name}/**` });
      return async () => {
        assert.deepEqual(await peer.data(one.messages.length), one.messages.map(({ text }) => JSON.parse(text ?? null)));
        return peer.raw;
      };
    }])),
    ...Object.fromEntries(PLAIN_WAYS.map(([open, parameters]) => [`${open.name} ${query(parameters)}`, async (t) => {
      const reader = await open(t, bridge, { topic: one.name, ...parameters });
      return async () => {
        const got = () => reader.messages ?? reader.events.map(({ data }) => data);
        if (reader.events) await reader.take(one.messages.length);
        else await until(() => got().filter((text) => /^[[{]/.test(text)).length === texts.length, 'all data');
        if (parameters.format === 'data') assert.deepEqual(got().filter((text) => texts.includes(text)), texts);
        return JSON.stringify(reader.messages ?? reader.events);
      };
    }])),
    async 'a work feed'(t) {
      const socket = await openSocket(t, bridge);
      await socket.ask({ op: 'subscribe', id: 'w', topic: 'jobs', prefetch: 100 });
      return async () => {
        const jobs = () => socket.inbox.flatMap((batch) => batch.events).filter(({ topic }) => topic);
        await until(() => jobs().length === one.messages.length, 'all jobs');
        assert.deepEqual(jobs().map(({ data }) => data), one.messages.map(({ text, removed }) => (text && !removed ? JSON.parse(text) : undefined)));
        return JSON.stringify(socket.inbox);
      };
    },
  };

  const LATER = {
    snapshot: native('websocket', { snapshot: true }, { expected: events.filter(({ removed }) => !removed).map((event) => ({ ...event, snapshot: true })) }),
    'where, on what is hidden': native('sse', { recent: 1000, where: `data.a=${MARKER}` }, { expected: events.filter(({ removed, error }) => removed || error === 'too_large') }),
    recent: native('long-poll', { recent: 1000 }),
    'STOMP, recent': stompOnSocket(bridge, 'recent:1000\n'),
    history: async () => async () => {
      const page = await bridge.request(`/history?topic=${one.name}&limit=1000`);
      assert.deepEqual(page.json.events.map((event) => ({ ...event, time: 0 })), one.messages.map((message) => ({ ...eventOf(message), time: 0 })));
      return page.bytes;
    },
    replies: async (t) => async () => {
      await vhost.backEnd('commands', '#', ({ content }, reply) => reply(one.messages[content].body, one.messages[content].options));
      const socket = await openSocket(t, bridge, '/ws', { headers });
      const bus = await openEventBus(t, bridge, 'websocket', { headers });
      const seen = [];
      for (const n of [0, 3, 7, ...many(5, (i) => ODD_BODIES.length + i)]) {
        const { text, error } = one.messages[n];
        const answer = await bridge.request('/request?topic=jobs/k', { body: `${n}`, headers });
        assert.equal(error ? answer.json.error : answer.text, error ?? text);
        const reply = await socket.ask({ op: 'request', id: n, topic: 'jobs/k', data: n });
        assert.deepEqual([reply.error, reply.data], [error, text && JSON.parse(text)]);
        bus.send({ type: 'send', address: 'jobs.k', replyAddress: 'r', body: n });
        const frame = await bus.next();
        if (error) assert.match(frame.message, error === 'unreadable' ? /neither JSON nor XML/ : /max_message/);
        else assert.deepEqual(frame.body, JSON.parse(text));
        seen.push(answer.headers, answer.text, reply, frame);
      }
      return JSON.stringify(seen);
    },
  };

  const live = await Promise.all(Object.entries(LIVE).map(async ([name, open]) => ({ name, finish: await open(t) })));
  await vhost.publishAll('m', all.map(({ key, body, options }) => [key, body, options]));
  await each(t, live, async (_, { finish }) => assertHidden(await finish()));
  await each(t, Object.keys(LATER), async (t, name) => assertHidden(await (await LATER[name](t))()));
});
