/** Jobs in the database. */
import { type RawBuilder, sql as raw, type Selectable } from 'kysely';
import { type JobState, PENDING_STATES } from '../../protocol/jobs/api.ts';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import type { Sql } from '../db/database.ts';
import { prepared } from '../db/prepared.ts';
import { type JobsTable, STANDING, type Tables } from '../db/tables.ts';
import type { Job } from './job.ts';

/** Well within the number of parameters that one statement may have. */
const ROWS_AT_ONCE = 500;

/** Keeps the planner from the indexes by state. To weigh the partial one, it would plan anew for each value. */
const UNINDEXED_STATE = raw<JobState>`state || ''`;

export function* batchesOf<T>(rows: T[]): Generator<T[]> {
  for (let start = 0; start < rows.length; start += ROWS_AT_ONCE) yield rows.slice(start, start + ROWS_AT_ONCE);
}

export async function inBatches<Key, Row>(keys: Key[], find: (some: Key[]) => Promise<Row[]>): Promise<Row[]> {
  const rows: Row[] = [];
  for (const some of batchesOf(keys)) rows.push(...(await find(some)));
  return rows;
}

function fromRow(row: Selectable<JobsTable>): Job {
  const { id, owner, command, requirements, state, attempts, campaign } = row;
  return {
    id,
    owner,
    name: row.name ?? undefined,
    project: row.project ?? undefined,
    command,
    requirements,
    state,
    attempts,
    resource: row.resource ?? undefined,
    submittedAt: row.submitted_at,
    changedAt: row.changed_at,
    course: JSON.parse(row.course),
    place: campaign === null ? undefined : { campaign, step: row.step as string, item: row.item as number },
  };
}

export async function findJob(sql: Sql, id: number): Promise<Job | undefined> {
  const row = await sql.selectFrom('jobs').selectAll().where('id', '=', id).executeTakeFirst();
  return row && fromRow(row);
}

export async function findJobs(sql: Sql, ids: number[]): Promise<Map<number, Job>> {
  const rows = await inBatches(ids, (some) => sql.selectFrom('jobs').selectAll().where('id', 'in', some).execute());
  return new Map(rows.map((row) => [row.id, fromRow(row)]));
}

export type StoredAttempt = Record<'id' | 'resource' | 'pilot' | 'node' | 'assignment' | 'spec', string>;

/** By job. */
export async function findRunning(sql: Sql, jobs: number[]): Promise<Map<number, StoredAttempt>> {
  const query = sql
    .selectFrom('attempts')
    .innerJoin('specs', 'specs.job', 'attempts.job')
    .selectAll('attempts')
    .select('spec');
  const rows = await inBatches(jobs, (some) =>
    query.where('attempts.job', 'in', some).where('assignment', 'is not', null).execute(),
  );
  return new Map(rows.map((row) => [row.job, row as StoredAttempt]));
}

/** By attempt. */
export async function findEndings(sql: Sql, ids: string[]): Promise<Map<string, string | null>> {
  const query = sql.selectFrom('attempts').select(['id', 'ending']);
  const rows = await inBatches(ids, (some) => query.where('id', 'in', some).execute());
  return new Map(rows.map(({ id, ending }) => [id, ending]));
}

export async function readSpec(sql: Sql, id: number): Promise<JobSpec> {
  const { spec } = await sql.selectFrom('specs').select('spec').where('job', '=', id).executeTakeFirstOrThrow();
  return JSON.parse(spec);
}

const selectQueued = prepared((sql, { id }: { id: number }) =>
  sql
    .selectFrom('jobs')
    .innerJoin('specs', 'job', 'id')
    .selectAll('jobs')
    .select('spec')
    .where('id', '=', id)
    .where(UNINDEXED_STATE, '=', 'QUEUED'),
);

export async function findQueued(sql: Sql, id: number): Promise<{ job: Job; spec: JobSpec } | undefined> {
  const [row] = (await selectQueued(sql, { id })).rows;
  return row && { job: fromRow(row), spec: JSON.parse(row.spec) };
}

export interface NewJob {
  job: Omit<Job, 'id'>;
  spec: JobSpec;
}

export async function insertJobs(sql: Sql, jobs: NewJob[]): Promise<Job[]> {
  const inserted: Job[] = [];
  for (const batch of batchesOf(jobs)) {
    const rows = batch.map(({ job }) => ({
      owner: job.owner,
      name: job.name ?? null,
      project: job.project ?? null,
      command: job.command,
      requirements: job.requirements,
      state: job.state,
      attempts: job.attempts,
      submitted_at: job.submittedAt,
      changed_at: job.changedAt,
      course: JSON.stringify(job.course),
      campaign: job.place?.campaign ?? null,
      step: job.place?.step ?? null,
      item: job.place?.item ?? null,
    }));
    // Ids rise with the rows, though they need not be returned in that order.
    const returned = await sql.insertInto('jobs').values(rows).returning('id').execute();
    const ids = returned.map(({ id }) => id).sort((a, b) => a - b);
    const specs = batch.map(({ spec }, index) => ({ job: ids[index] as number, spec: JSON.stringify(spec) }));
    await sql.insertInto('specs').values(specs).execute();
    inserted.push(...batch.map(({ job }, index) => Object.assign(job, { id: ids[index] as number })));
  }
  return inserted;
}

