/** The names in a job: placeholders, and paths as people type them. */

import { homePath } from '../../protocol/home.ts';
import { placeFor } from '../../protocol/jobs/campaign/collisions.ts';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import { Refusal } from '../errors.ts';
import { type HomePath, parsePath, quoted } from '../files/paths.ts';

export function badJob(message: string): Refusal {
  return new Refusal('bad-job', message);
}

export function looksLikeUrl(text: string): boolean {
  return /^[a-z][a-z\d+.-]*:\/\//i.test(text);
}

/** A path in the home or in the job's folder. '' is that folder itself. */
export function tidyPath(typed: string): HomePath {
  let path: string;
  try {
    path = homePath(typed);
  } catch {
    throw badJob(`${quoted(typed)} leads out of its folder; spell it without ".."`);
  }
  return parsePath(path);
}

export function destinationOf(source: string, typed: string): HomePath {
  return tidyPath(placeFor(source, typed));
}

/** The part of `path` below `folder`: '' for the folder itself, and nothing for a path elsewhere. */
export function below(folder: string, path: string): string | undefined {
  if (folder === '') return path;
  return path === folder || path.startsWith(`${folder}/`) ? path.slice(folder.length + 1) : undefined;
}

/** The folders above a path, nearest first. */
export function* parentsOf(path: string): Generator<string> {
  for (let end = path.lastIndexOf('/'); end > 0; end = path.lastIndexOf('/', end - 1)) yield path.slice(0, end);
}

export function requireNameIfUsed({ name, project, commands, inputs, outputs, environment, verify }: JobSpec): void {
  if (!name && JSON.stringify([project, commands, inputs, outputs, environment, verify]).includes('+JOBNAME+')) {
    throw badJob('it uses +JOBNAME+ and has no name; give it one with --name or ::JOBNAME::');
  }
}

export function fillPlaceholders(spec: JobSpec, id: number): JobSpec {
  const name = spec.name?.replaceAll('+JOBID+', String(id));
  const fill = (text: string): string =>
    text.replace(/\+JOB(ID|NAME)\+/g, (_, which) => (which === 'ID' ? String(id) : (name ?? '')));
  return {
    ...spec,
    name,
    project: spec.project && fill(spec.project),
    commands: spec.commands.map(fill),
    inputs: spec.inputs.map((input) => ({ ...input, from: fill(input.from), name: input.name && fill(input.name) })),
    outputs: spec.outputs.map((output) => ({ ...output, name: fill(output.name), to: output.to && fill(output.to) })),
    environment: spec.environment.map((variable) => ({ ...variable, value: fill(variable.value) })),
    verify: spec.verify.map(fill),
  };
}

/** Text from a job or a pilot, made fit for one line of a table or a header. */
export function oneLine(text: string, mostLetters: number): string {
  const line = text.slice(0, mostLetters + 1).replace(/\p{Cc}/gu, ' ');
  return line.length > mostLetters ? `${line.slice(0, mostLetters - 1).replace(/\p{Surrogate}$/u, '')}…` : line;
}
