/** The jobs of a step. Each is made when it is asked for, so a million cost no more to hold than one. */
import type { JobSpec } from '../spec.ts';
import { CampaignError, within } from './errors.ts';
import { MOST_JOBS } from './limits.ts';
import type { Step, SweepStep, Values } from './model.ts';
import { compilePattern } from './pattern.ts';

/** For each variable that is a wildcard, the paths that it matched. */
export type Matches = Record<string, string[]>;

export interface StepJobs {
  size: number;
  at(index: number, round?: number): JobSpec;
}

interface Axis {
  names: string[];
  size: number;
  at(index: number): string[];
}

function axisOf(name: string, values: Values, matches: Matches | undefined): Axis {
  if (Array.isArray(values) || 'files' in values) {
    // Until it has been matched, a wildcard stands for itself.
    const list = Array.isArray(values) ? values : (matches?.[name] ?? [values.files]);
    return { names: [name], size: list.length, at: (index) => [list[index] as string] };
  }
  const { from, to, step, width = 0 } = values;
  if (to < from) throw new CampaignError(['each', name], `the range ${from}..${to} is empty; put the lower end first`);
  const written = (number: number): string => (number < 0 ? '-' : '') + String(Math.abs(number)).padStart(width, '0');
  return { names: [name], size: Math.floor((to - from) / step) + 1, at: (index) => [written(from + index * step)] };
}

function axesOf({ table, each = {} }: SweepStep, matches: Matches | undefined): Axis[] {
  const axes = Object.entries(each).map(([name, values]) => axisOf(name, values, matches));
  if (!table) return axes;
  const { columns, rows } = table;
  const ragged = rows.findIndex((row) => row.length !== columns.length);
  if (ragged >= 0) {
    const message = `row ${ragged + 1} has ${rows[ragged]?.length} values for ${columns.length} columns`;
    throw new CampaignError(['table', 'rows', ragged], message);
  }
  return [{ names: columns, size: rows.length, at: (index) => rows[index] as string[] }, ...axes];
}

export function wildcardsOf(step: Step): [name: string, wildcard: string][] {
  return Object.entries(('each' in step && step.each) || {}).flatMap(([name, values]) =>
    'files' in values ? [[name, values.files] as [string, string]] : [],
  );
}

/** The jobs that a step's own text holds: a collection's, or a sweep's pattern. */
export function patternsOf(step: Step): JobSpec[] {
  if ('jobs' in step) return step.jobs;
  const { after, when, mayFail, repeat, atOnce, each, table, ...pattern } = step;
  return [pattern];
}

/** The last variable changes fastest. */
export function jobsOf(step: Step, matches?: Matches): StepJobs {
  const patterns = patternsOf(step);
  if ('jobs' in step || !(step.each || step.table || step.repeat)) {
    return { size: patterns.length, at: (index) => patterns[index] as JobSpec };
  }
  const axes = axesOf(step, matches);
  const size = axes.reduce((product, axis) => product * axis.size, 1);
  if (size > MOST_JOBS) throw new CampaignError([], `that makes ${size} jobs, and a campaign has at most ${MOST_JOBS}`);
  const names = [...axes.flatMap((axis) => axis.names), '#', ...(step.repeat ? ['round'] : [])].map((name) =>
    name.toLowerCase(),
  );
  const repeated = names.find((name, at) => names.indexOf(name) !== at);
  if (repeated) throw new CampaignError([], `two variables are called {${repeated}}; rename one`);
  const fill = compilePattern(patterns[0] as JobSpec, names);
  return {
    size,
    at(index, round = 1) {
      let stride = size;
      const row = axes.flatMap((axis) => {
        stride /= axis.size;
        return axis.at(Math.floor(index / stride) % axis.size);
      });
      row.push(String(index + 1), String(round));
      return within([], size > 1 ? `job ${index + 1} of ${size}: ` : '', () => fill(row));
    },
  };
}
