/** Runs real commands through `mig run`. */
import { execFileSync, spawn } from 'node:child_process';
import { createCipheriv, createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { scratchFolder, serve, writeFiles } from './server/harness.ts';

export const inProject = (path: string) => fileURLToPath(new URL(`../${path}`, import.meta.url));

/** The same bytes for the same seed, and no two blocks alike. */
export function noise(length: number, seed = 0): Buffer {
  const key = createHash('md5').update(String(seed)).digest();
  return createCipheriv('aes-128-ctr', key, Buffer.alloc(16)).update(Buffer.alloc(length));
}

export const md5 = (bytes: Buffer | string) => createHash('md5').update(bytes).digest('hex');

/** Builds test/programs/NAME.c, and gives the path of the result. */
export function compile(name: string, flags: string[] = [], compiler = 'cc'): string {
  const output = join(scratchFolder(), name);
  execFileSync(compiler, [
    '-O2',
    '-Wall',
    '-Werror',
    '-pthread',
    inProject(`test/programs/${name}.c`),
    '-o',
    output,
    ...flags,
  ]);
  return output;
}

/** A place to run jobs: an empty folder, with a TMPDIR of its own so that anything left behind shows. */
export class Desk {
  readonly root = scratchFolder();
  folder = join(this.root, 'work');
  readonly temporary = join(this.root, 'tmp');
  env: NodeJS.ProcessEnv;
  private runs = 0;

  constructor(env: NodeJS.ProcessEnv = {}) {
    mkdirSync(this.folder);
    mkdirSync(this.temporary);
    const inherited = Object.entries(process.env).filter(([name]) => !/_proxy$/i.test(name));
    this.env = {
      ...Object.fromEntries(inherited),
      MIG_PROFILE: this.root,
      TMPDIR: this.temporary,
      LC_ALL: 'C.UTF-8',
      ...env,
    };
  }

  /** Puts the folder on tmpfs, and so on another file system than TMPDIR. */
  moveToMemory(): void {
    const folder = mkdtempSync('/dev/shm/mig-test-');
    onTestFinished(() => rmSync(folder, { recursive: true }));
    this.folder = folder;
  }

  /** A string is a command for sh. */
  start(options: string[], command: string | string[]) {
    const statsFile = join(this.root, `stats-${this.runs++}.json`);
    const words = typeof command === 'string' ? ['sh', '-ec', command] : command;
    const child = spawn(
      process.execPath,
      [inProject('bin/mig.js'), 'run', '--stats', statsFile, ...options, '--', ...words],
      {
        cwd: this.folder,
        env: this.env,
      },
    );
    onTestFinished(() => void child.kill('SIGKILL'));
    let stdout = '';
    child.stdout.setEncoding('utf8').on('data', (chunk) => (stdout += chunk));
    const ended = Promise.all([once(child, 'close'), text(child.stderr)]).then(([[code, signal], stderr]) => {
      const stats = existsSync(statsFile) ? readFileSync(statsFile, 'utf8') : '';
      return { status: (code ?? signal) as number | string, stdout, stderr, stats: JSON.parse(stats || '{}') };
    });
    /** Waits until the job has printed something. A job can then wait for us with `read`. */
    const printed = async (wanted: string) => {
      while (!stdout.includes(wanted)) {
        const result = await Promise.race([once(child.stdout, 'data'), ended]);
        if ('status' in result && !stdout.includes(wanted)) throw new Error(`the job ended early: ${result.stderr}`);
      }
    };
    return { child, ended, printed };
  }

  run(options: string[], command: string | string[]) {
    const { child, ended } = this.start(options, command);
    child.stdin.end();
    return ended;
  }

  /** Everything in the folder and in TMPDIR. */
  leftovers(): string[] {
    return [this.folder, this.temporary]
      .flatMap((folder) => readdirSync(folder, { recursive: true }) as string[])
      .sort();
  }
}

/** A server whose admin has these files, and a desk with the admin's profile. */
export async function deskWith(files: Record<string, string | Buffer>, options = {}) {
  const site = await serve(options);
  writeFiles(site.home, files);
  return { ...site, desk: new Desk({ MIG_PROFILE: site.data.profile('admin') }) };
}

/** Up to 512 KiB of a file are fetched as the job starts. The rest of this one still needs the server. */
export const BEYOND_EARLY_BYTES = 'old'.repeat(200_000);
