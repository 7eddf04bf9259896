import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { Lab } from '../../experiments/lab/lab.ts';
import { inProject } from '../jobs.ts';
import { scratchFolder } from '../server/harness.ts';

export function newLab(repeats = 1): Lab {
  const lab = new Lab({ fixtures: scratchFolder(), seed: 1, repeats }, new AbortController().signal);
  lab.progress = () => {};
  onTestFinished(() => lab.close());
  return lab;
}

/** A place to run `mig experiment`, with a cache and a TMPDIR of its own. */
export class Bench {
  readonly folder = scratchFolder();
  private readonly temporary = join(this.folder, 'tmp');

  start(...args: string[]) {
    mkdirSync(this.temporary, { recursive: true });
    const env = { ...process.env, XDG_CACHE_HOME: this.folder, TMPDIR: this.temporary };
    const child = spawn(process.execPath, [inProject('bin/mig.js'), ...args], { cwd: this.folder, env });
    onTestFinished(() => void child.kill());
    let stderr = '';
    child.stderr.on('data', (chunk) => (stderr += chunk));
    const ended = Promise.all([once(child, 'close'), text(child.stdout)]);
    return { child, stderr: () => stderr, ended: ended.then(([[status], stdout]) => ({ status, stdout, stderr })) };
  }

  mig(...args: string[]) {
    return this.start(...args).ended;
  }

  result(name: string): string {
    return readFileSync(join(this.folder, 'results', name), 'utf8');
  }

  /** Temporary files, mounts, and processes that came from here. */
  leftovers(): string[] {
    const mentionsUs = (path: string): boolean => {
      try {
        return readFileSync(path, 'latin1').includes(this.folder);
      } catch {
        return false;
      }
    };
    const processes = readdirSync('/proc').filter((name) => /^\d+$/.test(name));
    const signs = [...processes.map((id) => `/proc/${id}/environ`), '/proc/self/mounts'];
    return [...readdirSync(this.temporary), ...signs.filter(mentionsUs)];
  }
}
