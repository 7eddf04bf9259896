import type { Lab } from '../lab/lab.ts';
import type { Unit } from '../report/format.ts';
import { median } from '../report/statistics.ts';

export interface Bench {
  lab: Lab;
  /** The id of the row being measured. */
  id: string;
  withPeers: boolean;
  /** A size or a count, as `--scale` makes it. */
  scaled(full: number): number;
}

/** One row of the benchmark. It may check several things about the same runs. */
export interface Target {
  id: string;
  /** At full scale. */
  title: string;
  measure(bench: Bench): Promise<Check[]>;
}

/** The median must be `factor` times `base` or better. Without `of`, the base is a figure in its own right. */
export interface Goal {
  bound: 'at most' | 'at least';
  factor: number;
  base: number;
  of?: string;
}

export interface Check {
  quantity: string;
  unit: Unit;
  values: number[];
  /** The best that the link allows. */
  limit?: number;
  /** The medians of the peers that ran, the best first. */
  peers?: { name: string; value: number }[];
  goal?: Goal;
}

export const atMost = (base: number): Goal => ({ bound: 'at most', factor: 1, base });

export const within = (factor: number, of: string, base = Number.NaN): Goal => ({ bound: 'at most', factor, of, base });

export function judge({ values, goal }: Check): { ratio?: number; verdict: 'met' | 'missed' | 'not judged' | '' } {
  if (!goal) return { verdict: '' };
  if (Number.isNaN(goal.base) || values.length === 0) return { verdict: 'not judged' };
  const [measured, allowed] = [median(values), goal.factor * goal.base];
  const isMet = goal.bound === 'at most' ? measured <= allowed : measured >= allowed;
  return { ratio: goal.base > 0 ? measured / goal.base : undefined, verdict: isMet ? 'met' : 'missed' };
}

/** Runs each of several measurements `count` times, interleaved, and gives each one's results. */
export async function alternate<Name extends string, T>(
  { lab, id }: Bench,
  count: number,
  measurements: Record<Name, () => Promise<T>>,
): Promise<Record<Name, T[]>> {
  const names = Object.keys(measurements) as Name[];
  const results = Object.fromEntries(names.map((name) => [name, [] as T[]])) as Record<Name, T[]>;
  const rounds = count * lab.options.repeats;
  for (let round = 0; round < rounds; round++) {
    if (round % count === 0) lab.progress(`${id}: ${round / count + 1} of ${lab.options.repeats}`);
    for (const name of round % 2 ? names.toReversed() : names) results[name].push(await measurements[name]());
  }
  return results;
}
