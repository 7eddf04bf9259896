/** What an operator needs to know: how quickly jobs can be steered, and what work costs the servers. */
import { randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inParallel } from '../../protocol/parallel.ts';
import { type OwnGrid, submitApart, withGrid } from '../lab/own-grid.ts';
import { Postgres } from '../lab/postgres.ts';
import { secondsOf } from '../lab/processes.ts';
import { DATA, GiB, MiB, noiseFile } from '../workloads/datasets.ts';
import { alternate, atMost, type Bench, type Check, type Target, within } from './target.ts';

const [STORED_JOBS, CONTROL_CALLS, REAL_JOBS, REPORTS] = [100_000, 10_000, 1000, 10_000];
const CAP = 100 * MiB;
/** The kernel counts processor time in these for all programs. */
const TICKS_A_SECOND = 100;

/** With that of its descendants, living and dead. */
function processorSeconds(pid: number): number {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').replace(/.*\) /s, '').split(' ');
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').match(/\d+/g) ?? [];
  const own = fields.slice(11, 15).reduce((sum, ticks) => sum + Number(ticks), 0) / TICKS_A_SECOND;
  return children.reduce((sum, child) => sum + processorSeconds(Number(child)), own);
}

async function onPostgres<T>(
  { lab }: Bench,
  servers: number,
  work: (grid: OwnGrid, pid: number) => Promise<T>,
): Promise<T> {
  const postgres = await Postgres.create();
  try {
    return await withGrid(lab, (grid) => work(grid, postgres.pid), {
      servers,
      options: ['--database', await postgres.newDatabase()],
    });
  } finally {
    await postgres.remove();
  }
}

/** One call at a time, to each server in turn. */
async function measureControl(bench: Bench, grid: OwnGrid): Promise<Check[]> {
  const [stored, rounds] = [bench.scaled(STORED_JOBS), Math.ceil(bench.scaled(CONTROL_CALLS) / 3)];
  await submitApart(grid, stored);
  const pilot = grid.newPilot();
  const running = await pilot.claim();
  const apis = grid.servers.map(({ url }) => grid.apiOf('admin', url, 0));
  const times = { status: [] as number[], signal: [] as number[], cancel: [] as number[] };
  let failures = 0;
  for (let round = 0; round < rounds; round++) {
    const api = apis[round % apis.length] as OwnGrid['api'];
    const id = String(stored - round * Math.floor((stored - 1) / rounds));
    const calls = {
      status: () => api.job(id),
      signal: () => api.signal(running.job, 'USR1'),
      cancel: () => api.change(id, 'cancel'),
    };
    for (const name of ['status', 'signal', 'cancel'] as const) {
      times[name].push(await secondsOf(() => calls[name]().catch(() => failures++)));
    }
    if (round % 10 === 0) await pilot.keep([running]);
  }
  return [
    ...Object.entries(times).map(
      ([quantity, values]): Check => ({ quantity, unit: 'seconds', values, goal: atMost(0.01) }),
    ),
    { quantity: 'calls that failed', unit: 'count', values: [failures], goal: atMost(0) },
  ];
}

