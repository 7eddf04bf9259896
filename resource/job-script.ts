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
const SHELLS_OWN = ['_', 'SHLVL', 'PWD', 'OLDPWD'];

/** What every job starts with: a few of the pilot's variables, and those that the set-up script changes. */
export function siteVariables(setup?: string): Variables {
  const variables: Variables = { PATH: '/usr/local/bin:/usr/bin:/bin', LANG: 'C.UTF-8' };
  for (const name of INHERITED) if (process.env[name] !== undefined) variables[name] = process.env[name];
  if (!setup) return variables;
  let listing: string;
  try {
    listing = execFileSync(SHELL, ['-c', '. "$0" >&2 && env -0', setup], {
      encoding: 'utf8',
      stdio: ['ignore', 'pipe', 'inherit'],
    });
  } catch {
    throw new MigError('setup', `the set-up script ${setup} failed`);
  }
  for (const [, name = '', value = ''] of listing.matchAll(/([^=\0]+)=([^\0]*)\0/g)) {
    if (process.env[name] !== value && !SHELLS_OWN.includes(name)) variables[name] = value;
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
 * supervisor. After each line its exit code is noted, and then put back in `$?`.
 */
export function jobScript(
  { environment, commands }: Pick<Assignment, 'environment' | 'commands'>,
  codesFile: string,
  stopFile: string,
): string {
  return [
    `mig_note() { set -- "$?"; [ ! -e ${shellQuote(stopFile)} ] || exit "$1"; command echo "$1" >>${shellQuote(codesFile)}; return "$1"; }`,
    ...environment.map(({ name, value }) => `export ${name}=${quoteValue(value)}`),
    ...commands.map((line) => `eval ${shellQuote(` ${line}`)}; { mig_note && :; } 2>/dev/null`),
    '',
  ].join('\n');
}
