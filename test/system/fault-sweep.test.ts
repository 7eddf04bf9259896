/** MIG_SWEEP_RUNS sets the number of runs, and MIG_SWEEP_SEED picks other points for the kills. */
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { messageOf } from '../../protocol/errors.ts';
import { SEED } from '../server/harness.ts';
import { WAYS } from './fault-sweep-proxy.ts';
import { type Fault, Rig, type Route } from './fault-sweep-rig.ts';

const RUNS = Number(process.env.MIG_SWEEP_RUNS ?? 1000);
const seed = Number(process.env.MIG_SWEEP_SEED ?? SEED);
const ROUTES: Route[] = ['shim', 'shim', 'listener', 'mapping'];
const TIME_LIMIT_MS = 60 * 60 * 1000;

/** Every way of failing every request, once and for good, and then kills to make up the number. */
function plan(requests: number): Fault[] {
  const failures = WAYS.flatMap((kind) =>
    [false, true].flatMap((lasts) => Array.from({ length: requests }, (_, index) => ({ kind, nth: index + 1, lasts }))),
  );
  const kill = (kind: `kill ${'server' | 'pager' | 'job'}`, nth: fc.Arbitrary<number>, maxMs: number) =>
    fc.record({ kind: fc.constant(kind), nth, delayMs: fc.nat(maxMs) });
  const anyRequest = fc.integer({ min: 1, max: requests });
  const kills = fc.oneof(
    { weight: 2, arbitrary: kill('kill server', anyRequest, 20) },
    // The last request is the commit, where most is at stake.
    { weight: 1, arbitrary: kill('kill server', fc.constant(requests), 30) },
    { weight: 7, arbitrary: kill('kill pager', anyRequest, 20) },
    { weight: 1, arbitrary: kill('kill pager', fc.constant(0), 300) },
    { weight: 5, arbitrary: kill('kill job', fc.constant(0), 60) },
  );
  const stride = Math.ceil(failures.length / (RUNS / 2));
  const chosen = failures.filter((_, index) => index % stride === 0);
  return [...chosen, ...fc.sample(kills, { seed, numRuns: RUNS - chosen.length, unbiased: true })];
}

test('whatever fails, a run ends right or names the cause', { timeout: TIME_LIMIT_MS }, async () => {
  const rigs = await Promise.all(ROUTES.map((route) => Rig.start(route)));
  const playHealthy = async (rig: Rig): Promise<number> => {
    expect(await rig.play({ kind: 'none' })).toBe('right');
    return rig.proxy.requests;
  };
  const requests = Math.max(...(await Promise.all(rigs.map(playHealthy))));

  const faults = plan(requests).values();
  const tally: Record<string, Record<string, number>> = {};
  const broken: string[] = [];
  await Promise.all(
    rigs.map(async (rig) => {
      for (const fault of faults) {
        const outcome = await rig.play(fault).catch((error) => {
          broken.push(`${JSON.stringify(fault)}: ${messageOf(error)}`);
          return 'broken';
        });
        const row = 'lasts' in fault && fault.lasts ? `${fault.kind}, for good` : fault.kind;
        tally[row] = { ...tally[row], [outcome]: (tally[row]?.[outcome] ?? 0) + 1 };
      }
    }),
  );
  console.log(`${RUNS} runs of a job that makes ${requests} requests, seed ${seed}`, tally);
  expect(broken).toEqual([]);
  // These clear up after the last kills.
  await Promise.all(rigs.map(playHealthy));
});
