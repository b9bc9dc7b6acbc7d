// Many faults in a row. The node that is never restarted must end with flat memory and descriptors.
import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import test from 'node:test';
import { inflict, planFaults, seeded } from '../lib/faults.js';
import { setStage } from '../lib/stage.js';

const SEED = process.env.HARECAST_SEED ?? randomInt(1e9);
const COUNT = Number(process.env.HARECAST_FAULTS ?? 200);
const MIB = 1 << 20;
const GROWTH_MAX = 2 * MIB;

const sum = (numbers) => numbers.reduce((total, n) => total + n, 0);

test(`${COUNT} faults (HARECAST_SEED=${SEED})`, async (t) => {
  const random = seeded(SEED);
  const stage = await setStage(t);
  const { bridge } = stage.steady;
  const resident = [];
  console.log(`HARECAST_SEED=${SEED}`);
  for (const fault of planFaults(random, COUNT)) {
    const began = Date.now();
    await inflict(stage, fault, random);
    resident.push(bridge.residentBytes);
    const state = `${(resident.at(-1) / MIB).toFixed(1)} MiB, ${bridge.descriptors} descriptors`;
    console.log(`${resident.length} ${fault.name}: ${Date.now() - began} ms; ${state}`);
  }
  await stage.assertNoDescriptorLeaked();

  const accounts = stage.witnesses.flatMap((witness) => [...witness.accounts.values()]);
  const total = (name) => sum(accounts.map((account) => account[name]));
  t.diagnostic(`${stage.witnesses.length} readers, ${total('received')} deliveries, ${total('gaps')} gaps`);
  t.diagnostic(`${sum(stage.nodes.map((node) => node.reloads))} reloads`);

  // The histories fill during the first half.
  const peaks = [0, 1, 2, 3].map((i) => Math.max(...resident.slice((i * COUNT) / 4, ((i + 1) * COUNT) / 4)));
  t.diagnostic(`peak MiB in each quarter: ${peaks.map((bytes) => (bytes / MIB).toFixed(1)).join(', ')}`);
  assert.ok(peaks[3] <= Math.max(peaks[0], peaks[1]) + GROWTH_MAX, 'memory is not flat');
});
