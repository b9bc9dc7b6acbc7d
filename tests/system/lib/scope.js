// What a test starts is undone when it ends, last first. Every function that starts something takes
// the test's context `t` for that; inside describe(), suiteScope() stands in for it.
import { spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import dgram from 'node:dgram';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import net from 'node:net';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { after } from 'node:test';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../../..', import.meta.url));

const stacks = new WeakMap();

const unwound = new WeakSet();

async function unwind(stack) {
  const errors = [];
  while (stack.length > 0) {
    try {
      await stack.pop()();
    } catch (error) {
      // node:test shows only a test's first error, and a crash found here may be the cause of that.
      process.stderr.write(`${error.message}\n`);
      errors.push(error);
    }
  }
  unwound.add(stack);
  if (errors.length > 0) throw errors[0];
}

/** Runs `undo` when `t` ends. If it throws, the test fails. */
export function defer(t, undo) {
  if (!stacks.has(t)) {
    stacks.set(t, []);
    t.after(() => unwind(stacks.get(t)));
  }
  if (unwound.has(stacks.get(t))) throw new Error('the test has already ended');
  stacks.get(t).push(undo);
}

/** Call it in the body of describe(), and pass the result as `t` in before(). */
export function suiteScope() {
  const scope = {};
  stacks.set(scope, []);
  after(() => unwind(stacks.get(scope)));
  return scope;
}

/** Subtests side by side, one for each case: a string, or an object with a `name`. */
export async function each(t, cases, body) {
  const name = (item) => item.name ?? String(item);
  await Promise.all(cases.map((item) => t.test(name(item), (sub) => body(sub, item))));
}

/** Synchronous last resorts, for a run that is interrupted. */
export const atExit = new Set();
process.on('exit', () => atExit.forEach((undo) => undo()));
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

export function tempDir(t) {
  const dir = mkdtempSync(path.join(tmpdir(), 'harecast-'));
  defer(t, () => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

/** spawn(), with stdout and stderr gathered in `output` and the promise `exited` of {code, signal}. */
export function launch(command, args, options = {}) {
  const child = spawn(command, args, { stdio: ['ignore', 'pipe', 'pipe'], ...options });
  const kill = () => child.kill(options.killSignal ?? 'SIGKILL');
  atExit.add(kill);
  child.output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream?.setEncoding('utf8').on('data', (text) => (child.output += text));
  }
  child.on('error', (error) => (child.output += `${error.message}\n`));
  child.exited = new Promise((resolve) => {
    child.on('close', (code, signal) => {
      atExit.delete(kill);
      child.result = { code, signal };
      resolve(child.result);
    });
  });
  return child;
}

/** Whether a server or socket that has just been told to listen does so. */
function listens(server) {
  return once(server, 'listening').then(() => true, () => false);
}

/**
 * A loopback port that stays this process's while nothing listens on it: it lies below the kernel's
 * and scripts/free-ports' ranges, and holding the UDP port of that number keeps other test files off it.
 * Browsers refuse some ports, none of them between 7000 and 10000. The manual's own ports are left out,
 * since tests put free ports in their place.
 */
export async function freePort() {
  for (;;) {
    const port = randomInt(7000, 10000);
    if (port >= 8000 && port < 8100) continue;
    const claim = dgram.createSocket('udp4').bind(port, '127.0.0.1').unref();
    if (await listens(claim)) {
      const probe = net.createServer().listen(port, '127.0.0.1');
      if (await listens(probe)) return new Promise((resolve) => probe.close(() => resolve(port)));
    }
    claim.close();
  }
}
