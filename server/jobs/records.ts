/** Jobs in the database. */
import { type RawBuilder, sql as raw, type Selectable } from 'kysely';
import { type JobState, PENDING_STATES } from '../../protocol/jobs/api.ts';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import type { Sql } from '../db/database.ts';
import { type JobsTable, STANDING } from '../db/tables.ts';
import type { Job } from './job.ts';

/** Well within the number of parameters that one statement may have. */
const ROWS_AT_ONCE = 500;

export function* batchesOf<T>(rows: T[]): Generator<T[]> {
  for (let start = 0; start < rows.length; start += ROWS_AT_ONCE) yield rows.slice(start, start + ROWS_AT_ONCE);
}

function fromRow(row: Selectable<JobsTable>): Job {
  const { name, project, resource, submitted_at, changed_at, course, campaign, step, item, standing, ...same } = row;
  return {
    ...same,
    place: campaign === null ? undefined : { campaign, step: step as string, item: item as number },
    name: name ?? undefined,
    project: project ?? undefined,
    resource: resource ?? undefined,
    submittedAt: submitted_at,
    changedAt: changed_at,
    course: JSON.parse(course),
  };
}

export async function findJob(sql: Sql, id: number): Promise<Job | undefined> {
  const row = await sql.selectFrom('jobs').selectAll().where('id', '=', id).executeTakeFirst();
  return row && fromRow(row);
}

export async function readSpec(sql: Sql, id: number): Promise<JobSpec> {
  const { spec } = await sql.selectFrom('specs').select('spec').where('job', '=', id).executeTakeFirstOrThrow();
  return JSON.parse(spec);
}

export interface NewJob {
  job: Omit<Job, 'id'>;
  spec: JobSpec;
}

export async function insertJobs(sql: Sql, jobs: NewJob[]): Promise<Job[]> {
  const inserted: Job[] = [];
  for (const batch of batchesOf(jobs)) {
    const rows = batch.map(({ job: { submittedAt, changedAt, course, name, project, place, ...same } }) => ({
      ...same,
      ...place,
      name: name ?? null,
      project: project ?? null,
      submitted_at: submittedAt,
      changed_at: changedAt,
      course: JSON.stringify(course),
    }));
    // Ids rise with the rows, though they need not be returned in that order.
    const returned = await sql.insertInto('jobs').values(rows).returning('id').execute();
    const ids = returned.map(({ id }) => id).sort((a, b) => a - b);
    const specs = batch.map(({ spec }, index) => ({ job: ids[index] as number, spec: JSON.stringify(spec) }));
    await sql.insertInto('specs').values(specs).execute();
    inserted.push(...batch.map(({ job }, index) => ({ ...job, id: ids[index] as number })));
  }
  return inserted;
}

/** Every change of state goes through here, fenced by the state and the attempt that it starts from. */
export async function updateJob(
  sql: Sql,
  before: Job,
  { state, attempts, resource, changedAt, course }: Job,
): Promise<void> {
  const { numUpdatedRows } = await sql
    .updateTable('jobs')
    .set({ state, attempts, resource: resource ?? null, changed_at: changedAt, course: JSON.stringify(course) })
    .where('id', '=', before.id)
    .where('state', '=', before.state)
    .where('attempts', '=', before.attempts)
    .executeTakeFirstOrThrow();
  if (numUpdatedRows !== 1n)
    throw new Error(`job ${before.id} is no longer ${before.state} at attempt ${before.attempts}`);
}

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
  // Spelt out, so that the index of failed jobs serves; as an expression, so that the index by state does not.
  if (filter.campaign && filter.states?.join() === 'FAILED') query = query.where('state', '=', raw.lit('FAILED'));
  else if (filter.states)
    query = query.where(filter.campaign ? raw<JobState>`state || ''` : 'state', 'in', filter.states);
  if (filter.before !== undefined) query = query.where('id', '<', filter.before);
  if (filter.name !== undefined) query = query.where(nameIsLike(filter.name));
  return (await query.execute()).map(fromRow);
}

/** Oldest first, read a page at a time. */
export async function* jobsIn(sql: Sql, states: readonly JobState[]): AsyncGenerator<Job> {
  // As an expression, the state keeps the planner on the primary key, where its index would mean a sort for each page.
  const query = sql.selectFrom('jobs').selectAll().where(raw<JobState>`state || ''`, 'in', states).orderBy('id');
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
