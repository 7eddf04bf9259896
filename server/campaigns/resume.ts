/** Running again what did not finish, and all that follows from it. */
import type { CampaignSubmitted } from '../../protocol/jobs/campaign/api.ts';
import { jobsOf } from '../../protocol/jobs/campaign/sweep.ts';
import type { Sql } from '../db/database.ts';
import { STANDING } from '../db/tables.ts';
import { Refusal } from '../errors.ts';
import type { Grid } from '../jobs/grid.ts';
import { once, type Remember, requireRoom } from '../jobs/submit.ts';
import { advance, requireHope } from './advance.ts';
import {
  campaignId,
  emptyTally,
  freshProgress,
  type LiveCampaign,
  type LiveStep,
  type Progress,
  UNFINISHED_ENDS,
  unfinished,
  unmade,
} from './campaign.ts';
import { findCampaign, loadCampaign, setAside, updateStep } from './records.ts';

/** A step that may fail is run again only if nothing else is left to mend. */
function brokenSteps({ steps, record }: LiveCampaign): LiveStep[] {
  const all = [...steps.values()];
  if (record.course.awaited.length > 0) return all.filter(({ progress }) => progress.state !== 'WAITING');
  const broken = all.filter(({ progress: { state }, tally }) =>
    state === 'RUNNING' ? unfinished(tally) > 0 : state === 'FAILED' || state === 'CANCELED',
  );
  const needed = broken.filter(({ spec, progress }) => !spec.mayFail || progress.state === 'CANCELED');
  return needed.length > 0 ? needed : broken;
}

/** The steps that start afresh, and those that go on from where they are. */
function planFor(campaign: LiveCampaign): { afresh: Set<LiveStep>; goingOn: LiveStep[] } {
  const id = campaignId(campaign.record);
  if (campaign.record.course.stop)
    throw new Refusal('wrong-state', `campaign ${id} is being stopped; try again when it has ended`);
  const broken = brokenSteps(campaign);
  if (broken.length === 0) throw new Refusal('wrong-state', `nothing in campaign ${id} has failed`);
  const hasNothingToKeep = ({ progress, tally }: LiveStep): boolean =>
    (progress.next === 0 && progress.round === 1) ||
    (progress.state === 'FAILED' && unfinished(tally) + unmade(progress) === 0);
  const afresh = new Set([...broken.filter(hasNothingToKeep), ...broken.flatMap(({ followers }) => followers)]);
  for (const step of afresh) {
    if (step.progress.state === 'RUNNING') {
      throw new Refusal(
        'wrong-state',
        `step ${step.name} follows what failed, and is running; try again when it has ended`,
      );
    }
    for (const follower of step.followers) afresh.add(follower);
  }
  return { afresh, goingOn: broken.filter((step) => !afresh.has(step)) };
}

/** Gives how many there were in each state. */
async function markToRedo(sql: Sql, campaign: number, step: string): Promise<number[]> {
  const counts: number[] = [];
  for (const state of UNFINISHED_ENDS) {
    const { numUpdatedRows } = await sql
      .updateTable('jobs')
      .set({ standing: STANDING.toRedo })
      .where('campaign', '=', campaign)
      .where('step', '=', step)
      .where('state', '=', state)
      .where('standing', '=', STANDING.counted)
      .executeTakeFirstOrThrow();
    counts.push(Number(numUpdatedRows));
  }
  return counts;
}

async function setBack(
  grid: Grid,
  campaign: LiveCampaign,
  remember: Remember<CampaignSubmitted>,
): Promise<CampaignSubmitted> {
  const { id, owner, course } = campaign.record;
  const { afresh, goingOn } = planFor(campaign);
  const progressOf = new Map<LiveStep, Progress>(
    [...afresh].map((step) => [step, freshProgress(jobsOf(step.spec).size)]),
  );
  let jobs = 0;
  for (const [step, progress] of progressOf) jobs += progress.size - step.charged;
  for (const step of goingOn) jobs += unfinished(step.tally) + unmade(step.progress) - step.charged;
  requireRoom(grid, owner, jobs);

  const reply = { id: campaignId(campaign.record), jobs, warnings: [] };
  const redone = new Map<LiveStep, number[]>();
  const expiresAt = (course.expiresAt ?? 0) > Date.now() ? course.expiresAt : undefined;
  await grid.campaigns.save(campaign, { reason: undefined, counts: undefined, expiresAt }, async (sql) => {
    await setAside(
      sql,
      id,
      Array.from(afresh, ({ name }) => name),
      STANDING.replaced,
    );
    for (const step of goingOn) {
      const counts = await markToRedo(sql, id, step.name);
      const toRedo = counts.reduce((sum, count) => sum + count, step.progress.toRedo);
      redone.set(step, counts);
      progressOf.set(step, { ...step.progress, state: 'RUNNING', reason: undefined, toRedo });
    }
    for (const [step, progress] of progressOf) await updateStep(sql, id, { ...step, progress });
    await remember(sql, reply);
  });
  for (const step of afresh) step.tally = emptyTally();
  // By difference, since other jobs of the step may be ending meanwhile.
  for (const [{ tally }, counts] of redone)
    for (const [at, state] of UNFINISHED_ENDS.entries()) tally[state] -= counts[at] ?? 0;
  for (const [step, progress] of progressOf) step.progress = progress;
  grid.campaigns.add(campaign);
  return reply;
}

export function resumeCampaign(
  grid: Grid,
  id: number,
  { owner, key }: { owner: string; key?: string },
): Promise<CampaignSubmitted> {
  const { database, campaigns } = grid;
  return once<CampaignSubmitted>(grid, owner, key, { resume: id }, (remember) =>
    campaigns.inTurn(id, async () => {
      const record = await findCampaign(database.sql, id);
      if (!record) throw new Refusal('not-found', `campaign ${campaignId({ id })} is no longer known`);
      const campaign = campaigns.live.get(id) ?? (await loadCampaign(database.sql, record));
      for (const awaited of campaign.record.course.awaited) await requireHope(grid, awaited);
      const reply = await setBack(grid, campaign, remember);
      await advance(grid, campaign);
      return reply;
    }),
  );
}
