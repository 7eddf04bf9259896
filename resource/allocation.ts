/** The limits of the Slurm allocation that a pilot finds itself in. */
import { execFileSync } from 'node:child_process';

const MiB = 2 ** 20;
const SQUEUE_MS = 30_000;

export interface Allocation {
  slots?: number;
  memoryBytes?: number;
  /** From the start of this process. */
  lifetimeMs?: number;
}

/** squeue's `[days-][hours:]minutes:seconds`. Nothing for UNLIMITED, NOT_SET and INVALID. */
export function parseTimeLeft(text: string): number | undefined {
  const [, days = 0, hours = 0, minutes, seconds] = /^(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)$/.exec(text.trim()) ?? [];
  return seconds
    ? 1000 * (Number(seconds) + 60 * (Number(minutes) + 60 * (Number(hours) + 24 * Number(days))))
    : undefined;
}

/** These variables stand for options, and would change which jobs the commands make and see. */
export function slurmEnvironment(): NodeJS.ProcessEnv {
  return Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^(SQUEUE_|SCANCEL_|SBATCH_(CLUSTERS|WAIT|ARRAY_INX)$)/.test(name)),
  );
}

function timeLeft(job: string): number | undefined {
  // Slurm says it itself from version 23.02.
  const end = Number(process.env.SLURM_JOB_END_TIME);
  if (end) return 1000 * end - Date.now();
  try {
    const options = { env: slurmEnvironment(), encoding: 'utf8', timeout: SQUEUE_MS } as const;
    return parseTimeLeft(execFileSync('squeue', ['--noheader', '--all', `--jobs=${job}`, '--format=%L'], options));
  } catch {
    return undefined;
  }
}

export function readAllocation(): Allocation | undefined {
  const { SLURM_JOB_ID: job, SLURMD_NODENAME: node } = process.env;
  if (!job || !node) return undefined;
  const stated = (name: string): number | undefined => Number(process.env[`SLURM_${name}`]) || undefined;
  const slots = stated('CPUS_PER_TASK') ?? stated('CPUS_ON_NODE');
  const mebibytes = stated('MEM_PER_NODE') ?? (stated('MEM_PER_CPU') ?? 0) * (slots ?? 0);
  const left = timeLeft(job);
  return { slots, memoryBytes: mebibytes * MiB || undefined, lifetimeMs: left && left + performance.now() };
}
