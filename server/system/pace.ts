import { setImmediate } from 'node:timers/promises';

const TURN_MS = 4;

/**
 * Loops over many files make their small system calls synchronously, at a fraction of the thread pool's cost.
 * Iterating through this lets other requests in every few milliseconds.
 */
export async function* paced<T>(items: Iterable<T>): AsyncGenerator<T> {
  let turnEnds = performance.now() + TURN_MS;
  for (const item of items) {
    yield item;
    if (performance.now() > turnEnds) {
      await setImmediate();
      turnEnds = performance.now() + TURN_MS;
    }
  }
}
