import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { makePipe } from '../preload/libc.ts';
import { nativeFolder } from '../preload/workspace/environment.ts';
import { attempt } from '../preload/workspace/state-folder.ts';
import { MigError } from '../protocol/errors.ts';
import type { Assignment } from '../protocol/jobs/pilot.ts';
import { jobScript, SHELL, type Variables } from './job-script.ts';
import { signalJob } from './processes.ts';

/** The folder of one attempt. A confined job can write only in `work`, `temporary` and `codes`. */
export class AttemptFolder {
  readonly root: string;
  readonly work: string;
  readonly temporary: string;
  readonly script: string;
  readonly codes: string;

  constructor(root: string) {
    this.root = root;
    this.work = join(root, 'job');
    this.temporary = join(root, 'tmp');
    this.script = join(root, 'job.sh');
    this.codes = join(root, 'codes');
    for (const folder of [root, this.work, this.temporary]) mkdirSync(folder);
  }
}

export interface Launch {
  folder: AttemptFolder;
  job: Pick<Assignment, 'environment' | 'commands'>;
  variables: Variables;
  /** Absent where jobs are not confined. */
  rules?: string[];
}

/** A job's shell under the supervisor, native/supervisor.c. */
export class JobProcess {
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** One for each line that ran, once every process of the job is gone. It rejects if the shell could not be started. */
  readonly exitCodes: Promise<number[]>;
  /** When the last line that SIGTERM or SIGKILL ended did so, once `exitCodes` are known. */
  lastKilledAt?: number;
  /** By the kernel's count, once `exitCodes` are known. */
  used?: { cpuSeconds: number; largestProcessBytes: number };
  private readonly supervisor: ChildProcess;
  private readonly script: string;

  constructor({ folder, job, variables, rules }: Launch) {
    const { work, temporary, script, codes } = folder;
    this.script = script;
    writeFileSync(script, jobScript(job, codes, `${script}.stop`));
    writeFileSync(codes, '');
    const confinement = rules ? [...rules, 'w', work, 'w', temporary, 'w', codes, 'r', script] : [];
    const [stdout, stderr] = [makePipe(), makePipe()];
    this.stdout = new Socket({ fd: stdout[0], writable: false });
    this.stderr = new Socket({ fd: stderr[0], writable: false });
    try {
      this.supervisor = spawn(join(nativeFolder(), 'mig-job'), [...confinement, '--', SHELL, script], {
        cwd: work,
        env: variables,
        stdio: ['ignore', stdout[1], stderr[1], 'pipe'],
        detached: true,
      });
    } finally {
      closeSync(stdout[1]);
      closeSync(stderr[1]);
    }
    this.exitCodes = this.awaitEnd(codes, job.commands.length);
  }

  get pid(): number {
    return this.supervisor.pid ?? 0;
  }

  signal(signal: NodeJS.Signals): void {
    if (this.supervisor.exitCode === null && this.pid) signalJob(this.pid, this.script, signal);
  }

  /** Sends SIGTERM, and lets the shell start no further line. */
  warn(): void {
    attempt(() => writeFileSync(`${this.script}.stop`, ''));
    this.signal('SIGTERM');
  }

  kill(): void {
    this.supervisor.kill('SIGUSR1');
  }

  private async awaitEnd(codesFile: string, lines: number): Promise<number[]> {
    const report = this.supervisor.stdio?.[3];
    const [[status], said] = await Promise.all([once(this.supervisor, 'exit'), report ? text(report as Readable) : '']);
    const [, refusal, microseconds, kibibytes] = /^(.*?)(?:\n(\d+) (\d+))?$/s.exec(said) ?? [];
    if (microseconds)
      this.used = { cpuSeconds: Number(microseconds) / 1e6, largestProcessBytes: Number(kibibytes) * 1024 };
    if (refusal) throw new MigError('not-started', `the job's shell could not be started: ${refusal}`);
    const notes = readFileSync(codesFile, 'latin1');
    const killedAt = [143, 137].includes(status ?? 137) ? Date.now() : notes.match(/(?<=^@)\d+$/gm)?.at(-1);
    if (killedAt) this.lastKilledAt = Number(killedAt);
    const codes = (notes.match(/^\d{1,3}$/gm) ?? []).slice(0, lines).map(Number);
    // The shell's own status is that of the line on which it ended, also by `exit`, `exec` or a signal.
    return [...codes.slice(0, lines - 1), status ?? 137];
  }
}
