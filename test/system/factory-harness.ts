/** A server, and a factory that runs as an ordinary user from a copy of the product that it can read. */
import { execFileSync, spawn } from 'node:child_process';
import { chmodSync, cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { gridWith, watchPilot } from '../grid.ts';
import { inProject, noise } from '../jobs.ts';
import { MiB, mig, scratchFolder } from '../server/harness.ts';
import { AS_NOBODY } from './needs.ts';

export const SLOWLY = { timeout: 180_000, interval: 250 };
export const BIG = noise(64 * MiB);

export function openFolder(): string {
  const folder = scratchFolder();
  chmodSync(folder, 0o755);
  return folder;
}

/** A daemon of the test's own, in the foreground. */
export function startDaemon([program, ...args]: string[], env = {}) {
  const child = spawn(program, args, { env: { ...process.env, ...env }, stdio: ['ignore', 'ignore', 'pipe'] });
  const daemon = { child, log: '' };
  child.stderr.on('data', (chunk) => (daemon.log += chunk));
  onTestFinished(async () => {
    if (child.kill()) await new Promise((exited) => child.once('exit', exited));
  });
  return daemon;
}

export function commandLines(): string {
  const read = (pid: string) => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, 'latin1');
    } catch {
      return '';
    }
  };
  return readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .map(read)
    .join('\n');
}

export async function factorySite(extraEnv = {}) {
  const grid = await gridWith({ big: BIG });
  const [home, product] = [openFolder(), openFolder()];
  for (const part of ['bin', 'dist', 'package.json']) cpSync(inProject(part), join(product, part), { recursive: true });
  execFileSync('cp', ['-a', '--reflink=auto', inProject('node_modules'), product]);
  await mig(['resource', 'add', 'site', '--key-file', join(home, 'site.key')], { env: { MIG_PROFILE: grid.profile } });
  const env = { PATH: process.env.PATH, HOME: home, ...extraEnv };
  const start = (entries: string, ...options: string[]) => {
    writeFileSync(join(home, 'factory.toml'), `key = "site.key"\ninterval = "1s"\n${entries}`);
    execFileSync('chown', ['-R', 'nobody:', home]);
    const words = [
      ...AS_NOBODY.slice(1),
      process.execPath,
      join(product, 'bin/mig.js'),
      'factory',
      'factory.toml',
      ...options,
    ];
    return watchPilot('setpriv', words, { cwd: home, env });
  };
  const once = async (entries: string) => {
    const factory = start(entries, '--once');
    await new Promise((closed) => factory.child.once('close', closed));
    return { status: await factory.exited, log: factory.log };
  };
  /** Each prints 1,000 bytes of the input as a digest. */
  const submitReaders = async (count: number, pause = 0) => {
    const jobs = Array.from({ length: count }, (_, index) => ({
      commands: [`sleep ${pause}`, `dd if=big bs=1000 skip=${index * 300} count=1 status=none | md5sum`],
      inputs: [{ from: 'big' }],
      retries: 0,
    }));
    return (await grid.jobs.submit({ key: `readers ${Math.random()}`, jobs })).map(({ id }) => id);
  };
  const resource = async () => (await grid.jobs.resources()).find(({ name }) => name === 'site');
  const token = JSON.parse(readFileSync(join(home, 'site.key'), 'utf8')).token;
  return { ...grid, factoryHome: home, start, once, submitReaders, resource, token };
}
