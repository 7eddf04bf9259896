/** Checking jobs and putting them in the queue. */
import { hash } from 'node:crypto';
import { extname } from 'node:path';
import type { Submitted } from '../../protocol/jobs/api.ts';
import { type JobSpec, jobSpecSchema } from '../../protocol/jobs/spec.ts';
import type { Caller } from '../auth/authenticator.ts';
import { Refusal } from '../errors.ts';
import { quoted } from '../files/paths.ts';
import { EVERYONE } from '../scheduling/catalog.ts';
import { whyNoPilotCould } from '../scheduling/explain.ts';
import { allHosts, ownEnvironment } from '../scheduling/matching.ts';
import type { Requirements } from '../scheduling/queue.ts';
import { paced } from '../system/pace.ts';
import { firstIssue } from '../system/stored-json.ts';
import { inputsOf } from './dispatch.ts';
import type { Grid } from './grid.ts';
import { InputLister } from './inputs.ts';
import { asWaiting } from './job.ts';
import { badJob, fillPlaceholders, oneLine, requireNameIfUsed, tidyPath } from './names.ts';
import { refusalOfTarget } from './notices.ts';
import { tidyOutputs } from './outputs.ts';
import { insertJobs, type NewJob } from './records.ts';
import { RESULT_KINDS } from './verify.ts';

const COMMAND_LETTERS = 200;

function groupsFor({ catalog }: Grid, user: string, named: string[]): string[] {
  const groups = named.flatMap((name) => {
    if (name.toUpperCase() === 'ANY') return catalog.groupsOf(user);
    const group = catalog.groupCalled(name);
    if (group && catalog.isMember(user, group)) return group;
    throw badJob(`you are in no group called "${name}"; yours are ${catalog.groupsOf(user).join(', ')}`);
  });
  return groups.length > 0 ? [...new Set(groups)] : [EVERYONE];
}

function requirementsOf(grid: Grid, user: string, spec: JobSpec): Requirements {
  const { needs, fill, architecture, platform, resources, sandbox, runtimeEnvironments } = spec;
  for (const name of runtimeEnvironments) {
    if (grid.catalog.environments.find(name) || allHosts(grid).some(({ offer }) => ownEnvironment(offer, name)))
      continue;
    throw badJob(`there is no runtime environment "${name}"; "mig env list" shows those there are`);
  }
  const groups = groupsFor(grid, user, spec.groups);
  return { needs, fill, architecture, platform, resources, groups, sandbox, runtimeEnvironments };
}

async function checkFiles(grid: Grid, { view }: Caller, spec: JobSpec, lister: InputLister): Promise<void> {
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

async function checkJob(grid: Grid, caller: Caller, given: unknown, lister: InputLister): Promise<NewJob> {
  const parsed = jobSpecSchema.safeParse(given);
  if (!parsed.success) throw badJob(firstIssue(parsed.error));
  const spec = parsed.data;
  requireNameIfUsed(spec);
  for (const target of spec.notify) {
    const refusal = refusalOfTarget(target, grid.settings);
    if (refusal) throw badJob(refusal);
  }
  const owner = caller.user.name;
  const requirements = JSON.stringify(requirementsOf(grid, owner, spec));
  // Any id will do to find faults in the names.
  await checkFiles(grid, caller, fillPlaceholders(spec, 0), lister);

  const { name, project, commands } = spec;
  const command = oneLine(commands[0] ?? '', COMMAND_LETTERS);
  const [state, at] = ['QUEUED' as const, Date.now()];
  const course = { history: [{ at, state }] };
  return {
    spec,
    job: { owner, name, project, command, requirements, state, attempts: 0, submittedAt: at, changedAt: at, course },
  };
}

async function checkAll(grid: Grid, caller: Caller, specs: unknown[]): Promise<NewJob[]> {
  const lister = new InputLister(caller.view, grid.gates);
  const jobs: NewJob[] = [];
  try {
    for await (const spec of paced(specs)) jobs.push(await checkJob(grid, caller, spec, lister));
  } catch (error) {
    if (!(error instanceof Refusal) || error.status >= 500) throw error;
    throw badJob(specs.length > 1 ? `job ${jobs.length + 1} of ${specs.length}: ${error.message}` : error.message);
  }
  return jobs;
}

function requireRoom({ pending, settings }: Grid, user: string, count: number): void {
  const { maxPending, maxPendingPerUser } = settings;
  const most = Math.min(maxPending, maxPendingPerUser);
  if (count > most)
    throw new Refusal('too-large', `the queue takes at most ${most} of your jobs; submit fewer at a time`);
  if ((pending.get(user) ?? 0) + count > maxPendingPerUser) {
    throw new Refusal(
      'queue-full',
      `you may have ${maxPendingPerUser} unfinished jobs; submit these when some have ended`,
    );
  }
  if ([...pending.values()].reduce((sum, jobs) => sum + jobs, count) > maxPending) {
    throw new Refusal('queue-full', `the queue is full, at ${maxPending} jobs; submit these again later`);
  }
}

async function earlierReply(
  { database }: Grid,
  owner: string,
  key: string,
  digest: string,
): Promise<Submitted | undefined> {
  const query = database.sql.selectFrom('submissions').select(['digest', 'reply']);
  const earlier = await query.where('owner', '=', owner).where('key', '=', key).executeTakeFirst();
  if (!earlier || earlier.digest === digest) return earlier && JSON.parse(earlier.reply);
  throw new Refusal('key-reused', `the key ${JSON.stringify(key)} belongs to a different submission; choose a new one`);
}

async function enqueue(grid: Grid, caller: Caller, specs: unknown[], key: string | undefined): Promise<Submitted> {
  const owner = caller.user.name;
  const digest = key === undefined ? '' : hash('sha256', JSON.stringify(specs));
  const earlier = key === undefined ? undefined : await earlierReply(grid, owner, key, digest);
  if (earlier) return earlier;
  requireRoom(grid, owner, specs.length);
  const checked = await checkAll(grid, caller, specs);
  const warnings = new Map<string, string[]>();
  for await (const requirements of paced(new Set(checked.map(({ job }) => job.requirements)))) {
    const warning = whyNoPilotCould(grid, owner, requirements);
    warnings.set(requirements, warning ? [warning] : []);
  }

  requireRoom(grid, owner, specs.length);
  const { jobs, reply } = await grid.database.transaction(async (sql) => {
    const jobs = await insertJobs(sql, checked);
    const reply = { jobs: jobs.map((job) => ({ id: String(job.id), warnings: warnings.get(job.requirements) ?? [] })) };
    if (key !== undefined) {
      const row = { owner, key, digest, reply: JSON.stringify(reply), at: Date.now() };
      await sql.insertInto('submissions').values(row).execute();
    }
    return { jobs, reply };
  });
  grid.countPending(owner, jobs.length);
  for (const job of jobs) grid.queue.add(asWaiting(job));
  grid.scheduler.match();
  return reply;
}

/** Queues all the jobs or none. They may start while the queue is still being flushed, but are not acknowledged before. */
export async function submit(grid: Grid, caller: Caller, specs: unknown[], key?: string): Promise<Submitted> {
  const reply = await grid.submitters.take(caller.user.name, () => enqueue(grid, caller, specs, key));
  await grid.database.flush();
  return reply;
}
