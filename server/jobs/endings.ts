/** How attempts and jobs end. Callers hold the job's turn. */
import type { Cost, JobState } from '../../protocol/jobs/api.ts';
import type { Ending, Statistics } from '../../protocol/jobs/pilot.ts';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import type { Sql } from '../db/database.ts';
import type { Attempt } from './attempts.ts';
import type { Grid } from './grid.ts';
import { after, asWaiting, type Budget, hasEnded, type Job, summaryOf } from './job.ts';
import { fillPlaceholders } from './names.ts';
import { closeAttempt, readSpec, updateJob } from './records.ts';
import { leaveResults } from './results.ts';
import { addUsage, costOf } from './usage.ts';

/** A job that no node can start must not circle for ever. */
const FALSE_STARTS = 20;
const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 60_000;

/** The endings that the server decides. `unheard` is `lost` before the pilot had shown any sign of the job. */
export const TAKEN_BACK = ['lost', 'unheard', 'returned', 'canceled'] as const;
export type TakenBack = (typeof TAKEN_BACK)[number];

export interface Outcome {
  ending: Ending | TakenBack;
  reason?: string;
  exitCodes?: number[];
  statistics?: Statistics;
}

const CONSEQUENCES: Record<
  Outcome['ending'],
  { state: JobState; budget?: Budget; blamesNode?: true; reason?: string }
> = {
  succeeded: { state: 'FINISHED' },
  failed: { state: 'FAILED' },
  canceled: { state: 'CANCELED' },
  returned: { state: 'QUEUED' },
  unheard: { state: 'QUEUED', budget: 'falseStarts' },
  lost: { state: 'QUEUED', budget: 'retries' },
  preempted: { state: 'QUEUED', budget: 'preemptions', reason: 'its pilot had to leave' },
  fault: { state: 'QUEUED', budget: 'retries', blamesNode: true, reason: 'its files could not be read or written' },
  'not-started': { state: 'QUEUED', budget: 'falseStarts', blamesNode: true, reason: 'the node could not start it' },
};

const EXHAUSTED: Record<Budget, string> = {
  retries: 'no retries are left',
  preemptions: 'it has been interrupted too often',
  falseStarts: 'it has failed to start too often',
};

export function isTakenBack(ending: string): boolean {
  return (TAKEN_BACK as readonly string[]).includes(ending);
}

/** How many more setbacks of one kind the job can outlive. */
export function budgetLeft({ settings }: Grid, { course }: Job, spec: JobSpec, budget: Budget): number {
  const { retries, preemptions } = settings;
  const budgets = { retries: spec.retries ?? retries, preemptions, falseStarts: spec.startRetries ?? FALSE_STARTS };
  return budgets[budget] - (course.spent?.[budget] ?? 0);
}

export function isTriedAgain(grid: Grid, { job, spec }: Attempt, ending: Ending): boolean {
  const { budget } = CONSEQUENCES[ending];
  return budget !== undefined && budgetLeft(grid, job, spec, budget) > 0;
}

const joined = (notes: (string | undefined)[]): string | undefined => notes.filter(Boolean).join('; ') || undefined;

async function save(
  grid: Grid,
  before: Job,
  job: Job,
  spec: JobSpec,
  alongside?: (sql: Sql) => Promise<unknown>,
): Promise<void> {
  await grid.database.transaction(async (sql) => {
    await updateJob(sql, before, job);
    await alongside?.(sql);
    if (hasEnded(job.state)) await grid.notices.add(sql, spec.notify, summaryOf(job));
  });
  grid.noteChange(job);
  const { id, owner, state, attempts, resource, course } = job;
  grid.log.info({ job: id, user: owner, state, attempts, resource, reason: course.reason }, 'job');
}

