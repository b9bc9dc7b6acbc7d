// A bridge under a cap on memory, and peers that take no care: bare sockets which need not read.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import net from 'node:net';
import { HARECAST, startBridge } from './bridge.js';
import { request } from './request.js';
import { defer } from './scope.js';
import { until, within } from './wait.js';

export const KIB = 1 << 10;
export const MIB = 1 << 20;

const CAP_MIB = 2048;
const SANITIZER = readFileSync(HARECAST).toString('latin1').match(/lib([at]san)\.so/)?.[1];

/** Red zones and shadow memory multiply what the program itself takes. */
const OVERHEAD = { asan: 2, tsan: 10 }[SANITIZER] ?? 1;

/** startBridge(), with a cap on memory that kills the process. */
export function startCapped(t, config, options) {
  const name = `${SANITIZER?.toUpperCase()}_OPTIONS`;
  const flags = `hard_rss_limit_mb=${CAP_MIB * OVERHEAD}${SANITIZER === 'asan' ? ':quarantine_size_mb=1' : ''}`;
  const cap = SANITIZER ? { env: { [name]: `${process.env[name] ?? ''}:${flags}` } } : { wrapper: ['prlimit', `--data=${CAP_MIB * MIB}`] };
  return startBridge(t, config, { ...cap, ...options });
}

/** Runs `act`, and asserts that the bridge's peak memory meanwhile grew by no more than `bytes`. */
export async function assertGrowth(t, bridge, bytes, act) {
  writeFileSync(`/proc/${bridge.pid}/clear_refs`, '5'); // resets the peak
  const before = bridge.residentBytes;
  await act();
  const grown = readFileSync(`/proc/${bridge.pid}/status`, 'utf8').match(/VmHWM:\s*(\d+)/)[1] * KIB - before;
  t.diagnostic(`grew by ${(grown / MIB).toFixed(1)} of ${((bytes * OVERHEAD) / MIB).toFixed(1)} MiB`);
  assert.ok(grown <= bytes * OVERHEAD, `it grew by ${grown} bytes, and may by ${bytes * OVERHEAD}`);
}

/** For each of the bridge's open client sockets, the bytes that the kernel has yet to send. */
export function unsentInKernel(bridge) {
  const port = `:${bridge.port.toString(16).toUpperCase().padStart(4, '0')}`;
  return readFileSync('/proc/net/tcp', 'utf8')
    .split('\n')
    .map((line) => line.trim().split(/\s+/))
    .filter(([, local, , state]) => local?.endsWith(port) && state === '01')
    .map(([, , , , queues]) => parseInt(queues, 16));
}

/** The sum of a metric's samples. `name` has no prefix, and may go on with the first of the labels. */
export async function metric(bridge, name) {
  const start = `harecast_${name}`;
  const isWanted = (line) => line.startsWith(start) && (name.includes('{') || '{ '.includes(line[start.length]));
  const lines = (await request(bridge.admin, '/metrics')).text.split('\n').filter(isWanted);
  assert.ok(lines.length > 0, `no metric ${name}`);
  return lines.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

export const poolIsEmpty = (bridge) => until(async () => (await metric(bridge, 'client_memory_bytes')) === 0, 'the pool to be empty');

export const get = (path) => `GET ${path} HTTP/1.1\r\nHost: h\r\n\r\n`;
export const post = (path, length) => `POST ${path} HTTP/1.1\r\nHost: h\r\nContent-Length: ${length}\r\n\r\n`;
export const upgrade = (path) =>
  `GET ${path} HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n` +
  'Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n';

/** A client's WebSocket frame with a mask of zeros. It may announce a `length` that it does not have. */
export function frame(text, { first = 0x81, length = Buffer.byteLength(text) } = {}) {
  const extra = length < 126 ? 0 : length < 65536 ? 2 : 8;
  const head = Buffer.alloc(6 + extra);
  head.set([first, 0x80 | ({ 2: 126, 8: 127 }[extra] ?? length)]);
  if (extra === 2) head.writeUInt16BE(length, 2);
  if (extra === 8) head.writeBigUInt64BE(BigInt(length), 2);
  return Buffer.concat([head, Buffer.from(text)]);
}

/** Connects and writes the pieces. The socket reads nothing until it is told to. */
export async function blurt(t, bridge, ...pieces) {
  const socket = net.connect(bridge.port, '127.0.0.1').pause();
  defer(t, () => socket.destroy());
  await within(once(socket, 'connect'), 'a connection');
  socket.on('error', () => {});
  for (const piece of pieces) socket.write(piece);
  return socket;
}

/** Ways to subscribe to a feed with a full history of the key `k`, each with a filter of its own. */
export function greedyOpenings(feed) {
  const query = (i) => `topic=${feed}/k&topic=${feed}/own${i}&recent=100000`;
  return [
    (i) => [get(`/events?${query(i)}`)],
    (i) => [get(`/stream?format=multipart&${query(i)}`)],
    (i) => [get(`/poll?${query(i)}`).repeat(3)],
    (i) => [upgrade(`/ws?${query(i)}`)],
    (i) => [upgrade('/stomp'), frame(`CONNECT\n\n\0SUBSCRIBE\nid:a-long-id-${i}\ndestination:/exchange/${feed}/k\nrecent:100000\n\n\0`)],
  ];
}
