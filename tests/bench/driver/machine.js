// The two cores, processes pinned to them, and what /proc says about those.
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, readdirSync, rmSync } from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { atExit, launch } from '../../system/lib/scope.js';
import { until } from '../../system/lib/wait.js';

const read = (file) => readFileSync(file, 'utf8');

const allowed = read('/proc/self/status')
  .match(/Cpus_allowed_list:\s*(\S+)/)[1]
  .split(',')
  .flatMap((range) => {
    const [first, last = first] = range.split('-').map(Number);
    return Array.from({ length: last - first + 1 }, (_, i) => first + i);
  });

/** The server has one core; the generator, the broker and this driver share the other. */
export const cores = { load: allowed[0], server: allowed.at(-1) };

export function pin(pid, core) {
  execFileSync('taskset', ['-acp', String(core), String(pid)], { stdio: 'ignore' });
}

/** Seconds on the clock that the generators use. */
export const now = () => Number(process.hrtime.bigint()) / 1e9;

let folder;

/** A path in a folder that goes when the run ends. */
export function scratch(name) {
  if (!folder) {
    folder = mkdtempSync(path.join(os.tmpdir(), 'harecast-bench-'));
    process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
  }
  return path.join(folder, name);
}

const undos = [];

/** Runs `undo` when the innermost scoped() ends. Measurements never overlap, so one stack does. */
export const onLeave = (undo) => undos.push(undo);

export async function scoped(body) {
  const depth = undos.length;
  try {
    return await body();
  } finally {
    while (undos.length > depth) await undos.pop()();
  }
}

/** Starts a program on `core`, until the end of the scope. */
export function start(core, command, args, settings = {}) {
  const child = launch('taskset', ['-c', String(core), command, ...args.map(String)], settings);
  const signal = settings.killSignal ?? 'SIGKILL';
  onLeave(async () => {
    child.kill(signal);
    const end = await child.exited;
    if (end.code || (end.signal && end.signal !== signal)) {
      console.error(`${command} ended with ${end.signal ?? end.code}:\n${child.output.slice(-2000)}`);
    }
  });
  return child;
}

export function logged(child, pattern) {
  return until(
    () => {
      if (child.result) throw new Error(`${child.spawnargs[3]} ended: ${child.output.trim()}`);
      return child.output.match(pattern);
    },
    () => `${pattern} in: ${child.output}`,
  );
}

/** Runs `undo` at exit, ahead of the removal of the scratch folder. */
export const atEnd = (undo) => atExit.add(undo);

/** A thread or child may end while it is being read. */
function readIfThere(file) {
  try {
    return read(file);
  } catch {
    return '';
  }
}

const sum = (values) => values.reduce((total, value) => total + value, 0);

function withChildren(pids) {
  const children = (pid) => readIfThere(`/proc/${pid}/task/${pid}/children`).match(/\d+/g) ?? [];
  return pids.flatMap((pid) => [pid, ...children(pid)]);
}

/** User and kernel time of these processes and their children, to the nanosecond. */
export function cpuSeconds(pids) {
  const files = withChildren(pids).flatMap((pid) =>
    readdirSync(`/proc/${pid}/task`).map((thread) => `/proc/${pid}/task/${thread}/schedstat`),
  );
  return sum(files.map((file) => Number(readIfThere(file).split(' ')[0]))) / 1e9;
}

export function residentBytes(pids) {
  const resident = (pid) => read(`/proc/${pid}/smaps_rollup`).match(/Rss:\s*(\d+)/)[1] * 1024;
  return sum(withChildren(pids).map(resident));
}

/** What the kernel holds, unsent or unacknowledged, for the connections of a listening port. */
export function unsentBytes(port) {
  const sockets = read('/proc/net/tcp').trim().split('\n').slice(1);
  const fields = sockets.map((line) => line.trim().split(/\s+/));
  const own = fields.filter((field) => parseInt(field[1].split(':')[1], 16) === port);
  return sum(own.map((field) => parseInt(field[4], 16)));
}

/** The share of the cores that is in use over the next moment. */
export async function machineLoad() {
  const ticks = () => read('/proc/stat').match(/\d+/g).slice(0, 8).map(Number);
  const before = ticks();
  await delay(300);
  const spent = ticks().map((count, i) => count - before[i]);
  const [, , , idle, waiting] = spent;
  return 1 - (idle + waiting) / sum(spent);
}

export function versionOf(command, ...args) {
  const { stdout, stderr } = spawnSync(command, args, { encoding: 'utf8' });
  return `${stdout}${stderr}`.match(/\d+\.\d+(\.\d+)?/)?.[0] ?? 'unknown';
}

export function hardware() {
  const memory = Math.round(os.totalmem() / 2 ** 30);
  return `${os.cpus()[0].model}, ${allowed.length} cores, ${memory} GiB, Linux ${os.release()}`;
}
