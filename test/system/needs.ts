import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';

/** Fails, naming the Debian package, unless each program or absolute path is there. */
export function need(packages: Record<string, string>): void {
  const isThere = (name: string) =>
    name.startsWith('/') ? existsSync(name) : spawnSync('sh', ['-c', 'command -v "$0"', name]).status === 0;
  const missing = Object.entries(packages).filter(([name]) => !isThere(name));
  if (missing.length > 0)
    throw new Error(`this test needs: apt-get install ${missing.map(([, name]) => name).join(' ')}`);
}

export function needRoot(): void {
  if (process.geteuid?.() !== 0) throw new Error('this test needs root');
}

/** Runs what follows as a user with no privileges. */
export const AS_NOBODY = ['setpriv', '--reuid=65534', '--regid=65534', '--clear-groups'];
