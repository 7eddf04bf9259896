/** Finds jobs that would publish the same file, where one result would silently replace another. */
import { posix } from 'node:path';
import { homePath } from '../../home.ts';
import type { JobSpec } from '../spec.ts';
import { hasWildcard } from '../wildcard.ts';
import { CampaignError } from './errors.ts';
import { MOST_JOBS } from './limits.ts';
import type { CampaignSpec } from './model.ts';
import { graphOf, type Node } from './plan.ts';

/** The server checks again as the jobs publish. */
const WRITERS_REMEMBERED = 20;

/** As with cp, a destination that is written as a folder takes the source under its own name. */
export function placeFor(source: string, typed: string): string {
  return /(^|\/)\.?$|^~$/.test(typed) ? `${typed}/${posix.basename(source)}` : typed;
}

/** The names that a wildcard will match are not known yet. */
function destinationsOf({ outputs, name: jobName = '' }: JobSpec): string[] {
  return outputs.flatMap(({ name, to, literal }) => {
    const place = (to === undefined ? name : placeFor(name, to)).replaceAll('+JOBNAME+', () => jobName);
    return (!literal && hasWildcard(name)) || place.includes('+JOBID+') ? [] : homePath(place);
  });
}

export class Destinations {
  private readonly graph: Node[];
  private readonly positions: Map<string, number>;
  /** By position, a bit for each step that comes before it. */
  private readonly ancestors: bigint[] = [];
  /** By position, a bit for each step on whose condition it depends. Steps that differ in these may be alternatives. */
  private readonly conditions: bigint[] = [];
  /** For each path a writer from each step, as its step's position × MOST_JOBS + its index. */
  private readonly writers = new Map<string, number[]>();

  constructor(campaign: CampaignSpec) {
    this.graph = graphOf(campaign);
    this.positions = new Map(this.graph.map(({ name }, position) => [name, position]));
    for (const { step, after } of this.graph) {
      const before = after.map((dependency) => this.positions.get(dependency.step) as number);
      this.ancestors.push(before.reduce((bits, at) => bits | (this.ancestors[at] as bigint) | (1n << BigInt(at)), 0n));
      const isConditional = step.when !== undefined || after.some(({ on }) => on === 'failure');
      const inherited = before
        .filter((_, at) => after[at]?.on === 'success')
        .map((at) => this.conditions[at] as bigint);
      this.conditions.push(inherited.reduce((a, b) => a | b, BigInt(isConditional) << BigInt(this.conditions.length)));
    }
  }

  /** Steps come in the order of the plan. */
  add(step: string, index: number, job: JobSpec): void {
    const position = this.positions.get(step) as number;
    const writer = position * MOST_JOBS + index;
    for (const path of destinationsOf(job)) {
      const others = (this.writers.get(path) ?? []).filter((other) => other !== writer);
      this.writers.set(path, [...others.slice(-WRITERS_REMEMBERED), writer]);
      const earlier = others.find((other) => !this.mayShare(Math.floor(other / MOST_JOBS), position));
      if (earlier === undefined) continue;
      const advice =
        Math.floor(earlier / MOST_JOBS) === position
          ? 'Put a value that differs in its name, or the number {#}'
          : 'Rename one, or let one step wait for the other';
      throw new CampaignError(
        ['steps', step, 'outputs'],
        `${this.describe(earlier)} and ${this.describe(writer)} would both write ${JSON.stringify(path)}. ${advice}`,
      );
    }
  }

  private mayShare(earlier: number, later: number): boolean {
    if (earlier === later) return false;
    const follows = (((this.ancestors[later] as bigint) >> BigInt(earlier)) & 1n) === 1n;
    return follows || this.conditions[earlier] !== this.conditions[later];
  }

  private describe(writer: number): string {
    const step = this.graph.length > 1 ? ` of step ${this.graph[Math.floor(writer / MOST_JOBS)]?.name}` : '';
    return `job ${(writer % MOST_JOBS) + 1}${step}`;
  }
}
