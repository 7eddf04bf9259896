import { MigError } from '../../protocol/errors.ts';
import { isCampaignId } from '../../protocol/jobs/campaign/api.ts';
import { inParallel } from '../../protocol/parallel.ts';
import { followCampaign, followWithBar } from './follow-campaign.ts';
import { outcomeOf } from './render.ts';
import { campaignOutcome } from './render-campaign.ts';
import { type JobSession, pinnedIds } from './session.ts';

/** All must end, so it is enough to watch a few at a time: the rest have mostly ended when their turn comes. */
const WATCHED_AT_ONCE = 8;

async function waitForJob(session: JobSession, id: string): Promise<void> {
  const { spec: _, history: __, ...job } = await session.api.ended(id);
  session.print([job]);
  if (job.state !== 'FINISHED') throw new MigError('not-finished', outcomeOf(job));
  if (job.verified === 'FAILURE') session.notify(`job ${job.id} FINISHED, but does not match its VERIFYFILES`);
}

async function waitForCampaign(session: JobSession, id: string): Promise<void> {
  const showsBar = process.stderr.isTTY && !session.json;
  const campaign = await (showsBar ? followWithBar(session, id, process.stderr) : followCampaign(session, id));
  session.print([campaign]);
  if (campaign.state !== 'FINISHED') throw new MigError('not-finished', campaignOutcome(campaign));
}

export async function waitFor(session: JobSession, ids: string[]): Promise<void> {
  // One at a time, as each has a bar.
  for (const id of ids.filter(isCampaignId)) await session.files.attempt(id, () => waitForCampaign(session, id));
  const jobs = ids.filter((id) => !isCampaignId(id));
  await inParallel(jobs, WATCHED_AT_ONCE, (id) => session.files.attempt(id, () => waitForJob(session, id)));
}

export async function wait(session: JobSession, operands: string[]): Promise<void> {
  await waitFor(session, await pinnedIds(session, operands));
}
