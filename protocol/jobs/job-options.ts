/** What the options of `mig submit` add to a job. */
import { MigError } from '../errors.ts';
import { parseInput, parseOutput } from './file-options.ts';
import { hasWildcard, type Input, type Output } from './mrsl/files.ts';
import { Objection } from './mrsl/findings.ts';
import { RULES } from './mrsl/keywords.ts';
import type { JobSpec } from './spec.ts';

/** These options read their values as the keywords do. */
const KEYWORD_OF = {
  name: 'JOBNAME',
  project: 'PROJECT',
  cpus: 'CPUCOUNT',
  memory: 'MEMORY',
  disk: 'DISK',
  time: 'CPUTIME',
  retries: 'RETRIES',
  runtime: 'RUNTIMEENVIRONMENT',
  resource: 'RESOURCE',
  group: 'VGRID',
  notify: 'NOTIFY',
} as const;

export type JobOptions = Partial<Record<keyof typeof KEYWORD_OF, string | string[]>> & {
  input?: string[];
  output?: string[];
  env?: string[];
  copy?: boolean;
  requirements?: string;
  rank?: string;
  maxPrice?: string;
};

const SEPARATOR = /(?<!\\)=/;
const URL_PART = /(?<=^|(?<!\\)=)https?:\/\/.*/is;

/** As in `mig run`. The matches of a wildcard go in the job's folder, or in NAME. */
export function inputOption(text: string): Input & { name: string } {
  // In a URL, the # of the placeholder for a job's number would start a fragment.
  const { name, from } = parseInput(text.replace(URL_PART, (url) => url.replaceAll('{#}', '{%23}')));
  if (typeof from !== 'string') return { from: URL_PART.exec(text)?.[0] ?? text, name };
  if (name === '.' && from !== '' && !hasWildcard(from)) {
    throw new MigError(
      'usage',
      `-i ${text}: a job's folder cannot itself be an input. Write -i '${from}/*' for what it holds`,
    );
  }
  return { from: from || '.', name: hasWildcard(from) && !SEPARATOR.test(text) ? '.' : name };
}

export function outputOption(text: string, inputs: Input[]): Output {
  const plainInputs = inputs.flatMap(({ from, name = from, literal }) =>
    URL_PART.test(from) || (hasWildcard(from) && !literal) ? [] : { from, name },
  );
  const { name, to } = parseOutput(text, plainInputs);
  if (!hasWildcard(name)) return { name, to: to || '.' };
  if (SEPARATOR.test(text)) return { name, to: parseOutput(`${text}/.`, []).to || '.' };
  // Matches go back to the input folder that they lie in, if there is one.
  const base = name.slice(0, name.lastIndexOf('/', name.search(/[*?[]/)) + 1);
  return to === name ? { name } : { name, to: parseOutput(base || '.', plainInputs).to || '.' };
}

/** `here` has the values of the variables that are only named. */
export function variableOption(text: string, here: NodeJS.ProcessEnv): JobSpec['environment'][number] {
  const [, name, given] = /^([A-Za-z_]\w*)(?:=(.*))?$/s.exec(text) ?? [];
  if (!name) throw new MigError('usage', `--env takes NAME=VALUE, with a NAME of letters, digits and _`);
  const value = given ?? (Object.hasOwn(here, name) ? here[name] : undefined);
  if (value === undefined) throw new MigError('usage', `--env ${name}: it is not set here. Write ${name}=VALUE`);
  if (given === undefined && /\$\{?[A-Za-z_]/.test(value)) {
    throw new MigError(
      'usage',
      `--env ${name}: the job would expand the $ in its value. Pass it as an argument or in a file`,
    );
  }
  return { name, value };
}

export function applyOptions(job: JobSpec, options: JobOptions): void {
  for (const [option, keyword] of Object.entries(KEYWORD_OF)) {
    for (const text of [options[option as keyof typeof KEYWORD_OF] ?? []].flat()) {
      try {
        RULES[keyword].apply(job, text.trim(), () => {});
      } catch (error) {
        throw error instanceof Objection ? new MigError('usage', `--${option}: ${error.message}`) : error;
      }
    }
  }
  for (const key of ['requirements', 'rank', 'maxPrice'] as const) if (options[key]) job[key] = options[key];
  job.copyInputs ||= options.copy ?? false;
  job.inputs = job.inputs.concat(options.input?.map(inputOption) ?? []);
  job.outputs = job.outputs.concat(options.output?.map((text) => outputOption(text, job.inputs)) ?? []);
  job.environment.push(...(options.env?.map((text) => variableOption(text, process.env)) ?? []));
}
