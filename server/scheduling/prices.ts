/** What a resource asks, and what a job will pay. docs/expressions.md gives the formulas' names. */
import { adOf, describe, evaluate, numberOf } from '../../protocol/jobs/classads/evaluate.ts';
import { type Expression, parseExpression, referencesIn } from '../../protocol/jobs/classads/syntax.ts';
import type { Needs } from '../../protocol/jobs/spec.ts';
import type { Resource } from './catalog.ts';
import type { Line } from './queue.ts';

const DAY_MS = 86_400_000;

const formulas = new WeakMap<Resource, Expression>();

function calendar(now = new Date()): Record<string, number> {
  const year = now.getUTCFullYear();
  const yday = Math.floor((now.getTime() - Date.UTC(year, 0, 0)) / DAY_MS);
  return {
    hour: now.getUTCHours(),
    wday: (now.getUTCDay() + 6) % 7,
    yday,
    date: now.getUTCDate(),
    month: now.getUTCMonth() + 1,
    year,
  };
}

/** The names in a resource's formula that stand for runtime environments. */
export function environmentsIn(formula: Expression): string[] {
  const times = calendar();
  return referencesIn(formula).flatMap((path) =>
    Object.hasOwn(times, path.join('.').toLowerCase()) ? [] : path.join('.'),
  );
}

/** For a started CPU-hour. NaN if the formula gives no number. */
export function rateOf(resource: Resource, wanted: string[]): number {
  if (!resource.minPrice) return 0;
  const formula = formulas.get(resource) ?? parseExpression(resource.minPrice);
  formulas.set(resource, formula);
  const isWanted = (name: string): boolean => wanted.some((one) => one.toUpperCase() === name.toUpperCase());
  const flags = Object.fromEntries(environmentsIn(formula).map((name) => [name, Number(isWanted(name))]));
  return Math.max(0, numberOf(evaluate(formula, adOf({ ...flags, ...calendar() }))) ?? Number.NaN);
}

export function priceOf(rate: number, cpus: number, seconds: number): number {
  return rate && rate * Math.ceil((cpus * seconds) / 3600);
}

const shown = (price: number): number => Number(price.toPrecision(6));

/** Why the job would not pay what the resource asks for these needs. */
export function priceRefusal(line: Line, resource: Resource, { cpus, seconds }: Needs): string | undefined {
  const rate = rateOf(resource, line.requirements.runtimeEnvironments);
  if (rate === 0) return undefined;
  if (Number.isNaN(rate)) return 'its price formula gives no number';
  if (!line.maxPrice) return `it costs ${shown(rate)} a CPU-hour, and the job offers nothing (MAXPRICE)`;
  if (seconds === undefined) return 'it has a price, and the job states no time (CPUTIME)';
  const waited = Math.floor((Date.now() - (line.first?.submittedAt ?? line.submittedAt)) / 1000);
  const offered = evaluate(line.maxPrice, adOf({ exec_delay: waited }));
  const [most, price] = [numberOf(offered), priceOf(rate, cpus, seconds)];
  if (most === undefined) return `the job's MAXPRICE is ${describe(offered)}`;
  return price <= most ? undefined : `the job would cost ${shown(price)}, and offers ${shown(most)} (MAXPRICE)`;
}
