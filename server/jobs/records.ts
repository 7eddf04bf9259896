/** Jobs in the database. */
import { sql as raw, type Selectable } from 'kysely';
import type { JobState } from '../../protocol/jobs/api.ts';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import type { Sql } from '../db/database.ts';
import type { JobsTable } from '../db/tables.ts';
import type { Job } from './job.ts';

/** Well within the number of parameters that one statement may have. */
const ROWS_AT_ONCE = 500;

function fromRow({ name, project, resource, submitted_at, changed_at, course, ...same }: Selectable<JobsTable>): Job {
  return {
    ...same,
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
  for (let start = 0; start < jobs.length; start += ROWS_AT_ONCE) {
    const batch = jobs.slice(start, start + ROWS_AT_ONCE);
    const rows = batch.map(({ job: { submittedAt, changedAt, course, name, project, ...same } }) => ({
      ...same,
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

export interface JobFilter {
  owner?: string;
  states?: readonly JobState[];
  /** With `*` and `?`. */
  name?: string;
  project?: string;
  resource?: string;
  before?: number;
  limit: number;
}

/** Newest first. */
export async function listJobs(sql: Sql, filter: JobFilter): Promise<Job[]> {
  let query = sql.selectFrom('jobs').selectAll().orderBy('id', 'desc').limit(filter.limit);
  for (const column of ['owner', 'project', 'resource'] as const) {
    const value = filter[column];
    if (value !== undefined) query = query.where(column, '=', value);
  }
  if (filter.states) query = query.where('state', 'in', filter.states);
  if (filter.before !== undefined) query = query.where('id', '<', filter.before);
  if (filter.name !== undefined) {
    const pattern = filter.name.replace(/[%_!]/g, '!$&').replaceAll('*', '%').replaceAll('?', '_');
    query = query.where(raw<boolean>`name like ${pattern} escape '!'`);
  }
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

/** Some of the jobs that have been in one of these states since before `time`. */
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
    .limit(ROWS_AT_ONCE)
    .execute();
}
