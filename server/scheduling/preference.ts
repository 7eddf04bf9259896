/** Which of the pilots that could start a job now it would rather have. */
import { numberOf } from '../../protocol/jobs/classads/evaluate.ts';
import type { Grid } from '../jobs/grid.ts';
import { evaluateOn } from './advertisement.ts';
import { groupRank, type Host } from './matching.ts';
import type { Line } from './queue.ts';

/** Those of the items whose score is highest. */
function best<T>(items: T[], scoreOf: (item: T) => number): T[] {
  if (items.length < 2) return items;
  const scores = items.map(scoreOf);
  const highest = scores.reduce((a, b) => Math.max(a, b));
  return items.filter((_, index) => scores[index] === highest);
}

/** The odds of the highest rank are e² times those of the lowest. */
function draw(hosts: Host[], ranks: number[]): Host[] {
  const known = ranks.filter(Number.isFinite);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  // Adding Gumbel noise and taking the highest draws in proportion to e to the score.
  const noisy = ranks.map((rank) => (2 * (rank - low)) / (high - low || 1) - Math.log(-Math.log(Math.random())));
  return known.length > 0
    ? best([...hosts.keys()], (index) => noisy[index] as number).map((index) => hosts[index] as Host)
    : hosts;
}

/** By the job's order of groups, then its Rank, then its inputs in the pilot's cache, and then the order given. */
export function preferred(grid: Grid, line: Line, candidates: Host[]): Host {
  const { rank, requirements, first, owner } = line;
  let hosts = best(candidates, ({ resource }) => -groupRank(grid, line, resource));
  const rankOf = (host: Host): number => {
    const value = rank ? numberOf(evaluateOn(grid, rank, host)) : 0;
    return value === undefined || Number.isNaN(value) ? Number.NEGATIVE_INFINITY : value;
  };
  hosts = requirements.fuzzyRank ? draw(hosts, hosts.map(rankOf)) : best(hosts, rankOf);
  return best(hosts, ({ pilot }) => pilot.cache.share(owner, first?.inputKeys ?? []))[0] as Host;
}
