/** Putting jobs in the queue. */
import { hash } from 'node:crypto';
import type { Submitted } from '../../protocol/jobs/api.ts';
import { jobSpecSchema } from '../../protocol/jobs/spec.ts';
import type { Caller } from '../auth/authenticator.ts';
import type { Sql } from '../db/database.ts';
import { isUsersFault, Refusal } from '../errors.ts';
import { whyNoPilotCould } from '../scheduling/explain.ts';
import { paced } from '../system/pace.ts';
import { firstIssue } from '../system/stored-json.ts';
import { checkFiles, checkWishes } from './check.ts';
import type { Grid } from './grid.ts';
import { InputLister } from './inputs.ts';
import { asWaiting, type Job, queuedJob } from './job.ts';
import { badJob, fillPlaceholders } from './names.ts';
import { insertJobs, type NewJob } from './records.ts';
import { JOBS_CHANGED } from './replica.ts';

async function checkJob(grid: Grid, caller: Caller, given: unknown, lister: InputLister): Promise<NewJob> {
  const parsed = jobSpecSchema.safeParse(given);
  if (!parsed.success) throw badJob(firstIssue(parsed.error));
  const spec = parsed.data;
  const requirements = checkWishes(grid, caller.user.name, spec);
  // Any id will do to find faults in the names.
  await checkFiles(grid, caller, fillPlaceholders(spec, 0), lister);
  return { spec, job: queuedJob(caller.user.name, spec, requirements) };
}

async function checkAll(grid: Grid, caller: Caller, specs: unknown[]): Promise<NewJob[]> {
  const lister = new InputLister(caller.view, grid.gates);
  const jobs: NewJob[] = [];
  try {
    for await (const spec of paced(specs)) jobs.push(await checkJob(grid, caller, spec, lister));
  } catch (error) {
    if (!isUsersFault(error)) throw error;
    throw badJob(specs.length > 1 ? `job ${jobs.length + 1} of ${specs.length}: ${error.message}` : error.message);
  }
  return jobs;
}

export function requireRoom({ unfinished, settings }: Grid, user: string, count: number): void {
  const { maxPending, maxPendingPerUser } = settings;
  const most = Math.min(maxPending, maxPendingPerUser);
  if (count > most)
    throw new Refusal('too-large', `the queue takes at most ${most} of your jobs; submit fewer at a time`);
  if (unfinished.count(user) + count > maxPendingPerUser) {
    throw new Refusal(
      'queue-full',
      `you may have ${maxPendingPerUser} unfinished jobs; submit these when some have ended`,
    );
  }
  if (unfinished.count() + count > maxPending) {
    throw new Refusal('queue-full', `the queue is full, at ${maxPending} jobs; submit these again later`);
  }
}

/** By requirements. */
export async function warningsFor(grid: Grid, owner: string, kinds: Set<string>): Promise<Map<string, string[]>> {
  const warnings = new Map<string, string[]>();
  for await (const requirements of paced(kinds)) {
    const warning = whyNoPilotCould(grid, owner, requirements);
    warnings.set(requirements, warning ? [warning] : []);
  }
  return warnings;
}

/** Stores the reply in the transaction that earns it. */
export type Remember<Reply> = (transaction: Sql, reply: Reply) => Promise<Reply>;

/**
 * Does the work unless a request with this key has had it done. Its jobs may start while the queue is still being flushed,
 * but are not acknowledged before.
 */
export async function once<Reply>(
  { database, submitters }: Grid,
  owner: string,
  key: string | undefined,
  request: unknown,
  work: (remember: Remember<Reply>) => Promise<Reply>,
): Promise<Reply> {
  const reply = await submitters.take(owner, async (): Promise<Reply> => {
    if (key === undefined) return work(async (_, reply) => reply);
    const digest = hash('sha256', JSON.stringify(request ?? null));
    const query = database.sql.selectFrom('submissions').select(['digest', 'reply']);
    const earlier = await query.where('owner', '=', owner).where('key', '=', key).executeTakeFirst();
    if (earlier?.digest === digest) return JSON.parse(earlier.reply);
    if (earlier)
      throw new Refusal(
        'key-reused',
        `the key ${JSON.stringify(key)} belongs to a different submission; choose a new one`,
      );
    return work(async (sql, reply) => {
      await sql
        .insertInto('submissions')
        .values({ owner, key, digest, reply: JSON.stringify(reply), at: Date.now() })
        .execute();
      return reply;
    });
  });
  await database.flush();
  return reply;
}

/** For jobs that have just been stored. */
export function admit(grid: Grid, jobs: Job[]): void {
  for (const job of jobs) {
    grid.unfinished.note(job);
    grid.queue.add(asWaiting(job));
  }
  grid.peers.tell(
    JOBS_CHANGED,
    jobs.map(({ id }) => id),
  );
  grid.scheduler.match();
}

/** Queues all the jobs or none. */
export function submit(grid: Grid, caller: Caller, specs: unknown[], key?: string): Promise<Submitted> {
  const owner = caller.user.name;
  return once<Submitted>(grid, owner, key, specs, async (remember) => {
    requireRoom(grid, owner, specs.length);
    const checked = await checkAll(grid, caller, specs);
    const warnings = await warningsFor(grid, owner, new Set(checked.map(({ job }) => job.requirements)));
    requireRoom(grid, owner, specs.length);
    const { jobs, reply } = await grid.database.transaction(async (sql) => {
      const jobs = await insertJobs(sql, checked);
      const ids = jobs.map((job) => ({ id: String(job.id), warnings: warnings.get(job.requirements) ?? [] }));
      return { jobs, reply: await remember(sql, { jobs: ids }) };
    });
    admit(grid, jobs);
    return reply;
  });
}
