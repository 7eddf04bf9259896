/**
 * Makes a running step's jobs as there is room for them. Only a window of them is in the queue at a time, so memory,
 * freezing and cancelling do not grow with the campaign, and a cap on jobs at once is a smaller window.
 */
import { sql as raw } from 'kysely';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import type { Sql } from '../db/database.ts';
import { STANDING } from '../db/tables.ts';
import { isUsersFault } from '../errors.ts';
import { requirementsOf } from '../jobs/check.ts';
import type { Grid } from '../jobs/grid.ts';
import { queuedJob } from '../jobs/job.ts';
import { insertJobs, type NewJob } from '../jobs/records.ts';
import { admit } from '../jobs/submit.ts';
import { campaignId, type LiveCampaign, type LiveStep, unmade } from './campaign.ts';
import { updateStep } from './records.ts';

const WINDOW = 1000;
/** Made in one transaction, which holds up all other requests. */
const BATCH = 250;
const CAMPAIGN_MARK = '+CAMPAIGNID+';

function roomInCampaign({ spec, openJobs }: LiveCampaign): number {
  return (spec.atOnce ?? Number.POSITIVE_INFINITY) - openJobs;
}

function roomIn(campaign: LiveCampaign, { spec, tally, open, progress }: LiveStep): number {
  if (tally.QUEUED + tally.FROZEN > WINDOW - BATCH) return 0;
  return Math.min(
    BATCH,
    unmade(progress),
    (spec.atOnce ?? Number.POSITIVE_INFINITY) - open.size,
    roomInCampaign(campaign),
  );
}

function jobsToRedo(sql: Sql, campaign: number, step: string, most: number) {
  return sql
    .selectFrom('jobs')
    .select(['id', 'item'])
    .where('standing', '=', raw.lit(STANDING.toRedo))
    .where('campaign', '=', campaign)
    .where('step', '=', step)
    .limit(most)
    .execute();
}

function makeJob(grid: Grid, { record }: LiveCampaign, step: LiveStep, item: number): NewJob {
  const given = step.jobs.at(item, step.progress.round);
  const text = JSON.stringify(given);
  const filled: JobSpec = text.includes(CAMPAIGN_MARK)
    ? JSON.parse(text.replaceAll(CAMPAIGN_MARK, campaignId(record)))
    : given;
  const spec = filled.project || !record.project ? filled : { ...filled, project: record.project };
  const job = queuedJob(record.owner, spec, requirementsOf(grid, record.owner, spec));
  job.submittedAt = record.submittedAt;
  job.place = { campaign: record.id, step: step.name, item };
  return { spec, job };
}

async function makeJobs(grid: Grid, campaign: LiveCampaign, step: LiveStep, count: number): Promise<void> {
  const { id } = campaign.record;
  const { next, toRedo } = step.progress;
  const again = toRedo > 0 ? await jobsToRedo(grid.database.sql, id, step.name, count) : [];
  const fresh = Array.from({ length: count - again.length }, (_, index) => next + index);
  const made = [...again.map(({ item }) => item as number), ...fresh].map((item) =>
    makeJob(grid, campaign, step, item),
  );
  const progress = { ...step.progress, next: next + fresh.length, toRedo: toRedo - again.length };
  const jobs = await grid.database.transaction(async (sql) => {
    const replaced = again.map((job) => job.id);
    if (replaced.length > 0)
      await sql.updateTable('jobs').set({ standing: STANDING.replaced }).where('id', 'in', replaced).execute();
    await updateStep(sql, id, { ...step, progress });
    return insertJobs(sql, made);
  });
  grid.campaigns.takeUp(campaign, step, progress);
  step.tally.QUEUED += jobs.length;
  for (const job of jobs) campaign.noteOpen(step, job.id, job.state);
  admit(grid, jobs);
}

/** One batch for each step that has room. False if none had. */
export async function feed(grid: Grid, campaign: LiveCampaign): Promise<boolean> {
  let hasFed = false;
  for (const step of campaign.hungry) {
    if (roomInCampaign(campaign) <= 0) break;
    const room = roomIn(campaign, step);
    if (room <= 0) continue;
    hasFed = true;
    await makeJobs(grid, campaign, step, room).catch((error) => {
      if (!isUsersFault(error)) throw error;
      return grid.campaigns.saveStep(campaign, step, { ...step.progress, reason: error.message });
    });
  }
  return hasFed;
}
