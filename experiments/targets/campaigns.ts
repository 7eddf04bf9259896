/** The queue at scale. Each measurement has a new server of its own, on loopback with HTTPS. */
import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { JobClient } from '../../protocol/jobs/client.ts';
import { loadProfile } from '../../protocol/profile.ts';
import { MIG } from '../lab/installation.ts';
import type { Lab } from '../lab/lab.ts';
import { now } from '../lab/processes.ts';
import { clientFor } from '../lab/server.ts';
import { SimulatedPilot } from '../lab/simulated-pilots.ts';
import { median } from '../report/statistics.ts';
import { alternate, atMost, type Bench, type Check, type Target, within } from './target.ts';

const [CAMPAIGN_JOBS, SHORT_QUEUE, LONG_QUEUE, LONG_RUN] = [30_000, 1000, 1_000_000, 300_000];
const PILOTS = 500;
const CLAIMS = 100;
/** A long run is measured in so many parts. */
const PARTS = 10;

interface Grid {
  data: string;
  api: JobClient;
  mig(...words: string[]): Promise<string>;
  apiOf(user: string): JobClient;
  newPilot(): SimulatedPilot;
  residentBytes(): number;
}

function withGrid<T>(lab: Lab, work: (grid: Grid) => Promise<T>): Promise<T> {
  return lab.inNewFolder(async (data) => {
    const server = lab.processes.start([...MIG, 'serve', '--data', data, '--port', '0', '--log-level', 'warn']);
    const over = new AbortController();
    setMaxListeners(0, over.signal);
    const apiOf = (user: string): JobClient => {
      const profile = loadProfile(join(data, 'profiles', user));
      const client = clientFor(lab, profile);
      over.signal.addEventListener('abort', () => client.close());
      return new JobClient(client, profile.url);
    };
    try {
      await server.nextLine();
      const [api, env] = [apiOf('admin'), { MIG_PROFILE: join(data, 'profiles/admin') }];
      const [{ token }, profile] = [await api.addResource({ name: 'simulated' }), loadProfile(env.MIG_PROFILE)];
      return await work({
        data,
        api,
        apiOf,
        mig: (...words) => lab.processes.run([...MIG, ...words], { env }),
        newPilot: () => new SimulatedPilot(profile, token, over.signal),
        residentBytes: () =>
          1024 * Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${server.child.pid}/status`, 'utf8'))?.[1]),
      });
    } finally {
      over.abort();
      await server.stop();
    }
  });
}

async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const began = now();
  await work();
  return now() - began;
}

async function submitSweep({ api }: Grid, to: number): Promise<string> {
  return (
    await api.submitCampaign(
      { steps: { sweep: { commands: ['echo {n}'], each: { n: { from: 1, to } } } } },
      randomUUID(),
    )
  ).id;
}

async function submitApart({ api }: Grid, count: number): Promise<void> {
  for (let start = 0; start < count; start += CAMPAIGN_JOBS) {
    const jobs = Array.from({ length: Math.min(CAMPAIGN_JOBS, count - start) }, (_, n) => ({
      commands: [`echo ${start + n}`],
    }));
    await api.submit({ key: randomUUID(), jobs });
  }
}

function claimOn(grid: Grid): () => Promise<number> {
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
async function jobsAhead(grid: Grid): Promise<number> {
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
  work: (short: Grid, long: Grid, length: number) => Promise<Check[]>,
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
          { quantity: "the server's memory", unit: 'bytes', values: [long.residentBytes()] },
        ];
      }),
  },
  {
    id: 'throughput',
    title: `300,000 jobs claimed and completed by ${PILOTS} simulated pilots`,
    measure: (bench) =>
      withGrid(bench.lab, async (grid) => {
        const part = bench.scaled(LONG_RUN / PARTS);
        const pilots = Array.from({ length: PILOTS }, grid.newPilot);
        for (const pilot of pilots) await pilot.ask();
        await submitSweep(grid, part * PARTS);
        const [rates, memory] = [[] as number[], [] as number[]];
        let [claims, completed, since] = [0, 0, now()];
        const work = async (pilot: SimulatedPilot): Promise<void> => {
          while (claims++ < part * PARTS) {
            await pilot.complete(await pilot.claim());
            if (++completed % part > 0) continue;
            rates.push(part / (now() - since));
            memory.push(grid.residentBytes());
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
