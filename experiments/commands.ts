/** What each `mig experiment` command does with its options. */
import { mkdirSync } from 'node:fs';
import { printColumns } from '../cli/columns.ts';
import { type Lab, type LabOptions, withLab } from './lab/lab.ts';
import { type Findings, publish } from './report/report.ts';
import { measureTargets, TARGETS, type TargetOptions } from './targets/targets.ts';

export interface CommonOptions extends LabOptions {
  out: string;
}

function conduct(name: string, options: CommonOptions, experiment: (lab: Lab) => Promise<Findings>): Promise<void> {
  // Fails now, and not after minutes of work.
  mkdirSync(options.out, { recursive: true });
  return withLab(options, async (lab) => publish(lab, options.out, name, await experiment(lab)));
}

export async function targets(options: CommonOptions & TargetOptions & { list?: boolean }): Promise<void> {
  if (options.list) printColumns(TARGETS.map(({ id, title }) => [id, title]));
  else await conduct('targets', options, (lab) => measureTargets(lab, options));
}
