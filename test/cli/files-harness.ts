/** Runs the file commands as a user would, in an empty folder, against a real server. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { deskWith, inProject, md5 } from '../jobs.ts';

export const MIG = [process.execPath, inProject('bin/mig.js')] as const;

export const jsonLines = (lines: string) => (lines.match(/.+/g) ?? []).map((line) => JSON.parse(line));

/** Each file's digest and each folder, by path. */
export function snapshot(folder: string): Record<string, string> {
  const describe = (path: string) => (statSync(path).isDirectory() ? 'folder' : md5(readFileSync(path)));
  const paths = readdirSync(folder, { recursive: true }) as string[];
  return Object.fromEntries(paths.map((path) => [path, describe(join(folder, path))]));
}

export async function userWith(files: Record<string, string | Buffer> = {}) {
  const site = await deskWith(files);
  const { folder, env } = site.desk;
  const start = (program: string, ...args: string[]) => {
    const child = spawn(program, args, { cwd: folder, env });
    onTestFinished(() => void child.kill('SIGKILL'));
    child.stdin.end();
    const ended = Promise.all([once(child, 'close'), buffer(child.stdout), text(child.stderr)]).then(
      ([[code, signal], bytes, stderr]) => ({ status: code ?? signal, bytes, stdout: bytes.toString(), stderr }),
    );
    return { child, ended };
  };
  return {
    ...site,
    folder,
    start: (...args: string[]) => start(...MIG, ...args),
    mig: (...args: string[]) => start(...MIG, ...args).ended,
    sh: (script: string) => start('sh', '-c', `N=$0 M=$1; mig() { "$N" "$M" "$@"; }; ${script}`, ...MIG).ended,
    onTerminal: (...args: string[]) =>
      start('python3', '-c', 'import pty, sys; pty.spawn(sys.argv[1:])', ...MIG, ...args).ended,
  };
}

export type User = Awaited<ReturnType<typeof userWith>>;

/** Puts a relay before the user's server, which holds all traffic once `bytes` have passed, until it is released. */
export async function holdAfter({ data }: User, bytes: number) {
  const profile = join(data.profile('admin'), 'profile.json');
  const url = new URL(JSON.parse(readFileSync(profile, 'utf8')).url);
  const serverPort = Number(url.port);
  const sockets: Socket[] = [];
  let left = bytes;
  let onHeld = () => {};
  const held = new Promise<void>((resolve) => (onHeld = resolve));
  const forward = (from: Socket, to: Socket) => {
    sockets.push(from);
    from.on('error', () => {}).on('close', () => to.destroy());
    from.on('data', (chunk) => {
      to.write(chunk);
      left -= chunk.length;
      if (left > 0) return;
      from.pause();
      onHeld();
    });
  };
  const relay = createServer((near) => {
    const far = connect(serverPort, '127.0.0.1');
    forward(near, far);
    forward(far, near);
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    relay.close();
    for (const socket of sockets) socket.destroy();
  });
  url.port = String((relay.address() as AddressInfo).port);
  writeFileSync(profile, JSON.stringify({ url: url.origin }));
  const release = () => {
    left = Number.POSITIVE_INFINITY;
    for (const socket of sockets) socket.resume();
  };
  return { held, release };
}
