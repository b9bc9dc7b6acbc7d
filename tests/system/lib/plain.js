// Readers of plain output, on /events and on /ws.
import { createParser } from 'eventsource-parser';
import { openRequest, query } from './request.js';
import { defer } from './scope.js';
import { connectWebSocket, refusalOf } from './transports.js';
import { until } from './wait.js';

/** Calls `onEvent` with each {event, id, data} until the stream ends. A line that is no known field throws. */
export async function streamEvents(target, parameters, options, onEvent) {
  const response = await openRequest(target, `/events?${query(parameters)}`, options);
  if (response.statusCode !== 200) throw await refusalOf(response);
  const onError = (error) => {
    throw error;
  };
  const parser = createParser({ onEvent, onError });
  const decoder = new TextDecoder('utf-8', { fatal: true });
  for await (const chunk of response) parser.feed(decoder.decode(chunk, { stream: true }));
}

/** Resolves at `harecast:ready` with {events, take(count)}. take() leaves out `ready` and heartbeats. */
export async function openPlainEvents(t, target, parameters, headers) {
  const abort = new AbortController();
  defer(t, () => abort.abort());
  const events = [];
  let failure;
  streamEvents(target, parameters, { headers, signal: abort.signal }, (event) => events.push(event)).catch((error) => (failure = error));
  const when = (check) => until(() => check() || (failure && Promise.reject(failure)), () => `${check} in ${JSON.stringify(events).slice(0, 1000)}`);
  await when(() => events.some(({ event }) => event === 'harecast:ready'));
  const news = () => events.filter(({ event }) => !/^harecast:(ready|heartbeat)$/.test(event));
  return { events, take: (count) => when(() => news().length >= count && news()) };
}

/** Resolves with an open `ws` socket, or rejects with a Refusal. `onMessage` gets a string or a Buffer. */
export function connectPlainSocket(target, parameters, { signal, ...options }, onMessage) {
  const socket = connectWebSocket(target, `/ws?${query(parameters)}`, options);
  signal.addEventListener('abort', () => socket.terminate());
  socket.on('message', (data, isBinary) => onMessage(isBinary ? data : String(data)));
  return new Promise((resolve, reject) => {
    socket.on('open', () => resolve(socket)).on('error', reject);
    socket.on('unexpected-response', (_, response) => refusalOf(response).then(reject, reject));
  });
}

/** {ws, messages, take(count), closed()}. closed() gives the code and the reason. */
export async function openPlainSocket(t, target, parameters, headers) {
  const abort = new AbortController();
  defer(t, () => abort.abort());
  const messages = [];
  const ws = await connectPlainSocket(target, parameters, { headers, signal: abort.signal }, (message) => messages.push(message));
  let end;
  ws.on('close', (code, reason) => (end = [code, String(reason)]));
  const take = (count) => until(() => messages.length >= count && messages, () => `${count} of ${JSON.stringify(messages).slice(0, 1000)}`);
  return { ws, messages, take, closed: () => until(() => end, 'the socket to close') };
}

/** Each way to ask for plain output, as [open, parameters]. */
export const PLAIN_WAYS = [
  [openPlainEvents, { format: 'data' }],
  [openPlainEvents, { format: 'html' }],
  [openPlainEvents, { event: 'key' }],
  [openPlainSocket, { format: 'data' }],
  [openPlainSocket, { format: 'html' }],
];
