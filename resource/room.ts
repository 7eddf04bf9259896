/** Holding a job's results while its home is full. */
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf, MigError, messageOf } from '../protocol/errors.ts';
import { formatDuration } from '../protocol/units.ts';

const [FIRST_PAUSE_MS, LONGEST_PAUSE_MS] = [1000, 30_000];
const FULL = /^(quota-exceeded|disk-full|http-507)$/;

export const NO_ROOM = 'no-room';

export interface Waiting {
  patienceMs: number;
  signal: AbortSignal;
  tell(message: string): Promise<void>;
}

/** Repeats `publish` for as long as it lacks room, and then throws NO_ROOM. */
export async function whenThereIsRoom(
  publish: () => Promise<void>,
  { patienceMs, signal, tell }: Waiting,
): Promise<void> {
  let deadline: number | undefined;
  for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
    try {
      return await publish();
    } catch (error) {
      if (!FULL.test(codeOf(error) ?? '')) throw error;
      const [time, cause] = [formatDuration(patienceMs), messageOf(error)];
      if (deadline === undefined) {
        deadline = performance.now() + patienceMs;
        await tell(`the job has succeeded, and its outputs wait up to ${time} for room in the home: ${cause}`);
      }
      const left = deadline - performance.now();
      if (left <= 0) throw new MigError(NO_ROOM, `the home had no room for its outputs within ${time}: ${cause}`);
      await sleep(Math.min(pause, left), undefined, { signal });
    }
  }
}
