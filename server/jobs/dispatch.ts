/** From a match to an attempt that a pilot can be told of. */

import { shellQuote } from '../../protocol/jobs/bootstrap.ts';
import type { Assignment } from '../../protocol/jobs/pilot.ts';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import { isUsersFault } from '../errors.ts';
import { type Host, ownEnvironment } from '../scheduling/matching.ts';
import type { Claim } from '../scheduling/pilot.ts';
import { priceOf, rateOf } from '../scheduling/prices.ts';
import type { Waiting } from '../scheduling/queue.ts';
import { Attempt } from './attempts.ts';
import { freezeQueued } from './control.ts';
import { budgetLeft, endWaitingJob } from './endings.ts';
import type { Grid } from './grid.ts';
import { InputLister } from './inputs.ts';
import { after, type Job } from './job.ts';
import { badJob, fillPlaceholders } from './names.ts';
import { tidyOutputs } from './outputs.ts';
import { claimRow, findQueued, insertAttempt, updateJob } from './records.ts';

/** How long an assignment that is ready waits for others to share its reply. */
const GATHER_MS = 10;
const PAUSE_AFTER_TROUBLE_MS = 5000;
/** The other server's news usually takes the job out of the queue long before. */
const PAUSE_AFTER_RACE_MS = 250;

/** The job's own inputs, and those of its runtime environments. */
export function inputsOf({ catalog }: Grid, spec: JobSpec): JobSpec['inputs'] {
  return [...spec.inputs, ...spec.runtimeEnvironments.flatMap((name) => catalog.environments.find(name)?.inputs ?? [])];
}

async function assign(grid: Grid, job: Job, spec: JobSpec, { pilot, offer }: Host, claim: Claim): Promise<Assignment> {
  const view = grid.callerOf(job.owner)?.view;
  if (!view) throw badJob('its user has been removed');
  const variables = spec.runtimeEnvironments.flatMap((name) => [
    ...(grid.catalog.environments.find(name)?.variables ?? []),
    ...(ownEnvironment(offer, name) ?? []),
  ]);
  const attempt = grid.attempts.newId();
  return {
    attempt,
    token: grid.attempts.tokenFor(attempt),
    job: String(job.id),
    number: job.attempts + 1,
    retriesLeft: Math.max(0, budgetLeft(grid, job, spec, 'retries')),
    name: spec.name,
    tenant: grid.attempts.tenantFor(job.owner, pilot),
    commands: spec.prologue
      ? spec.commands.with(0, `eval ${shellQuote(` ${spec.commands[0]}`)} || exit`)
      : spec.commands,
    environment: [...spec.environment, ...variables],
    inputs: await new InputLister(view, grid.gates).expand(inputsOf(grid, spec)),
    outputs: tidyOutputs(spec.outputs, view),
    copyInputs: spec.copyInputs,
    needs: claim.needs,
  };
}

/** False if another server is at the job. Not flushed: if a power failure undoes this, the attempt is revoked. */
async function begin(
  grid: Grid,
  queued: Job,
  spec: JobSpec,
  assignment: Assignment,
  host: Host,
  claim: Claim,
): Promise<boolean> {
  const { pilot } = host;
  const { resource, node } = pilot;
  const { attempt: id, number } = assignment;
  const rate = rateOf(host.resource, spec.runtimeEnvironments) || undefined;
  const quote = rate && priceOf(rate, claim.needs.cpus, claim.needs.seconds ?? host.free.seconds ?? 0);
  const fresh = { startedAt: Date.now(), exitCodes: undefined, statistics: undefined, rate, quote };
  const job = {
    ...after(queued, { state: 'EXECUTING', attempt: number, resource }, fresh),
    attempts: number,
    resource,
  };
  grid.logs.remove(job.id, number);
  const isClaimed = await grid.database.transaction(async (sql) => {
    if (grid.database.engine.kind === 'postgres' && !(await claimRow(sql, queued))) return false;
    await updateJob(sql, queued, job);
    const stored = JSON.stringify({ ...assignment, token: undefined });
    await insertAttempt(sql, { id, job: job.id, resource, pilot: pilot.id, node, assignment: stored });
    return true;
  });
  if (!isClaimed) return false;
  grid.queue.remove(job.id);
  grid.attempts.add(new Attempt(job, spec, assignment, pilot, claim));
  pilot.cache.note(job.owner, job.course.inputKeys ?? []);
  grid.noteChange(job);
  grid.changes.announce(job.id);
  return true;
}

/** False if no attempt came of it, and nothing if another server is at the job. */
async function prepare(grid: Grid, waiting: Waiting, host: Host, claim: Claim): Promise<boolean | undefined> {
  const found = await findQueued(grid.database.sql, waiting.id);
  if (!found) return false;
  const { job } = found;
  if (await grid.campaigns.holds(job)) return freezeQueued(grid, job).then(() => false);
  const spec = fillPlaceholders(found.spec, job.id);
  let assignment: Assignment;
  try {
    assignment = await assign(grid, job, spec, host, claim);
  } catch (error) {
    if (!isUsersFault(error)) throw error;
    await endWaitingJob(grid, job, 'FAILED', error.message);
    return false;
  }
  if (host.pilot.isLeaving) {
    grid.queue.add(waiting, true);
    return false;
  }
  return (await begin(grid, job, spec, assignment, host, claim)) || undefined;
}

/** Runs in the background, so that a job with a huge folder to list holds up no other. */
export async function dispatch(grid: Grid, waiting: Waiting, host: Host, claim: Claim): Promise<void> {
  const { pilot } = host;
  let hasBegun: boolean | undefined;
  try {
    hasBegun = await grid.turns.takeIfFree(waiting.id, () => prepare(grid, waiting, host, claim));
    if (hasBegun === undefined) grid.queue.addLater(waiting, PAUSE_AFTER_RACE_MS);
  } catch (err) {
    grid.log.error({ err, job: waiting.id }, 'cannot dispatch a job');
    grid.queue.addLater(waiting, PAUSE_AFTER_TROUBLE_MS);
  }
  if (!hasBegun) {
    grid.scheduler.release(pilot, claim);
    grid.scheduler.match();
  }
  pilot.tell(pilot.isPreparing ? GATHER_MS : 0);
}