/** Ends a job that is queued or frozen. */
export async function endWaitingJob(grid: Grid, job: Job, state: JobState, reason?: string): Promise<Job> {
  const spec = fillPlaceholders(await readSpec(grid.database.sql, job.id), job.id);
  // Cancelling a long queue should not fill the home with empty files.
  const hasResults = job.attempts > 0 || state === 'FAILED';
  const { remarks } = hasResults ? await leaveResults(grid, job, spec, undefined) : { remarks: [] };
  const ended = after(job, { state, note: joined([reason, ...remarks]) });
  await save(grid, job, ended, spec);
  grid.queue.remove(job.id);
  grid.changes.announce(job.id);
  return ended;
}

async function jobAfter(grid: Grid, { job, spec, pilot }: Attempt, outcome: Outcome, cost: Cost): Promise<Job> {
  const { ending, exitCodes, statistics } = outcome;
  const { budget, blamesNode, ...consequence } = CONSEQUENCES[ending];
  let { state } = consequence;
  const byExitCode = ending === 'failed' ? `the last command gave the exit code ${exitCodes?.at(-1)}` : undefined;
  const notes = [outcome.reason ?? consequence.reason ?? (exitCodes?.at(-1) ? byExitCode : undefined)];
  const spent = { ...job.course.spent };
  if (budget) {
    spent[budget] = (spent[budget] ?? 0) + 1;
    if (budgetLeft(grid, job, spec, budget) <= 0) {
      state = 'FAILED';
      notes.push(EXHAUSTED[budget]);
    }
  }
  const suspects = blamesNode ? [...new Set(job.course.suspects).add(pilot.nodeKey)] : job.course.suspects;
  const { verified, remarks = [] } = hasEnded(state) ? await leaveResults(grid, job, spec, exitCodes) : {};
  const event = { state, attempt: job.attempts, resource: job.resource, note: joined([...notes, ...remarks]), cost };
  const pauseMs = pauseAfter(budget && blamesNode ? (spent[budget] ?? 0) : 0);
  const restsUntil = pauseMs > 0 ? Date.now() + pauseMs : undefined;
  return after(job, event, { exitCodes, statistics, spent, suspects, verified, restsUntil });
}

/** None after the first mishap, and then twice as long each time. */
function pauseAfter(mishaps: number): number {
  return mishaps < 2 ? 0 : Math.min(FIRST_PAUSE_MS * 2 ** (mishaps - 2), LONGEST_PAUSE_MS);
}

export async function endAttempt(grid: Grid, attempt: Attempt, outcome: Outcome): Promise<Job> {
  const { pilot } = attempt;
  const { ending, statistics = attempt.statistics } = outcome;
  const cost = costOf(attempt, statistics, hasEnded(CONSEQUENCES[ending].state));
  const job = await jobAfter(grid, attempt, { ...outcome, statistics }, cost);
  await save(grid, attempt.job, job, attempt.spec, async (sql) => {
    await closeAttempt(sql, { id: attempt.id, ending });
    await addUsage(sql, job, cost, grid.seat);
  });

  const cleared = dropAttempt(grid, attempt, ending);
  if (job.state === 'QUEUED') requeue(grid, job);
  grid.scheduler.match(job.state === 'QUEUED' ? undefined : [pilot]);
  grid.changes.announce(job.id);
  await cleared;
  return job;
}

/** Forgets an attempt whose end has been stored, at once, and then clears what it had staged through this server. */
export async function dropAttempt(grid: Grid, attempt: Attempt, ending: string): Promise<void> {
  const { pilot, job, uploads } = attempt;
  grid.attempts.remove(attempt);
  grid.scheduler.release(pilot, attempt.claim);
  pilot.drop(attempt, !isTakenBack(ending));
  grid.orders.abandon(attempt);
  if (ending === 'succeeded') grid.health.noteSuccess(pilot.nodeKey, job.course.suspects ?? []);
  if (uploads.size > 0) await grid.homes.of(job.owner).uploads.discardOpen([...uploads]);
}

export function requeue({ queue }: Grid, job: Job): void {
  if (job.attempts === 0) queue.add(asWaiting(job));
  else queue.addLater(asWaiting(job), Math.max(0, (job.course.restsUntil ?? 0) - Date.now()));
}
