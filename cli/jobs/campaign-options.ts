/** Makes one campaign of what `mig submit` was given. */
import { MigError } from '../../protocol/errors.ts';
import type { CampaignSpec, Step } from '../../protocol/jobs/campaign/model.ts';
import { checkCampaign } from '../../protocol/jobs/campaign/plan.ts';
import { applyOptions, type JobOptions } from '../../protocol/jobs/job-options.ts';
import { emptyJob } from '../../protocol/jobs/mrsl/read.ts';
import { jobsIn, ONLY_STEP, type Reading } from '../../protocol/jobs/reading.ts';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import { readExpiry } from '../../protocol/jobs/times.ts';
import { quoted } from '../files/text.ts';
import { type JobSession, pinnedIds } from './session.ts';

export interface CampaignOptions {
  each?: string[];
  columns?: string;
  atOnce?: string;
  after?: string[];
  expires?: string;
  check?: boolean;
  dryRun?: boolean;
}

type Options = JobOptions & CampaignOptions;

function withoutRepeats<T>(values: T[]): T[] {
  return [...new Map(values.map((value) => [JSON.stringify(value), value])).values()];
}

async function fromJobs(session: JobSession, jobs: JobSpec[], options: Options): Promise<CampaignSpec> {
  const { each, columns } = options;
  if (each && jobs.length > 1)
    throw new MigError('usage', '--each takes one job as its pattern, and not several files');
  for (const job of jobs) applyOptions(job, options);
  // Nobody wants 30,000 mails.
  const notify = withoutRepeats(jobs.flatMap((job) => job.notify.splice(0)));
  const [first] = jobs as [JobSpec];
  const sweep = each && (await (await import('./each.ts')).sweepOf(session, first, each, columns));
  const step: Step = { after: [], mayFail: false, ...(sweep ? { ...first, ...sweep } : { jobs }) };
  const shared = (key: 'name' | 'project') => (jobs.every((job) => job[key] === first[key]) ? first[key] : undefined);
  return { name: shared('name'), project: shared('project'), after: [], notify, steps: { [ONLY_STEP]: step } };
}

function fromFile(campaign: CampaignSpec, { name, notify, ...forJobs }: Options): CampaignSpec {
  if (forJobs.each) {
    throw new MigError('usage', '--each takes one job as its pattern, and this file has many. Put "each" in its step');
  }
  for (const job of jobsIn({ campaign })) applyOptions(job, forJobs);
  const labels = emptyJob();
  applyOptions(labels, { name, notify, project: forJobs.project });
  return {
    ...campaign,
    name: labels.name ?? campaign.name,
    project: labels.project ?? campaign.project,
    notify: withoutRepeats([...campaign.notify, ...labels.notify]),
  };
}

/** After `-i '{bam}'` the command opens `{bam}`, which from the root would be a file of the resource. */
function checkInputNames(step: Step): void {
  if ('jobs' in step) return;
  for (const { name = '' } of step.inputs) {
    const variable = /^\{(\w+)\}/.exec(name)?.[1]?.toLowerCase();
    const isNamed = (one: string) => one.toLowerCase() === variable;
    const column = step.table?.columns.findIndex(isNamed) ?? -1;
    const listed = Object.entries(step.each ?? {}).find(([one]) => isNamed(one))?.[1];
    const values = column >= 0 ? step.table?.rows.map((row) => row[column] ?? '') : listed;
    const rooted = Array.isArray(values) && values.find((value) => /^~?\//.test(value));
    if (!rooted) continue;
    throw new MigError(
      'bad-job',
      `{${variable}} is ${quoted(rooted)}, which is no path within the job's folder. Write it from your home, without a leading / or ~/, or name the input, as in -i 'input={${variable}}'`,
    );
  }
}

async function predecessors(session: JobSession, { after, check, dryRun }: Options): Promise<string[]> {
  const typed = after?.join(' ').match(/[^\s,]+/g) ?? [];
  const wrong = typed.find((id) => !/^(c?[1-9]\d{0,14}|last)$/.test(id));
  // An empty value is what `--after "$(mig submit …)"` gets from a submission that failed.
  if (wrong !== undefined || after?.some((text) => text.trim() === '')) {
    throw new MigError('usage', `--after takes the id of a job or a campaign, or last, and not "${wrong ?? ''}"`);
  }
  return check || dryRun || !after ? typed : pinnedIds(session, typed);
}

export async function campaignOf(session: JobSession, readings: Reading[], options: Options): Promise<CampaignSpec> {
  const written = readings.find(({ campaign }) => campaign)?.campaign;
  if (written && readings.length > 1) {
    throw new MigError('usage', 'a file with many jobs makes a campaign of its own. Submit it by itself');
  }
  if (options.columns !== undefined && !options.each) throw new MigError('usage', '--columns goes with --each TABLE');
  if (options.atOnce !== undefined && !/^[1-9]\d{0,8}$/.test(options.atOnce)) {
    throw new MigError('usage', '--at-once takes a number above 0');
  }
  const campaign = written ? fromFile(written, options) : await fromJobs(session, readings.flatMap(jobsIn), options);
  if (options.atOnce) campaign.atOnce = Number(options.atOnce);
  if (options.expires !== undefined) campaign.expires = readExpiry(options.expires.trim());
  campaign.after = withoutRepeats([...campaign.after, ...(await predecessors(session, options))]);
  checkCampaign(campaign);
  Object.values(campaign.steps).forEach(checkInputNames);
  return campaign;
}
