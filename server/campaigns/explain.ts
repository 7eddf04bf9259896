/** Why a campaign is not further along. */
import type { Explanation } from '../../protocol/jobs/api.ts';
import type { Grid } from '../jobs/grid.ts';
import { findJob } from '../jobs/records.ts';
import { explain } from '../scheduling/explain.ts';
import { openJobsOf } from './control.ts';
import { requireCampaign } from './records.ts';

export async function explainCampaign(grid: Grid, id: number): Promise<Explanation> {
  const { state, course } = await requireCampaign(grid.database.sql, id);
  const only = (summary: string): Explanation => ({ state, summary, resources: [] });
  const campaign = grid.campaigns.live.get(id);
  if (!campaign) return only(course.reason ?? 'the campaign has ended');
  if (state === 'FROZEN') return only('the campaign is frozen, and waits until it is thawed');
  if (course.awaited.length > 0) return only(`the campaign waits for ${course.awaited.join(', ')} to finish`);

  const open = openJobsOf(campaign);
  const waiting = open.find((job) => !grid.attempts.ofJob(job));
  const job = waiting === undefined ? undefined : await findJob(grid.database.sql, waiting);
  if (job) {
    const explanation = explain(grid, job);
    return { ...explanation, state, summary: `its job ${job.id}: ${explanation.summary}` };
  }
  const running = open.length === 1 ? `its job ${open[0]} is running` : `${open.length} of its jobs are running`;
  const later = [...campaign.unsettled].find(({ progress }) => progress.state === 'WAITING');
  if (campaign.hungry.size > 0) return only(`${running}, which is the most that it allows at once`);
  return only(later ? `${running}, and step ${later.name} waits for ${later.awaited.at(-1)?.name}` : running);
}
