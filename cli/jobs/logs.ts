import { MigError } from '../../protocol/errors.ts';
import { unlessMissing } from '../../protocol/home.ts';
import type { JobSummary } from '../../protocol/jobs/api.ts';
import { isCampaignId } from '../../protocol/jobs/campaign/api.ts';
import { hasEnded, type Stream } from '../../protocol/jobs/client.ts';
import { writeBytes } from '../output.ts';
import { checkStep } from './listing.ts';
import { outcomeOf } from './render.ts';
import { campaignOutcome } from './render-campaign.ts';
import { type JobSession, pinned } from './session.ts';

/** How many of a campaign's latest jobs are asked for at first, in looking for new ones. */
const FIRST_LOOK_JOBS = 100;

interface LogOptions {
  step?: string;
  follow?: boolean;
  stdout?: boolean;
  stderr?: boolean;
  attempt?: string;
}

/** Copies one stream of one attempt: to its end with `follow`, and otherwise as far as it has come. */
async function copyStream(
  session: JobSession,
  id: string,
  stream: Stream,
  attempt: number,
  options: LogOptions,
): Promise<void> {
  const target = stream === 'stderr' && !options.stderr ? process.stderr : process.stdout;
  for (let offset = 0; ; ) {
    const { bytes, complete } = await session.api.log(id, stream, { offset, attempt }, options.follow ?? false);
    if (!session.json) await writeBytes(target, bytes);
    else if (bytes.length > 0) session.print([{ id, stream, attempt, offset, base64: bytes.toString('base64') }]);
    if (complete || (bytes.length === 0 && !options.follow)) return;
    offset += bytes.length;
  }
}

async function jobLogs(session: JobSession, first: JobSummary, options: LogOptions): Promise<void> {
  let job = first;
  if (Number(options.attempt) > job.attempts) {
    throw new MigError(
      'not-found',
      `job ${job.id} has had no attempt ${options.attempt}; mig status ${job.id} shows its history`,
    );
  }
  const streams: Stream[] = options.stdout ? ['stdout'] : options.stderr ? ['stderr'] : ['stdout', 'stderr'];
  const copy = async (attempt: number): Promise<void> => {
    if (options.follow)
      await Promise.all(streams.map((stream) => copyStream(session, job.id, stream, attempt, options)));
    else for (const stream of streams) await copyStream(session, job.id, stream, attempt, options);
  };
  if (options.attempt) return copy(Number(options.attempt));
  if (!options.follow)
    return job.attempts > 0 ? copy(job.attempts) : session.notify(`job ${job.id} is ${job.state} and has not run`);

  for (let attempt = Math.max(1, job.attempts); ; attempt++) {
    // The job may end without ever making this attempt.
    await unlessMissing(copy(attempt));
    job = await session.api.job(job.id);
    if (hasEnded(job) && job.attempts <= attempt) break;
    session.notify(`attempt ${attempt} did not end the job${job.reason ? ` (${job.reason})` : ''}; following the next`);
  }
  if (job.state !== 'FINISHED') session.notify(outcomeOf({ ...job, attempts: 0 }));
}

/** Oldest first. */
async function jobsAfter({ api }: JobSession, campaign: string, step: string | undefined, seen: number) {
  for (let limit = seen === 0 ? Number.POSITIVE_INFINITY : FIRST_LOOK_JOBS; ; limit *= 8) {
    const { jobs, more } = await api.jobs({ campaign, step }, limit);
    const fresh = jobs.filter(({ id }) => Number(id) > seen);
    if (!more || fresh.length < jobs.length) return fresh.reverse();
  }
}

async function campaignLogs(session: JobSession, id: string, options: LogOptions): Promise<void> {
  if (options.attempt) throw new MigError('usage', `--attempt is for one job; mig status --campaign ${id} lists them`);
  let campaign = await session.api.campaign(id);
  checkStep(campaign, options.step);
  let hasRun = false;
  for (let seen = 0; ; ) {
    const jobs = await jobsAfter(session, id, options.step, seen);
    for (const job of jobs) {
      seen = Number(job.id);
      if (job.attempts === 0 && (!options.follow || hasEnded(job))) continue;
      hasRun = true;
      await jobLogs(session, job, options);
    }
    // Its end was known before the listing, so no job can have been missed.
    if (!options.follow || hasEnded(campaign)) break;
    campaign = await session.api.campaign(id, jobs.length > 0 ? 0 : 1);
  }
  if (options.follow && campaign.state !== 'FINISHED') session.notify(campaignOutcome(campaign));
  else if (!hasRun) session.notify(`campaign ${id} is ${campaign.state}, and none of these jobs has run`);
}

export async function logs(session: JobSession, [typed = '']: string[], options: LogOptions): Promise<void> {
  if (options.attempt !== undefined && !/^[1-9]\d*$/.test(options.attempt)) {
    throw new MigError('usage', '--attempt takes a number from 1; mig status ID shows the attempts');
  }
  const id = await pinned(session, typed);
  if (isCampaignId(id)) return campaignLogs(session, id, options);
  if (options.step) throw new MigError('usage', `--step is for a campaign, and ${id} is a job`);
  await jobLogs(session, await session.api.job(id), options);
}
