/** What pilot factories ask, and the trouble that they report. */
import { LRUCache } from 'lru-cache';
import type { Demand, Enquiry } from '../../protocol/jobs/factory.ts';
import type { Offer } from '../../protocol/jobs/pilot.ts';
import type { Topic } from '../cluster/peers.ts';
import type { Grid } from '../jobs/grid.ts';
import { oneLine } from '../jobs/names.ts';
import { paced } from '../system/pace.ts';
import type { Resource } from './catalog.ts';
import { AMOUNTS, allHosts, grantedNeeds, hostWith, unmetNeeds } from './matching.ts';
import { Pilot } from './pilot.ts';

/** Longer than cron's rounds tend to be. */
const KEEP_PROBLEMS_MS = 3_600_000;
const MOST_PROBLEMS = 20_000;
const PROBLEM_LETTERS = 1000;

type Report = { resource: string; places: { name: string; problem?: string }[] };
const REPORT: Topic<Report> = 'factory';

export class Factories {
  readonly #grid: Grid;
  readonly #problems = new LRUCache<string, { resource: string; text: string }>({
    max: MOST_PROBLEMS,
    ttl: KEEP_PROBLEMS_MS,
  });

  constructor(grid: Grid) {
    this.#grid = grid;
    grid.peers.on(REPORT, (report) => this.#note(report));
  }

  problemsOf(name: string): string[] {
    return [...this.#problems.values()].flatMap(({ resource, text }) => (resource === name ? text : [])).sort();
  }

  async answer(resource: Resource, { places }: Enquiry): Promise<Demand> {
    const report = { resource: resource.name, places: places.map(({ name, problem }) => ({ name, problem })) };
    this.#note(report);
    this.#grid.peers.tell(REPORT, report);
    const demands: Demand['places'] = [];
    for await (const { offer } of paced(places)) demands.push(this.#demandFor(resource, offer));
    const own = allHosts(this.#grid).filter((host) => host.resource.name === resource.name && host.offer.label);
    return { places: demands, pilots: own.map(({ offer, pilot }) => ({ offer, silentMs: Date.now() - pilot.seenAt })) };
  }

  #demandFor(resource: Resource, offer: Offer): Demand['places'][number] {
    const host = hostWith(new Pilot(resource.name, '', offer.node), resource, offer);
    const pilotsByTenant = new Map<string, number>();
    let [jobs, longestMs] = [0, 0];
    for (const line of resource.paused ? [] : this.#grid.queue.lines()) {
      if (!unmetNeeds(this.#grid, line, host).next().done) continue;
      const needs = grantedNeeds(line.requirements, host);
      const sideBySide = Math.min(
        ...AMOUNTS.map((amount) => Math.floor((offer.capacity[amount] ?? Infinity) / (needs[amount] ?? 0))),
      );
      const tenant = offer.mixUsers ? '' : line.owner;
      pilotsByTenant.set(tenant, (pilotsByTenant.get(tenant) ?? 0) + line.size / (sideBySide || 1));
      jobs += line.size;
      longestMs = Math.max(longestMs, Date.now() - (line.first?.since ?? line.since));
    }
    return {
      jobs,
      longestMs,
      pilots: [...pilotsByTenant.values()].reduce((sum, pilots) => sum + Math.ceil(pilots), 0),
    };
  }

  #note({ resource, places }: Report): void {
    for (const { name, problem } of places) {
      const text = problem && oneLine(`${name}: ${problem}`, PROBLEM_LETTERS);
      this.#problems.set(`${resource} ${name}`, text ? { resource, text } : undefined);
    }
  }
}
