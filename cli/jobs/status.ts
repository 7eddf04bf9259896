import pLimit from 'p-limit';
import { MigError } from '../../protocol/errors.ts';
import { FINAL_STATES, type JobDetail, PENDING_STATES } from '../../protocol/jobs/api.ts';
import type { JobFilter } from '../../protocol/jobs/client.ts';
import { detailRows, LIST_HEADINGS, listRow } from './render.ts';
import { type JobSession, readIds } from './session.ts';
import { watch } from './watch.ts';

const DEFAULT_LIMIT = 50;
const REQUESTS_AT_ONCE = 8;

interface StatusOptions extends Omit<JobFilter, 'state'> {
  state?: string[];
  limit?: string;
  all?: boolean;
  watch?: boolean;
  ids?: boolean;
}

const STATES = new Map<string, readonly string[]>([
  ...[...PENDING_STATES, ...FINAL_STATES].map((state) => [state, [state]] as const),
  ['PENDING', PENDING_STATES],
  ['ENDED', FINAL_STATES],
  ['RUNNING', ['EXECUTING']],
  ['CANCELLED', ['CANCELED']],
]);

function statesNamed(typed: string): readonly string[] {
  const states = STATES.get(typed.trim().toUpperCase());
  if (states) return states;
  const known = [...PENDING_STATES, ...FINAL_STATES].join(', ').toLowerCase();
  throw new MigError('usage', `"${typed}" is not a state. They are ${known}; or write pending or ended`);
}

function filterOf({ state, name, project, resource, user }: StatusOptions): JobFilter {
  return {
    state: state && [...new Set(state.join().split(',').flatMap(statesNamed))].join(),
    name,
    project,
    resource,
    user,
  };
}

function limitOf({ all, limit }: StatusOptions): number {
  if (limit === undefined) return all ? Number.POSITIVE_INFINITY : DEFAULT_LIMIT;
  if (!/^[1-9]\d*$/.test(limit)) throw new MigError('usage', '--limit takes a number above 0; --all lists every job');
  return Number(limit);
}

async function lookUp({ api, files }: JobSession, ids: string[]): Promise<JobDetail[]> {
  const jobs = await pLimit(REQUESTS_AT_ONCE).map(ids, (id) => files.attempt(id, () => api.job(id)));
  return jobs.filter((job) => job !== undefined);
}

export async function status(session: JobSession, operands: string[], options: StatusOptions): Promise<void> {
  const filter = filterOf(options);
  const printIds = (jobs: { id: string }[]) => session.print([], () => jobs.map(({ id }) => [id]));
  if (operands.length > 0) {
    if (Object.values(filter).some(Boolean)) throw new MigError('usage', 'give job ids or filters, not both');
    const jobs = await lookUp(session, await readIds(operands));
    if (options.watch) return watch(session, jobs);
    if (options.ids) return printIds(jobs);
    for (const [index, job] of jobs.entries())
      session.print([job], () => [...(index > 0 ? [['', '']] : []), ...detailRows(job)]);
    return;
  }
  const list = () => session.api.jobs(filter, limitOf(options));
  const { jobs, more } = await list();
  // The latest ends up next to the prompt.
  jobs.reverse();
  if (options.watch) return watch(session, jobs, async () => (await list()).jobs);
  if (options.ids) printIds(jobs);
  else session.print(jobs, () => [LIST_HEADINGS, ...jobs.map(listRow)]);
  if (more && !options.limit) session.notify(`these are the latest ${DEFAULT_LIMIT}; --all lists every job`);
}

export async function why(session: JobSession, [id = '']: string[]): Promise<void> {
  const explanation = await session.api.why(id);
  const { state, summary, resources } = explanation;
  session.print([explanation], () => [[`${state}: ${summary}`]]);
  session.print([], () => resources.map(({ name, unmet }) => [`  ${name}`, unmet.join('; ') || 'fits']));
}
