// One server alone, for tuning: its capacity, or a fixed rate under the profiler.
import { capacity } from './capacity.js';
import { Load, faultless, specOf } from './load.js';
import { cores, scoped, start } from './machine.js';
import { options } from './options.js';
import { describeStep, format, progress } from './progress.js';

const REPORT_EVERY = 2;

async function holdRate(spec) {
  const { rate, seconds = 10, perf } = options;
  const load = await Load.open(spec);
  const pids = load.server.pids.join(',');
  progress(`process ${pids}, port ${load.server.port}`);
  if (perf) start(cores.load, 'perf', ['record', '-g', '-o', perf, '-p', pids], { killSignal: 'SIGINT' });
  for (let left = seconds; left > 0; left -= REPORT_EVERY) {
    progress(describeStep(faultless(await load.step(rate, Math.min(left, REPORT_EVERY)))));
  }
}

export async function runOne() {
  const { one, readers = 1000, topics, size } = options;
  const spec = specOf(one, { readers, topics, size });
  if (options.rate) return scoped(() => holdRate(spec));
  const { value, note } = await capacity(spec);
  return console.log(`${one}: ${format(value, '/s')} ${note}`);
}
