// The command line, and the lengths of a run that follow from it.
import path from 'node:path';
import { parseArgs } from 'node:util';

export const USAGE = `usage: ./run bench [OPTION...] [ROW...]

With no ROW, every row that has a target. A ROW may be the start of several names.

  --list            the rows and their servers
  --wide            inputs that nothing was tuned to
  --quick           queue mode beside the best peer, in shorter and coarser steps
  --only PATTERN    only servers whose name matches this regular expression
  --repeat N        search each capacity N times, and give the median and the range
  --scale SHARE     with this share of the readers, to try the benchmarks themselves
  --learn           keep the capacities found as the next run's first guesses
  --out DIR         for the table, JSON and plot (default: BUILD/bench)
  --build DIR       holds harecast and the generator (default: build-release)
  --broker DIR      a folder of scripts/broker to start or reuse, and leave running

One server alone, such as harecast-queue/sse, harecast-stream/ws, nchan/poll or nats/ws:

  --one SERVER      search its capacity, with --readers N (1000), --topics N (1), --size N (128)
  --rate N          instead publish N messages a second, for --seconds S (10)
  --perf FILE       and record the server with perf
`;

const flags = ['help', 'list', 'wide', 'quick', 'learn'];
const texts = ['only', 'out', 'build', 'broker', 'one', 'perf'];
const numbers = ['repeat', 'scale', 'readers', 'topics', 'size', 'rate', 'seconds'];

export function refuse(message) {
  console.error(`bench: ${message}; see --help`);
  process.exit(2);
}

function parse() {
  const known = Object.fromEntries([
    ...flags.map((name) => [name, { type: 'boolean' }]),
    ...[...texts, ...numbers].map((name) => [name, { type: 'string' }]),
  ]);
  const { values, positionals } = parseArgs({ options: known, allowPositionals: true });
  for (const name of numbers.filter((number) => number in values)) {
    values[name] = Number(values[name]);
    if (!(values[name] > 0)) throw new Error(`--${name} needs a number above 0`);
  }
  const build = path.resolve(values.build ?? 'build-release');
  return {
    repeat: 1,
    scale: 1,
    out: path.join(build, 'bench'),
    ...values,
    build,
    only: new RegExp(values.only ?? ''),
    rows: positionals,
  };
}

export const options = (() => {
  try {
    return parse();
  } catch (error) {
    return refuse(error.message);
  }
})();

/** `step`: seconds at each rate. `resolution`: a search ends with its bounds this close. */
export const pace = options.quick
  ? { step: 1.5, resolution: 1.3, secondTry: false, windows: 1 }
  : { step: 2.4, resolution: 1.13, secondTry: true, windows: 3 };
