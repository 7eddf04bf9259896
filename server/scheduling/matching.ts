/** Whether a pilot can run a job. The scheduler asks for the first obstacle and `mig why` for all, so they agree. */
import { type Ad, describe, isTrue } from '../../protocol/jobs/classads/evaluate.ts';
import { sourceOf } from '../../protocol/jobs/classads/syntax.ts';
import type { Offer } from '../../protocol/jobs/pilot.ts';
import type { JobSpec, Needs } from '../../protocol/jobs/spec.ts';
import { nameMatcher } from '../../protocol/jobs/wildcard.ts';
import { formatDuration, formatSize } from '../../protocol/units.ts';
import type { Grid } from '../jobs/grid.ts';
import { evaluateOn } from './advertisement.ts';
import { LOCAL_RESOURCE, type Resource } from './catalog.ts';
import type { Pilot } from './pilot.ts';
import { priceRefusal } from './prices.ts';
import type { Line, Requirements } from './queue.ts';

/** Of a job's time, what is added for sending its outputs before a pilot's deadline. */
const UPLOAD_MARGIN = 0.05;

/** What jobs that run side by side divide among them. */
export const AMOUNTS = ['cpus', 'memoryBytes', 'diskBytes'] as const;
type Amount = (typeof AMOUNTS)[number];

const WORDING: Record<Amount, (count: number) => string> = {
  cpus: (count) => `${count} CPU${count === 1 ? '' : 's'}`,
  memoryBytes: (count) => `${formatSize(count)} of memory`,
  diskBytes: (count) => `${formatSize(count)} of disk`,
};

const isSameWord = (a: string, b = ''): boolean => a.toUpperCase() === b.toUpperCase();
const formatSeconds = (seconds: number): string => formatDuration(Math.max(0, seconds) * 1000);

/** A pilot as it stands at one instant. */
export interface Host {
  pilot: Pilot;
  resource: Resource;
  offer: Offer;
  /** An amount that the pilot does not state is not limited. */
  free: Needs;
  /** The only user whose jobs it can take now. */
  tenant?: string;
  /** Made when an expression first asks. */
  ad?: Ad;
}

export function hostOf({ catalog }: Grid, pilot: Pilot): Host | undefined {
  const { offer } = pilot;
  const resource = catalog.resources.find(pilot.resource);
  return offer && resource && !pilot.isLeaving ? hostWith(pilot, resource, offer) : undefined;
}

export function hostWith(pilot: Pilot, resource: Resource, offer: Offer): Host {
  const free = { ...offer.capacity };
  let tenant: string | undefined;
  for (const { owner, needs } of pilot.claims) {
    for (const amount of AMOUNTS) if (free[amount] !== undefined) free[amount] -= needs[amount] ?? 0;
    if (!offer.mixUsers) tenant = owner;
  }
  if (offer.deadline && free.seconds !== undefined) {
    free.seconds = Math.floor((free.seconds - Math.floor((Date.now() - pilot.seenAt) / 1000)) / (1 + UPLOAD_MARGIN));
  }
  return { pilot, resource, offer, free, tenant };
}

export function allHosts(grid: Grid): Host[] {
  return [...grid.pilots.values()].flatMap((pilot) => hostOf(grid, pilot) ?? []);
}

/** The pilot's own variables for a runtime environment, if it offers that itself. */
export function ownEnvironment({ environments }: Offer, name: string): JobSpec['environment'] | undefined {
  return Object.entries(environments).find(([offered]) => isSameWord(offered, name))?.[1];
}

function namesOf({ resource, offer }: Host): string[] {
  return [resource.name.toUpperCase(), `${resource.name}_${offer.node}`.toUpperCase()];
}

export function offersEnvironment({ catalog }: Grid, host: Host, name: string): boolean {
  const offeredBy = catalog.environments.find(name)?.offeredBy ?? [];
  return (
    Boolean(ownEnvironment(host.offer, name)) ||
    offeredBy.some((pattern) => namesOf(host).some(nameMatcher(pattern.toUpperCase())))
  );
}

/** Where the resource's groups stand in the job's order of preference; -1 if they share none. */
export function groupRank({ catalog }: Grid, { owner, requirements }: Line, resource: Resource): number {
  return requirements.groups.findIndex(
    (group) => resource.groups.some((served) => isSameWord(served, group)) && catalog.isMember(owner, group),
  );
}

