// nginx, Apache httpd and HAProxy, run as the present user on the configurations in docs/proxies.md.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { makeCertificate } from './certificate.js';
import { request } from './request.js';
import { ROOT, defer, freePort, launch } from './scope.js';
import { until, within } from './wait.js';

const APACHE_MODULES = ['mpm_event', 'authz_core', 'socache_shmcb', 'ssl', 'proxy', 'proxy_http'];
const NGINX_TEMP_PATHS = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'];

/** For each proxy: the whole file around the documented part, and the command that runs it. */
const PROXIES = {
  nginx: (part, { dir, file }) => ({
    text: `daemon off; master_process off; pid ${dir}/pid; error_log stderr; events {}
      http { access_log off; ${NGINX_TEMP_PATHS.map((name) => `${name}_temp_path ${dir}/${name};`).join(' ')}\n${part}\n}`,
    command: ['nginx', '-e', 'stderr', '-p', dir, '-c', file],
  }),
  apache: (part, { dir, file, port }) => ({
    text: [
      ...APACHE_MODULES.map((name) => `LoadModule ${name}_module /usr/lib/apache2/modules/mod_${name}.so`),
      `ServerName localhost\nListen 127.0.0.1:${port}\nPidFile ${dir}/pid\nErrorLog ${dir}/log`,
      `StartServers 1\nThreadsPerChild 64\nMaxRequestWorkers 64\n${part}`,
    ].join('\n'),
    command: ['apache2', '-X', '-d', dir, '-f', file],
  }),
  haproxy: (part, { file }) => ({ text: `global\n    maxconn 200\n${part}`, command: ['haproxy', '-db', '-f', file] }),
};

/** The code block of that language in docs/proxies.md. */
export function documented(language) {
  const page = readFileSync(path.join(ROOT, 'docs/proxies.md'), 'utf8');
  return page.match(new RegExp(`\`\`\`${language}\n([^]*?)\`\`\``))[1];
}

/**
 * Runs a proxy before one or two bridges, and returns it as a target. Only the addresses and the
 * certificate's folder of the configuration `part` are changed.
 */
export async function startProxy(t, name, bridges, part = documented(name)) {
  const { dir, certFile, keyFile, ca } = makeCertificate(t);
  writeFileSync(path.join(dir, 'cert-and-key.pem'), readFileSync(certFile, 'utf8') + readFileSync(keyFile, 'utf8'));
  const port = await freePort();
  const backends = [bridges[0], bridges.at(-1)];
  const local = part
    .replace(/(\*:|:|(?<=listen ))443\b/, `127.0.0.1:${port}`)
    .replace(/(?:127\.0\.0\.1|192\.0\.2\.\d+):8080( port 8081)?/g, (_, check) => {
      const bridge = backends.shift();
      return `127.0.0.1:${bridge.port}${check ? ` port ${new URL(bridge.admin.url).port}` : ''}`;
    })
    .replaceAll('/etc/ssl/example.com', dir);
  assert.deepEqual([...new Set(local.match(/\d+(\.\d+){3}/g))], ['127.0.0.1'], 'the proxy stays on loopback');
  assert.ok(local.includes(`127.0.0.1:${port}`), 'the proxy listens on its own port');

  const file = path.join(dir, 'proxy.conf');
  const { text, command } = PROXIES[name](local, { dir, file, port });
  writeFileSync(file, text);
  const child = launch(command[0], command.slice(1), { env: { PATH: `${process.env.PATH}:/usr/sbin` } });
  defer(t, () => {
    child.kill('SIGKILL');
    return within(child.exited, `${name} to exit`);
  });

  const target = { url: `https://127.0.0.1:${port}/live`, ca };
  let answer;
  await until(async () => {
    assert.ok(!child.result, `${name} exited:\n${child.output}`);
    answer = await request(target, '/harecast.js').then(({ status }) => status, String);
    return answer === 200;
  }, () => `${name} to serve, not ${answer}:\n${child.output}`);
  return target;
}
