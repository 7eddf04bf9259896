import { lstat, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Needs } from '../protocol/jobs/spec.ts';
import { formatDuration, formatSize } from '../protocol/units.ts';
import type { AttemptFolder, JobProcess } from './job-process.ts';
import { descendants, exactMemory, roughMemory, unlinkedBytes } from './processes.ts';
import type { Settings } from './settings.ts';

/** Between the warning, SIGTERM, and the end. */
export const GRACE_MS = 5000;
const CHECK_EVERY_MS = 200;
/** Checks take at most this share of our time, however many files or processes a job has. */
const DUTY = 0.05;

/** What a job states, or else its share of what the resource states. */
export function limitsFor(needs: Needs, { slots, memoryBytes, diskBytes, maxTimeMs }: Settings): Needs {
  const share = (total?: number): number | undefined => total && Math.floor((total * needs.cpus) / slots);
  return {
    cpus: needs.cpus,
    memoryBytes: needs.memoryBytes ?? share(memoryBytes),
    diskBytes: needs.diskBytes ?? share(diskBytes),
    seconds: needs.seconds ?? (maxTimeMs && Math.ceil(maxTimeMs / 1000)),
  };
}

async function diskUse(path: string): Promise<number> {
  const stats = await lstat(path).catch(() => undefined);
  let bytes = (stats?.blocks ?? 0) * 512;
  for (const name of stats?.isDirectory() ? await readdir(path).catch(() => []) : [])
    bytes += await diskUse(join(path, name));
  return bytes;
}

/** Watches a running job, and stops it at a limit. */
export class Warden {
  /** Which limit the job has passed, as a reason. */
  breach?: string;
  peakMemoryBytes?: number;
  private readonly job: JobProcess;
  private readonly folder: AttemptFolder;
  private readonly limits: Needs;
  private readonly writtenToInputs: () => number;
  private readonly ended = new AbortController();

  constructor(job: JobProcess, folder: AttemptFolder, limits: Needs, writtenToInputs: () => number) {
    this.job = job;
    this.folder = folder;
    this.limits = limits;
    this.writtenToInputs = writtenToInputs;
    this.watch().catch(() => {}); // it ends by being aborted
  }

  /** A short job can pass its disk limit between two checks. */
  async finish(): Promise<void> {
    this.ended.abort(null);
    await this.checkDisk();
  }

  private async watch(): Promise<void> {
    const { signal } = this.ended;
    const { seconds } = this.limits;
    const deadline = performance.now() + (seconds ?? Number.POSITIVE_INFINITY) * 1000;
    for (let pause = CHECK_EVERY_MS; !this.breach; ) {
      await sleep(Math.max(1, Math.min(pause, deadline - performance.now())), undefined, { signal });
      const began = performance.now();
      if (began >= deadline) {
        this.breach = `it passed its time limit of ${formatDuration((seconds ?? 0) * 1000)}`;
        this.job.warn();
        await sleep(GRACE_MS, undefined, { signal });
      }
      this.checkMemory();
      await this.checkDisk();
      pause = Math.max(CHECK_EVERY_MS, (performance.now() - began) / DUTY);
    }
    this.job.kill();
  }

  private checkMemory(): void {
    const pids = descendants(this.job.pid);
    const { own, shared } = roughMemory(pids);
    const limit = this.limits.memoryBytes ?? Number.POSITIVE_INFINITY;
    const used = own + shared > limit ? exactMemory(pids) : own;
    this.peakMemoryBytes = Math.max(this.peakMemoryBytes ?? 0, used);
    if (used > limit) this.breach ??= `it used ${formatSize(used)} of memory, and its limit is ${formatSize(limit)}`;
  }

  private async checkDisk(): Promise<void> {
    const limit = this.limits.diskBytes;
    if (limit === undefined) return;
    const { root, work, temporary } = this.folder;
    // In this order, a file that is unlinked or an input that becomes a real file meanwhile is not counted twice.
    const unlinked = this.ended.signal.aborted
      ? 0
      : await unlinkedBytes(descendants(this.job.pid), (await lstat(root)).dev);
    const used = unlinked + (await diskUse(work)) + (await diskUse(temporary)) + this.writtenToInputs();
    if (used > limit) this.breach ??= `it used ${formatSize(used)} of disk, and its limit is ${formatSize(limit)}`;
  }
}