export function* resourceRefusals(grid: Grid, line: Line, resource: Resource): Generator<string> {
  const { groups, sandbox } = line.requirements;
  if (resource.owner !== undefined && resource.owner !== line.owner) yield "it runs only its owner's jobs";
  if (resource.sandbox && !sandbox) yield 'it is a sandbox, and the job does not allow one (SANDBOX)';
  if (groupRank(grid, line, resource) < 0) {
    yield `it serves the groups ${resource.groups.join(', ')}, and the job is for ${groups.join(', ')} (VGRID)`;
  }
}

/** Why the pilot could not run the job even if it were idle. */
export function* unmetNeeds(grid: Grid, line: Line, host: Host): Generator<string> {
  const { resource, offer, free } = host;
  const { needs, fill, architecture, platform, resources, runtimeEnvironments } = line.requirements;
  yield* resourceRefusals(grid, line, resource);
  if (resource.name === LOCAL_RESOURCE && !offer.confined && !grid.callerOf(line.owner)?.user.operator) {
    yield "it cannot keep jobs from the server's data, so it runs only operators' jobs";
  }
  for (const amount of AMOUNTS) {
    const [needed = 0, offered = needed] = [needs[amount], offer.capacity[amount]];
    if (needed > offered) yield `the job needs ${WORDING[amount](needed)}, and it has ${WORDING[amount](offered)}`;
  }
  const seconds = needs.seconds ?? (offer.deadline && !offer.takesUntimed && !fill.includes('seconds') ? undefined : 1);
  if (seconds === undefined) yield 'it has a deadline, and the job states no time (CPUTIME)';
  else if (seconds > (free.seconds ?? seconds)) {
    yield `the job needs ${formatSeconds(seconds)}, and it takes jobs of up to ${formatSeconds(free.seconds ?? 0)}`;
  }
  if (architecture && !isSameWord(architecture, offer.architecture)) {
    yield `the job needs the architecture ${architecture}, and it is ${offer.architecture}`;
  }
  if (platform && !isSameWord(platform, offer.platform)) yield `it is not of the platform ${platform}`;

  if (resources.length > 0 && !line.resourceMatchers.some((matches) => namesOf(host).some(matches))) {
    yield `its name does not match ${resources.join(' or ')} (RESOURCE)`;
  }
  for (const name of runtimeEnvironments) {
    if (!offersEnvironment(grid, host, name)) yield `it does not offer the runtime environment ${name}`;
  }
  for (const clause of line.clauses) {
    const value = evaluateOn(grid, clause, host);
    if (!isTrue(value)) yield `${sourceOf(clause)} is ${describe(value)} (Requirements)`;
  }
  const refusal =
    resource.minPrice &&
    priceRefusal(line, resource, { seconds: free.seconds, ...grantedNeeds(line.requirements, host) });
  if (refusal) yield refusal;
}

/** Why the pilot takes no job at all for now. */
export function closure({ health }: Grid, { pilot, resource, offer }: Host): string | undefined {
  if (resource.paused) return 'it is paused';
  if (offer.closed !== undefined) return `it takes no work now: ${offer.closed}`;
  const until = health.bannedUntil(pilot.nodeKey);
  return until ? `jobs that failed on it ran elsewhere, so it rests until ${new Date(until).toISOString()}` : undefined;
}

export function lackingAmount({ needs }: Requirements, { free }: Host): Amount | undefined {
  return AMOUNTS.find((amount) => (needs[amount] ?? 0) > (free[amount] ?? Number.POSITIVE_INFINITY));
}

export function servesAnother(line: Line, { tenant }: Host): boolean {
  return tenant !== undefined && tenant !== line.owner;
}

/** Why the job must wait for others on the pilot to end. */
export function congestion(line: Line, host: Host): string | undefined {
  if (servesAnother(line, host)) return "it is busy with another user's jobs, and serves one user at a time";
  const amount = lackingAmount(line.requirements, host);
  if (amount) return `it is busy, with ${WORDING[amount](Math.max(0, host.free[amount] ?? 0))} free`;
  const { pilot } = host;
  const isKept = pilot.reservedFor?.key !== line.key && pilot.reservedFor?.reserved.has(pilot);
  return isKept ? 'it is being emptied for a job that has waited longer' : undefined;
}

/** What the job gets on this pilot. */
export function grantedNeeds({ needs, fill }: Requirements, { free }: Host): Needs {
  const granted = { ...needs };
  for (const need of fill) {
    const available = free[need] ?? 0;
    if (available > (granted[need] ?? 0)) granted[need] = available;
  }
  return granted;
}
