/** The ways to bring a program and its inputs together. Each starts with nothing of the inputs on the client's side. */
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { filesPath } from '../../protocol/files.ts';
import type { Statistics } from '../../protocol/jobs/pilot.ts';
import { loadProfile } from '../../protocol/profile.ts';
import type { Link } from '../link/links.ts';
import { commandFor, type Printed, type Workload } from '../workloads/workload.ts';
import type { Dataset } from './fixtures.ts';
import { MIG } from './installation.ts';
import type { Lab } from './lab.ts';
import { need, now, type Process } from './processes.ts';
import { accessOver, type Scheme } from './server.ts';

/** As many as the pager opens to one server. */
const CURL_CONNECTIONS = 32;

/** `seconds` count from the program's open(), on a connection that is already made. */
export interface Sample extends Printed {
  /** From starting the set-up's first process until the program starts, and until its last has ended. */
  startSeconds: number;
  wholeSeconds: number;
  bytesMoved?: number;
  requests?: number;
}

export interface Setup<Result extends Sample = Sample> {
  name: string;
  /** Gives nothing if a peer is absent or has given up, and says why in the lab's notes. */
  run(workload: Workload): Promise<Result | undefined>;
}

export async function sampleOf(start: () => Process): Promise<Sample> {
  const began = now();
  const output = await start().output();
  const wholeSeconds = now() - began;
  const printed: Printed = JSON.parse(output);
  return { ...printed, startSeconds: printed.startedAt - began, wholeSeconds };
}

export async function runIn(lab: Lab, cwd: string, args: Workload['args']): Promise<Sample> {
  const words = await commandFor(lab, args);
  return sampleOf(() => lab.processes.start(words, { cwd }));
}

export function filesOf({ path }: Dataset): string[] {
  const names = readdirSync(path, { recursive: true, encoding: 'utf8' });
  return names.filter((name) => statSync(join(path, name)).isFile());
}

export function local(lab: Lab): Setup {
  return { name: 'local', run: ({ dataset, args }) => runIn(lab, dataset.path, args) };
}

export function copyFirst(lab: Lab, link: Link): Setup {
  const run = async ({ dataset, args }: Workload, folder: string): Promise<Sample> => {
    const access = await accessOver(lab, link);
    const place = await access.locate(dataset);
    const { url, token } = loadProfile(access.profile);
    const pem = (name: string): string => join(access.profile, `${name}.pem`);
    const settings = token
      ? [['header', `authorization: Bearer ${token}`]]
      : Object.entries({ cacert: pem('ca'), cert: pem('cert'), key: pem('key') });
    const files = filesOf(dataset);
    const several = files.length > 1;
    for (const name of files) settings.push(['url', url + filesPath(`${place}/${name}`)], ['output', `./${name}`]);
    const config = join(lab.newFolder(), 'curl');
    writeFileSync(config, settings.map(([name, value]) => `${name} = ${JSON.stringify(value)}\n`).join(''));
    const parallel = ['--parallel', '--parallel-immediate', '--parallel-max', `${CURL_CONNECTIONS}`];
    const report = ['--write-out', '%{size_download} %{time_pretransfer} %{time_total}\n'];
    const curl = [need('curl'), '-q', '-fsSg', '--create-dirs', '--config', config, ...report];

    const began = now();
    const output = await lab.processes.run([...curl, ...(several ? parallel : [])], { cwd: folder });
    const copied = now() - began;
    const sample = await runIn(lab, folder, args);
    const transfers = output
      .trim()
      .split('\n')
      .map((line) => line.split(' ').map(Number));
    const [[, connected = 0, ended = 0] = []] = transfers;
    return {
      ...sample,
      // `mig run` has connected before the program starts, so curl is not charged for that either.
      seconds: (several ? copied : ended) - connected + sample.seconds,
      startSeconds: copied + sample.startSeconds,
      wholeSeconds: copied + sample.wholeSeconds,
      bytesMoved: transfers.reduce((sum, [bytes = 0]) => sum + bytes, 0),
      requests: transfers.length,
    };
  };
  return { name: 'copy', run: (workload) => lab.inNewFolder((folder) => run(workload, folder)) };
}

export interface RunSettings {
  scheme?: Scheme;
  /** More options for `mig run`. */
  options?: string[];
  /** Hears of the `mig run` as it starts, and of the folder that has all its files. */
  watch?: (run: Process, folder: string) => void;
}

export type RunSample = Sample & { statistics: Statistics };

/** Runs the workload program under `mig run`, whose inputs and outputs are in the options. */
export async function migRun(lab: Lab, link: Link, args: Workload['args'], settings: RunSettings): Promise<RunSample> {
  const { profile } = await accessOver(lab, link, settings.scheme);
  const stats = join(lab.newFolder(), 'stats.json');
  const words = [...MIG, 'run', '--stats', stats, ...(settings.options ?? []), '--', ...(await commandFor(lab, args))];
  const sample = await lab.inNewFolder((cwd) =>
    sampleOf(() => {
      const run = lab.processes.start(words, { cwd, env: { MIG_PROFILE: profile, TMPDIR: cwd } });
      settings.watch?.(run, cwd);
      return run;
    }),
  );
  const statistics: Statistics = JSON.parse(readFileSync(stats, 'utf8'));
  const bytesMoved = statistics.bytesFetched + statistics.bytesSent;
  return { ...sample, statistics, bytesMoved, requests: statistics.requests };
}

export function remote(lab: Lab, link: Link, settings: RunSettings = {}, name = 'remote'): Setup<RunSample> {
  const run = async ({ dataset, args }: Workload): Promise<RunSample> => {
    const place = await (await accessOver(lab, link, settings.scheme)).locate(dataset);
    return migRun(lab, link, args, { ...settings, options: ['-i', `.=${place}`, ...(settings.options ?? [])] });
  };
  return { name, run };
}
