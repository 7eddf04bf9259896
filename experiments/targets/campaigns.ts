/** The queue at scale. Each measurement has a new server of its own, on loopback with HTTPS. */
import { randomUUID } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type OwnGrid, submitApart, withGrid } from '../lab/own-grid.ts';
import { now, secondsOf } from '../lab/processes.ts';
import type { SimulatedPilot } from '../lab/simulated-pilots.ts';
import { median } from '../report/statistics.ts';
import { alternate, atMost, type Bench, type Check, type Target, within } from './target.ts';

const [CAMPAIGN_JOBS, SHORT_QUEUE, LONG_QUEUE, LONG_RUN] = [30_000, 1000, 1_000_000, 300_000];
const PILOTS = 500;
const CLAIMS = 100;
/** A long run is measured in so many parts. */
const PARTS = 10;

function residentBytes({ servers: [server] }: OwnGrid): number {
  return 1024 * Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${server?.pid}/status`, 'utf8'))?.[1]);
}

async function submitSweep({ api }: OwnGrid, to: number): Promise<string> {
  return (
    await api.submitCampaign(
      { steps: { sweep: { commands: ['echo {n}'], each: { n: { from: 1, to } } } } },
      randomUUID(),
    )
  ).id;
}

function claimOn(grid: OwnGrid): () => Promise<number> {
  const pilot = grid.newPilot();
  return async () => {
    const began = now();
    const assignment = await pilot.claim();
    const seconds = now() - began;
    await pilot.complete(assignment);
    return seconds;
  };
}

function compared(quantity: string, { short, long }: Record<'short' | 'long', number[]>): Check {
  return { quantity, unit: 'seconds', values: long, goal: within(2, 'with 1,000', median(short)) };
}

/** How many of the campaign's jobs start between another user's submission and the start of that job. */
async function jobsAhead(grid: OwnGrid): Promise<number> {
  await grid.mig('user', 'add', 'other', '--data', grid.data);
  const [pilot, other] = [grid.newPilot(), grid.apiOf('other')];
  const [single] = await other.submit({ key: randomUUID(), jobs: [{ commands: ['true'] }] });
  for (let ahead = 0; ; ahead++) {
    const assignment = await pilot.claim();
    await pilot.complete(assignment);
    if (assignment.job === single?.id) return ahead;
  }
}

function withTwoQueues(
  bench: Bench,
  work: (short: OwnGrid, long: OwnGrid, length: number) => Promise<Check[]>,
): Promise<Check[]> {
  const length = Math.max(SHORT_QUEUE, bench.scaled(LONG_QUEUE));
  return withGrid(bench.lab, (short) => withGrid(bench.lab, (long) => work(short, long, length)));
}

const claimsFor = ({ lab }: Bench): number => Math.min(CLAIMS, Math.floor(SHORT_QUEUE / 2 / lab.options.repeats));

export const CAMPAIGN_TARGETS: Target[] = [
  {
    id: 'accept',
    title: 'accepting 30,000 jobs',
    async measure(bench) {
      const count = bench.scaled(CAMPAIGN_JOBS);
      return withGrid(bench.lab, async (grid) => {
        const [samples, table] = [join(grid.data, 'home/admin/samples'), join(bench.lab.newFolder(), 'samples.tsv')];
        const names = Array.from({ length: count }, (_, n) => `s${n}`);
        mkdirSync(samples);
        for (const name of names) writeFileSync(join(samples, name), '');
        writeFileSync(table, ['name\tpath', ...names.map((name) => `${name}\tsamples/${name}`)].join('\n'));
        const { sweep, apart } = await alternate(bench, 1, {
          sweep: () =>
            secondsOf(() =>
              grid.mig(
                'submit',
                '--each',
                table,
                '-i',
                '{path}',
                '-o',
                '{name}.out',
                '--',
                'cp',
                '{path}',
                '{name}.out',
              ),
            ),
          apart: () => secondsOf(() => submitApart(grid, count)),
        });
        return [
          {
            quantity: 'mig submit --each, an input and an output each',
            unit: 'seconds',
            values: sweep,
            goal: atMost(3),
          },
          { quantity: 'as separate jobs, through the API', unit: 'seconds', values: apart, goal: atMost(3) },
        ];
      });
    },
  },
  {
    id: 'queue',
    title: 'with a sweep of 1,000,000 jobs waiting',
    measure: (bench) =>
      withTwoQueues(bench, async (short, long, length) => {
        const [shortId, longId] = [await submitSweep(short, SHORT_QUEUE), await submitSweep(long, length)];
        const claims = await alternate(bench, claimsFor(bench), { short: claimOn(short), long: claimOn(long) });
        const statuses = await alternate(bench, 3, {
          short: () => secondsOf(() => short.mig('status', shortId)),
          long: () => secondsOf(() => long.mig('status', longId)),
        });
        const ahead: Check = {
          quantity: "jobs that start before another user's",
          unit: 'count',
          values: [await jobsAhead(long)],
          goal: atMost(1),
        };
        return [compared('claiming a job', claims), compared('mig status', statuses), ahead];
      }),
  },
  {
    id: 'queue-apart',
    title: 'with 1,000,000 separate jobs queued',
    measure: (bench) =>
      withTwoQueues(bench, async (short, long, length) => {
        await submitApart(short, SHORT_QUEUE);
        await submitApart(long, length);
        const claims = await alternate(bench, claimsFor(bench), { short: claimOn(short), long: claimOn(long) });
        return [
          compared('claiming a job', claims),
          { quantity: "the server's memory", unit: 'bytes', values: [residentBytes(long)] },
        ];
      }),
  },
  {
    id: 'throughput',
    title: `300,000 jobs claimed and completed by ${PILOTS} simulated pilots`,
    measure: (bench) =>
      withGrid(bench.lab, async (grid) => {
        const part = bench.scaled(LONG_RUN / PARTS);
        const pilots = Array.from({ length: PILOTS }, () => grid.newPilot());
        for (const pilot of pilots) await pilot.ask();
        await submitSweep(grid, part * PARTS);
        const [rates, memory] = [[] as number[], [] as number[]];
        let [claims, completed, since] = [0, 0, now()];
        const work = async (pilot: SimulatedPilot): Promise<void> => {
          while (claims++ < part * PARTS) {
            await pilot.complete(await pilot.claim());
            if (++completed % part > 0) continue;
            rates.push(part / (now() - since));
            memory.push(residentBytes(grid));
            since = now();
            bench.lab.progress(`${bench.id}: ${rates.length} of ${PARTS}`);
          }
        };
        await Promise.all(pilots.map(work));
        const flat = within(1.2, 'in the first half', median(memory.slice(0, PARTS / 2)));
        return [
          { quantity: 'jobs', unit: 'a second', values: rates, goal: { bound: 'at least', factor: 1, base: 1000 } },
          {
            quantity: "the server's memory in the second half",
            unit: 'bytes',
            values: memory.slice(PARTS / 2),
            goal: flat,
          },
        ];
      }),
  },
];
