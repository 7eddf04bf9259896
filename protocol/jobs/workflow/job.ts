/** A job in a workflow file: the model, and the short forms that the options of `mig submit` have. */
import type { Path } from '../campaign/errors.ts';
import { inputOption, outputOption, variableOption } from '../job-options.ts';
import type { Input } from '../mrsl/files.ts';
import { readRecipient } from '../mrsl/notify.ts';
import { readBytes, readSeconds } from '../mrsl/quantities.ts';
import {
  type Field,
  type Fields,
  faultAt,
  flag,
  from,
  integer,
  isMap,
  lines,
  list,
  named,
  record,
  text,
  textOr,
  words,
} from './fields.ts';
import type { Tree } from './syntax.ts';

const bytes = from((typed) => (/^\d+$/.test(typed) ? Number(typed) : readBytes(typed, 'MB')));

const readNeeds = record({
  cpus: integer,
  memoryBytes: bytes,
  diskBytes: bytes,
  seconds: from(readSeconds),
  memory: from((typed) => readBytes(typed, 'MB')),
  disk: from((typed) => readBytes(typed, 'GB')),
  time: from(readSeconds),
});

const needs: Field = (tree, path) => {
  const stated = readNeeds(tree, path);
  for (const [short, key] of Object.entries({ memory: 'memoryBytes', disk: 'diskBytes', time: 'seconds' })) {
    if (!(short in stated)) continue;
    if (key in stated) throw faultAt([...path, short], `${key} says the same. Remove one`);
    stated[key] = stated[short];
    delete stated[short];
  }
  return stated;
};

export function variables(here: NodeJS.ProcessEnv): Field {
  const asList = lines(
    textOr(
      from((typed) => variableOption(typed, here)),
      record({ name: text, value: text, literal: flag }),
    ),
  );
  return (tree, path) =>
    isMap(tree)
      ? Object.entries(named(text)(tree, path)).map(([name, value]) => ({ name, value }))
      : asList(tree, path);
}

export const notify = lines(textOr(from(readRecipient), record({ mail: text, webhook: text })));

/** Where `-o` sends an output depends on the inputs, so the outputs are read last. */
const JOB_FIELDS: Record<string, Field> = {
  name: text,
  project: text,
  // A block of text is one command, as its lines may belong to a loop or a here-document.
  commands: list((tree, path) => text(tree, path).replace(/\n+$/, '')),
  inputs: lines(textOr(from(inputOption), record({ from: text, name: text, executable: flag, literal: flag }))),
  copyInputs: flag,
  runtimeEnvironments: words(from((typed) => typed.toUpperCase())),
  needs,
  fill: words(text),
  architecture: text,
  platform: text,
  resources: lines(text),
  groups: words(text),
  sandbox: flag,
  retries: integer,
  startRetries: integer,
  prologue: flag,
  requirements: text,
  rank: text,
  fuzzyRank: flag,
  maxPrice: text,
  verify: lines(text),
  notify,
};

export function readJob(tree: Tree, path: Path, more: Record<string, Field>): Fields {
  const { outputs = null, ...job } = record({ ...JOB_FIELDS, ...more })(isMap(tree) ? tree : { commands: tree }, path);
  for (const key of ['cpus', 'memory', 'disk', 'time']) {
    if (key in job) throw faultAt([...path, key], `this belongs under needs, as in "needs: { ${key}: … }"`);
  }
  if (outputs === null) return job;
  const inputs = ((job.inputs ?? []) as Input[]).filter((input) => input.from !== undefined);
  const output = textOr(
    from((typed) => outputOption(typed, inputs)),
    record({ name: text, to: text, literal: flag }),
  );
  return { ...job, outputs: lines(output)(outputs as Tree, [...path, 'outputs']) };
}
