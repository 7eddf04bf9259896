/** What this machine allows, found out by trying. */
import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { release, tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { Machine } from '../protocol/jobs/pilot.ts';
import { glibcVersion, landlockVersion } from './libc.ts';
import { launcherPath, shimVariables } from './workspace/environment.ts';

/** The launcher, in a run that has no pager. */
async function launch(args: string[], parent: string): Promise<string> {
  const folder = mkdtempSync(join(parent, 'mig-trial-'));
  try {
    const env = { ...process.env, ...shimVariables(randomBytes(32).toString('hex'), [], folder) };
    return (await promisify(execFile)(launcherPath(), args, { env })).stdout;
  } finally {
    rmSync(folder, { recursive: true });
  }
}

export async function describeMachine(scratch = tmpdir()): Promise<Machine> {
  // Without the listener, this program's start would need the pager, and so fail.
  const trial = launch(['--command', '/bin/sh', '-c', 'MIG_SHIM=off exec /bin/sh -c :'], scratch);
  const listener = await trial.then(
    () => true,
    () => false,
  );
  return { linux: release(), glibc: glibcVersion(), landlock: landlockVersion(), listener };
}

/** One of BYPASS. */
export async function examineProgram(path: string): Promise<number> {
  return Number(await launch(['--examine', path], tmpdir()));
}
