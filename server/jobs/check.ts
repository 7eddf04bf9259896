/** What is wrong with a job, found before it is queued. */
import { extname } from 'node:path';
import { checkExpressions } from '../../protocol/jobs/campaign/job-expressions.ts';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import type { Caller } from '../auth/authenticator.ts';
import { quoted } from '../files/paths.ts';
import { EVERYONE } from '../scheduling/catalog.ts';
import { allHosts, ownEnvironment } from '../scheduling/matching.ts';
import type { Requirements } from '../scheduling/queue.ts';
import { inputsOf } from './dispatch.ts';
import type { Grid } from './grid.ts';
import type { InputLister } from './inputs.ts';
import { badJob, requireNameIfUsed, tidyPath } from './names.ts';
import { refusalOfTarget } from './notices.ts';
import { tidyOutputs } from './outputs.ts';
import { RESULT_KINDS } from './verify.ts';

function groupsFor({ catalog }: Grid, user: string, named: string[]): string[] {
  const groups = named.flatMap((name) => {
    if (name.toUpperCase() === 'ANY') return catalog.groupsOf(user);
    const group = catalog.groupCalled(name);
    if (group && catalog.isMember(user, group)) return group;
    throw badJob(`you are in no group called "${name}"; yours are ${catalog.groupsOf(user).join(', ')}`);
  });
  return groups.length > 0 ? [...new Set(groups)] : [EVERYONE];
}

/** As JSON, which is equal for jobs that any pilot would treat alike. */
export function requirementsOf(grid: Grid, user: string, spec: JobSpec): string {
  const { needs, fill, architecture, platform, resources, sandbox, runtimeEnvironments } = spec;
  const { requirements, rank, fuzzyRank, maxPrice } = spec;
  const groups = groupsFor(grid, user, spec.groups);
  return JSON.stringify({
    needs,
    fill,
    architecture,
    platform,
    resources,
    groups,
    sandbox,
    runtimeEnvironments,
    requirements,
    rank,
    fuzzyRank,
    maxPrice,
  } satisfies Requirements);
}

export function isKnownEnvironment(grid: Grid, name: string): boolean {
  return (
    Boolean(grid.catalog.environments.find(name)) || allHosts(grid).some(({ offer }) => ownEnvironment(offer, name))
  );
}

export function checkTargets({ settings }: Grid, targets: JobSpec['notify']): void {
  for (const target of targets) {
    const refusal = refusalOfTarget(target, settings);
    if (refusal) throw badJob(refusal);
  }
}

/** All but its files. Gives its requirements. */
export function checkWishes(grid: Grid, user: string, spec: JobSpec): string {
  requireNameIfUsed(spec);
  checkExpressions(spec);
  checkTargets(grid, spec.notify);
  if (spec.prologue && spec.commands.length < 2) throw badJob('a prologue needs a command after it');
  for (const name of spec.runtimeEnvironments) {
    if (!isKnownEnvironment(grid, name))
      throw badJob(`there is no runtime environment "${name}"; "mig env list" shows those there are`);
  }
  return requirementsOf(grid, user, spec);
}

export async function checkFiles(grid: Grid, { view }: Caller, spec: JobSpec, lister: InputLister): Promise<void> {
  tidyOutputs(spec.outputs, view);
  await lister.expand(inputsOf(grid, spec));
  for (const path of spec.verify) {
    if (!RESULT_KINDS.some((kind) => extname(path) === `.${kind}`)) {
      throw badJob(`the verification file ${quoted(path)} must end in .status, .stdout or .stderr`);
    }
    const [entry] = await lister.list(tidyPath(path), 'self');
    if (entry?.type !== 'file') throw badJob(`the verification file ${quoted(path)} does not exist; upload it first`);
  }
}
