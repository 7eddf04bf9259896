/** Checking a campaign and taking it on. */
import type { CampaignSubmitted } from '../../protocol/jobs/campaign/api.ts';
import { Destinations } from '../../protocol/jobs/campaign/collisions.ts';
import type { CampaignSpec } from '../../protocol/jobs/campaign/model.ts';
import { parseCampaign } from '../../protocol/jobs/campaign/parse.ts';
import { checkCampaign, graphOf, stepPrefix } from '../../protocol/jobs/campaign/plan.ts';
import { type Matches, patternsOf, wildcardsOf } from '../../protocol/jobs/campaign/sweep.ts';
import type { Caller } from '../auth/authenticator.ts';
import { isUsersFault } from '../errors.ts';
import { checkTargets } from '../jobs/check.ts';
import type { Grid } from '../jobs/grid.ts';
import { firstLineOf } from '../jobs/job.ts';
import { badJob } from '../jobs/names.ts';
import { once, type Remember, requireRoom, warningsFor } from '../jobs/submit.ts';
import { limits } from '../limits.ts';
import { findEither, requireHope } from './advance.ts';
import { campaignId, countsOf, LiveCampaign } from './campaign.ts';
import { StepChecker } from './check.ts';
import { insertCampaign, putMatches } from './records.ts';

async function refusing<T>(prefix: string, work: () => T | Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw isUsersFault(error) ? badJob(prefix + error.message) : error;
  }
}

async function checkWhole(grid: Grid, owner: string, given: unknown): Promise<CampaignSpec> {
  const spec = parseCampaign(given);
  checkCampaign(spec);
  checkTargets(grid, spec.notify);
  if (spec.expires && Date.parse(spec.expires) <= Date.now())
    throw badJob(`it would expire at ${spec.expires}, which has passed`);
  for (const id of spec.after) {
    if ((await findEither(grid, id))?.owner !== owner) throw badJob(`you have no job or campaign ${id} to wait for`);
    await requireHope(grid, id);
  }
  return spec;
}

/** Gives the matches of the steps that start at once. */
async function checkSteps(spec: CampaignSpec, checker: StepChecker): Promise<Map<string, Matches>> {
  const matchesByStep = new Map<string, Matches>();
  const graph = graphOf(spec);
  for (const { name, step, after } of graph) {
    await refusing(stepPrefix(graph.length, name), async () => {
      const startsAtOnce = after.length === 0 && spec.after.length === 0 && step.when === undefined;
      const matches = startsAtOnce ? await checker.match(step) : undefined;
      if (matches) matchesByStep.set(name, matches);
      if (startsAtOnce || wildcardsOf(step).length === 0) await checker.check(name, step, matches, startsAtOnce);
    });
  }
  return matchesByStep;
}

async function takeOn(
  grid: Grid,
  caller: Caller,
  given: unknown,
  remember: Remember<CampaignSubmitted>,
): Promise<CampaignSubmitted> {
  const owner = caller.user.name;
  const spec = await refusing('', () => checkWhole(grid, owner, given));
  const checker = new StepChecker(grid, caller, new Destinations(spec));
  const matches = await checkSteps(spec, checker);
  const warnings = [...new Set((await warningsFor(grid, owner, checker.requirements)).values())].flat();

  const { name, project, after, expires } = spec;
  const [first] = Object.values(spec.steps).flatMap((step) => patternsOf(step).slice(0, 1));
  const course = {
    command: first ? firstLineOf(first) : '',
    awaited: after,
    expiresAt: expires ? Date.parse(expires) : undefined,
  };
  const now = Date.now();
  const record = { id: 0, owner, name, project, state: 'QUEUED' as const, submittedAt: now, changedAt: now, course };
  const campaign = new LiveCampaign(record, spec, matches);
  for (const name of matches.keys()) campaign.step(name).progress.state = 'RUNNING';
  const jobs = countsOf(campaign.steps.values()).WAITING;
  requireRoom(grid, owner, jobs);
  const reply = await grid.database.transaction(async (sql) => {
    await insertCampaign(sql, campaign);
    for (const [step, paths] of matches) await putMatches(sql, record.id, step, paths);
    return remember(sql, { id: campaignId(record), jobs, warnings: [...new Set(warnings)].slice(0, limits.warnings) });
  });
  await grid.campaigns.begin(campaign);
  return reply;
}

/** Its first jobs are in the queue by the time that it is acknowledged. */
export function submitCampaign(grid: Grid, caller: Caller, given: unknown, key?: string): Promise<CampaignSubmitted> {
  return once<CampaignSubmitted>(grid, caller.user.name, key, given, (remember) =>
    takeOn(grid, caller, given, remember),
  );
}
