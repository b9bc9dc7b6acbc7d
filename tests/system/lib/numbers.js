// Sequences, and random numbers that are the same at each run, so that a failure can be repeated.
import { createHash } from 'node:crypto';

export const many = (count, make) => Array.from({ length: count }, (_, i) => make(i));
export const range = (count) => many(count, (i) => i);

/** A function that gives whole numbers below its argument. */
export function seeded(seed) {
  let count = 0;
  return (below) => createHash('sha256').update(`${seed} ${count++}`).digest().readUInt32BE() % below;
}
