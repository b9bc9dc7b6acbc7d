// The demo, as a user starts it.
import assert from 'node:assert/strict';
import path from 'node:path';
import { HARECAST } from './bridge.js';
import { ROOT, defer, launch, tempDir } from './scope.js';
import { until, within } from './wait.js';

/** The demo has a `url`, the `dir` that holds its files, and `interrupt()`, which is Ctrl-C. */
export async function startDemo(t) {
  const dir = tempDir(t);
  const options = { detached: true, killSignal: 'SIGTERM', env: { ...process.env, TMPDIR: dir } };
  const child = launch(path.join(ROOT, 'demo/run'), [HARECAST], options);
  let isInterrupted = false;
  const interrupt = () => {
    assert.ok(isInterrupted || !child.result, `the demo ended by itself:\n${child.output}`);
    isInterrupted = true;
    if (!child.result) process.kill(-child.pid, 'SIGINT');
    return within(child.exited, () => `the demo to end:\n${child.output}`);
  };
  defer(t, interrupt);
  await until(() => child.result ?? child.output.includes('Ctrl-C'), () => `the demo to start:\n${child.output}`);
  assert.ok(!child.result, child.output);
  return { url: child.output.match(/Live matches +(\S+)/)[1], dir, child, interrupt };
}
