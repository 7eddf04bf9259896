/** Follows a campaign to its end. Each look is one small request, however many jobs it has. */
import type { CampaignDetail } from '../../protocol/jobs/campaign/api.ts';
import { hasEnded } from '../../protocol/jobs/client.ts';
import { localTime } from './render.ts';
import { campaignOutcome, describeCounts, endedCount, progressLine } from './render-campaign.ts';
import type { JobSession } from './session.ts';

const LOOK_SECONDS = 1;
const BAR_WIDTH = 20;

export async function followCampaign(
  { api }: JobSession,
  id: string,
  show?: (campaign: CampaignDetail) => void,
): Promise<CampaignDetail> {
  for (let wait = 0; ; wait = show ? LOOK_SECONDS : Number.POSITIVE_INFINITY) {
    const campaign = await api.campaign(id, wait);
    show?.(campaign);
    if (hasEnded(campaign)) return campaign;
  }
}

export async function followWithBar(
  session: JobSession,
  id: string,
  stream: NodeJS.WriteStream,
): Promise<CampaignDetail> {
  const { SingleBar } = await import('cli-progress');
  // With `linewrap`, the library cuts long lines and leaves the terminal's modes alone, so a kill cannot spoil them.
  const bar = new SingleBar({
    stream,
    format: `${id} [{bar}] {line}`,
    barsize: BAR_WIDTH,
    barIncompleteChar: ' ',
    linewrap: true,
  });
  try {
    return await followCampaign(session, id, (campaign) => {
      const line = progressLine(campaign);
      // A wildcard that is matched, or a step that repeats, changes the total.
      bar.setTotal(campaign.total);
      if (bar.isActive) bar.update(endedCount(campaign), { line });
      else bar.start(campaign.total, endedCount(campaign), { line });
    });
  } finally {
    bar.stop();
  }
}

function changeLines(session: JobSession): (campaign: CampaignDetail) => void {
  let last = '';
  return (campaign) => {
    const mark = `${campaign.state} ${describeCounts(campaign.counts)}`;
    if (mark === last) return;
    last = mark;
    session.print([campaign], () => [
      [localTime(new Date().toJSON()), campaign.id, campaign.state, progressLine(campaign)],
    ]);
  };
}

export async function watchCampaign(session: JobSession, id: string): Promise<void> {
  const campaign = await (process.stdout.isTTY && !session.json
    ? followWithBar(session, id, process.stdout)
    : followCampaign(session, id, changeLines(session)));
  if (campaign.state !== 'FINISHED') session.notify(campaignOutcome(campaign));
}
