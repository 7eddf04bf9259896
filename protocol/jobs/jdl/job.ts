/** Turns one description into one job. */
import { likelyMeant, quote } from '../mrsl/findings.ts';
import { emptyJob } from '../mrsl/read.ts';
import type { JobSpec } from '../spec.ts';
import { writeCommands } from './commands.ts';
import type { Description, JobNode } from './description.ts';
import { type Outputs, type OutputsOf, readInputs, readOutputs } from './sandboxes.ts';
import type { Setting } from './setting.ts';

const MOST_RETRIES = 100;
const MOST_VARIABLES = 999;
/** What an empty job takes as JSON. */
const LETTERS_PER_JOB = 200;

const UNSUPPORTED_JOB_TYPES: Record<string, string> = {
  mpich: 'A job runs on one node: write "normal", ask for cores with CpuNumber, and start mpirun from a script',
  interactive: 'Write "normal", and follow the job with mig logs -f',
  checkpointable: 'Write "normal"',
  partitionable: 'Write a parametric job or a DAG',
};

function oneOf(setting: Setting, names: string[]): string | undefined {
  const typed = setting.text()?.trim().toLowerCase();
  if (typed === undefined || names.includes(typed)) return typed;
  const meant = likelyMeant(typed, names);
  return setting.error(
    `${quote(typed)} is not known. ${meant ? `Did you mean ${meant}?` : `Write one of ${names.join(', ')}`}`,
  );
}

/** `job`, `parametric`, `collection` or `dag`, unless the type is malformed. */
export function kindOf(description: Description): string | undefined {
  const typeSetting = description.get('Type');
  const type = typeSetting ? oneOf(typeSetting, ['job', 'collection', 'dag']) : 'job';
  if (type !== 'job') return type;
  if (description.scope.has('nodes'))
    return description.get('Nodes')?.error('add Type = "collection"; or Type = "dag";');
  let kind = 'job';
  for (const item of description.get('JobType')?.items() ?? []) {
    const jobType = oneOf(item, ['normal', 'parametric', ...Object.keys(UNSUPPORTED_JOB_TYPES)]);
    if (jobType === undefined) return undefined;
    if (jobType === 'parametric') kind = jobType;
    else if (jobType !== 'normal') item.refuse(`${jobType} jobs are not supported. ${UNSUPPORTED_JOB_TYPES[jobType]}`);
  }
  if (kind === 'job' && description.scope.has('parameters')) {
    description.get('Parameters')?.error('add JobType = "parametric"; or only one job would run');
  }
  return kind;
}

function retriesOf(setting: Setting | undefined): number | undefined {
  const count = setting?.integer(-1);
  if (count === undefined) return undefined;
  if (count > MOST_RETRIES) setting?.warn(`${count} is lowered to ${MOST_RETRIES}, which is the most`);
  return Math.min(Math.max(count, 0), MOST_RETRIES);
}

function readCores(description: Description, job: JobSpec): void {
  const [cpus, olderCpus, perHost, hosts] = (['CpuNumber', 'NodeNumber', 'SMPGranularity', 'HostNumber'] as const).map(
    (name) => description.get(name)?.integer(1),
  );
  job.needs.cpus = Math.max(cpus ?? 1, olderCpus ?? 1, perHost ?? 1);
  if (hosts !== undefined && hosts > 1) {
    description.get('HostNumber')?.refuse('a job runs on one node. Write 1, and ask for cores with CpuNumber');
  }
  if (description.get('WholeNodes')?.flag()) job.fill = ['cpus'];
}

function readEnvironment({ description, parameter }: JobNode): JobSpec['environment'] {
  const setting = description.get('Environment');
  const variables: JobSpec['environment'] = [];
  if (parameter !== undefined) variables.push({ name: 'ParameterValue', value: parameter, literal: true });
  const items = setting?.items() ?? [];
  if (items.length > MOST_VARIABLES) setting?.error(`it holds at most ${MOST_VARIABLES} variables`);
  for (const item of items) {
    const text = item.text(parameter);
    if (text === undefined) continue;
    const [, name, value = ''] = /^\s*([A-Za-z_]\w*)=(.*)$/s.exec(text) ?? [];
    if (!name) item.error(`${quote(text)} is not NAME=value, with a NAME of letters, digits and _`);
    else if (/`|\$\(|\$\{(?![A-Za-z_]\w*\})/.test(value))
      item.refuse(`only $NAME is expanded here. Set ${name} in a script`);
    else variables.push({ name, value });
  }
  return variables;
}

export function readJob(node: JobNode, outputsOf?: OutputsOf): { job: JobSpec; outputs: Outputs } {
  const { description, name, parameter } = node;
  const { scope } = description;
  scope.source.report.spend(LETTERS_PER_JOB);
  const job = emptyJob();
  const outputs = readOutputs(node);
  job.outputs = outputs.filter((output) => output !== undefined);
  job.inputs = readInputs(node, outputsOf);
  job.environment = readEnvironment(node);
  writeCommands(node, job);
  readCores(description, job);
  const setIfGiven = <Key extends keyof JobSpec>(key: Key, value: JobSpec[Key] | undefined) => {
    if (value !== undefined) job[key] = value;
  };
  setIfGiven('name', name);
  setIfGiven('retries', retriesOf(description.get('RetryCount')));
  setIfGiven('startRetries', retriesOf(description.get('ShallowRetryCount')));
  setIfGiven('requirements', description.get('Requirements')?.formula(scope, parameter));
  setIfGiven('rank', description.get('Rank')?.formula(scope, parameter));
  setIfGiven('fuzzyRank', description.get('FuzzyRank')?.flag());
  return { job, outputs };
}
