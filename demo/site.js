// The demo's own web application, on loopback: it serves the pages and signs their
// tokens, as your application would. Messages never pass through it.

import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';

const TOKEN_SECONDS = 120;
const TYPES = { html: 'text/html', css: 'text/css', js: 'text/javascript', svg: 'image/svg+xml' };

function sign(claims, secret) {
  const text = [{ alg: 'HS256', typ: 'JWT' }, claims]
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
    .join('.');
  return `${text}.${createHmac('sha256', secret).update(text).digest('base64url')}`;
}

/** Listens on a free port, and resolves to the site's origin. */
export async function serveSite({ secret, settings, crash }) {
  async function answer({ method, url, headers }) {
    if (`http://${headers.host}` !== origin) return [307, '', { location: `${origin}/` }];
    const path = url.split('?')[0];
    if (method === 'POST' && headers.origin !== origin) return [403, 'Only the demo’s own pages may do this.'];
    if (method === 'POST' && path === '/token') {
      const exp = Math.floor(Date.now() / 1000) + TOKEN_SECONDS;
      return [200, sign({ sub: 'reporter', role: 'reporter', exp }, secret)];
    }
    if (method === 'POST' && path === '/crash') return crash().then(() => [204]);
    if (path === '/settings.json') return [200, JSON.stringify(settings()), { 'content-type': 'application/json' }];

    const [, name, type] = /^\/(\w+\.(html|css|js|svg))$/.exec(path === '/' ? '/index.html' : path) ?? [];
    const body = name && (await readFile(new URL(`web/${name}`, import.meta.url)).catch(() => null));
    return body ? [200, body, { 'content-type': `${TYPES[type]}; charset=utf-8` }] : [404, 'No such page.'];
  }

  const server = createServer(async (request, response) => {
    const [status, body, headers] = await answer(request);
    response.writeHead(status, { 'content-type': 'text/plain; charset=utf-8', 'cache-control': 'no-store', ...headers });
    response.end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const origin = `http://127.0.0.1:${server.address().port}`;
  return origin;
}
