/**
 * Takes a campaign as far as it can go now. It decides only from what is stored, and stores each decision before acting
 * on it, so after a crash it is simply called again. Callers hold the campaign's turn.
 */
import { setImmediate } from 'node:timers/promises';
import type { JobState } from '../../protocol/jobs/api.ts';
import { isCampaignId } from '../../protocol/jobs/campaign/api.ts';
import { Destinations } from '../../protocol/jobs/campaign/collisions.ts';
import { jobsOf, wildcardsOf } from '../../protocol/jobs/campaign/sweep.ts';
import { STANDING } from '../db/tables.ts';
import { isUsersFault } from '../errors.ts';
import { cancel, ignoringState } from '../jobs/control.ts';
import type { Grid } from '../jobs/grid.ts';
import { hasEnded } from '../jobs/job.ts';
import { badJob } from '../jobs/names.ts';
import { findJob } from '../jobs/records.ts';
import { paced } from '../system/pace.ts';
import { emptyTally, isSettled, type LiveCampaign, type LiveStep, unmade } from './campaign.ts';
import { StepChecker } from './check.ts';
import { resultsOf, type Verdict, verdictAfter, verdictBefore } from './conditions.ts';
import { openJobsOf } from './control.ts';
import { feed } from './feed.ts';
import { findCampaign, putMatches, setAside } from './records.ts';

/** Of a job or a campaign. */
export function findEither(
  { database: { sql } }: Grid,
  id: string,
): Promise<{ owner: string; state: JobState } | undefined> {
  return isCampaignId(id) ? findCampaign(sql, Number(id.slice(1))) : findJob(sql, Number(id));
}

/** For what is about to wait for `id`. */
export async function requireHope(grid: Grid, id: string): Promise<void> {
  const state = (await findEither(grid, id))?.state;
  if (!state || !hasEnded(state) || state === 'FINISHED') return;
  const advice = isCampaignId(id)
    ? `run "mig resubmit --failed ${id}" first`
    : 'resubmit that job, and submit this with the new id';
  throw badJob(`it would wait for ${id}, which has ended as ${state}; ${advice}`);
}

async function settleAll(grid: Grid, campaign: LiveCampaign, verdict: Verdict): Promise<void> {
  for await (const step of paced(campaign.unsettled))
    await grid.campaigns.saveStep(campaign, step, { ...step.progress, ...verdict });
}

async function stop(grid: Grid, campaign: LiveCampaign, state: JobState, reason?: string): Promise<void> {
  const note = `its campaign ${state === 'EXPIRED' ? 'expired' : 'was cancelled'}`;
  await ignoringState(openJobsOf(campaign), (id) => cancel(grid, id, note));
  for await (const step of paced(campaign.unsettled)) {
    const isDone = step.progress.state === 'RUNNING' && !step.repeats && step.tally.FINISHED === step.progress.size;
    await grid.campaigns.saveStep(campaign, step, { ...step.progress, state: isDone ? 'FINISHED' : 'CANCELED' });
  }
  await grid.campaigns.end(campaign, state, reason);
}

/** False while the campaign must wait for others, or if it has ended because one did not finish. */
async function othersHaveFinished(grid: Grid, campaign: LiveCampaign): Promise<boolean> {
  const awaited: string[] = [];
  for (const id of campaign.record.course.awaited) {
    const state = (await findEither(grid, id))?.state;
    if (state && !hasEnded(state)) awaited.push(id);
    else if (state !== 'FINISHED') {
      const reason = `it waited for ${id}, which ${state ? `ended as ${state}` : 'is no longer known'}`;
      await settleAll(grid, campaign, { state: 'SKIPPED' });
      await grid.campaigns.end(campaign, 'FAILED', reason);
      return false;
    }
  }
  if (awaited.length < campaign.record.course.awaited.length) await grid.campaigns.save(campaign, { awaited });
  return awaited.length === 0;
}

/** The wildcards of a step that could not start at once are matched now that its predecessors have made their files. */
async function startWithMatches(grid: Grid, campaign: LiveCampaign, step: LiveStep): Promise<void> {
  const caller = grid.callerOf(campaign.record.owner);
  if (!caller) throw badJob('its user has been removed');
  const checker = new StepChecker(grid, caller, new Destinations(campaign.spec));
  const matches = (await checker.match(step.spec)) ?? {};
  await checker.check(step.name, step.spec, matches, false);
  step.jobs = jobsOf(step.spec, matches);
  await grid.campaigns.saveStep(campaign, step, { ...step.progress, state: 'RUNNING', size: step.jobs.size }, (sql) =>
    putMatches(sql, campaign.record.id, step.name, matches),
  );
}

async function startIfReady(grid: Grid, campaign: LiveCampaign, step: LiveStep): Promise<void> {
  for (let last = step.awaited.at(-1); last; last = step.awaited.at(-1)) {
    if (!isSettled(last.progress)) return;
    step.awaited.pop();
  }
  let verdict = verdictBefore(campaign, step);
  if (verdict.state === 'RUNNING' && wildcardsOf(step.spec).length > 0) {
    try {
      return await startWithMatches(grid, campaign, step);
    } catch (error) {
      if (!isUsersFault(error)) throw error;
      verdict = { state: 'FAILED', reason: error.message };
    }
  }
  await grid.campaigns.saveStep(campaign, step, { ...step.progress, ...verdict });
}

async function endIfDone(grid: Grid, campaign: LiveCampaign, step: LiveStep): Promise<void> {
  if (step.open.size > 0 || (unmade(step.progress) > 0 && !step.progress.reason)) return;
  const progress = { ...step.progress, ...(await resultsOf(grid, campaign, step)) };
  const verdict = verdictAfter(campaign, step, progress);
  if (verdict.state !== 'RUNNING') return grid.campaigns.saveStep(campaign, step, { ...progress, ...verdict });
  await grid.campaigns.saveStep(campaign, step, { ...step.progress, round: progress.round + 1, next: 0 }, (sql) =>
    setAside(sql, campaign.record.id, [step.name], STANDING.earlierRound),
  );
  step.tally = emptyTally();
}

function conclude(grid: Grid, campaign: LiveCampaign): Promise<void> {
  const failed = [...campaign.steps.values()].find(
    ({ progress, spec }) => progress.state === 'FAILED' && !spec.mayFail,
  );
  if (!failed) return grid.campaigns.end(campaign, 'FINISHED');
  const where = campaign.steps.size > 1 ? `step ${failed.name}: ` : '';
  return grid.campaigns.end(campaign, 'FAILED', where + failed.progress.reason);
}

export async function advance(grid: Grid, campaign: LiveCampaign): Promise<void> {
  const { course, state } = campaign.record;
  if (hasEnded(state)) return;
  if (course.stop) return stop(grid, campaign, course.stop.state, course.stop.reason);
  if (campaign.hasStarted && !course.hasStarted) await grid.campaigns.save(campaign, { hasStarted: true });
  if (course.awaited.length > 0 && !(await othersHaveFinished(grid, campaign))) return;
  while (!grid.isStopping) {
    for await (const step of paced(campaign.due)) {
      campaign.due.delete(step);
      if (step.progress.state === 'RUNNING') await endIfDone(grid, campaign, step);
      else if (step.progress.state === 'WAITING') await startIfReady(grid, campaign, step);
    }
    if (campaign.unsettled.size === 0) return conclude(grid, campaign);
    if (campaign.isFrozen || !(await feed(grid, campaign))) return;
    await setImmediate();
  }
}
