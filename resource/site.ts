import { execFile } from 'node:child_process';
import {
  closeSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  readdirSync,
  realpathSync,
  renameSync,
  statfsSync,
} from 'node:fs';
import { rm } from 'node:fs/promises';
import { hostname, loadavg, machine, totalmem } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { landlockVersion, makeSocketInode, tryLock } from '../preload/libc.ts';
import { describeMachine } from '../preload/machine.ts';
import { shimVariables } from '../preload/workspace/environment.ts';
import { attempt } from '../preload/workspace/state-folder.ts';
import { messageOf } from '../protocol/errors.ts';
import type { Pools } from '../protocol/http/origin.ts';
import type { Machine, Offer } from '../protocol/jobs/pilot.ts';
import { formatSize } from '../protocol/units.ts';
import { sharedRules } from './confinement.ts';
import { AttemptFolder, JobProcess } from './job-process.ts';
import { siteVariables, type Variables } from './job-script.ts';
import type { Settings } from './settings.ts';

export const UNFIT = 'cannot run jobs in';
const FOLDER_PREFIX = 'mig-pilot.';
const LEAST_FREE_BYTES = 64 * 1024 * 1024;
/** The first version of Landlock forbids every move between folders, which jobs need. */
const LEAST_LANDLOCK = 2;

/** The node that a pilot runs on: what it offers, whether it is fit for jobs, and the pilot's folder there. */
export class Site {
  readonly settings: Settings;
  readonly variables: Variables;
  /** Connections, kept from one job to the next. */
  readonly pools: Pools = new Map();
  readonly confined: boolean;
  rules?: string[];
  /** When the pilot stopped taking jobs, by the clock that jobs see. */
  drainedAt?: number;
  /** Why the node is unfit, by the latest check. */
  problem?: string;
  private machine?: Machine;
  private folder?: string;
  private foldersMade = 0;
  private freeBytes = 0;

  constructor(settings: Settings) {
    this.settings = settings;
    this.variables = siteVariables(settings.setup);
    this.confined = settings.confine && landlockVersion() >= LEAST_LANDLOCK;
  }

  get draining(): boolean {
    return this.drainedAt !== undefined;
  }

  /** Replaces the paths of --hide, for jobs that start from now on. */
  hide(paths: string[]): void {
    this.settings.hide = paths;
    this.renewRules();
  }

  /** Runs a small job, just as a real one would be run. */
  async check(): Promise<void> {
    let trial: string | undefined;
    try {
      if (!this.folder || !attempt(() => lstatSync(this.folder as string))) await this.settleIn();
      const { bavail, bsize } = statfsSync(this.settings.scratch);
      this.freeBytes = bavail * bsize;
      if (this.freeBytes < LEAST_FREE_BYTES) throw new Error(`only ${formatSize(this.freeBytes)} are free`);
      this.renewRules();

      trial = this.newFolderPath();
      const folder = new AttemptFolder(trial);
      makeSocketInode(join(trial, 'stand-in'), 0o600);
      const variables = { ...this.variables, ...shimVariables('', [], trial) };
      const job = new JobProcess({
        folder,
        job: { environment: [], commands: ['echo >file'] },
        variables,
        rules: this.rules,
      });
      const [codes, complaint] = await Promise.all([job.exitCodes, text(job.stderr), text(job.stdout)]);
      if (codes[0] !== 0 || complaint.includes('mig-shim')) throw new Error(`a trial job failed: ${complaint.trim()}`);
      this.machine ??= await describeMachine(trial);
      this.problem = undefined;
    } catch (error) {
      this.problem = `${UNFIT} ${this.settings.scratch}: ${messageOf(error)}`;
    }
    if (trial) await this.remove(trial);
  }

  /** `busyCpus` are our own jobs'. `secondsLeft` is what a job has, if the pilot's own time runs out. */
  offer(busyCpus: number, secondsLeft?: number): Offer {
    const { slots, memoryBytes, diskBytes, maxTimeMs, maxLoad, environments, platform, mixUsers } = this.settings;
    const times = [secondsLeft, maxTimeMs && maxTimeMs / 1000].filter((seconds) => seconds !== undefined);
    const isLoaded = maxLoad !== undefined && (loadavg()[0] ?? 0) - busyCpus >= maxLoad;
    return {
      node: hostname(),
      architecture: machine(),
      platform,
      capacity: {
        cpus: slots,
        memoryBytes: memoryBytes ?? Math.min(totalmem(), process.constrainedMemory() || totalmem()),
        diskBytes: diskBytes ?? Math.max(1, this.freeBytes),
        seconds: times.length > 0 ? Math.max(1, Math.floor(Math.min(...times))) : undefined,
      },
      // A job that states no time is held to --max-time, so it fits as long as that does.
      deadline: secondsLeft !== undefined && !(maxTimeMs && maxTimeMs / 1000 <= secondsLeft),
      takesUntimed: performance.now() < (this.settings.untimedUntilMs ?? 0),
      label: this.settings.label,
      environments,
      mixUsers,
      confined: this.confined,
      machine: this.machine,
      attributes: this.settings.attributes,
      closed: this.draining ? 'draining' : (this.problem ?? (isLoaded ? `the load is above ${maxLoad}` : undefined)),
    };
  }

  newFolderPath(): string {
    if (!this.folder) throw new Error(this.problem);
    return join(this.folder, `${++this.foldersMade}`);
  }

  /** A job may leave folders that cannot be written, or are nested deeper than a path can say. */
  async remove(path: string): Promise<void> {
    await rm(path, { recursive: true, force: true })
      .catch(() => promisify(execFile)('/bin/sh', ['-c', 'chmod -R u+rwx "$0"; rm -rf "$0"', path]))
      .catch((error) => {
        this.problem = `cannot clear ${path}: ${messageOf(error)}`;
      });
  }

  async leave(): Promise<void> {
    if (this.folder) await this.remove(this.folder);
  }

  private renewRules(): void {
    this.rules = this.confined ? sharedRules(this.settings, this.variables.PATH ?? '') : undefined;
  }

  /** Each pilot's folder is locked while it lives. Those of dead pilots are cleared. */
  private async settleIn(): Promise<void> {
    mkdirSync(this.settings.scratch, { recursive: true });
    const scratch = realpathSync(this.settings.scratch);
    for (const name of readdirSync(scratch).filter((entry) => entry.startsWith(FOLDER_PREFIX))) {
      const stats = attempt(() => lstatSync(join(scratch, name)));
      const isOurs = stats?.isDirectory() && stats.uid === process.geteuid?.();
      const lock = isOurs ? attempt(() => openSync(join(scratch, name, 'lock'), 'r+')) : undefined;
      if (lock === undefined) continue;
      if (tryLock(lock) === 'taken') await this.remove(join(scratch, name));
      closeSync(lock);
    }
    const folder = mkdtempSync(join(scratch, FOLDER_PREFIX));
    tryLock(openSync(join(folder, 'new'), 'w'));
    renameSync(join(folder, 'new'), join(folder, 'lock'));
    this.folder = folder;
  }
}
