/** Campaigns as people read them. */
import ms from 'ms';
import type { JobSummary } from '../../protocol/jobs/api.ts';
import type { CampaignDetail, CampaignSubmitted, CampaignSummary, Counts } from '../../protocol/jobs/campaign/api.ts';
import { hasEnded } from '../../protocol/jobs/client.ts';
import { counted } from '../files/text.ts';
import { clock, labelled, localTime, shortened } from './render.ts';
import type { JobSession } from './session.ts';

const ENDED = ['FINISHED', 'FAILED', 'CANCELED', 'EXPIRED', 'SKIPPED'] as const;
const PENDING = ['EXECUTING', 'QUEUED', 'FROZEN', 'WAITING'] as const;
const MOST_STEPS_SHOWN = 50;

export function endedCount({ counts }: CampaignSummary): number {
  return ENDED.reduce((sum, state) => sum + counts[state], 0);
}

export function describeCounts(counts: Counts): string {
  return [...ENDED, ...PENDING]
    .flatMap((state) => (counts[state] > 0 ? `${counts[state]} ${state.toLowerCase()}` : []))
    .join(', ');
}

function timeLeft(campaign: CampaignSummary): string | undefined {
  const { secondsLeft } = campaign;
  return secondsLeft === undefined || hasEnded(campaign) ? undefined : `about ${ms(Math.max(1, secondsLeft) * 1000)}`;
}

export function progressLine(campaign: CampaignSummary): string {
  const left = timeLeft(campaign);
  const parts = [`${endedCount(campaign)}/${campaign.total}`, left && `${left} left`, describeCounts(campaign.counts)];
  return parts.filter(Boolean).join('  ');
}

export function campaignOutcome({ id, state, reason, counts }: CampaignSummary): string {
  const next = state === 'FAILED' ? `. See mig status ${id}; mig resubmit --failed ${id} runs the rest again` : '';
  return `campaign ${id} ${state}: ${reason?.replace(/\.$/, '') ?? describeCounts(counts)}${next}`;
}

export function campaignListRow({ id, state, submittedAt, name, command, counts }: CampaignSummary): string[] {
  return [id, state, localTime(submittedAt), '', '', '', shortened(name || command), describeCounts(counts)];
}

function failureLines({ id, counts, steps }: CampaignDetail, failures: JobSummary[]): string[] {
  const lines = failures.map(({ id, step, name, command, reason = 'FAILED' }) => {
    return `job ${id}${steps.length > 1 ? ` of ${step}` : ''} (${shortened(name || command)}): ${reason}`;
  });
  const left = counts.FAILED - failures.length;
  return left > 0 ? [...lines, `and ${left} more: mig status --campaign ${id} --state failed`] : lines;
}

export function campaignRows(campaign: CampaignDetail, failures: JobSummary[]): string[][] {
  const { submittedAt, endedAt, expires, total, counts, steps } = campaign;
  const [only] = steps.length === 1 ? steps : [];
  const facts = {
    id: campaign.id,
    name: campaign.name,
    project: campaign.project,
    user: campaign.user,
    state: campaign.state,
    reason: campaign.reason ?? only?.reason,
    command: only && campaign.command,
    round: only?.round && String(only.round),
    submitted: localTime(submittedAt),
    expires: expires && !endedAt && localTime(expires),
    took: endedAt && clock(Math.max(0, Date.parse(endedAt) - Date.parse(submittedAt)) / 1000),
    jobs: `${total}: ${describeCounts(counts)}`,
    left: timeLeft(campaign),
  };
  return [
    ...Object.entries(facts).flatMap(([label, value]) => (value ? [[label, value]] : [])),
    ...labelled('failures', failureLines(campaign, failures)),
  ];
}

/** Of a great many, those that need attention. */
export function stepRows({ steps }: CampaignDetail): string[][] {
  const isBusy = ({ state }: (typeof steps)[number]) => Number(state === 'RUNNING' || state === 'FAILED');
  const shown = new Set(steps.toSorted((a, b) => isBusy(b) - isBusy(a)).slice(0, MOST_STEPS_SHOWN));
  const rows = steps
    .filter((step) => shown.has(step))
    .map(({ name, state, after, round, counts, reason = '' }) => [
      name,
      round ? `${state}, round ${round}` : state,
      shortened(after.join(', ')),
      describeCounts(counts),
      reason,
    ]);
  const rest =
    steps.length > shown.size ? [['…', '', '', '', `${steps.length - shown.size} more; --json has them all`]] : [];
  return [['', '', '', '', ''], ['STEP', 'STATE', 'AFTER', 'JOBS', 'REASON'], ...rows, ...rest];
}

export function printCampaignSubmitted(session: JobSession, submitted: CampaignSubmitted): void {
  const { id, jobs, warnings } = submitted;
  session.print([submitted], () => [[id]]);
  if (session.json) return;
  for (const warning of warnings) session.notify(`campaign ${id}: ${warning}`);
  if (process.stderr.isTTY) session.notify(`campaign ${id} has ${counted(jobs, 'job')} to run`);
}
