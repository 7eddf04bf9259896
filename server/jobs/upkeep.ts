/** Taking up the queue after a start, and clearing out what has grown old. */
import { FINAL_STATES } from '../../protocol/jobs/api.ts';
import { inParallel } from '../../protocol/parallel.ts';
import { formatDuration } from '../../protocol/units.ts';
import { campaignsUnchangedSince } from '../campaigns/records.ts';
import { EVERYONE, LOCAL_RESOURCE } from '../scheduling/catalog.ts';
import { paced } from '../system/pace.ts';
import { endWaitingJob } from './endings.ts';
import type { Grid } from './grid.ts';
import { dismissPilots } from './polls.ts';
import { findJob, jobsUnchangedSince } from './records.ts';
import { endIfCommitted } from './reports.ts';

const RESTORES_AT_ONCE = 100;
const KEEP_KEYS_MS = 7 * 86_400_000;

export async function restore(grid: Grid, isAlone: boolean): Promise<void> {
  const running = await grid.replica.load();
  // Where other servers have been running, they have seen to these.
  await inParallel(isAlone ? running : [], RESTORES_AT_ONCE, (attempt) =>
    grid.turns
      .take(attempt.job.id, async () => grid.attempts.isLive(attempt) && endIfCommitted(grid, attempt))
      .catch((err) => grid.log.error({ err, job: attempt.job.id }, 'cannot finish a job')),
  );
  await grid.campaigns.takeOver();
  await grid.database.flush();
}

/** Gives its token, which all servers share. If this one is alone, the pilots that had it ended with the last ones. */
export async function prepareLocalResource(grid: Grid, isAlone: boolean): Promise<string> {
  const { catalog, attempts, peers } = grid;
  const fresh = { name: LOCAL_RESOURCE, groups: [EVERYONE], sandbox: false, paused: false };
  grid.hasLocalPilot = true;
  if (isAlone) await dismissPilots(grid, LOCAL_RESOURCE);
  const secret = peers.isShared ? attempts.derive(LOCAL_RESOURCE) : undefined;
  return catalog.inTurn(() => catalog.issueToken(catalog.resources.find(LOCAL_RESOURCE) ?? fresh, secret));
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
    const forget = async (): Promise<void> => {
      if (!campaigns.live.has(id)) await database.sql.deleteFrom('campaigns').where('id', '=', id).execute();
    };
    await campaigns.attend(id, () => campaigns.inTurn(id, forget));
  }
}

export async function clearOut(grid: Grid): Promise<void> {
  await expireWaitingJobs(grid);
  await forgetOldCampaigns(grid);
  await forgetOldJobs(grid);
}
