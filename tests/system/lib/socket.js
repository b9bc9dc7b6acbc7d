// Conversations below the level of a subscriber: operations on /ws, and bare TCP.
import { once } from 'node:events';
import net from 'node:net';
import { defer } from './scope.js';
import { connectWebSocket } from './transports.js';
import { until, within } from './wait.js';

/**
 * An open WebSocket of JSON messages. send(value) sends one; next(id) takes the oldest one with that
 * id, or that a predicate accepts; ask(operation) does both; closed() gives the close code.
 */
export async function openSocket(t, target, path = '/ws', options = {}) {
  const ws = connectWebSocket(target, path, options);
  defer(t, () => ws.terminate());
  const inbox = [];
  let code;
  ws.on('message', (data) => inbox.push(JSON.parse(data)));
  ws.on('close', (value) => (code = value)).on('error', () => {});
  await within(once(ws, 'open'), `${path} to open`);

  const send = (value) => ws.send(typeof value === 'string' ? value : JSON.stringify(value));
  const next = (wanted = () => true) => {
    const accepts = typeof wanted === 'function' ? wanted : (message) => message.id === wanted;
    const take = () => {
      const index = inbox.findIndex(accepts);
      if (index < 0 && code) throw new Error(`the socket closed with ${code} before ${wanted}`);
      return index >= 0 && inbox.splice(index, 1)[0];
    };
    return until(take, () => `${wanted} among ${JSON.stringify(inbox).slice(0, 1000)}`);
  };
  const ask = (operation) => {
    send(operation);
    return next(operation.id);
  };
  return { ws, inbox, send, next, ask, closed: () => until(() => code, 'the socket to close') };
}

/** A net.Socket to `port` that gathers `bytes`; received(pattern) and ended() wait on it. */
export async function openTcp(t, port) {
  const socket = net.connect({ port, host: '127.0.0.1', noDelay: true });
  defer(t, () => socket.destroy());
  socket.bytes = Buffer.alloc(0);
  socket.on('data', (chunk) => (socket.bytes = Buffer.concat([socket.bytes, chunk])));
  socket.on('error', () => {});
  const text = () => socket.bytes.toString('latin1');
  socket.received = (pattern) => until(() => text().match(pattern), () => `${pattern} in ${text().slice(-1000)}`);
  socket.ended = () => until(() => socket.destroyed, 'the server to hang up').then(text);
  await within(once(socket, 'connect'), `a connection to port ${port}`);
  return socket;
}
