/** Jobs and campaigns side by side. A campaign is one row, so that its thousands of jobs hide no others. */
import { MigError } from '../../protocol/errors.ts';
import type { JobDetail, JobSummary } from '../../protocol/jobs/api.ts';
import { type CampaignDetail, type CampaignSummary, isCampaignId } from '../../protocol/jobs/campaign/api.ts';
import type { JobFilter } from '../../protocol/jobs/client.ts';
import { listRow } from './render.ts';
import { campaignListRow } from './render-campaign.ts';
import type { JobSession } from './session.ts';

const STEPS_NAMED = 20;

export type Listed = JobSummary | CampaignSummary;

export function isCampaign(one: Listed): one is CampaignSummary {
  return isCampaignId(one.id);
}

export function rowOf(one: Listed): string[] {
  return isCampaign(one) ? campaignListRow(one) : listRow(one);
}

export function lookUp({ api }: JobSession, id: string): Promise<JobDetail | CampaignDetail> {
  return isCampaignId(id) ? api.campaign(id) : api.job(id);
}

export function checkStep({ id, steps }: CampaignDetail, step: string | undefined): void {
  const names = steps.map(({ name }) => name);
  if (step === undefined || names.includes(step)) return;
  throw new MigError(
    'not-found',
    `campaign ${id} has no step "${step}". It has ${names.slice(0, STEPS_NAMED).join(', ')}`,
  );
}

/** Newest first. `more` says whether the limit left any out. */
export async function latest(
  { api }: JobSession,
  filter: JobFilter,
  limit: number,
): Promise<{ listed: Listed[]; more: boolean }> {
  // Only jobs are given to a resource.
  const onlyJobs = filter.campaign ?? filter.resource;
  const [{ jobs, more }, campaigns] = await Promise.all([
    api.jobs(onlyJobs ? filter : { ...filter, campaign: 'none' }, limit),
    onlyJobs ? [] : api.campaigns(filter, limit + 1),
  ]);
  const all: Listed[] = [...jobs, ...campaigns];
  if (campaigns.length > 0) all.sort((a, b) => Date.parse(b.submittedAt) - Date.parse(a.submittedAt));
  return { listed: all.slice(0, limit), more: more || all.length > limit };
}