type Change = Pick<Job, 'id' | 'state' | 'attempts' | 'resource' | 'changedAt'> & {
  course: string;
  stateBefore: JobState;
  attemptsBefore: number;
};

const changeJob = prepared(
  (sql, { id, state, attempts, resource, changedAt, course, stateBefore, attemptsBefore }: Change) =>
    sql
      .updateTable('jobs')
      .set({ state, attempts, resource, changed_at: changedAt, course })
      .where('id', '=', id)
      .where(UNINDEXED_STATE, '=', stateBefore)
      .where('attempts', '=', attemptsBefore),
);

/** Every change of state goes through here, fenced by the state and the attempt that it starts from. */
export async function updateJob(sql: Sql, before: Job, job: Job): Promise<void> {
  const { id, state, attempts, resource, changedAt } = job;
  const [course, stateBefore, attemptsBefore] = [JSON.stringify(job.course), before.state, before.attempts];
  const change = { id, state, attempts, resource, changedAt, course, stateBefore, attemptsBefore };
  if ((await changeJob(sql, change)).numAffectedRows !== 1n)
    throw new Error(`job ${before.id} is no longer ${before.state} at attempt ${before.attempts}`);
}

/**
 * Locks a queued job's row for the transaction. False, rather than a wait that would hold up all who share the commit,
 * if another server's transaction has it.
 */
export async function claimRow(sql: Sql, { id }: Job): Promise<boolean> {
  return (await lockQueued(sql, { id })).rows.length > 0;
}

const lockQueued = prepared((sql, { id }: { id: number }) =>
  sql
    .selectFrom('jobs')
    .select('id')
    .where('id', '=', id)
    .where(UNINDEXED_STATE, '=', 'QUEUED')
    .forUpdate()
    .skipLocked(),
);

export const insertAttempt = prepared(
  (sql, { id, job, resource, pilot, node, assignment }: Omit<Tables['attempts'], 'ending'>) =>
    sql.insertInto('attempts').values({ id, job, resource, pilot, node, assignment }),
);

export const closeAttempt = prepared((sql, { id, ending }: { id: string; ending: string }) =>
  sql.updateTable('attempts').set({ ending, assignment: null }).where('id', '=', id),
);

export interface ListFilter {
  owner?: string;
  states?: readonly JobState[];
  /** With `*` and `?`. */
  name?: string;
  project?: string;
  before?: number;
  limit: number;
}

export interface JobFilter extends ListFilter {
  resource?: string;
  /** Leaves out its jobs that have been run again. */
  campaign?: number | 'none';
  step?: string;
}

export function nameIsLike(wildcard: string): RawBuilder<boolean> {
  const pattern = wildcard.replace(/[%_!]/g, '!$&').replaceAll('*', '%').replaceAll('?', '_');
  return raw<boolean>`name like ${pattern} escape '!'`;
}

/** Newest first. */
export async function listJobs(sql: Sql, filter: JobFilter): Promise<Job[]> {
  let query = sql.selectFrom('jobs').selectAll().orderBy('id', 'desc').limit(filter.limit);
  for (const column of ['owner', 'project', 'resource', 'step'] as const) {
    const value = filter[column];
    if (value !== undefined) query = query.where(column, '=', value);
  }
  if (filter.campaign === 'none') query = query.where('campaign', 'is', null);
  else if (filter.campaign)
    query = query.where('campaign', '=', filter.campaign).where('standing', '<', STANDING.toRedo);
  // Spelt out, so that the index of failed jobs serves.
  if (filter.campaign && filter.states?.join() === 'FAILED') query = query.where('state', '=', raw.lit('FAILED'));
  else if (filter.states) query = query.where(filter.campaign ? UNINDEXED_STATE : 'state', 'in', filter.states);
  if (filter.before !== undefined) query = query.where('id', '<', filter.before);
  if (filter.name !== undefined) query = query.where(nameIsLike(filter.name));
  return (await query.execute()).map(fromRow);
}

/** Oldest first, read a page at a time. */
export async function* jobsIn(sql: Sql, states: readonly JobState[]): AsyncGenerator<Job> {
  // The index by state would mean a sort for each page.
  const query = sql.selectFrom('jobs').selectAll().where(UNINDEXED_STATE, 'in', states).orderBy('id');
  for (let last = 0; ; ) {
    const rows = await query.where('id', '>', last).limit(ROWS_AT_ONCE).execute();
    if (rows.length === 0) return;
    yield* rows.map(fromRow);
    last = rows.at(-1)?.id ?? last;
  }
}

/** Some of the jobs that have been in one of these states since before `time`. A campaign's ended jobs stay with it. */
export function jobsUnchangedSince(
  sql: Sql,
  states: readonly JobState[],
  time: number,
): Promise<Pick<Job, 'id' | 'attempts'>[]> {
  return sql
    .selectFrom('jobs')
    .select(['id', 'attempts'])
    .where('state', 'in', states)
    .where('changed_at', '<', time)
    .where(({ or, eb, not, exists, selectFrom }) =>
      or([
        eb('state', 'in', PENDING_STATES),
        not(exists(selectFrom('campaigns').select('id').whereRef('campaigns.id', '=', 'jobs.campaign'))),
      ]),
    )
    .limit(ROWS_AT_ONCE)
    .execute();
}
