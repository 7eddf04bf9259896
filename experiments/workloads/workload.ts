import type { Dataset } from '../lab/fixtures.ts';
import type { Lab } from '../lab/lab.ts';
import { DATA, MiB, noiseFile } from './datasets.ts';

/** The size of read in the published experiments. */
export const SMALL_READ = 2000;

/** One run of workload.c, in a folder that holds a dataset. */
export interface Workload {
  dataset: Dataset;
  args: (string | number)[];
}

/** What workload.c prints. Times are in seconds. */
export interface Printed {
  answer: string;
  bytesRead: number;
  startedAt: number;
  seconds: number;
  longestWait: number;
  /** Of `turns`: the time of reads through `read()`, over that of bare system calls. */
  libraryRatio: number;
}

/** Before a pattern's name, it asks for the program to be linked statically. */
export const STATIC = 'static-';

export async function commandFor(lab: Lab, args: Workload['args']): Promise<string[]> {
  const flags = String(args[0]).startsWith(STATIC) ? ['-static'] : [];
  const program = await lab.once(`workload${flags}`, () => lab.fixtures.program('workloads/workload.c', flags));
  return [program, ...args.map((word, index) => (index === 0 ? String(word).replace(STATIC, '') : String(word)))];
}

/** `numbers` are as workload.c lists them for the pattern. */
export function pattern(name: string, dataset: Dataset, ...numbers: number[]): Workload {
  return { dataset, args: [name, DATA, ...numbers] };
}

export const checksum = (dataset: Dataset): Workload => pattern('scan', dataset, SMALL_READ, 0, 1);

/** Any other program. Its standard output is the answer. */
export const command = (dataset: Dataset, ...words: string[]): Workload => ({ dataset, args: ['command', ...words] });

/** A scan that computes for about as long, on this machine, as its bytes take to arrive at `bandwidth`. */
export async function balanced(lab: Lab, dataset: Dataset, bandwidth: number): Promise<Workload> {
  const [TRIAL_STEPS, TRIES] = [100_000, 3];
  const trial = await noiseFile(lab, 2 * MiB);
  let fastest = Number.POSITIVE_INFINITY;
  for (let tries = 0; tries < TRIES; tries++) {
    const words = await commandFor(lab, pattern('scan', trial, SMALL_READ, TRIAL_STEPS, 1).args);
    const { seconds, bytesRead }: Printed = JSON.parse(await lab.processes.run(words, { cwd: trial.path }));
    fastest = Math.min(fastest, seconds / bytesRead);
  }
  return pattern('scan', dataset, SMALL_READ, Math.round(TRIAL_STEPS / bandwidth / fastest), 1);
}
