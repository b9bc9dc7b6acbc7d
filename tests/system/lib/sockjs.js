// SockJS by hand, for what sockjs-client cannot do in Node: send any header, keep cookies as a
// browser does, and show each frame.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { EventEmitter, on } from 'node:events';
import { openRequest, readResponse } from './request.js';
import { defer } from './scope.js';
import { connectWebSocket, refusalOf } from './transports.js';
import { within } from './wait.js';

/** sockjs-client's names for the transports, and their paths. */
const PATHS = { websocket: 'websocket', 'xhr-streaming': 'xhr_streaming', 'xhr-polling': 'xhr', eventsource: 'eventsource' };
export const SOCKJS_TRANSPORTS = Object.keys(PATHS);

export const sessionPath = (base) => `${base}/000/${randomUUID()}`;

const dropped = (why, close) => Object.assign(new Error(why), { code: 'EDROPPED', close });

function overSocket(target, path, events, { headers, signal }) {
  const socket = connectWebSocket(target, `${path}/websocket`, { headers });
  signal.addEventListener('abort', () => socket.terminate());
  socket.on('message', (data) => events.emit('frame', String(data)));
  socket.on('unexpected-response', async (_, response) => events.emit('error', await refusalOf(response).catch((error) => error)));
  socket.on('error', (error) => events.emit('error', error)).on('close', () => events.emit('error', dropped('closed')));
  return (text) => socket.send(text);
}

function overHttp(target, path, events, { transport, headers, signal, pace }) {
  let cookie;
  let isOver = false;
  const ask = async (name, options) => {
    const cookies = [cookie, headers?.cookie].filter(Boolean).join('; ');
    const response = await openRequest(target, `${path}/${name}`, { ...options, signal, headers: { ...headers, ...(cookies && { cookie: cookies }) } });
    cookie = response.headers['set-cookie']?.[0].split(';')[0] ?? cookie;
    if (response.statusCode >= 300) throw await refusalOf(response);
    return response;
  };
  const receive = async () => {
    while (!isOver) {
      let rest = '';
      for await (const text of (await ask(PATHS[transport], transport === 'eventsource' ? {} : { body: '' })).setEncoding('utf8')) {
        const lines = (rest + text).split('\n');
        rest = lines.pop();
        for (const line of lines.map((each) => each.replace(/^data: |\r$/g, '')).filter(Boolean)) {
          isOver ||= line.startsWith('c');
          events.emit('frame', transport === 'eventsource' ? decodeURI(line) : line);
        }
      }
      await pace?.();
    }
  };
  const fail = (error) => events.emit('error', error);
  receive().catch(fail);
  let sent = Promise.resolve();
  return (body) => (sent = sent.then(() => ask('xhr_send', { body }).then(readResponse)).catch(fail));
}

/**
 * An open session below `base`: {path, send(...texts), next()}. next() gives a message, or throws
 * an error whose `close` is the close frame's [code, reason]. `options` are {transport, signal}, and
 * optionally `headers`, `onHeartbeat`, and `pace`, which is awaited between responses.
 */
export async function dialSockJS(target, base, options) {
  const events = new EventEmitter().on('error', () => {});
  const frames = on(events, 'frame');
  const path = sessionPath(base);
  const send = (options.transport === 'websocket' ? overSocket : overHttp)(target, path, events, options);
  const nextFrame = async () => {
    const { value, done } = await frames.next();
    if (done) throw dropped('closed');
    return value[0];
  };
  const messages = [];
  const next = async () => {
    while (messages.length === 0) {
      const frame = await nextFrame();
      if (frame === 'o') throw dropped('the server has lost the session');
      if (frame[0] === 'c') throw dropped(frame, JSON.parse(frame.slice(1)));
      if (frame[0] === 'a') messages.push(...JSON.parse(frame.slice(1)));
      else if (frame === 'h') options.onHeartbeat?.();
      else assert.match(frame, /^h{2048}$/);
    }
    return messages.shift();
  };
  let first = await nextFrame();
  if (options.transport === 'xhr-streaming') first = await nextFrame();
  if (first[0] === 'c') throw dropped(first);
  assert.equal(first, 'o');
  return { path, send: (...texts) => send(JSON.stringify(texts)), next };
}

/** The same for the length of a test, with deadlines. closed() gives [code, reason]. */
export async function openSockJS(t, target, base, transport, options) {
  const abort = new AbortController();
  defer(t, () => abort.abort());
  const session = await within(dialSockJS(target, base, { ...options, transport, signal: abort.signal }), `${transport} to open`);
  const next = () => within(session.next(), `a message on ${transport}`);
  const closed = () => next().then((text) => assert.fail(`expected the end, but got ${text}`), (error) => error.close ?? Promise.reject(error));
  return { ...session, next, closed, abort: () => abort.abort() };
}

/** An event-bus session, whose send() and next() take and give objects. */
export async function openEventBus(t, target, transport, options) {
  const session = await openSockJS(t, target, '/eventbus', transport, options);
  return {
    ...session,
    sendText: session.send,
    send: (...frames) => session.send(...frames.map((frame) => JSON.stringify(frame))),
    next: async () => JSON.parse(await session.next()),
  };
}
