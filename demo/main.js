// Starts the demo's publishers, its page server and the bridge on a running broker,
// and stops the bridge when told to end. demo/run calls it.

import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import amqp from 'amqplib';
import { runFleet } from './fleet.js';
import { runMatches } from './matches.js';
import { EXCHANGES, runShop } from './shop.js';
import { serveSite } from './site.js';

const OUTAGE_MS = 5000;

const [program, dir, brokerUrl, ports] = process.argv.slice(2);
const [port, adminPort] = ports.split('\n');
const secret = randomBytes(32).toString('hex');
const adminToken = randomBytes(16).toString('hex');
let bridge;

async function startBridge(origin) {
  const env = {
    ...process.env,
    DEMO_PORT: port,
    DEMO_ADMIN_PORT: adminPort,
    DEMO_DIR: dir,
    DEMO_ORIGIN: origin,
    DEMO_BROKER: brokerUrl,
  };
  const settings = fileURLToPath(new URL('harecast.conf', import.meta.url));
  const child = spawn(program, ['-c', settings], { env, detached: true, stdio: ['ignore', 'inherit', 'pipe'] });
  bridge = child;
  child.on('exit', () => child.killed || fail('the bridge ended'));
  await new Promise((ready) => {
    createInterface(child.stderr).on('line', (line) => {
      console.error(`  harecast | ${line}`);
      if (/\bready\b/.test(line)) ready();
    });
  });
}

function fail(cause) {
  console.error(`demo: ${cause}`);
  process.exit(1);
}

process.on('exit', () => bridge?.kill('SIGKILL'));
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit(0));

writeFileSync(`${dir}/secret`, secret, { mode: 0o600 });
writeFileSync(`${dir}/admin-token`, adminToken, { mode: 0o600 });

const connection = await amqp.connect(brokerUrl, { noDelay: true });
connection.on('error', fail).on('close', () => fail('the broker closed the connection'));
const channel = await connection.createChannel();
await channel.assertExchange('sport', 'topic');
await channel.assertExchange('fleet', 'topic');
for (const name of EXCHANGES) await channel.assertExchange(name, 'fanout');

const origin = await serveSite({
  secret,
  settings: () => ({ bridge: `http://127.0.0.1:${port}`, broker: `amqp://${new URL(brokerUrl).host}` }),
  async crash() {
    if (bridge.killed) return;
    bridge.kill('SIGKILL');
    await Promise.all([once(bridge, 'exit'), sleep(OUTAGE_MS)]);
    await startBridge(origin);
  },
});
await startBridge(origin);

const publish = (exchange) => (key, value, properties) =>
  channel.publish(exchange, key, Buffer.from(JSON.stringify(value)), { contentType: 'application/json', ...properties });
await runMatches(channel, publish('sport'), publish(''));
runFleet(publish('fleet'));
runShop(publish);

console.log(`
  Live matches      ${origin}/
  Operations board  ${origin}/board.html
  Orders            ${origin}/orders.html
  Admin console     http://127.0.0.1:${adminPort}/   (any name, password ${adminToken})

Ctrl-C stops everything.`);
