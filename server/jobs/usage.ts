/** Accounting. Each attempt's cost is in its job's history, and is added to a sum by day that outlives the job. */
import { sql as raw } from 'kysely';
import type { Cost } from '../../protocol/jobs/api.ts';
import type { UsageKey, UsageRow } from '../../protocol/jobs/campaign/api.ts';
import type { Statistics } from '../../protocol/jobs/pilot.ts';
import { MOST_PROJECT_LETTERS } from '../../protocol/jobs/spec.ts';
import type { Sql } from '../db/database.ts';
import { prepared } from '../db/prepared.ts';
import { priceOf } from '../scheduling/prices.ts';
import type { Attempt } from './attempts.ts';
import { isoTime, type Job } from './job.ts';

const SUMS = ['attempts', 'wall_seconds', 'cpu_seconds', 'bytes_fetched', 'bytes_sent', 'price'] as const;
const KEY_COLUMNS = { user: 'owner', project: 'project', resource: 'resource', day: 'day' } as const;

/** An attempt that the resource lost or spoilt is free. */
export function costOf({ job, assignment }: Attempt, statistics: Statistics | undefined, isCharged: boolean): Cost {
  const { rate = 0, quote = 0, startedAt = Date.now() } = job.course;
  const wallSeconds = Math.max(0, Date.now() - startedAt) / 1000;
  const { cpuSeconds = 0, peakMemoryBytes = 0, bytesFetched = 0, bytesSent = 0 } = statistics ?? {};
  const price = isCharged ? Math.min(quote, priceOf(rate, assignment.needs.cpus, wallSeconds)) : 0;
  return { wallSeconds, cpuSeconds, peakMemoryBytes, bytesFetched, bytesSent, price };
}

const addToSums = prepared(
  (sql, one: Cost & Record<'day' | 'owner' | 'project' | 'resource', string> & { seat: number }) => {
    const added = Object.fromEntries(
      SUMS.map((name) => [name, raw`${raw.ref(`usage.${name}`)} + ${raw.ref(`excluded.${name}`)}`]),
    );
    const peak = raw<number>`case when excluded.peak_memory > usage.peak_memory then excluded.peak_memory else usage.peak_memory end`;
    const { day, owner, project, resource, seat, price } = one;
    const times = { wall_seconds: one.wallSeconds, cpu_seconds: one.cpuSeconds };
    const bytes = { peak_memory: one.peakMemoryBytes, bytes_fetched: one.bytesFetched, bytes_sent: one.bytesSent };
    return sql
      .insertInto('usage')
      .values({ day, owner, project, resource, seat, attempts: 1, ...times, ...bytes, price })
      .onConflict((conflict) =>
        conflict.columns(['day', 'owner', 'project', 'resource', 'seat']).doUpdateSet({ ...added, peak_memory: peak }),
      );
  },
);

export async function addUsage(
  sql: Sql,
  { owner, project = '', resource = '', changedAt }: Job,
  cost: Cost,
  seat: number,
): Promise<void> {
  // A sweep's values can make a project longer than its pattern.
  await addToSums(sql, {
    day: isoTime(changedAt).slice(0, 10),
    owner,
    project: project.slice(0, MOST_PROJECT_LETTERS),
    resource,
    seat,
    ...cost,
  });
}

export type UsageFilter = Partial<Record<'since' | 'until' | 'owner' | 'project' | 'resource', string>>;

export async function sumUsage(sql: Sql, by: UsageKey[], filter: UsageFilter): Promise<UsageRow[]> {
  const columns = by.map((key) => KEY_COLUMNS[key]);
  let query = sql
    .selectFrom('usage')
    .select(({ fn, ref }) => [
      ...by.map((key) => ref(KEY_COLUMNS[key]).as(key)),
      fn.sum<number>('attempts').as('attempts'),
      fn.sum<number>('wall_seconds').as('wallSeconds'),
      fn.sum<number>('cpu_seconds').as('cpuSeconds'),
      fn.max<number>('peak_memory').as('peakMemoryBytes'),
      fn.sum<number>('bytes_fetched').as('bytesFetched'),
      fn.sum<number>('bytes_sent').as('bytesSent'),
      fn.sum<number>('price').as('price'),
    ]);
  for (const column of columns) query = query.groupBy(column).orderBy(column);
  for (const column of ['owner', 'project', 'resource'] as const) {
    const value = filter[column];
    if (value !== undefined) query = query.where(column, '=', value);
  }
  if (filter.since) query = query.where('day', '>=', filter.since);
  if (filter.until) query = query.where('day', '<=', filter.until);
  // A sum over nothing is one row of nulls.
  return (await query.execute()).filter(({ attempts }) => attempts > 0);
}
