/** Runs the job commands as a user would, against `mig serve` and its local pilot. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished } from 'vitest';
import type { JobSpecInput } from '../../protocol/jobs/spec.ts';
import { Desk, inProject } from '../jobs.ts';
import { type Site, scratchFolder, spawnServer } from '../server/harness.ts';

/** Every command is a process, and the machine may be busy. */
export const LONG = { timeout: 120_000 };

export function userAt({ data, client }: Site, name = 'admin') {
  const { folder, env } = new Desk({ MIG_PROFILE: data.profile(name) });
  const spawnHere = (program: string, args: string[]) => {
    const child = spawn(program, args, { cwd: folder, env });
    onTestFinished(() => void child.kill('SIGKILL'));
    let stdout = '';
    child.stdout.setEncoding('latin1').on('data', (chunk) => (stdout += chunk));
    const ended = Promise.all([once(child, 'close'), text(child.stderr)]).then(([[status], stderr]) => {
      const bytes = Buffer.from(stdout, 'latin1');
      return { status, bytes, stdout: bytes.toString(), stderr };
    });
    const printed = (wanted: string) => expect.poll(() => stdout, { timeout: 60_000 }).toContain(wanted);
    return { child, ended, printed };
  };
  const command = [process.execPath, inProject('bin/mig.js')] as const;
  const start = (...args: string[]) => spawnHere(command[0], [command[1], ...args]);
  const mig = (...args: string[]) => start(...args).ended;
  return {
    folder,
    start,
    mig,
    onTerminal: (...args: string[]) =>
      spawnHere('python3', ['-c', 'import pty, sys; pty.spawn(sys.argv[1:])', ...command, ...args]),
    /** The output of a command that must succeed. */
    async output(...args: string[]): Promise<string> {
      const { status, stdout, stderr } = await mig(...args);
      expect(status, stderr).toBe(0);
      return stdout.trimEnd();
    },
    /** Queues jobs for the admin without starting a process. */
    async queue(jobs: JobSpecInput[]): Promise<string[]> {
      const reply = await client.send(
        'POST',
        '/api/jobs',
        { 'content-type': 'application/json' },
        JSON.stringify({ jobs }),
      );
      return JSON.parse(reply.text).jobs.map(({ id }: { id: string }) => id);
    },
  };
}

export async function userWithPilot() {
  const server = await spawnServer(join(scratchFolder(), 'data'), ['--local-slots', '2']);
  // This lets the pilot clear up before the folders go.
  onTestFinished(async () => {
    server.child.kill('SIGTERM');
    await server.ended;
  });
  return { ...server, ...userAt(server) };
}
