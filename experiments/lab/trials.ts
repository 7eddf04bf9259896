import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import { finished } from 'node:stream/promises';
import { MigError } from '../../protocol/errors.ts';
import type { Workload } from '../workloads/workload.ts';
import type { Dataset } from './fixtures.ts';
import type { Lab } from './lab.ts';
import { filesOf, type Sample, type Setup } from './setups.ts';

export interface Trial {
  label: string;
  /** A function gives each repeat a workload of its own, such as another key. */
  workload: Workload | ((repeat: number) => Workload);
  setups: Setup[];
  /** What the kernel's page cache holds of the source files when each run starts. */
  pageCache: 'full' | 'empty' | 'as-is';
}

/** By the name of the set-up, in the order of the repeats. */
export type Samples = Map<string, Sample[]>;

export function requireAgreement(label: string, answers: Record<string, string>): void {
  if (new Set(Object.values(answers)).size <= 1) return;
  const listed = Object.entries(answers).map(([name, answer]) => `${name} gave ${answer}`);
  throw new MigError(
    'disagreement',
    `${label}: the answers differ: ${listed.join(', ')}. These are checksums; a command must print the same every time`,
  );
}

/** Repeats are interleaved and each starts with another set-up, so that a drift in the machine favours none. */
export async function compare(lab: Lab, { label, workload, setups, pageCache }: Trial): Promise<Samples> {
  const samples: Samples = new Map();
  const { repeats } = lab.options;
  for (let repeat = 0; repeat < repeats; repeat++) {
    const work = typeof workload === 'function' ? workload(repeat) : workload;
    if (pageCache === 'full' && repeat === 0) await loadPages(lab, work.dataset);
    const answers: Record<string, string> = {};
    const first = repeat % setups.length;
    for (const setup of [...setups.slice(first), ...setups.slice(0, first)]) {
      lab.progress(`${label}: ${setup.name}, ${repeat + 1} of ${repeats}`);
      if (pageCache === 'empty') await dropPages(lab, work.dataset);
      const sample = await setup.run(work);
      if (!sample) continue;
      samples.set(setup.name, [...(samples.get(setup.name) ?? []), sample]);
      answers[setup.name] = sample.answer;
      requireAgreement(label, answers);
    }
  }
  return samples;
}

/** One quantity of one set-up. Empty if the set-up did not run, or does not count it. */
export function column(samples: Samples, setup: string, quantity: Exclude<keyof Sample, 'answer'>): number[] {
  return (samples.get(setup) ?? []).flatMap((sample) => sample[quantity] ?? []);
}

async function loadPages(lab: Lab, dataset: Dataset): Promise<void> {
  for (const name of filesOf(dataset)) {
    const file = createReadStream(join(dataset.path, name), { highWaterMark: 1024 * 1024, signal: lab.interrupted });
    await finished(file.resume());
  }
}

/** Advice to the kernel, which needs no root. Only pages that have been written back can go. */
async function dropPages(lab: Lab, dataset: Dataset): Promise<void> {
  const drop = 'sync "$@" && for file; do dd if="$file" iflag=nocache count=0 status=none; done';
  await lab.processes.run(['find', dataset.path, '-type', 'f', '-exec', 'sh', '-c', drop, 'sh', '{}', '+']);
}
