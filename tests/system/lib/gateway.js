// A site in front of a bridge: it serves an empty page and the demo's plain.js, and passes the rest
// on, as a reverse proxy does. It answers 502 while the bridge is away.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import net from 'node:net';
import path from 'node:path';
import { pipeline } from 'node:stream';
import { ROOT, defer } from './scope.js';

const FILES = {
  '/page': ['text/html', '<!doctype html><link rel="icon" href="data:,"><body>'],
  '/plain.js': ['text/javascript', readFileSync(path.join(ROOT, 'demo/web/plain.js'))],
};

function forward(gateway, request, response) {
  const [type, body] = FILES[request.url] ?? [];
  if (body) return response.writeHead(200, { 'content-type': type }).end(body);
  const { method, headers } = request;
  const options = { host: '127.0.0.1', port: gateway.targetPort, path: request.url, method, headers, agent: false };
  const upstream = http.request(options, (answer) => {
    response.writeHead(answer.statusCode, answer.headers).flushHeaders();
    pipeline(answer, response, () => {});
  });
  upstream.on('error', () => {
    if (response.headersSent || response.destroyed) return response.destroy();
    gateway.badGateways++;
    return response.writeHead(502, { 'content-type': 'text/html' }).end('<h1>Bad Gateway</h1>');
  });
  response.on('close', () => upstream.destroy());
  return request.pipe(upstream);
}

function tunnel(gateway, request, socket) {
  socket.on('error', () => {});
  if (gateway.sockets === 'refuse') return socket.end('HTTP/1.1 403 Forbidden\r\n\r\n');
  const upstream = net.connect(gateway.targetPort, '127.0.0.1');
  const headers = Object.entries(request.headers).map(([name, value]) => `${name}: ${value}\r\n`);
  upstream.write(`GET ${request.url} HTTP/1.1\r\n${headers.join('')}\r\n`);
  upstream.on('error', () => {
    if (upstream.bytesRead > 0) return socket.destroy();
    gateway.badGateways++;
    return socket.end('HTTP/1.1 502 Bad Gateway\r\n\r\n');
  });
  socket.on('close', () => upstream.destroy());
  upstream.pipe(socket);
  return gateway.sockets === 'swallow' ? socket.resume() : socket.pipe(upstream);
}

/**
 * The gateway has a `url`, a `page` URL and a count of `badGateways`. Its `sockets` says what
 * becomes of new WebSockets: "pass", "refuse", or "swallow" their frames after the handshake.
 */
export async function startGateway(t, targetPort, sockets = 'pass') {
  const gateway = { targetPort, sockets, badGateways: 0 };
  const open = new Set();
  const server = http.createServer((request, response) => forward(gateway, request, response));
  server.on('upgrade', (request, socket) => tunnel(gateway, request, socket));
  server.on('connection', (socket) => open.add(socket.on('close', () => open.delete(socket))));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(t, () => {
    server.close();
    open.forEach((socket) => socket.destroy());
  });
  const url = `http://127.0.0.1:${server.address().port}`;
  return Object.assign(gateway, { url, page: `${url}/page` });
}
