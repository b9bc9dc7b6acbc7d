// Real RabbitMQ nodes, run by scripts/broker, and publishing to them with confirms.
import amqp from 'amqplib';
import { execFile, execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { mkdirSync, readFileSync, readdirSync, unlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { request } from './request.js';
import { ROOT, atExit, defer, tempDir } from './scope.js';
import { until, within } from './wait.js';

const SCRIPT = path.join(ROOT, 'scripts/broker');

/** Set by `./run strict`. scripts/broker has the node's limits, and those below are for each vhost. */
const STRICT = Boolean(process.env.HARECAST_STRICT);
const STRICT_POLICY = { 'message-ttl': 60_000, 'max-length': 10_000 };
const STRICT_CHANNELS = 64;

const RETIRED_MS = 3000;

class Broker {
  constructor(dir) {
    this.dir = dir;
  }

  async script(command, args = [], env = {}) {
    const options = { env: { ...process.env, ...env } };
    return (await promisify(execFile)(SCRIPT, [command, this.dir, ...args], options)).stdout;
  }

  /** A value of DIR/env, such as WEB_STOMP_PORT. */
  setting(name) {
    return readFileSync(path.join(this.dir, 'env'), 'utf8').match(`(?:^|\n)${name}=(.*)`)[1];
  }

  get port() {
    return Number(this.setting('AMQP_PORT'));
  }

  get majorVersion() {
    return Number(readFileSync(path.join(this.dir, 'log'), 'utf8').match(/Starting RabbitMQ (\d+)/)[1]);
  }

  start = () => this.script('start');
  stop = () => this.script('stop');
  /** RabbitMQ 3.10 cannot recover a stream whose declaration is still in Mnesia's write buffer. */
  kill = () => this.ctl('eval', 'catch mnesia:sync_log().').then(() => this.script('kill'));
  restart = () => this.script('restart');
  freeze = () => this.script('signal', ['STOP']);
  thaw = () => this.script('signal', ['CONT']);
  ctl = (...args) => this.script('ctl', args);

  /** Calls the management plug-in, as in api('GET', '/overview'). */
  async api(method, resource, value) {
    const target = { url: `http://127.0.0.1:${this.setting('MANAGEMENT_PORT')}/api` };
    const headers = { 'content-type': 'application/json' };
    const body = JSON.stringify(value);
    const answer = await request(target, resource, { method, headers, body, auth: 'guest:guest' });
    if (answer.status >= 300) throw new Error(`${method} ${resource}: ${answer.status} ${answer.text}`);
    return answer.text === '' ? undefined : answer.json;
  }
}

class Vhost {
  #connection;
  #channel;
  /** The user and password that bridges get. The test's own connection is always guest's. */
  login = 'guest:guest';

  constructor(t, broker, name) {
    this.broker = broker;
    this.name = name;
    defer(t, () => this.disconnect());
  }

  get url() {
    return this.urlVia(this.broker.port);
  }

  /** The URL through another port, such as a relay's, or as another user. */
  urlVia(port, login = this.login) {
    return `amqp://${login}@127.0.0.1:${port}/${encodeURIComponent(this.name)}`;
  }

  #connect() {
    const forget = () => (this.#connection = undefined);
    this.#connection ??= amqp.connect(`${this.urlVia(this.broker.port, 'guest:guest')}?frameMax=131072`, { noDelay: true }).then(
      (connection) => connection.on('error', () => {}).on('close', forget),
      (error) => {
        forget();
        throw error;
      },
    );
    return this.#connection;
  }

  /** An amqplib confirm channel, opened again after an error or a broker's restart. */
  channel() {
    const forget = () => (this.#channel = undefined);
    this.#channel ??= this.#connect()
      .then((connection) => connection.createConfirmChannel())
      .then(
        (channel) => channel.on('error', () => {}).on('close', forget),
        (error) => {
          forget();
          throw error;
        },
      );
    return this.#channel;
  }

  /** A further channel, which ends with the connection. */
  async newChannel() {
    return (await this.#connect()).createChannel();
  }

  async disconnect() {
    const connection = await this.#connection?.catch(() => undefined);
    await within(Promise.resolve(connection?.close()), 'the connection to close', 2000).catch(() =>
      connection.connection.stream.destroy(new Error('the broker does not answer')),
    );
  }

  async exchange(name, type = 'topic') {
    await (await this.channel()).assertExchange(name, type, { durable: true });
  }

  /**
   * Resolves when the broker has confirmed the message; calls keep their order. A string or Buffer
   * goes as it is, any other value as JSON. `options` are amqplib's: headers, contentType...
   */
  publish(exchange, key, body, options) {
    return this.publishAll(exchange, [[key, body, options]]);
  }

  /** The same for an iterable of [key, body, options]. */
  async publishAll(exchange, messages) {
    const channel = await this.channel();
    const confirms = Array.from(messages, ([key, body, options]) => {
      const raw = typeof body === 'string' || Buffer.isBuffer(body);
      const content = Buffer.from(raw ? body : JSON.stringify(body));
      const properties = { contentType: raw ? undefined : 'application/json', ...options };
      return new Promise((resolve, reject) => {
        channel.publish(exchange, key, content, properties, (error) => (error ? reject(error) : resolve()));
      });
    });
    await within(Promise.all(confirms), `confirms from ${exchange}`);
  }

  /**
   * A back end. The array that it gives gathers what is routed to `keys`, and each such message is
   * passed to `serve(message, reply)`, where reply(body, options) answers a request.
   */
  async backEnd(exchange, keys, serve) {
    const channel = await this.channel();
    const { queue } = await channel.assertQueue('', { exclusive: true });
    for (const key of [keys].flat()) await channel.bindQueue(queue, exchange, key);
    const received = [];
    const take = (message) => {
      const { replyTo, correlationId } = message.properties;
      received.push(message);
      serve?.(message, (body, options) => channel.sendToQueue(replyTo, Buffer.from(body), { correlationId, ...options }));
    };
    await channel.consume(queue, take, { noAck: true });
    return received;
  }
}

/**
 * Notes that a test has finished with a vhost, and deletes those that were finished a while ago.
 * RabbitMQ 3.10 restarts every stream on the node if one is deleted while its retention is evaluated.
 */
async function retireVhost(broker, name) {
  const dir = path.join(broker.dir, 'retired');
  mkdirSync(dir, { recursive: true });
  writeFileSync(path.join(dir, `${Date.now()} ${name}`), '');
  for (const file of readdirSync(dir).filter((entry) => parseInt(entry) < Date.now() - RETIRED_MS)) {
    try {
      unlinkSync(path.join(dir, file));
    } catch {
      continue; // another test file has taken it
    }
    await broker.api('DELETE', `/vhosts/${file.split(' ')[1]}`);
  }
}

/**
 * Makes a user of the vhost who lasts as long as `t`, and gives {name, login}. `permissions` are
 * patterns, which are all `.*` unless given. `channels` is the user's max-channels.
 */
export async function addUser(t, { broker, name: vhost }, { password = 'p', permissions, channels } = {}) {
  const name = `user-${randomUUID()}`;
  await broker.api('PUT', `/users/${name}`, { password, tags: '' });
  defer(t, () => broker.api('DELETE', `/users/${name}`));
  await broker.api('PUT', `/permissions/${vhost}/${name}`, { configure: '.*', write: '.*', read: '.*', ...permissions });
  if (channels) await broker.api('PUT', `/user-limits/${name}/max-channels`, { value: channels });
  return { name, login: `${name}:${password}` };
}

/** Gives a vhost what hosted brokers do: policies on every queue, and a user with few channels. */
async function restrict(t, vhost) {
  const { broker, name } = vhost;
  await broker.api('PUT', `/policies/${name}/strict`, { pattern: '.*', 'apply-to': 'queues', priority: -1, definition: STRICT_POLICY });
  vhost.login = (await addUser(t, vhost, { password: 'strict', channels: STRICT_CHANNELS })).login;
}

/** Skips the test, and gives true, unless the shared broker is RabbitMQ 4: `if (needsRabbit4(t)) return;` */
export function needsRabbit4(t) {
  const dir = process.env.HARECAST_BROKER;
  if (dir && new Broker(dir).majorVersion >= 4) return false;
  t.skip('it needs RabbitMQ 4, which ./run strict has');
  return true;
}

/** The same for a test that needs more than the strict broker allows. `what` says what that is. */
export function needsLenientBroker(t, what) {
  if (STRICT) t.skip(`it needs ${what}, which the strict broker does not allow`);
  return STRICT;
}

/**
 * A node that the test may kill or freeze; `broker.vhost` is its default vhost. It costs seconds.
 * `conf` is more rabbitmq.conf, and `join` a broker to form a cluster with.
 */
export async function privateBroker(t, { plugins = [], conf = '', join } = {}) {
  const broker = new Broker(tempDir(t));
  const end = () => {
    atExit.delete(end);
    for (const command of ['kill', 'stop']) execFileSync(SCRIPT, [command, broker.dir]);
  };
  atExit.add(end);
  defer(t, end);
  writeFileSync(path.join(broker.dir, 'extra.conf'), conf);
  await broker.script('start', plugins, { BROKER_JOIN: join?.dir ?? '' });
  broker.vhost = new Vhost(t, broker, '/');
  return broker;
}

/**
 * An empty vhost with these topic exchanges, on the broker in the folder HARECAST_BROKER, which all
 * test files share. Without that variable it starts a broker.
 */
export async function freshVhost(t, ...exchanges) {
  const dir = process.env.HARECAST_BROKER;
  const broker = dir ? new Broker(dir) : await privateBroker(t, { plugins: ['management'] });
  const name = `test-${randomUUID()}`;
  await broker.api('PUT', `/vhosts/${name}`, {});
  defer(t, () => retireVhost(broker, name));
  await broker.api('PUT', `/permissions/${name}/guest`, { configure: '.*', write: '.*', read: '.*' });
  const vhost = new Vhost(t, broker, name);
  if (STRICT) await restrict(t, vhost);
  await until(() => vhost.channel().catch(() => false), `vhost ${name} to open`);
  for (const exchange of exchanges) await vhost.exchange(exchange);
  return vhost;
}
