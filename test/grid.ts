/** A real server with real pilots. */
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { HttpClient } from '../protocol/http/client.ts';
import { JobClient } from '../protocol/jobs/client.ts';
import { loadProfile } from '../protocol/profile.ts';
import { inProject } from './jobs.ts';
import { scratchFolder, serve, writeFiles } from './server/harness.ts';

export function jobClient(profileFolder: string): JobClient {
  const profile = loadProfile(profileFolder);
  const client = new HttpClient({ profile, patienceMs: 120_000, notify: () => {} });
  onTestFinished(() => client.close());
  return new JobClient(client, profile.url);
}

export function watchPilot(program: string, args: string[], options = {}) {
  const child = spawn(program, args, { stdio: ['ignore', 'ignore', 'pipe'], ...options });
  const pilot = { child, log: '', exited: once(child, 'exit').then(([code, signal]) => code ?? signal) };
  child.stderr.on('data', (chunk) => (pilot.log += chunk));
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await pilot.exited;
  });
  return pilot;
}

/** Gives the function that starts a pilot of a new resource. */
export async function addResource(jobs: JobClient, profileFolder: string, name = 'node') {
  const { token } = await jobs.addResource({ name });
  const { url, identity } = loadProfile(profileFolder);
  const scratch = scratchFolder();
  return (options: string[] = [], env = {}) =>
    Object.assign(
      watchPilot(
        process.execPath,
        [inProject('bin/mig.js'), 'pilot', '--slots', '2', '--scratch', scratch, ...options],
        {
          env: { PATH: process.env.PATH, MIG_URL: url, MIG_CA: identity?.ca, MIG_RESOURCE_TOKEN: token, ...env },
        },
      ),
      { scratch },
    );
}

export async function gridWith(files = {}, serverOptions = {}) {
  const site = await serve(serverOptions);
  writeFiles(site.home, files);
  const profile = site.data.profile('admin');
  const jobs = jobClient(profile);
  const read = (path: string) => readFileSync(join(site.home, path), 'utf8');
  const submit = async (commands: string | string[], rest = {}) =>
    (await jobs.submit({ key: randomUUID(), jobs: [{ commands: [commands].flat(), ...rest }] }))[0].id;
  const result = async (id: string) => {
    const job = await jobs.ended(id);
    const [stdout, stderr] = ['stdout', 'stderr'].map((stream) => read(`job_output/${id}/${id}.${stream}`));
    return { ...job, stdout, stderr };
  };
  /** Waits until the running job has printed something, and gives all that it has printed. */
  const printed = async (id: string, wanted: string) => {
    const log = async () => (await jobs.log(id, 'stdout', { offset: 0 }, false)).bytes.toString();
    await expect.poll(log, { timeout: 60_000 }).toContain(wanted);
    return log();
  };
  const run = async (commands: string | string[], rest = {}) => result(await submit(commands, rest));
  return { ...site, profile, jobs, read, submit, result, printed, run, startPilot: await addResource(jobs, profile) };
}

export function isAlive(pid: number): boolean {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'latin1'));
  } catch {
    return false;
  }
}
