/** Pilots as batch jobs, named by their labels. The nodes must see the factory's state folder. */
import { readFile, rm } from 'node:fs/promises';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { shellQuote } from '../../protocol/jobs/bootstrap.ts';
import { slurmEnvironment } from '../allocation.ts';
import type { SlurmEntry } from './config.ts';
import { type Launcher, LOG_TAIL_BYTES, runProgram, type Standing } from './launcher.ts';

/** Of squeue's reasons for waiting, those that do not pass as other jobs end. */
const LASTING_REASONS =
  /^(Partition|Invalid|BadConstraints|JobHeld|JobLaunchFailure|DependencyNever|ReqNodeNotAvail)|PerJob/;

const ENDED_STATES = /^(BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|TIMEOUT)$/;

export class Slurm implements Launcher {
  readonly tokenCode: string;
  private readonly entry: SlurmEntry;
  private readonly logs: string;
  private readonly user = `--user=${userInfo().username}`;

  /** Slurm keeps scripts and environments where its operators see them, so the token stays in a file. */
  constructor(entry: SlurmEntry, logs: string, tokenFile: string) {
    this.entry = entry;
    this.logs = logs;
    this.tokenCode = `read -r MIG_RESOURCE_TOKEN <${shellQuote(tokenFile)} || exit 1`;
  }

  async start(label: string, script: string): Promise<void> {
    const { partition, account, cores, memory, time, options } = this.entry;
    const log = join(this.logs, `${label}.log`).replaceAll('%', '%%');
    const stated = {
      partition,
      account,
      nodes: 1,
      ntasks: 1,
      'cpus-per-task': cores,
      mem: memory && `${Math.ceil(memory / 2 ** 20)}M`,
      time: Math.ceil(time / 60_000),
      'job-name': label,
      chdir: this.logs,
      output: log,
      error: log,
    };
    const own = Object.entries(stated).flatMap(([name, value]) => (value ? `--${name}=${value}` : []));
    await this.run('sbatch', [...options, ...own, '--no-requeue'], `#!/bin/sh\n${script}`);
  }

  async survey(labels: string[]): Promise<Map<string, Standing>> {
    const wanted = new Set(labels);
    const standings = new Map<string, Standing>();
    for (const line of (
      await this.run('squeue', ['--noheader', '--all', '--states=all', this.user, '--format=%j|%T|%r'])
    ).split('\n')) {
      const [label = '', state = '', reason = ''] = line.split('|');
      const isQueued = state === 'PENDING' || state === 'CONFIGURING';
      const obstacle = isQueued && LASTING_REASONS.test(reason) ? `Slurm holds its pilots back: ${reason}` : undefined;
      if (wanted.has(label) && !ENDED_STATES.test(state))
        standings.set(label, { state: isQueued ? 'queued' : 'running', obstacle });
    }
    return standings;
  }

  async stop(label: string, state: Standing['state']): Promise<void> {
    await this.run('scancel', [this.user, `--name=${label}`, ...(state === 'queued' ? ['--state=PENDING'] : [])]);
  }

  async collect(label: string): Promise<string> {
    const path = join(this.logs, `${label}.log`);
    const log = await readFile(path).catch(
      () => `it left no log. Was it cancelled, or do the nodes not see ${this.logs}?`,
    );
    await rm(path, { force: true });
    return typeof log === 'string' ? log : log.subarray(-LOG_TAIL_BYTES).toString();
  }

  private run(program: string, args: string[], input?: string): Promise<string> {
    return runProgram(program, args, input, slurmEnvironment());
  }
}
