/** The waiting jobs, in memory. One user's jobs with equal requirements form a line, which is matched as one. */
import { clausesOf, type Expression, parseExpression } from '../../protocol/jobs/classads/syntax.ts';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import { nameMatcher } from '../../protocol/jobs/wildcard.ts';

/** All of a job that decides where it can run. */
export type Requirements = Pick<
  JobSpec,
  | 'needs'
  | 'fill'
  | 'architecture'
  | 'platform'
  | 'resources'
  | 'groups'
  | 'sandbox'
  | 'runtimeEnvironments'
  | 'requirements'
  | 'rank'
  | 'fuzzyRank'
  | 'maxPrice'
>;

export interface Waiting {
  id: number;
  owner: string;
  /** Requirements as JSON. */
  requirements: string;
  /** Nodes where it has gone wrong. */
  suspects?: string[];
  since: number;
  submittedAt: number;
  inputKeys?: number[];
}

/** A Map finds its first entry by passing all that were deleted before it, so this keeps its place instead. */
class Row {
  readonly #jobs = new Map<number, Waiting>();
  #rest = this.#jobs.values();
  first?: Waiting;

  get size(): number {
    return this.#jobs.size;
  }

  add(job: Waiting): void {
    this.#jobs.set(job.id, job);
    if (this.first) return;
    this.#rest = this.#jobs.values();
    this.first = this.#rest.next().value;
  }

  remove(id: number): void {
    if (this.#jobs.delete(id) && id === this.first?.id) this.first = this.#rest.next().value;
  }
}

const parsed = (text?: string): Expression | undefined => (text === undefined ? undefined : parseExpression(text));

export class Line {
  readonly key: string;
  readonly owner: string;
  readonly requirements: Requirements;
  readonly suspects: string[];
  readonly resourceMatchers: ((name: string) => boolean)[];
  /** Of its Requirements. */
  readonly clauses: Expression[];
  readonly rank?: Expression;
  readonly maxPrice?: Expression;
  readonly submittedAt: number;
  /** Since when it has waited without a start. */
  since: number;
  /** The pilots that take nothing else until this line has had a start. */
  readonly reserved = new Set<object>();
  /** Jobs that come back go before those that have not had a try. */
  readonly #returned = new Row();
  readonly #fresh = new Row();

  constructor(key: string, { owner, requirements, suspects = [], since, submittedAt }: Omit<Waiting, 'id'>) {
    this.key = key;
    this.owner = owner;
    this.requirements = JSON.parse(requirements);
    this.suspects = suspects;
    this.resourceMatchers = this.requirements.resources.map((pattern) => nameMatcher(pattern.toUpperCase()));
    const condition = parsed(this.requirements.requirements);
    this.clauses = condition ? clausesOf(condition) : [];
    this.rank = parsed(this.requirements.rank);
    this.maxPrice = parsed(this.requirements.maxPrice);
    this.since = since;
    this.submittedAt = submittedAt;
  }

  get size(): number {
    return this.#returned.size + this.#fresh.size;
  }

  get first(): Waiting | undefined {
    return this.#returned.first ?? this.#fresh.first;
  }

  add(job: Waiting, isReturning: boolean): void {
    (isReturning ? this.#returned : this.#fresh).add(job);
  }

  noteStart(now: number): void {
    this.since = now;
    this.reserved.clear();
  }

  remove(id: number): void {
    this.#returned.remove(id);
    this.#fresh.remove(id);
  }
}

export class Queue {
  readonly #lines = new Map<string, Line>();
  readonly #lineOfJob = new Map<number, Line>();
  readonly #resting = new Map<number, { job: Waiting; until: number }>();

  get size(): number {
    return this.#lineOfJob.size + this.#resting.size;
  }

  lines(): Iterable<Line> {
    return this.#lines.values();
  }

  add(job: Waiting, isReturning = false): void {
    this.remove(job.id);
    const key = `${job.owner} ${job.requirements} ${job.suspects ?? ''}`;
    const line = this.#lines.get(key) ?? new Line(key, job);
    this.#lines.set(key, line);
    this.#lineOfJob.set(job.id, line);
    // The line's copy of the text serves all its jobs.
    line.add({ ...job, requirements: line.first?.requirements ?? job.requirements }, isReturning);
  }

  /** Brings a job back after a pause. */
  addLater(job: Waiting, pauseMs: number): void {
    if (pauseMs === 0) this.add(job, true);
    else this.#resting.set(job.id, { job, until: Date.now() + pauseMs });
  }

  lineOf(id: number): Line | undefined {
    return this.#lineOfJob.get(id);
  }

  restsUntil(id: number): number | undefined {
    return this.#resting.get(id)?.until;
  }

  endPauses(now: number): void {
    for (const { job, until } of this.#resting.values()) if (until <= now) this.add(job, true);
  }

  remove(id: number): void {
    this.#resting.delete(id);
    const line = this.#lineOfJob.get(id);
    if (!line) return;
    this.#lineOfJob.delete(id);
    line.remove(id);
    if (line.size > 0) return;
    line.reserved.clear();
    this.#lines.delete(line.key);
  }

  take(line: Line, now: number): Waiting {
    const job = line.first as Waiting;
    this.remove(job.id);
    line.noteStart(now);
    return job;
  }
}
