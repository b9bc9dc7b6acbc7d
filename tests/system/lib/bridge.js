// The real program, started from a configuration text. A sanitizer's report, a crash or an unclean
// exit fails the test that started it.
import assert from 'node:assert/strict';
import { readFileSync, readdirSync, readlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { request } from './request.js';
import { ROOT, defer, freePort, launch, tempDir } from './scope.js';
import { until, within } from './wait.js';

export const HARECAST = path.resolve(process.env.HARECAST ?? path.join(ROOT, 'build/harecast'));

/** HARECAST_LIBS puts other builds of its libraries under the program, and under nothing else. */
const ENV = { ...process.env, LD_LIBRARY_PATH: process.env.HARECAST_LIBS ?? process.env.LD_LIBRARY_PATH };

const SANITIZER_REPORT = /(ERROR|WARNING|SUMMARY): \w+Sanitizer|runtime error:/;

function assertNoReport(output) {
  assert.ok(!SANITIZER_REPORT.test(output), `a sanitizer reported:\n${output}`);
}

/** Runs the program to its end: {code, signal, output}. */
export async function runHarecast(args, options) {
  const child = launch(HARECAST, args, { env: ENV, ...options });
  try {
    const result = await within(child.exited, () => `harecast to exit:\n${child.output}`);
    assertNoReport(child.output);
    return { ...result, output: child.output };
  } finally {
    child.kill('SIGKILL');
  }
}

class Bridge {
  #child;
  #judged = true;

  constructor(dir, defaults, options) {
    this.dir = dir;
    this.file = path.join(dir, 'harecast.conf');
    this.defaults = defaults;
    this.options = options;
    this.ca = options.ca;
  }

  /** Writes the file. The defaults that `config` does not set follow it, so its line numbers hold. */
  configure(config) {
    const added = Object.entries(this.defaults)
      .filter(([name]) => !new RegExp(`^\\s*${name}\\s*${name === 'broker' ? '"' : '='}`, 'm').test(config))
      .map(([name, value]) => `${name} ${value}\n`);
    writeFileSync(this.file, `${config}\n${added.join('')}`);
  }

  /** The log of the present, or else the last, process. */
  get log() {
    return this.#child.output;
  }

  get pid() {
    return this.#child.pid;
  }

  get descriptors() {
    return readdirSync(`/proc/${this.pid}/fd`).length;
  }

  get sockets() {
    const dir = `/proc/${this.pid}/fd`;
    const isSocket = (fd) => {
      try {
        return readlinkSync(path.join(dir, fd)).startsWith('socket:');
      } catch {
        return false; // closed since it was listed
      }
    };
    return readdirSync(dir).filter(isSocket).length;
  }

  get residentBytes() {
    return readFileSync(`/proc/${this.pid}/status`, 'utf8').match(/VmRSS:\s*(\d+)/)[1] * 1024;
  }

  /** Waits for `pattern` in the log after the offset `from`, and returns the match. */
  logged(pattern, from = 0) {
    const child = this.#child;
    const look = () => {
      const match = child.output.slice(from).match(pattern);
      assert.ok(match || !child.result, `harecast exited without logging ${pattern}:\n${child.output}`);
      return match;
    };
    return until(look, () => `${pattern} in the log:\n${child.output}`);
  }

  async start({ ready = true } = {}) {
    const { args = ['-c', this.file], wrapper = [], env } = this.options;
    const [command, ...rest] = [...wrapper, HARECAST, ...args];
    this.#child = launch(command, rest, { env: { ...ENV, ...env } });
    this.#judged = false;
    await this.logged(ready ? /\bready\b/ : /listening on .*\n/);
    this.urls = Array.from(this.log.matchAll(/listening on (\S+)/g), (match) => match[1]);
    this.url = this.urls.find((url) => url.startsWith('http'));
    this.port = Number(this.url?.match(/:(\d+)(\/|$)/)?.[1]);
    this.admin = { url: this.log.match(/admin on (\S+)/)?.[1] };
    return this;
  }

  signal(name) {
    this.#child.kill(name);
  }

  /** Waits for the process to end, checks its log for reports, and returns {code, signal}. */
  async exited() {
    this.#judged = true;
    try {
      await within(this.#child.exited, () => `harecast to exit:\n${this.log}`);
    } finally {
      this.signal('SIGKILL');
    }
    if (process.env.HARECAST_TEST_LOG) process.stderr.write(this.log);
    assertNoReport(this.log);
    return this.#child.result;
  }

  async #end(signal, expected) {
    if (this.#judged) return;
    this.signal('SIGCONT');
    this.signal(signal);
    const result = await this.exited();
    assert.deepEqual(result, expected, `harecast ended with ${JSON.stringify(result)}:\n${this.log}`);
  }

  stop = () => this.#end('SIGTERM', { code: 0, signal: null });
  kill = () => this.#end('SIGKILL', { code: null, signal: 'SIGKILL' });

  /** Stops it if it runs, and starts it on the same ports. */
  async restart(config) {
    await this.stop();
    if (config !== undefined) this.configure(config);
    return this.start();
  }

  /** Sends SIGHUP, and tells whether the file was accepted. */
  async reload(config) {
    if (config !== undefined) this.configure(config);
    const from = this.log.length;
    this.signal('SIGHUP');
    return (await this.logged(/reloaded|reload refused/, from))[0] === 'reloaded';
  }

  request = (resource, options) => request(this, resource, options);
}

/**
 * Starts harecast and waits for `ready`. Unless `config` sets them at the start of a line, it gets
 * free ports, two workers, JSONP, no drain time, and `options.vhost` as its broker. Other options:
 * `ready: false` waits only until it listens; `env`; `args` in place of `-c FILE`; `wrapper`, a
 * command that execs it; `ca`, which clients of this bridge trust; `without`, defaults to leave out.
 */
export async function startBridge(t, config, options = {}) {
  const defaults = {
    listen: `= "127.0.0.1:${await freePort()}"`,
    admin_listen: `= "127.0.0.1:${await freePort()}"`,
    workers: '= 2',
    jsonp: '= true',
    drain_time: '= "0s"',
    ...(options.vhost && { broker: `"main" { url = "${options.vhost.url}" }` }),
  };
  for (const name of options.without ?? []) delete defaults[name];
  const bridge = new Bridge(tempDir(t), defaults, options);
  bridge.configure(config);
  defer(t, bridge.stop);
  return bridge.start(options);
}
