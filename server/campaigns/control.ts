/** What is done to a campaign as a whole. Doing it twice is harmless. */
import { Refusal } from '../errors.ts';
import { freeze, ignoringState, thaw } from '../jobs/control.ts';
import type { Grid } from '../jobs/grid.ts';
import { advance } from './advance.ts';
import { campaignId, type LiveCampaign } from './campaign.ts';
import { Pace } from './pace.ts';
import { findCampaign } from './records.ts';

export function openJobsOf({ unsettled }: LiveCampaign): number[] {
  return [...unsettled].flatMap((step) => [...step.open.keys()]);
}

/** `harmlessIn` is the final state in which there is nothing left to do. */
async function change(
  grid: Grid,
  id: number,
  work: (campaign: LiveCampaign) => Promise<void>,
  harmlessIn?: string,
): Promise<void> {
  await grid.campaigns.inTurn(id, async () => {
    const campaign = grid.campaigns.live.get(id);
    if (campaign) return work(campaign).then(() => advance(grid, campaign));
    const state = (await findCampaign(grid.database.sql, id))?.state;
    if (state !== harmlessIn) throw new Refusal('wrong-state', `campaign ${campaignId({ id })} has ended as ${state}`);
  });
  await grid.database.flush();
}

export function cancelCampaign(grid: Grid, id: number, reason?: string): Promise<void> {
  const stop = { state: 'CANCELED', reason } as const;
  return change(
    grid,
    id,
    (campaign) => grid.campaigns.save(campaign, { stop: campaign.record.course.stop ?? stop }),
    stop.state,
  );
}

/** Running jobs go on. One that comes back to the queue is frozen when its turn comes. */
export function freezeCampaign(grid: Grid, id: number): Promise<void> {
  return change(grid, id, async (campaign) => {
    campaign.isFrozen = true;
    await grid.campaigns.save(campaign, {});
    await ignoringState(openJobsOf(campaign), (job) => freeze(grid, job));
  });
}

/** It is stored as thawed last, so that after a crash it can be thawed again. */
export function thawCampaign(grid: Grid, id: number): Promise<void> {
  return change(grid, id, async (campaign) => {
    if (campaign.isFrozen) campaign.pace = new Pace();
    campaign.isFrozen = false;
    await ignoringState(openJobsOf(campaign), (job) => thaw(grid, job));
    await grid.campaigns.save(campaign, {});
    // Until now, other servers have taken it for frozen.
    if (grid.peers.isShared) await ignoringState(openJobsOf(campaign), (job) => thaw(grid, job));
  });
}

/** In the background, since it must not hold up the leases. */
export function expireCampaigns(grid: Grid, now: number): void {
  for (const campaign of grid.campaigns.live.values()) {
    const { id, course } = campaign.record;
    if ((course.expiresAt ?? now) >= now || course.stop) continue;
    const expire = async (): Promise<void> => {
      if (grid.campaigns.live.get(id) !== campaign || campaign.record.course.stop) return;
      await grid.campaigns.save(campaign, {
        stop: { state: 'EXPIRED', reason: 'it had not ended by its expiry time' },
      });
      grid.campaigns.wake(id);
    };
    grid.campaigns
      .attend(id, () => grid.campaigns.inTurn(id, expire))
      .catch((err) => grid.log.error({ err }, 'cannot expire a campaign'));
  }
}
