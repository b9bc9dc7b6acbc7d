// The client side of each native transport. A transport is an async function that feeds one
// connection's batches to a link (see subscriber.js), and returns or throws when it is over.
import assert from 'node:assert/strict';
import http from 'node:http';
import https from 'node:https';
import { setTimeout as delay } from 'node:timers/promises';
import vm from 'node:vm';
import WebSocket from 'ws';
import { openRequest, query, readResponse } from './request.js';

const SHORT_POLL_INTERVAL_MS = 20;

/** The server's no. `status` is missing where the refusal came inside a 200 or on a socket. */
export class Refusal extends Error {
  constructor({ error, message }, status) {
    super(message);
    this.error = error;
    this.status = status;
  }
}

export async function refusalOf(response) {
  const answer = await readResponse(response);
  const ours = /json/.test(answer.headers['content-type']);
  return new Refusal(ours ? answer.json : { message: answer.text }, answer.status);
}

function deliver(link, batch) {
  if (batch.error) throw new Refusal(batch);
  assert.equal(Object.keys(batch).at(-1), 'cursor', 'a batch ends with its cursor');
  link.batch(batch.events, batch.cursor);
}

/** The text of a 200 response, piece by piece. Bad UTF-8 throws. */
async function* textOf(link, path, type, options) {
  const { headers, signal } = link;
  const response = await openRequest(link.target, path, { headers, signal, ...options });
  link.head(response.headers);
  if (response.statusCode !== 200) throw await refusalOf(response);
  assert.match(response.headers['content-type'], type);
  const decoder = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });
  for await (const chunk of response) {
    link.bytes(chunk);
    yield decoder.decode(chunk, { stream: true });
    await link.unpaused();
  }
}

/** Calls `take` with each piece of text that `separator` ends. */
async function split(texts, separator, take) {
  let rest = '';
  for await (const text of texts) {
    const pieces = (rest + text).split(separator);
    rest = pieces.pop();
    pieces.forEach(take);
  }
}

/** A function that runs a script as a page would, and passes what it posts or calls back to `take`. */
function pageScripts(take) {
  const post = (value) => take(structuredClone(value));
  const page = vm.createContext({ parent: { postMessage: post }, receive: post });
  page.window = page;
  return (script) => vm.runInContext(script, page);
}

async function sse(link) {
  const { cursor, ...parameters } = link.parameters();
  const headers = { ...link.headers, ...(cursor !== undefined && { 'last-event-id': cursor }) };
  const texts = textOf(link, `/events?${query(parameters)}`, /^text\/event-stream/, { headers });
  let fields = {};
  await split(texts, /\r\n|[\r\n]/, (line) => {
    const [, name, value] = line.match(/^([^:]*):? ?(.*)$/s);
    if (name === 'data' && 'data' in fields) fields.data += `\n${value}`;
    else if (name !== '') fields[name] = value;
    if (line !== '') return;
    const events = 'data' in fields ? [JSON.parse(fields.data)] : [];
    for (const event of events) assert.equal(fields.event, event.type, 'an event is named by its type');
    if (events.length > 0 || 'id' in fields) link.batch(events, fields.id);
    fields = {};
  });
}

const stream = (link, type, extra) => textOf(link, `/stream?${query({ ...extra, ...link.parameters() })}`, type);

function ndjson(link) {
  return split(stream(link, /json|text\/plain/), '\n', (line) => line && deliver(link, JSON.parse(line)));
}

function multipart(link) {
  const texts = stream(link, /^multipart\/x-mixed-replace; ?boundary=/, { format: 'multipart' });
  let body;
  return split(texts, '\r\n', (line) => {
    const boundary = link.responseHeaders['content-type'].match(/boundary="?([^";]+)/)[1];
    if (line.startsWith(`--${boundary}`)) {
      if (body) deliver(link, JSON.parse(body));
      body = undefined;
    } else if (body !== undefined) body += line;
    else if (line === '') body = '';
  });
}

function iframe(link) {
  const texts = stream(link, /^text\/html/, { format: 'iframe', origin: new URL(link.target.url).origin });
  const run = pageScripts((batch) => deliver(link, batch));
  return split(texts, /<\/script>/i, (html) => run(html.slice(html.indexOf('>', html.indexOf('<script')) + 1)));
}

/** Polls over one kept-alive connection. The first poll never waits, so that it shows acceptance. */
async function repeat(link, wait, poll) {
  const agent = new (link.target.url.startsWith('https') ? https : http).Agent({ keepAlive: true });
  const ask = async (path, type, options) => {
    let whole = '';
    for await (const text of textOf(link, path, type, { agent, ...options })) whole += text;
    return whole;
  };
  try {
    await poll(ask, 0);
    while (!link.over()) {
      if (wait === 0) await delay(SHORT_POLL_INTERVAL_MS);
      await link.unpaused();
      await poll(ask, wait);
    }
  } finally {
    agent.destroy();
  }
}

function getPoll(link, longest) {
  return repeat(link, longest, async (ask, wait) => {
    deliver(link, JSON.parse(await ask(`/poll?${query({ ...link.parameters(), wait })}`, /^application\/json/)));
  });
}

function postPoll(link) {
  return repeat(link, link.wait, async (ask, wait) => {
    const { access_token, ...subscription } = link.parameters();
    const body = JSON.stringify([{ id: 'only', ...subscription }]);
    const headers = { 'content-type': 'application/json', ...link.headers };
    const path = `/poll?${query({ wait, access_token })}`;
    const batches = JSON.parse(await ask(path, /^application\/json/, { body, headers }));
    assert.deepEqual(batches.map((batch) => batch.id), ['only']);
    deliver(link, batches[0]);
  });
}

function jsonp(link) {
  const run = pageScripts((batch) => deliver(link, batch));
  return repeat(link, link.wait, async (ask, wait) => {
    run(await ask(`/poll?${query({ ...link.parameters(), wait, callback: 'receive' })}`, /javascript/));
  });
}

/** A `ws` client on its way to `path` of a target. */
export function connectWebSocket(target, path, options, protocols = []) {
  const { url, socketPath, ca } = target;
  const address = socketPath ? `ws+unix://${socketPath}:` : url.replace(/^http/, 'ws').replace(/\/$/, '');
  return new WebSocket(address + path, protocols, { ca, perMessageDeflate: Boolean(target.compresses), ...options });
}

function websocket(link) {
  const socket = connectWebSocket(link.target, `/ws?${query(link.parameters())}`, { headers: link.headers });
  link.signal.addEventListener('abort', () => socket.terminate());
  return new Promise((resolve, reject) => {
    socket.on('upgrade', (response) => link.head(response.headers));
    socket.on('unexpected-response', (_, response) => refusalOf(response).then(reject, reject));
    socket.on('error', reject).on('close', (code) => resolve({ code }));
    socket.on('message', (data, binary) => {
      try {
        assert.ok(!binary, 'batches are text messages');
        link.bytes(data);
        deliver(link, JSON.parse(data));
      } catch (error) {
        reject(error);
      }
      link.unpaused(() => socket.pause())?.then(() => socket.resume());
    });
  });
}

export const CLIENTS = {
  sse,
  'long-poll': (link) => getPoll(link, link.wait),
  'short-poll': (link) => getPoll(link, 0),
  'post-poll': postPoll,
  jsonp,
  ndjson,
  multipart,
  iframe,
  websocket,
};

export const TRANSPORTS = Object.keys(CLIENTS);
export const POLLING = ['long-poll', 'short-poll', 'post-poll', 'jsonp'];
export const STREAMING = TRANSPORTS.filter((name) => !POLLING.includes(name));
