import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { basename, delimiter, join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { cancelled, MigError } from '../../protocol/errors.ts';

const GRACE_MS = 5000;
const KEPT_ERROR_CHARACTERS = 2000;
/** An ordinary user's PATH leaves these out, and nginx and ip are there. */
const SYSTEM_FOLDERS = ['/usr/sbin', '/sbin'];

/** Seconds on the clock that the workload program also reads. */
export const now = (): number => Number(process.hrtime.bigint()) / 1e9;

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const began = now();
  await work();
  return now() - began;
}

export function findProgram(name: string): string | undefined {
  const folders = [...(process.env.PATH ?? '').split(delimiter), ...SYSTEM_FOLDERS];
  return folders.map((folder) => join(folder, name)).find((path) => existsSync(path));
}

/** Something optional is not on this machine. The rest of a run goes on without it. */
export class Absent extends MigError {
  constructor(message: string) {
    super('absent', message);
  }
}

export function need(name: string): string {
  const path = findProgram(name);
  if (!path) throw new Absent(`${name} is not installed`);
  return path;
}

export interface StartOptions {
  cwd?: string;
  env?: NodeJS.ProcessEnv;
}

export class Process {
  readonly child: ChildProcessWithoutNullStreams;
  /** Never rejects. */
  readonly ended: Promise<void>;
  private readonly name: string;
  private hasEnded = false;
  private errors = '';
  private lines?: AsyncIterator<string>;

  constructor([program = '', ...args]: string[], { cwd, env }: StartOptions) {
    this.name = [program, ...args.slice(0, 2)].map((word) => basename(word)).join(' ');
    this.child = spawn(program, args, { cwd, env: { ...process.env, ...env } });
    this.child.stdin.on('error', () => {});
    this.child.stderr.setEncoding('utf8').on('data', (chunk: string) => this.noteError(chunk));
    this.child.on('error', (error) => this.noteError(error.message));
    this.ended = new Promise<void>((resolve) => this.child.once('close', resolve)).then(() => {
      this.hasEnded = true;
    });
  }

  async nextLine(): Promise<string> {
    this.lines ??= createInterface(this.child.stdout)[Symbol.asyncIterator]();
    const { done, value } = await this.lines.next();
    if (!done) return value;
    await this.ended;
    throw this.failure();
  }

  /** All that it prints, once it has succeeded. */
  async output(): Promise<string> {
    this.child.stdin.end();
    const [printed] = await Promise.all([text(this.child.stdout), this.ended]);
    if (this.child.exitCode !== 0) throw this.failure();
    return printed;
  }

  /** For a server that does not say when it is ready. */
  async until(isReady: () => boolean | Promise<boolean>): Promise<void> {
    for (const deadline = now() + 30; !(await isReady()); await sleep(20))
      if (this.hasEnded || now() > deadline) throw this.failure();
  }

  async stop(): Promise<void> {
    this.child.stdout.resume();
    this.child.kill();
    // At the first signal a pilot only drains. At the second it stops its jobs.
    const reminder = setTimeout(() => this.child.kill(), GRACE_MS / 5);
    const impatience = setTimeout(() => {
      this.child.kill('SIGKILL');
      // Its own children may hold the pipes open.
      for (const stream of this.child.stdio) stream?.destroy();
    }, GRACE_MS);
    await this.ended;
    clearTimeout(reminder);
    clearTimeout(impatience);
  }

  private noteError(message: string): void {
    this.errors = (this.errors + message).slice(-KEPT_ERROR_CHARACTERS);
  }

  private failure(): MigError {
    const ending = this.child.signalCode ?? this.child.exitCode ?? 'no answer';
    return new MigError('command-failed', `${this.name} failed (${ending}): ${this.errors.trim()}`);
  }
}

/** Every process of a run, so that none outlives it. */
export class Processes {
  private readonly running = new Set<Process>();
  private readonly env: NodeJS.ProcessEnv;
  private stopping?: Promise<void>;

  constructor(env: NodeJS.ProcessEnv) {
    this.env = env;
  }

  start(words: string[], { cwd, env }: StartOptions = {}): Process {
    if (this.stopping) throw cancelled();
    const started = new Process(words, { cwd, env: { ...this.env, ...env } });
    this.running.add(started);
    void started.ended.then(() => this.running.delete(started));
    return started;
  }

  run(words: string[], options?: StartOptions): Promise<string> {
    return this.start(words, options).output();
  }

  /** The newest first, so that clients go before their servers. */
  stopAll(): Promise<void> {
    this.stopping ??= (async () => {
      for (const started of [...this.running].reverse()) await started.stop();
    })();
    return this.stopping;
  }
}
