/** Whether a step runs, and whether it runs again. */

import {
  type Ad,
  adOf,
  describe,
  evaluate,
  isError,
  isTrue,
  type Plain,
} from '../../protocol/jobs/classads/evaluate.ts';
import { parseExpression, referencesIn } from '../../protocol/jobs/classads/syntax.ts';
import type { Grid } from '../jobs/grid.ts';
import { tailOf } from '../jobs/logs.ts';
import { listJobs } from '../jobs/records.ts';
import { type LiveCampaign, type LiveStep, type Progress, UNFINISHED_ENDS, unfinished } from './campaign.ts';

const OUTPUT_BYTES = 4096;
/** A loop whose condition asks for one of these has said what a failure means. */
const ABOUT_FAILURE = /^(exitcode|failed|state)$/i;

export type Verdict = Pick<Progress, 'state' | 'reason'>;

function factsOf({ progress, tally }: Pick<LiveStep, 'progress' | 'tally'>): Record<string, Plain> {
  const { state, exitCode, output, round } = progress;
  return { state, exitCode, output, round, finished: tally.FINISHED, failed: unfinished(tally) };
}

function scopeOf(campaign: LiveCampaign, { after }: LiveStep, own: Record<string, Plain> = {}): Ad {
  return adOf({ ...Object.fromEntries(after.map((name) => [name, factsOf(campaign.step(name))])), ...own });
}

function obstacle(campaign: LiveCampaign, { dependencies }: LiveStep): string | undefined {
  for (const { step, on } of dependencies) {
    const { progress, spec } = campaign.step(step);
    const hasFailed = progress.state === 'FAILED';
    if (on === 'failure' && !hasFailed) return `${step} did not fail`;
    if (on === 'success' && progress.state !== 'FINISHED' && !(hasFailed && spec.mayFail)) {
      return hasFailed ? `${step} failed` : `${step} did not run`;
    }
  }
  return undefined;
}

/** For a step whose predecessors have all ended. */
export function verdictBefore(campaign: LiveCampaign, step: LiveStep): Verdict {
  const reason = obstacle(campaign, step);
  if (reason) return { state: 'SKIPPED', reason };
  const { when } = step.spec;
  if (when === undefined) return { state: 'RUNNING' };
  const value = evaluate(parseExpression(when), scopeOf(campaign, step));
  if (isTrue(value)) return { state: 'RUNNING' };
  return { state: isError(value) ? 'FAILED' : 'SKIPPED', reason: `${when} is ${describe(value)}` };
}

/** The exit code and last line of the round's latest job, or of the latest that did not finish. */
export async function resultsOf(
  grid: Grid,
  campaign: LiveCampaign,
  step: LiveStep,
): Promise<Pick<Progress, 'exitCode' | 'output'>> {
  if (![step, ...step.followers].some(({ spec }) => spec.repeat ?? spec.when)) return {};
  const states = UNFINISHED_ENDS.filter((state) => step.tally[state] > 0).slice(0, 1);
  const [job] = await listJobs(grid.database.sql, {
    campaign: campaign.record.id,
    step: step.name,
    states: states.length > 0 ? states : undefined,
    limit: 1,
  });
  if (!job) return {};
  const tail = await tailOf(grid.logs.find(job.id, job.attempts, 'stdout'), OUTPUT_BYTES);
  // A job can fail after its last line gave 0, and that must not pass for success.
  const exitCode = job.state === 'FINISHED' ? 0 : job.course.exitCodes?.at(-1) || -1;
  return { exitCode, output: tail.trimEnd().split('\n').at(-1)?.trim() };
}

/** For a step whose jobs have all ended. RUNNING means another round. */
export function verdictAfter(campaign: LiveCampaign, step: LiveStep, progress: Progress): Verdict {
  const { tally, spec } = step;
  if (progress.reason) return { state: 'FAILED', reason: progress.reason };
  const lost = unfinished(tally);
  const reason = progress.size > 1 ? `${lost} of ${progress.size} jobs did not finish` : 'its job did not finish';
  const byJobs: Verdict = lost > 0 ? { state: 'FAILED', reason } : { state: 'FINISHED' };
  if (!spec.repeat) return byJobs;

  const { until, atMost } = spec.repeat;
  const condition = parseExpression(until);
  const judgesFailure = referencesIn(condition).some(
    (path) =>
      ABOUT_FAILURE.test(path.at(-1) ?? '') &&
      (path.length === 1 || path[0]?.toLowerCase() === step.name.toLowerCase()),
  );
  if (lost > 0 && (!judgesFailure || lost > tally.FAILED)) return byJobs;
  const own = factsOf({ progress: { ...progress, ...byJobs }, tally });
  const value = evaluate(condition, scopeOf(campaign, step, { [step.name]: own, ...own }));
  if (isTrue(value)) return { state: 'FINISHED' };
  if (!isError(value) && progress.round < atMost) return { state: 'RUNNING' };
  return { state: 'FAILED', reason: `${until} is ${describe(value)} after round ${progress.round}` };
}