/** All requests go to the first server. `payers` are processes, by what to call them. */
async function measureCosts(bench: Bench, grid: OwnGrid, payers: Record<string, number>): Promise<Check[]> {
  const checks: Check[] = [];
  const cost = async (what: string, count: number, work: () => Promise<unknown>): Promise<void> => {
    bench.lab.progress(`${bench.id}: ${what}`);
    const before = Object.values(payers).map(processorSeconds);
    await work();
    for (const [index, [payer, pid]] of Object.entries(payers).entries()) {
      const values = [(processorSeconds(pid) - (before[index] as number)) / count];
      checks.push({ quantity: `${what}, ${payer}`, unit: 'seconds', values });
    }
  };
  const [jobs, reports] = [bench.scaled(REAL_JOBS), bench.scaled(REPORTS)];
  const pilots = Array.from({ length: 16 }, () => grid.newPilot());
  await submitApart(grid, pilots.length);
  const held = await Promise.all(pilots.map(async (pilot) => ({ pilot, assignment: await pilot.claim() })));
  const repeat = (work: (one: (typeof held)[number]) => Promise<unknown>) => () =>
    Promise.all(held.map((one) => inParallel(Array(Math.ceil(reports / held.length)).keys(), 1, () => work(one))));
  await cost(
    'a poll',
    reports,
    repeat(({ pilot, assignment }) => pilot.keep([assignment])),
  );
  await cost(
    'a progress report',
    reports,
    repeat(({ pilot, assignment }) => pilot.report(assignment)),
  );
  for (const { pilot, assignment } of held) await pilot.complete(assignment);

  writeFileSync(join(grid.data, 'home/admin/input'), 'a line\n');
  grid.startRealPilot(8);
  const run = async (to: number): Promise<void> => {
    const job = { commands: ['tee {n}.out < input'], inputs: [{ from: 'input' }], outputs: [{ name: '{n}.out' }] };
    const { id } = await grid.api.submitCampaign(
      { steps: { sweep: { ...job, each: { n: { from: 1, to } } } } },
      randomUUID(),
    );
    while (!(await grid.api.campaign(id, 25)).endedAt);
    if ((await grid.api.campaign(id)).state !== 'FINISHED') throw new Error('some jobs failed');
  };
  await run(Math.ceil(jobs / 2));
  await cost('a job', jobs, () => run(jobs));

  const size = bench.scaled(GiB);
  const source = join((await noiseFile(bench.lab, size)).path, DATA);
  await cost('a GiB received', size / GiB, () => grid.mig('put', source, 'big'));
  await cost('a GiB sent', size / GiB, () =>
    bench.lab.inNewFolder((folder) => grid.mig('get', 'big', `${folder}/big`)),
  );
  return checks;
}

const pidOf = ({ servers }: OwnGrid, index: number): number => servers[index]?.pid as number;

function capTarget(workers: number): Target {
  return {
    id: `cap-${workers}`,
    title: `1 GiB under a cap of 100 MiB/s, with --workers ${workers}`,
    measure: (bench) =>
      withGrid(
        bench.lab,
        async (grid) => {
          const size = bench.scaled(GiB);
          const source = join((await noiseFile(bench.lab, size)).path, DATA);
          const times = await alternate(bench, 1, {
            'mig put': () => secondsOf(() => grid.mig('put', '--force', source, 'big')),
            'mig get': () =>
              bench.lab.inNewFolder((folder) => secondsOf(() => grid.mig('get', 'big', `${folder}/big`))),
          });
          const limit = size / CAP;
          const goal = { ...within(0.95, 'limit', limit), bound: 'at least' as const };
          return Object.entries(times).map(
            ([quantity, values]): Check => ({ quantity, unit: 'seconds', values, limit, goal }),
          );
        },
        { options: ['--workers', `${workers}`, '--max-bandwidth', `${CAP}b`] },
      ),
  };
}

export const OPERATION_TARGETS: Target[] = [
  {
    id: 'control-sqlite',
    title: '10,000 job control calls with 100,000 jobs stored, SQLite',
    measure: (bench) => withGrid(bench.lab, (grid) => measureControl(bench, grid)),
  },
  {
    id: 'control-postgres',
    title: 'the same on three servers, PostgreSQL',
    measure: (bench) => onPostgres(bench, 3, (grid) => measureControl(bench, grid)),
  },
  {
    id: 'cost-sqlite',
    title: 'processor time, SQLite',
    measure: (bench) => withGrid(bench.lab, (grid) => measureCosts(bench, grid, { server: pidOf(grid, 0) })),
  },
  {
    id: 'cost-postgres',
    title: 'processor time on two servers, PostgreSQL',
    measure: (bench) =>
      onPostgres(bench, 2, (grid, pid) =>
        measureCosts(bench, grid, { server: pidOf(grid, 0), 'other server': pidOf(grid, 1), database: pid }),
      ),
  },
  capTarget(1),
  capTarget(2),
];
