/**
 * One server at a time runs a campaign, and any other passes requests about it on to that one. If it dies meanwhile,
 * the asker takes the campaign over, so each of these must be safe to repeat.
 */

import { codeOf } from '../../protocol/errors.ts';
import type { CampaignDetail, CampaignSummary } from '../../protocol/jobs/campaign/api.ts';
import { NOT_MINE, type Topic } from '../cluster/peers.ts';
import { Refusal } from '../errors.ts';
import type { Grid } from '../jobs/grid.ts';
import { hasEnded } from '../jobs/job.ts';
import { type CampaignRecord, campaignId, countsOf, detailOfCampaign, summaryOfCampaign } from './campaign.ts';
import { claimPaths } from './claims.ts';
import { cancelCampaign, freezeCampaign, openJobsOf, thawCampaign } from './control.ts';
import { explainCampaign } from './explain.ts';
import { noSuchCampaign, readSteps, requireCampaign } from './records.ts';
import { resumeCampaign } from './resume.ts';

const [PATIENCE_MS, LIST_PATIENCE_MS] = [45_000, 500];

async function describe({ campaigns, database }: Grid, id: number): Promise<CampaignDetail> {
  const stored = campaigns.live.has(id)
    ? undefined
    : await database.transaction(async (sql) => ({
        record: await requireCampaign(sql, id),
        steps: await readSteps(sql, id),
      }));
  const live = campaigns.live.get(id);
  if (live) return detailOfCampaign(live.record, live.steps.values(), live);
  if (!stored) throw noSuchCampaign(campaignId({ id }));
  return detailOfCampaign(stored.record, stored.steps);
}

async function summarise({ campaigns, database }: Grid, id: number): Promise<CampaignSummary> {
  const live = campaigns.live.get(id);
  return summaryOfCampaign(live?.record ?? (await requireCampaign(database.sql, id)), live);
}

async function openJobs({ campaigns }: Grid, id: number): Promise<number[]> {
  const live = campaigns.live.get(id);
  return live ? openJobsOf(live) : [];
}

const calls = () => ({
  describe,
  summarise,
  openJobs,
  explain: explainCampaign,
  cancel: cancelCampaign,
  freeze: freezeCampaign,
  thaw: thawCampaign,
  resume: resumeCampaign,
  claim: claimPaths,
});

type Calls = ReturnType<typeof calls>;
interface Request {
  name: keyof Calls;
  id: number;
  argument?: unknown;
}

const CALL: Topic<Request, unknown> = 'campaign';

function attend(grid: Grid, { name, id, argument }: Request): Promise<unknown> {
  return grid.campaigns.attend(id, async () => calls()[name](grid, id, argument as never));
}

export function answerCampaignCalls(grid: Grid): void {
  grid.peers.answer(CALL, (request) => (grid.campaigns.isHere(request.id) ? attend(grid, request) : NOT_MINE));
}

export async function onCampaign<Name extends keyof Calls>(
  grid: Grid,
  name: Name,
  id: number,
  argument?: Parameters<Calls[Name]>[2],
  patienceMs = PATIENCE_MS,
): Promise<Awaited<ReturnType<Calls[Name]>>> {
  type Result = Awaited<ReturnType<Calls[Name]>>;
  const request = { name, id, argument };
  const deadline = Date.now() + patienceMs;
  const isOver = (): boolean => Date.now() > deadline || grid.isStopping || !grid.peers.isConnected;
  do {
    const result = await attend(grid, request);
    if (result !== NOT_MINE) return result as Result;
    const answers = await grid.peers.ask(
      CALL,
      request,
      ({ size }) => size > 0 || isOver() || !grid.campaigns.isElsewhere(id),
    );
    if (answers.length > 0) return answers[0] as Result;
  } while (!isOver());
  throw new Refusal('no-answer', `the server that runs campaign ${campaignId({ id })} did not answer; try again`);
}

/** One server that hangs must not hold up a list of all campaigns. */
export async function summaryInList(grid: Grid, record: CampaignRecord): Promise<CampaignSummary> {
  if (hasEnded(record.state)) return summaryOfCampaign(record);
  try {
    return await onCampaign(grid, 'summarise', record.id, undefined, LIST_PATIENCE_MS);
  } catch (error) {
    if (codeOf(error) !== 'no-answer') throw error;
    const counts = countsOf(await readSteps(grid.database.sql, record.id));
    const reason = 'the server that runs it did not answer, so these counts may be old';
    return summaryOfCampaign({ ...record, course: { ...record.course, counts, reason } });
  }
}
