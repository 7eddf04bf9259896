/** What MiG costs besides moving bytes. All on loopback. */
import { lstatSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { attempt } from '../../preload/workspace/state-folder.ts';
import type { Dataset } from '../lab/fixtures.ts';
import { MIG } from '../lab/installation.ts';
import { need, now, type Process } from '../lab/processes.ts';
import { accessOver } from '../lab/server.ts';
import { migRun, runIn, type Sample } from '../lab/setups.ts';
import { requireAgreement } from '../lab/trials.ts';
import { LINKS } from '../link/links.ts';
import { median } from '../report/statistics.ts';
import { DATA, GiB, KiB, MiB, noiseFile, smallFiles, sparseFile } from '../workloads/datasets.ts';
import { pattern, SMALL_READ, type Workload } from '../workloads/workload.ts';
import { Race } from './race.ts';
import { alternate, atMost, type Bench, type Target, within } from './target.ts';

/** Short measurements are taken this many times in each repeat. */
const ROUNDS = 7;
/** What "the same" allows for noise. */
export const SAME = 1.1;
const WATCH_MS = 50;

/** Runs the workload program under the shim, with a dataset laid beside it. */
async function beside({ lab }: Bench, dataset: Dataset, args: Workload['args']): Promise<Sample> {
  const place = await (await accessOver(lab, LINKS.loopback)).locate(dataset);
  return migRun(lab, LINKS.loopback, args, { options: ['-i', `.=${place}`] });
}

function startSeconds(bench: Bench, dataset: Dataset): () => Promise<number> {
  return async () => (await beside(bench, dataset, ['head', '/dev/null', 1])).startSeconds;
}

/** The same local work without the shim and with it. */
async function withAndWithoutShim(
  bench: Bench,
  args: Workload['args'],
  quantity: 'seconds' | 'libraryRatio',
): Promise<Record<'bare' | 'shim', number[]>> {
  const byte = await noiseFile(bench.lab, 1);
  const { bare, shim } = await alternate(bench, ROUNDS, {
    bare: () => runIn(bench.lab, byte.path, args),
    shim: () => beside(bench, byte, args),
  });
  for (const [round, { answer }] of shim.entries())
    requireAgreement(bench.id, { shim: answer, bare: bare[round]?.answer ?? '' });
  return { bare: bare.map((sample) => sample[quantity]), shim: shim.map((sample) => sample[quantity]) };
}

/** Follows a run's resident memory, the shared cache included, and what its folder takes on disk. */
function watchPeaks(run: Process, folder: string): { memory: number; disk: number } {
  const peaks = { memory: 0, disk: 0 };
  const look = (): void => {
    const status = readFileSync(`/proc/${run.child.pid}/status`, 'utf8');
    peaks.memory = Math.max(peaks.memory, Number(/VmHWM:\s*(\d+)/.exec(status)?.[1] ?? 0) * KiB);
    const names = readdirSync(folder, { recursive: true, encoding: 'utf8' });
    const used = names.reduce((sum, name) => sum + lstatSync(join(folder, name)).blocks * 512, 0);
    peaks.disk = Math.max(peaks.disk, used);
  };
  // The process and its files can go while we look.
  const timer = setInterval(() => attempt(look), WATCH_MS);
  void run.ended.then(() => clearInterval(timer));
  return peaks;
}

export const COST_TARGETS: Target[] = [
  {
    id: 'startup',
    title: 'mig run -- true, less node -e 0',
    async measure(bench) {
      const cwd = bench.lab.newFolder();
      const timed = (words: string[]) => async (): Promise<number> => {
        const began = now();
        await bench.lab.processes.run(words, { cwd });
        return now() - began;
      };
      const { mig, node } = await alternate(bench, ROUNDS, {
        mig: timed([...MIG, 'run', '--', 'true']),
        node: timed([process.execPath, '-e', '0']),
      });
      const values = mig.map((seconds) => seconds - median(node));
      return [{ quantity: 'extra time', unit: 'seconds', values, goal: atMost(0.1) }];
    },
  },
  {
    id: 'start-large',
    title: 'mig run with a 100 GB input, until the program starts',
    async measure(bench) {
      const { small, large } = await alternate(bench, ROUNDS, {
        small: startSeconds(bench, await noiseFile(bench.lab, 1)),
        large: startSeconds(bench, await sparseFile(bench.lab, 100e9)),
      });
      return [{ quantity: 'time', unit: 'seconds', values: large, goal: within(SAME, '1 byte', median(small)) }];
    },
  },
  {
    id: 'lay',
    title: 'mig run with 10,000 inputs, until the program starts',
    async measure(bench) {
      const files = await smallFiles(bench.lab, bench.scaled(10_000), 1);
      const { many } = await alternate(bench, 1, { many: startSeconds(bench, files) });
      return [{ quantity: 'time', unit: 'seconds', values: many, goal: atMost(Math.max(1, bench.scaled(1))) }];
    },
  },
  {
    id: 'footprint',
    title: 'one pass over 10 GiB, with the default cache of 256 MiB',
    async measure(bench) {
      const peaks: { memory: number; disk: number }[] = [];
      await Race.run(bench, pattern('scan', await sparseFile(bench.lab, bench.scaled(10 * GiB)), 64 * KiB, 0, 1), {
        link: LINKS.loopback,
        pageCache: 'as-is',
        watch: (run, folder) => peaks.push(watchPeaks(run, folder)),
      });
      return [
        { quantity: 'peak memory', unit: 'bytes', values: peaks.map(({ memory }) => memory), goal: atMost(406 * MiB) },
        // The state folder itself takes a few blocks.
        { quantity: 'peak disk', unit: 'bytes', values: peaks.map(({ disk }) => disk), goal: atMost(64 * KiB) },
      ];
    },
  },
  {
    id: 'shim-local',
    title: 'a local 256 MiB file in 2,000-byte reads, under the shim',
    async measure(bench) {
      const { path } = await noiseFile(bench.lab, bench.scaled(256 * MiB));
      const { bare, shim } = await withAndWithoutShim(bench, ['turns', join(path, DATA), SMALL_READ], 'libraryRatio');
      const values = shim.map((ratio) => ratio / median(bare));
      return [{ quantity: 'time ÷ without it', unit: 'ratio', values, goal: atMost(1.03) }];
    },
  },
  {
    id: 'shim-exec',
    title: 'fork and exec of true, under the shim',
    async measure(bench) {
      const count = bench.scaled(300);
      const { bare, shim } = await withAndWithoutShim(bench, ['repeat', need('true'), count], 'seconds');
      const values = shim.map((seconds) => (seconds - median(bare)) / count);
      return [{ quantity: 'extra time', unit: 'seconds', values, goal: atMost(0.0003) }];
    },
  },
];
