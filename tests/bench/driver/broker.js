// The run's private RabbitMQ, on the generator's core.
import amqp from 'amqplib';
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { ROOT } from '../../system/lib/scope.js';
import { atEnd, cpuSeconds, onLeave, scratch } from './machine.js';
import { options } from './options.js';

export const broker = {};

/** It inherits the driver's core, so Erlang starts one scheduler. */
export async function startBroker() {
  const dir = options.broker ?? scratch('broker');
  const script = (command, ...args) =>
    execFileSync(path.join(ROOT, 'scripts/broker'), [command, dir, ...args], { stdio: 'inherit' });
  if (!options.broker) atEnd(() => ['kill', 'stop'].forEach((command) => script(command)));
  script('start', 'web_stomp');

  const file = (name) => readFileSync(path.join(dir, name), 'utf8');
  const setting = (name) => file('env').match(`(?:^|\n)${name}=(.*)`)[1];
  const url = setting('AMQP_URL');
  const connection = await amqp.connect(`${url}?frameMax=131072`, { noDelay: true });
  Object.assign(broker, {
    url,
    port: Number(setting('AMQP_PORT')),
    webStompPort: Number(setting('WEB_STOMP_PORT')),
    pid: Number(file('pid')),
    version: connection.connection.serverProperties.version,
    channel: await connection.createChannel(),
  });
}

/** A topic exchange for this scope alone, so that no server meets an earlier one's history. */
export async function freshExchange() {
  const name = `bench-${randomUUID().slice(0, 8)}`;
  await broker.channel.assertExchange(name, 'topic');
  onLeave(() => broker.channel.deleteExchange(name));
  return name;
}

/** A classic queue or a stream that takes all of a fresh exchange, and has its name. */
export async function freshQueue(stream) {
  const name = await freshExchange();
  await broker.channel.assertQueue(name, { arguments: stream ? { 'x-queue-type': 'stream' } : {} });
  await broker.channel.bindQueue(name, name, '#');
  onLeave(() => broker.channel.deleteQueue(name));
  return name;
}

/** Waits, for ten seconds at most, until the broker has cleared up after the last measurement. */
export async function brokerAtRest() {
  for (let tries = 0; tries < 250; tries++) {
    const before = cpuSeconds([broker.pid]);
    await delay(40);
    if (cpuSeconds([broker.pid]) - before < 0.008) return;
  }
}
