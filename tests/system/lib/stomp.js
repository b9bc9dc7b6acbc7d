// STOMP clients: the real stompjs, and a bare socket for what stompjs would never send.
import { Client } from '@stomp/stompjs';
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { defer } from './scope.js';
import { connectWebSocket } from './transports.js';
import { until, within } from './wait.js';

/** Gathers items by add(), and hands them out in order. */
function inbox(what) {
  const items = [];
  const take = async (count) => {
    await until(() => items.length >= count, () => `${count} ${what}, with ${items.length} here`);
    return items.splice(0, count);
  };
  return { items, add: (item) => items.push(item), take, next: async () => (await take(1))[0] };
}

/** A stompjs client that is not yet activated. `config` is stompjs's. */
export function makeStompClient(t, target, { path = '/stomp', socket, ...config } = {}) {
  const client = new Client({
    webSocketFactory: () => connectWebSocket(target, path, socket, client.stompVersions.protocolVersions()),
    reconnectDelay: 0,
    ...config,
  });
  defer(t, () => client.deactivate({ force: true }));
  return client;
}

/** A connected stompjs client: {client, connected, errors, listen(), send(), receipt(), closed()}. */
export async function connectStomp(t, target, config) {
  const client = makeStompClient(t, target, config);
  const errors = inbox('ERROR frames');
  let hasClosed = false;
  let receipts = 0;
  client.onStompError = errors.add;
  client.onWebSocketClose = () => (hasClosed = true);
  const connected = new Promise((resolve) => (client.onConnect = resolve));
  client.activate();

  /** Calls `act` with a receipt header, and waits for the RECEIPT. */
  const receipt = (act) => {
    const id = `r${receipts++}`;
    let frame;
    client.watchForReceipt(id, (value) => (frame = value));
    act({ receipt: id });
    return until(() => frame ?? assert.equal(errors.items[0]?.headers.message, undefined), `RECEIPT ${id}`);
  };
  const listen = async (destination, headers) => {
    const messages = inbox(`messages of ${destination}`);
    messages.receipt = await receipt((asked) => {
      Object.assign(messages, client.subscribe(destination, messages.add, { ...headers, ...asked }));
    });
    messages.bodies = async (count) => (await messages.take(count)).map((message) => message.body);
    return messages;
  };
  const send = (frame) => receipt((asked) => client.publish({ ...frame, headers: { ...frame.headers, ...asked } }));
  const closed = () => until(() => hasClosed, 'the socket to close');
  return { client, connected: await within(connected, 'CONNECTED'), errors, listen, send, receipt, closed };
}

/** `frames` gets each WebSocket message as Latin-1 text, and `binary` those that were binary. */
export async function openStompSocket(t, target, { path = '/stomp', protocols } = {}) {
  const ws = connectWebSocket(target, path, {}, protocols);
  defer(t, () => ws.terminate());
  const frames = inbox('frames');
  const binary = [];
  ws.on('error', () => {}).on('message', (data, isBinary) => {
    frames.add(data.toString('latin1'));
    if (isBinary) binary.push(data.toString('latin1'));
  });
  await within(once(ws, 'open'), `${path} to open`);
  const closed = () => until(() => ws.readyState === ws.CLOSED, 'the socket to close');
  return { ws, frames, binary, closed, send: (text) => ws.send(Buffer.from(text, 'latin1')) };
}
