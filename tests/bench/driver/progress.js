// Figures as people read them, and the running commentary on stderr.
import { now } from './machine.js';

const SCALES = {
  s: [[1, 's'], [1e-3, 'ms'], [1e-6, 'µs'], [1e-9, 'ns']],
  '/s': [[1e6, 'M/s'], [1e3, 'k/s'], [1, '/s']],
  B: [[2 ** 20, 'MiB'], [2 ** 10, 'KiB'], [1, 'B']],
  '×': [[1, '×']],
};

/** Three significant digits, in the unit's fitting multiple. */
export function format(value, unit) {
  const scales = SCALES[unit];
  const [size, name] = scales.find(([least]) => Math.abs(value) >= least) ?? scales.at(-1);
  return `${Number((value / size).toPrecision(3))} ${name}`;
}

export const percent = (share) => `${Math.round(share * 100)}%`;

export function describeStep({ rate, p50, p99, growth, cpu, serverSeconds, delivered, fault }) {
  return (
    `    ${format(rate, '/s').padStart(9)}  p50 ${format(p50, 's')}, p99 ${format(p99, 's')}, ` +
    `growth ${percent(growth)}; server ${percent(cpu.server)} ` +
    `(${format(serverSeconds / delivered, 's')} each), generator ${percent(cpu.generator)}, ` +
    `broker ${percent(cpu.broker)}${fault ? `; ${fault}` : ''}`
  );
}

const started = now();

export function progress(text) {
  const seconds = Math.floor(now() - started);
  console.error(`${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, '0')} ${text}`);
}
