// Waiting with a deadline. Deadlines are generous: they only end a test that has already failed.
import { setTimeout as delay } from 'node:timers/promises';

export const DEADLINE_MS = Number(process.env.HARECAST_TEST_DEADLINE ?? 60) * 1000;

/** The result of `promise`, or an error that names `what` (a string, or a function giving one). */
export async function within(promise, what, ms = DEADLINE_MS) {
  let timer;
  const late = new Error();
  const deadline = new Promise((_, reject) => {
    timer = setTimeout(() => {
      late.message = `timed out waiting for ${typeof what === 'function' ? what() : what}`;
      reject(late);
    }, ms);
  });
  try {
    return await Promise.race([promise, deadline]);
  } finally {
    clearTimeout(timer);
  }
}

/** Asks `check` again and again until it gives something truthy, and returns that. */
export async function until(check, what = check.toString(), ms = DEADLINE_MS) {
  let wanted = true;
  const ask = async () => {
    for (let pause = 2; wanted; pause = Math.min(pause * 2, 50)) {
      const result = await check();
      if (result) return result;
      await delay(pause);
    }
    return undefined;
  };
  try {
    return await within(ask(), what, ms);
  } finally {
    wanted = false;
  }
}
