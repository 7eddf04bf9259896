/** What each keyword but EXECUTE does to the job. */

import { type Expression, parseExpression, referencesIn } from '../classads/syntax.ts';
import { numberOf } from '../classads/values.ts';
import type { JobSpec } from '../spec.ts';
import { readInput, readOutput, readVerifyFile } from './files.ts';
import { choice, malformed, quote, refused } from './findings.ts';
import { readRecipient } from './notify.ts';
import { readBytes, readCount, readSeconds } from './quantities.ts';
import { plainValue } from './values.ts';
import { readVariable } from './variables.ts';

export interface Rule {
  /** A `number` must have its one line, a `word` may have none, and a list has at most so many. */
  takes: 'number' | 'word' | { most: number };
  /** `text` is trimmed and has no comment, but still has its quotes and escapes. */
  apply(job: JobSpec, text: string, warn: (message: string) => void): unknown;
}

const number = (apply: Rule['apply']): Rule => ({ takes: 'number', apply });
const word = (apply: Rule['apply']): Rule => ({
  takes: 'word',
  apply: (job, text, warn) => apply(job, plainValue(text), warn),
});
const list = (most: number, apply: Rule['apply']): Rule => ({ takes: { most }, apply });

function need(name: 'memoryBytes' | 'diskBytes' | 'seconds', read: (text: string) => number): Rule {
  return number(({ needs }, text) => {
    const amount = read(text);
    if (amount > 0) needs[name] = amount;
    else delete needs[name];
  });
}

function setting<Name extends keyof JobSpec>(name: Name, read: (text: string) => JobSpec[Name]): Rule['apply'] {
  return (job, text) => {
    job[name] = read(text);
  };
}

/** By what `uname -m` prints. The 32-bit x86 names lead to the machines that run such programs today. */
const MACHINES = {
  x86_64: ['X86_64', 'X86-64', 'AMD64', 'X64', 'X86', 'I386', 'I486', 'I586', 'I686'],
  aarch64: ['AARCH64', 'ARM64'],
  ia64: ['IA64', 'ITANIUM'],
  sparc64: ['SPARC', 'SPARC64', 'SUN4U', 'SPARC-T1', 'SPARC-T2'],
  ppc64: ['PPC64', 'PS3', 'CELL'],
  ppc64le: ['PPC64LE'],
  riscv64: ['RISCV64'],
  s390x: ['S390X'],
};

function readArchitecture(text: string): string | undefined {
  const name = choice(text, [...Object.values(MACHINES).flat(), 'ANY']);
  return Object.entries(MACHINES).find(([, names]) => names.includes(name))?.[0];
}

/** A job has one node, so there is nothing to raise NODECOUNT to. */
const FILLED: Record<string, JobSpec['fill']> = {
  CPUCOUNT: ['cpus'],
  MEMORY: ['memoryBytes'],
  DISK: ['diskBytes'],
  CPUTIME: ['seconds'],
  NODECOUNT: [],
  ALL: ['cpus', 'memoryBytes', 'diskBytes', 'seconds'],
};

const [YES, NO] = [
  ['TRUE', '1', 'ON', 'YES'],
  ['FALSE', '0', 'OFF', 'NO'],
];

function readJobName(text: string): string {
  if (text.length > 255 || /[\p{Cc}/]/u.test(text))
    throw malformed('a name has at most 255 characters, and no / or tab');
  return text;
}

function readEnvironmentName(text: string): string {
  if (!/^[\w./+-]+$/.test(text))
    throw malformed(`${quote(text)} is not a name. Write one a line; mig env list shows them`);
  return text.toUpperCase();
}

function readGroup(text: string): string {
  return ['ANY', 'Generic'].find((name) => name.toUpperCase() === text.toUpperCase()) ?? text;
}

function readPrice(text: string): Expression {
  if (/^\d+,\d+$/.test(text)) throw malformed(`write ${quote(text)} with a decimal point, and without separators`);
  const formula = parseExpression(text);
  const unknown = referencesIn(formula).find((path) => path.join('.').toLowerCase() !== 'exec_delay');
  if (unknown) throw malformed(`${quote(unknown.join('.'))} is not known. A price may depend only on exec_delay`);
  return formula;
}

const isZero = (formula: Expression): boolean => formula.kind === 'literal' && numberOf(formula.value) === 0;

export const RULES = {
  INPUTFILES: list(50_000, (job, text, warn) => job.inputs.push(readInput(text, warn))),
  EXECUTABLES: list(50_000, (job, text, warn) => job.inputs.push({ ...readInput(text, warn), executable: true })),
  OUTPUTFILES: list(100_000, (job, text) => job.outputs.push(readOutput(text))),
  VERIFYFILES: list(3, (job, text) => job.verify.push(readVerifyFile(text))),
  MOUNT: list(1000, () => {
    throw refused(
      'nothing is mounted. List the folder in INPUTFILES, which fetches only what is read, and in OUTPUTFILES if the job changes it',
    );
  }),
  CPUTIME: need('seconds', readSeconds),
  MEMORY: need('memoryBytes', (text) => readBytes(text, 'MB')),
  DISK: need('diskBytes', (text) => readBytes(text, 'GB')),
  CPUCOUNT: number(({ needs }, text) => {
    needs.cpus = readCount(text) || 1;
  }),
  NODECOUNT: number((_, text) => {
    if (readCount(text) > 1) throw refused('a job runs on one node. Write 1, and ask for more cores with CPUCOUNT');
  }),
  MAXFILL: list(100, (job, text) => {
    const named = text.split(/[\s,]+/).flatMap((name) => FILLED[choice(name, Object.keys(FILLED))] ?? []);
    job.fill = [...new Set([...job.fill, ...named])];
  }),
  RETRIES: number(setting('retries', (text) => readCount(text, 100))),
  ARCHITECTURE: word(setting('architecture', readArchitecture)),
  PLATFORM: word(setting('platform', (text) => text.toUpperCase())),
  RUNTIMEENVIRONMENT: list(100, (job, text) => job.runtimeEnvironments.push(readEnvironmentName(plainValue(text)))),
  ENVIRONMENT: list(1000, (job, text) => job.environment.push(readVariable(text))),
  RESOURCE: list(1000, (job, text) => job.resources.push(plainValue(text))),
  VGRID: list(1000, (job, text) => job.groups.push(readGroup(plainValue(text)))),
  JOBTYPE: word((_, text) => {
    const type = choice(text, ['BATCH', 'BULK', 'INTERACTIVE', 'ARC']).toLowerCase();
    if (type === 'interactive' || type === 'arc')
      throw refused(`${type} jobs are not supported. Write batch, and follow the job with mig logs -f`);
  }),
  SANDBOX: word(setting('sandbox', (text) => YES.includes(choice(text, [...YES, ...NO])))),
  JOBNAME: word(setting('name', readJobName)),
  PROJECT: word(setting('project', (text) => text)),
  MAXPRICE: word((job, text) => {
    if (isZero(readPrice(text))) delete job.maxPrice;
    else job.maxPrice = text;
  }),
  NOTIFY: list(20, (job, text) => job.notify.push(readRecipient(plainValue(text)))),
} satisfies Record<string, Rule>;

export type Keyword = 'EXECUTE' | keyof typeof RULES;
export const KEYWORDS = ['EXECUTE', ...Object.keys(RULES)] as Keyword[];
