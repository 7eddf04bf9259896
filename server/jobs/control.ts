/** What a user can do to a job that has been submitted. Doing it twice is harmless. */

import { codeOf } from '../../protocol/errors.ts';
import type { JobState } from '../../protocol/jobs/api.ts';
import { inParallel } from '../../protocol/parallel.ts';
import { Refusal } from '../errors.ts';
import type { Attempt } from './attempts.ts';
import { endAttempt, endWaitingJob } from './endings.ts';
import type { Grid } from './grid.ts';
import { after, asWaiting, hasEnded, type Job } from './job.ts';
import { findJob, updateJob } from './records.ts';
import { endIfCommitted } from './reports.ts';

const CHANGES_AT_ONCE = 100;

function wrongState({ id, state }: Job, rule: string): Refusal {
  return new Refusal('wrong-state', `job ${id} is ${state}; ${rule}`);
}

export function noSuchJob(id: string | number): Refusal {
  return new Refusal('not-found', `you have no job ${JSON.stringify(String(id))}; "mig status" lists your jobs`);
}

async function bringTo(grid: Grid, id: number, state: JobState, change: (job: Job) => Promise<Job>): Promise<Job> {
  const changed = await grid.turns.take(id, async () => {
    const job = await findJob(grid.database.sql, id);
    if (!job) throw noSuchJob(id);
    return job.state === state ? job : change(job);
  });
  await grid.database.flush();
  return changed;
}

export function cancel(grid: Grid, id: number, reason?: string): Promise<Job> {
  return bringTo(grid, id, 'CANCELED', async (found) => {
    const attempt = grid.attempts.ofJob(id);
    const job = (attempt && (await endIfCommitted(grid, attempt))) ?? found;
    if (hasEnded(job.state)) throw wrongState(job, 'it has ended already');
    if (attempt && job.state === 'EXECUTING') return endAttempt(grid, attempt, { ending: 'canceled', reason });
    return endWaitingJob(grid, job, 'CANCELED', reason);
  });
}

/** The caller holds the job's turn. */
export async function freezeQueued(grid: Grid, job: Job): Promise<Job> {
  if (job.state !== 'QUEUED') throw wrongState(job, 'only a queued job can be frozen');
  const frozen = after(job, { state: 'FROZEN' });
  await updateJob(grid.database.sql, job, frozen);
  grid.queue.remove(job.id);
  grid.noteChange(frozen);
  return frozen;
}

export function freeze(grid: Grid, id: number): Promise<Job> {
  return bringTo(grid, id, 'FROZEN', (job) => freezeQueued(grid, job));
}

export function thaw(grid: Grid, id: number): Promise<Job> {
  return bringTo(grid, id, 'QUEUED', async (job) => {
    if (job.state !== 'FROZEN') throw wrongState(job, 'only a frozen job can be thawed');
    if (await grid.campaigns.holds(job)) throw wrongState(job, `so is its campaign. Thaw c${job.place?.campaign}`);
    const queued = after(job, { state: 'QUEUED' });
    await updateJob(grid.database.sql, job, queued);
    grid.noteChange(queued);
    grid.queue.add(asWaiting(queued));
    grid.scheduler.match();
    return queued;
  });
}

/** Changes those of the jobs that are in a state to be changed. They share their flushes. */
export async function ignoringState(ids: number[], change: (id: number) => Promise<unknown>): Promise<void> {
  await inParallel(ids, CHANGES_AT_ONCE, (id) =>
    change(id).catch((error) => codeOf(error) === 'wrong-state' || Promise.reject(error)),
  );
}

export async function runningAttempt(grid: Grid, job: Job): Promise<Attempt> {
  if (grid.peers.isShared && !grid.unfinished.isKnown(job)) await grid.replica.refresh([job.id]);
  const attempt = grid.attempts.ofJob(job.id);
  if (!attempt) throw wrongState(job, 'this needs a job that is running');
  return attempt;
}
