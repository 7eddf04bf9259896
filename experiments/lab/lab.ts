import { setMaxListeners } from 'node:events';
import { mkdtempSync, realpathSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { cancelled } from '../../protocol/errors.ts';
import { Fixtures } from './fixtures.ts';
import { Processes } from './processes.ts';

const INTERRUPTIONS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

export interface LabOptions {
  fixtures?: string;
  /** The profile of a real server, to use in place of our own and the emulator. */
  server?: string;
  seed: number;
  repeats: number;
}

/** What the measurements of one run share. Servers and links start on first use, and all end with the run. */
export class Lab {
  readonly options: LabOptions;
  readonly processes: Processes;
  readonly fixtures: Fixtures;
  readonly interrupted: AbortSignal;
  /** Remarks for the report, such as which peers were absent. */
  readonly notes = new Set<string>();
  private readonly root: string;
  private readonly shared = new Map<string, Promise<unknown>>();
  private readonly cleanups: (() => Promise<unknown>)[] = [];

  constructor(options: LabOptions, interrupted: AbortSignal) {
    const noProxy = ['127.0.0.1', process.env.no_proxy ?? process.env.NO_PROXY].filter(Boolean).join();
    this.options = options;
    this.interrupted = interrupted;
    this.processes = new Processes({ no_proxy: noProxy, NO_PROXY: noProxy });
    this.fixtures = new Fixtures(options.fixtures, this.processes, (activity) => this.progress(activity));
    this.root = realpathSync(mkdtempSync(join(tmpdir(), 'mig-experiment-')));
    interrupted.addEventListener('abort', () => this.processes.stopAll());
  }

  once<T>(key: string, make: () => Promise<T>): Promise<T> {
    if (!this.shared.has(key)) this.shared.set(key, make());
    return this.shared.get(key) as Promise<T>;
  }

  newFolder(): string {
    return mkdtempSync(`${this.root}/`);
  }

  /** For what is too large to keep until the end of the run. */
  async inNewFolder<T>(work: (folder: string) => Promise<T>): Promise<T> {
    const folder = this.newFolder();
    try {
      return await work(folder);
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  }

  atClose(cleanup: () => Promise<unknown>): void {
    this.cleanups.push(cleanup);
  }

  /** One line that changes on a terminal, and a line each elsewhere. */
  progress(activity: string): void {
    if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${activity.slice(0, process.stderr.columns - 1)}`);
    else if (activity) process.stderr.write(`${activity}\n`);
  }

  async close(): Promise<void> {
    await this.processes.stopAll();
    for (const cleanup of this.cleanups) await cleanup();
    await rm(this.root, { recursive: true, force: true });
    this.progress('');
  }
}

export async function withLab<T>(options: LabOptions, work: (lab: Lab) => Promise<T>): Promise<T> {
  const interruption = new AbortController();
  setMaxListeners(0, interruption.signal);
  const interrupt = (): void => interruption.abort(cancelled());
  const lab = new Lab(options, interruption.signal);
  for (const signal of INTERRUPTIONS) process.on(signal, interrupt);
  try {
    return await work(lab);
  } catch (error) {
    throw interruption.signal.reason ?? error;
  } finally {
    await lab.close();
    for (const signal of INTERRUPTIONS) process.off(signal, interrupt);
  }
}
