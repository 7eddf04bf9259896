/** Taking up the queue after a start, and clearing out what has grown old. */
import { FINAL_STATES, PENDING_STATES } from '../../protocol/jobs/api.ts';
import type { Assignment } from '../../protocol/jobs/pilot.ts';
import { formatDuration } from '../../protocol/units.ts';
import { campaignsUnchangedSince } from '../campaigns/records.ts';
import { EVERYONE, LOCAL_RESOURCE } from '../scheduling/catalog.ts';
import { paced } from '../system/pace.ts';
import { Attempt } from './attempts.ts';
import { endWaitingJob } from './endings.ts';
import type { Grid } from './grid.ts';
import { asWaiting, type Job } from './job.ts';
import { fillPlaceholders } from './names.ts';
import { dismissPilots } from './polls.ts';
import { findJob, jobsIn, jobsUnchangedSince, readSpec } from './records.ts';
import { endIfCommitted } from './reports.ts';

const KEEP_KEYS_MS = 7 * 86_400_000;

/** Its pilot counts as seen just now, which gives it a whole lease to come back. */
async function restoreAttempt(grid: Grid, job: Job): Promise<Attempt> {
  const { sql } = grid.database;
  const query = sql.selectFrom('attempts').selectAll().where('job', '=', job.id).where('ending', 'is', null);
  const row = await query.executeTakeFirstOrThrow();
  const assignment: Assignment = { ...JSON.parse(row.assignment ?? ''), token: grid.attempts.tokenFor(row.id) };
  const pilot = grid.pilotFor(row.resource, row.pilot, row.node);
  const claim = { owner: job.owner, needs: assignment.needs };
  const attempt = new Attempt(job, fillPlaceholders(await readSpec(sql, job.id), job.id), assignment, pilot, claim);
  attempt.isRestored = attempt.mayHaveCommitted = true;
  grid.scheduler.claim(pilot, claim);
  grid.attempts.add(attempt);
  return attempt;
}

export async function restore(grid: Grid): Promise<void> {
  const running: Attempt[] = [];
  await grid.campaigns.load();
  for await (const job of jobsIn(grid.database.sql, PENDING_STATES)) {
    grid.countPending(job.owner, 1);
    grid.campaigns.noteOpen(job);
    if (job.state === 'QUEUED') grid.queue.add(asWaiting(job));
    if (job.state === 'EXECUTING') running.push(await restoreAttempt(grid, job));
  }
  for (const attempt of running) {
    await endIfCommitted(grid, attempt).catch((err) =>
      grid.log.error({ err, job: attempt.job.id }, 'cannot finish a job'),
    );
  }
  for (const campaign of grid.campaigns.live.values()) grid.campaigns.wake(campaign);
  await grid.database.flush();
}

/** Gives its new token. The pilot that had the old one ended with the last server. */
export async function renewLocalResource(grid: Grid): Promise<string> {
  const fresh = { name: LOCAL_RESOURCE, groups: [EVERYONE], sandbox: false, paused: false };
  grid.hasLocalPilot = true;
  await dismissPilots(grid, LOCAL_RESOURCE);
  return grid.catalog.issueToken(grid.catalog.resources.find(LOCAL_RESOURCE) ?? fresh);
}

async function expireWaitingJobs(grid: Grid): Promise<void> {
  const { database, settings, turns } = grid;
  const cutoff = Date.now() - settings.expireMs;
  const reason = `no pilot took it within ${formatDuration(settings.expireMs)}`;
  while (!grid.isStopping) {
    const stale = await jobsUnchangedSince(database.sql, ['QUEUED'], cutoff);
    if (stale.length === 0) return;
    for await (const { id } of paced(stale)) {
      await turns.take(id, async () => {
        const job = await findJob(database.sql, id);
        if (job?.state === 'QUEUED' && job.changedAt < cutoff) await endWaitingJob(grid, job, 'EXPIRED', reason);
      });
    }
  }
}

/** What is in the homes is the users' own, and stays. */
async function forgetOldJobs(grid: Grid): Promise<void> {
  const { sql } = grid.database;
  await sql
    .deleteFrom('submissions')
    .where('at', '<', Date.now() - KEEP_KEYS_MS)
    .execute();
  while (!grid.isStopping) {
    const old = await jobsUnchangedSince(sql, FINAL_STATES, Date.now() - grid.settings.keepJobsMs);
    if (old.length === 0) return;
    for await (const { id, attempts } of paced(old)) {
      for (let number = 1; number <= attempts; number++) grid.logs.remove(id, number);
      await sql.deleteFrom('jobs').where('id', '=', id).execute();
    }
  }
}

/** The campaign goes first, so that nobody resumes what is half gone. Its jobs are then like any others. */
async function forgetOldCampaigns(grid: Grid): Promise<void> {
  const { database, campaigns } = grid;
  for (const id of await campaignsUnchangedSince(database.sql, FINAL_STATES, Date.now() - grid.settings.keepJobsMs)) {
    await campaigns.turns.take(id, async () => {
      if (!campaigns.live.has(id)) await database.sql.deleteFrom('campaigns').where('id', '=', id).execute();
    });
  }
}

export async function clearOut(grid: Grid): Promise<void> {
  await expireWaitingJobs(grid);
  await forgetOldCampaigns(grid);
  await forgetOldJobs(grid);
}
