/** Why a job is waiting. */
import type { Explanation } from '../../protocol/jobs/api.ts';
import { isTrue } from '../../protocol/jobs/classads/evaluate.ts';
import { sourceOf } from '../../protocol/jobs/classads/syntax.ts';
import type { Grid } from '../jobs/grid.ts';
import type { Job } from '../jobs/job.ts';
import { evaluateOn } from './advertisement.ts';
import { LOCAL_RESOURCE } from './catalog.ts';
import { allHosts, closure, congestion, type Host, hostOf, resourceRefusals, unmetNeeds } from './matching.ts';
import { Line } from './queue.ts';

function lineFor(owner: string, requirements: string, submittedAt: number): Line {
  return new Line('', { owner, requirements, since: 0, submittedAt });
}

function isLocalPilotStarting(grid: Grid): boolean {
  if (Date.now() >= grid.localPilotDueAt) return false;
  return ![...grid.pilots.values()].some((pilot) => pilot.resource === LOCAL_RESOURCE && hostOf(grid, pilot));
}

/** Nothing if some connected pilot could run the job once it has room, or if it is too early to tell. */
export function whyNoPilotCould(
  grid: Grid,
  owner: string,
  requirements: string,
  submittedAt = Date.now(),
): string | undefined {
  if (isLocalPilotStarting(grid)) return undefined;
  const line = lineFor(owner, requirements, submittedAt);
  let nearest: { name: string; unmet: string[] } | undefined;
  for (const pilot of grid.pilots.values()) {
    const host = hostOf(grid, pilot);
    if (!host || (host.resource.owner ?? owner) !== owner) continue;
    const unmet = [...unmetNeeds(grid, line, host)];
    if (unmet.length === 0) return undefined;
    if (!nearest || unmet.length < nearest.unmet.length) nearest = { name: host.resource.name, unmet };
  }
  if (!nearest) return 'no pilot is connected, so the job waits until one is';
  return `no connected pilot can run this job. The nearest is ${nearest.name}: ${nearest.unmet.join('; ')}`;
}

/** For each resource, the obstacles on the pilot that is nearest to running the job. */
function obstacles(grid: Grid, line: Line): Explanation['resources'] {
  const { owner } = line;
  const hosts = allHosts(grid);
  return grid.catalog.resources
    .all()
    .filter((resource) => (resource.owner ?? owner) === owner)
    .map((resource) => {
      const [nearest] = hosts
        .filter((host) => host.resource === resource)
        .map((host) => ({ host, lasting: [...unmetNeeds(grid, line, host)] }))
        .sort((a, b) => a.lasting.length - b.lasting.length || b.host.free.cpus - a.host.free.cpus);
      if (!nearest) {
        return {
          name: resource.name,
          unmet: [...resourceRefusals(grid, line, resource), 'no pilot of it is connected'],
        };
      }
      const { host, lasting } = nearest;
      const passing = closure(grid, host) ?? (lasting.length === 0 ? congestion(line, host) : undefined);
      return { name: resource.name, unmet: passing ? [...lasting, passing] : lasting };
    });
}

function funnel(grid: Grid, { owner, clauses }: Line): Explanation['clauses'] {
  if (clauses.length === 0) return undefined;
  const hosts = allHosts(grid).filter(({ resource }) => (resource.owner ?? owner) === owner);
  const resourcesOf = (some: Iterable<Host>): number => new Set(Array.from(some, ({ resource }) => resource)).size;
  let left = hosts;
  return clauses.map((clause) => {
    const passing = new Set(hosts.filter((host) => isTrue(evaluateOn(grid, clause, host))));
    left = left.filter((host) => passing.has(host));
    return { text: sourceOf(clause), alone: resourcesOf(passing), left: resourcesOf(left) };
  });
}

export function explain(grid: Grid, job: Job): Explanation {
  const { state, course } = job;
  const only = (summary: string): Explanation => ({ state, summary, resources: [] });
  if (state === 'EXECUTING') return only(`the job is running on ${job.resource}`);
  if (state === 'FROZEN') return only('the job is frozen, and waits until it is thawed');
  if (state !== 'QUEUED') return only(`the job has ended as ${state}${course.reason ? `: ${course.reason}` : ''}`);
  const restsUntil = grid.queue.restsUntil(job.id);
  const summary = restsUntil
    ? `the job will be tried again from ${new Date(restsUntil).toISOString()}, after this: ${course.reason}`
    : (whyNoPilotCould(grid, job.owner, job.requirements, job.submittedAt) ??
      'the job waits for its turn on a pilot that can run it');
  const line = lineFor(job.owner, job.requirements, job.submittedAt);
  return { state, summary, resources: obstacles(grid, line), clauses: funnel(grid, line) };
}
