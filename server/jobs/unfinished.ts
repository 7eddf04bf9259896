/** The jobs that have not ended, as this process last saw them, and how many each user has. */
import type { Roster } from '../cluster/roster.ts';
import { hasEnded, type Job } from './job.ts';

export type Stamp = Pick<Job, 'id' | 'state' | 'attempts'>;

function add(counts: Map<string, number>, user: string, change: number): void {
  const count = (counts.get(user) ?? 0) + change;
  if (count === 0) counts.delete(user);
  else counts.set(user, count);
}

export class Unfinished {
  /** By user: the jobs that the campaigns here have yet to make. */
  readonly unmade = new Map<string, number>();
  readonly #roster: Roster;
  readonly #jobs = new Map<number, Pick<Job, 'owner' | 'state' | 'attempts'>>();
  readonly #counts = new Map<string, number>();

  constructor(roster: Roster) {
    this.#roster = roster;
  }

  /** Of one user, or of all. */
  count(user?: string): number {
    const counts = [...this.#counts, ...this.unmade, ...this.#roster.others.flatMap(({ unmade }) => unmade)];
    return counts.reduce((sum, [owner, jobs]) => ((user ?? owner) === owner ? sum + jobs : sum), 0);
  }

  ids(): Iterable<number> {
    return this.#jobs.keys();
  }

  isKnown({ id, state, attempts }: Stamp): boolean {
    const known = this.#jobs.get(id);
    return known?.state === state && known.attempts === attempts;
  }

  addUnmade(user: string, change: number): void {
    add(this.unmade, user, change);
  }

  /** True if this is the first that is heard of the job's end. */
  note({ id, owner, state, attempts }: Job): boolean {
    if (hasEnded(state)) return this.forget(id);
    if (!this.#jobs.has(id)) add(this.#counts, owner, 1);
    this.#jobs.set(id, { owner, state, attempts });
    return false;
  }

  forget(id: number): boolean {
    const known = this.#jobs.get(id);
    if (known) add(this.#counts, known.owner, -1);
    return this.#jobs.delete(id);
  }
}
