/** The shell script of a job, and the variables that it starts with. */
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { hostname } from 'node:os';
import { MigError } from '../protocol/errors.ts';
import { shellQuote } from '../protocol/jobs/bootstrap.ts';
import type { Assignment } from '../protocol/jobs/pilot.ts';
import type { Needs } from '../protocol/jobs/spec.ts';

export type Variables = Record<string, string>;

export const SHELL = existsSync('/bin/bash') ? '/bin/bash' : '/bin/sh';
/** All else in the pilot's environment stays out of jobs. */
const INHERITED = ['PATH', 'TZ', 'CUDA_VISIBLE_DEVICES', 'ROCR_VISIBLE_DEVICES', 'MIG_LISTENER'];
/** What the set-up script gets besides: the account, the batch job, and how to run `module` and conda, but not what they have loaded. */
const FOR_SETUP = [
  /^(HOME|USER|LOGNAME|SHELL|TMPDIR|(SLURM|PBS)_\w+)$/,
  /^(MODULEPATH(_ROOT)?|MODULESHOME|MODULERCFILE|MODULES_CMD|LMOD_(?!FAMILY_)\w+|BASH_FUNC_(module|ml|_module_raw)(%%|\(\)))$/,
  /^(CONDA_EXE|CONDA_PYTHON_EXE|CONDA_ENVS_PATH|CONDARC|MAMBA_EXE|MAMBA_ROOT_PREFIX)$/,
];
const SHELLS_OWN = ['_', 'SHLVL', 'PWD', 'OLDPWD'];

/** What every job starts with: a few of the pilot's variables, and those that the set-up script sets. */
export function siteVariables(setup?: string): Variables {
  const variables: Variables = { PATH: '/usr/local/bin:/usr/bin:/bin', LANG: 'C.UTF-8' };
  for (const name of INHERITED) if (process.env[name] !== undefined) variables[name] = process.env[name];
  if (!setup) return variables;
  // In the pilot's whole environment, a variable that the script sets to the value that it has already would go unseen.
  const helpers = Object.entries(process.env).filter(([name]) => FOR_SETUP.some((pattern) => pattern.test(name)));
  const env = { ...Object.fromEntries(helpers), ...variables };
  let listing: string;
  try {
    listing = execFileSync(SHELL, ['-c', '. "$0" >&2 && env -0', setup], {
      env,
      encoding: 'utf8',
      stdio: ['ignore', 'pipe', 'inherit'],
    });
  } catch {
    throw new MigError('setup', `the set-up script ${setup} failed`);
  }
  for (const [, name = '', value = ''] of listing.matchAll(/([^=\0]+)=([^\0]*)\0/g)) {
    if (env[name] !== value && !SHELLS_OWN.includes(name)) variables[name] = value;
  }
  return variables;
}

/** `limits` are those in force. A limit that is not stated shows as 0. */
export function jobVariables(
  { job, attempt }: Assignment,
  limits: Needs,
  folder: string,
  temporary: string,
): Variables {
  return {
    HOME: folder,
    TMPDIR: temporary,
    MIG_JOBID: job,
    MIG_JOBDIR: folder,
    MIG_JOBCPUTIME: `${limits.seconds ?? 0}`,
    MIG_JOBCPUCOUNT: `${limits.cpus}`,
    MIG_JOBNODECOUNT: '1',
    MIG_JOBNODES: '1',
    MIG_JOBMEMORY: `${Math.ceil((limits.memoryBytes ?? 0) / 2 ** 20)}`,
    MIG_JOBDISK: `${Math.ceil((limits.diskBytes ?? 0) / 2 ** 30)}`,
    MIG_LOCALJOBNAME: attempt,
    MIG_EXEUNIT: hostname(),
    MIG_EXENODE: hostname(),
  };
}

/** Only `$NAME` and `${NAME}` are left for the shell to read. */
function quoteValue(value: string): string {
  const parts = value.split(/\$([A-Za-z_]\w*|\{[A-Za-z_]\w*\})/);
  return parts.map((part, index) => (index % 2 ? `"$${part}"` : shellQuote(part))).join('');
}

/**
 * The job's own variables are set in here, where it is already confined: one such as LD_PRELOAD must not reach the
 * supervisor. After each line its exit code is noted, and then put back in `$?`. A line that SIGTERM or SIGKILL ended
 * also notes the time.
 */
export function jobScript(
  { environment, commands }: Pick<Assignment, 'environment' | 'commands'>,
  codesFile: string,
  stopFile: string,
): string {
  const noteTime = `case $1 in 137|143) command -p date +@%s%3N >>${shellQuote(codesFile)};; esac`;
  return [
    `mig_note() { set -- "$?"; [ ! -e ${shellQuote(stopFile)} ] || exit "$1"; command echo "$1" >>${shellQuote(codesFile)}; ${noteTime}; return "$1"; }`,
    ...environment.map(({ name, value, literal }) => `export ${name}=${(literal ? shellQuote : quoteValue)(value)}`),
    ...commands.map((line) => `eval ${shellQuote(` ${line}`)}; { mig_note && :; } 2>/dev/null`),
    '',
  ].join('\n');
}
