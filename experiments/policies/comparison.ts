/** Every policy on every kind of access, in real runs. */
import { basename } from 'node:path';
import { formatSize } from '../../protocol/units.ts';
import type { Dataset } from '../lab/fixtures.ts';
import type { Lab } from '../lab/lab.ts';
import { local, remote } from '../lab/setups.ts';
import { column, compare, type Samples } from '../lab/trials.ts';
import { describeLink, type Link } from '../link/links.ts';
import { format, formatSpread, threeDigits } from '../report/format.ts';
import type { Findings } from '../report/report.ts';
import { median } from '../report/statistics.ts';
import { select } from '../select.ts';
import { KiB, MiB, noiseFile } from '../workloads/datasets.ts';
import { checksum, pattern, type Workload } from '../workloads/workload.ts';
import { choosePolicies } from './choices.ts';

export interface ComparisonSettings {
  link: Link;
  size: number;
  only?: string[];
  policy?: string[];
}

const ACCESSES: { id: string; title: string; on(file: Dataset): Workload }[] = [
  { id: 'sequential', title: 'Sequential, 2,000 bytes a read', on: checksum },
  { id: 'random', title: '30 dependent random reads of 4 KiB', on: (file) => pattern('chase', file, 4 * KiB, 30, 0) },
  { id: 'strided', title: '64 KiB of every 1 MiB', on: (file) => pattern('stride', file, 64 * KiB, MiB) },
  { id: 'backward', title: 'Backward, 256 KiB a read', on: (file) => pattern('backward', file, 256 * KiB) },
  { id: 'interleaved', title: '8 interleaved streams', on: (file) => pattern('streams', file, 256 * KiB, 8) },
  { id: 'changing', title: 'A scan, broken by 8 far reads', on: (file) => pattern('detour', file, 8) },
];

export async function comparePolicies(lab: Lab, { link, size, only, policy }: ComparisonSettings): Promise<Findings> {
  const [accesses, policies] = [select(ACCESSES, only), await choosePolicies(policy)];
  const setups = policies.map(({ name, argument }) => remote(lab, link, { options: ['--policy', argument] }, name));
  const file = await noiseFile(lab, size);
  const results: { id: string; title: string; samples: Samples }[] = [];
  for (const { id, title, on } of accesses) {
    const samples = await compare(lab, {
      label: id,
      workload: on(file),
      setups: [local(lab), ...setups],
      pageCache: 'full',
    });
    samples.delete('local'); // it was there for its answer
    results.push({ id, title, samples });
  }

  const cells = results.flatMap(({ id, samples }) =>
    policies.map(({ name }, index) => [
      index === 0 ? id : '',
      name,
      formatSpread(column(samples, name, 'seconds'), 'seconds'),
      threeDigits(median(column(samples, name, 'bytesMoved')) / median(column(samples, name, 'bytesRead'))),
      format(median(column(samples, name, 'requests')), 'count'),
    ]),
  );
  const rows = results.flatMap(({ id, samples }) =>
    [...samples].flatMap(([name, runs]) =>
      runs.map(({ seconds, bytesRead, bytesMoved, requests }, repeat) => {
        return { access: id, policy: name, repeat, seconds, bytesRead, bytesMoved, requests };
      }),
    ),
  );
  const plot = async (caption: string[]): Promise<string> => {
    const { barPanel, figure } = await import('../report/figure.ts');
    const labelOf = (name: string): string =>
      policies.filter((other) => basename(other.name) === basename(name)).length > 1 ? name : basename(name);
    const panels = results.map(({ title, samples }) =>
      barPanel(
        title,
        policies.map(({ name }) => ({
          label: labelOf(name),
          seconds: column(samples, name, 'seconds'),
          isOurs: name === 'adaptive',
        })),
      ),
    );
    return figure(panels, 2, caption);
  };
  return {
    settings: { link: describeLink(link), size: formatSize(size) },
    tables: [[['access', 'policy', 'from open()', 'fetched ÷ read', 'requests'], ...cells]],
    rows,
    plot,
  };
}
