/** The four experiments of the first MiG, and a user's own command in the same set-ups. */
import { cp, mkdtemp, rm } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import { MigError } from '../protocol/errors.ts';
import { formatSize } from '../protocol/units.ts';
import type { Lab } from './lab/lab.ts';
import { underPilot } from './lab/pilot.ts';
import { copyFirst, local, remote, type Setup } from './lab/setups.ts';
import { column, compare, type Samples, type Trial } from './lab/trials.ts';
import { describeLink, isEmulated, type Link } from './link/links.ts';
import { unlessAbsent } from './peers/peer.ts';
import { RCLONE } from './peers/rclone.ts';
import { format, formatSpread, threeDigits } from './report/format.ts';
import type { Findings, Row } from './report/report.ts';
import { median } from './report/statistics.ts';
import { select } from './select.ts';
import { BTree, keyOf } from './workloads/btree.ts';
import { btreeFile, noiseFile } from './workloads/datasets.ts';
import { pick } from './workloads/noise.ts';
import { balanced, checksum, command, pattern, type Workload } from './workloads/workload.ts';

/** Of the size of the large file: 360 MB to 1 GB. */
const TREE_SHARE = 0.36;
const PEER_PATIENCE_SECONDS = 3600;

export interface ReadSpeedSettings {
  link: Link;
  size: number;
  only?: string[];
  warm?: boolean;
  peers?: boolean;
  pilot: boolean;
}

type Published = Partial<Record<string, number>>;

interface Experiment {
  id: string;
  title(size: number): string;
  prepare(lab: Lab, settings: ReadSpeedSettings): Promise<Trial['workload']>;
  /** Seconds, as Andersen and Vinter published them, and as their slides of 2005 have them. */
  published?: Published;
  slides?: Published;
}

async function bandwidthOf(lab: Lab, link: Link, size: number): Promise<number> {
  if (isEmulated(link)) return link.bandwidth;
  return size / ((await remote(lab, link).run(checksum(await noiseFile(lab, size))))?.seconds ?? Number.NaN);
}

const EXPERIMENTS: Experiment[] = [
  {
    id: 'byte',
    title: () => 'Read a 1-byte file',
    prepare: async (lab) => pattern('head', await noiseFile(lab, 1), 1),
    published: { local: 0.002, copy: 0.152, remote: 0.008 },
    slides: { local: 0.0002, copy: 0.152, remote: 0.008 },
  },
  {
    id: 'checksum',
    title: (size) => `Checksum ${formatSize(size)}`,
    prepare: async (lab, { size }) => checksum(await noiseFile(lab, size)),
    published: { local: 50.11, copy: 130.1, remote: 114.3 },
    slides: { local: 50.11, copy: 130.1, remote: 108.58 },
  },
  {
    id: 'balanced',
    title: (size) => `Process ${formatSize(size)}, computing as long as the transfer`,
    prepare: async (lab, { link, size }) =>
      balanced(lab, await noiseFile(lab, size), await bandwidthOf(lab, link, size)),
    published: { local: 632.83, copy: 721.22, remote: 600.72 },
    slides: { local: 638.83, copy: 721.22, remote: 708.72 },
  },
  {
    id: 'btree',
    title: (size) => `Look up a key in a B+ tree of ${formatSize(size * TREE_SHARE)}`,
    async prepare(lab, { size }) {
      const bytes = Math.round(size * TREE_SHARE);
      const [file, { records }] = [await btreeFile(lab, bytes), new BTree(bytes)];
      return (repeat) => pattern('lookup', file, keyOf(pick(records, lab.options.seed, repeat)));
    },
    published: { local: 0.002, copy: 30.692, remote: 0.0186 },
    slides: { local: 0.0002, copy: 30.692, remote: 0.0186 },
  },
];

/** The inputs are copied, so that the server can reach them and the command cannot harm them. */
function ownExperiment(words: string[], inputs: string[]): Experiment {
  const prepare = async (lab: Lab): Promise<Workload> => {
    const entries = inputs.map((input) => basename(resolve(input)));
    if (new Set(entries).size < entries.length) throw new MigError('usage', 'two inputs have the same name');
    const path = await mkdtemp(join(lab.fixtures.folder, 'own-'));
    lab.atClose(() => rm(path, { recursive: true, force: true }));
    for (const input of inputs)
      await cp(input, join(path, basename(resolve(input))), { recursive: true, dereference: true });
    const [program = '', ...args] = words;
    return command(
      { name: basename(path), path, entries },
      program.includes('/') ? resolve(program) : program,
      ...args,
    );
  };
  return { id: 'own', title: () => words.join(' '), prepare };
}

function setupsFor(lab: Lab, { link, pilot, peers }: ReadSpeedSettings): Setup[] {
  const rivals = (peers ? RCLONE : []).map(
    ({ name, run }): Setup => ({
      name,
      run: (workload) => unlessAbsent(lab, name, () => run(lab, link, workload, PEER_PATIENCE_SECONDS)),
    }),
  );
  return [local(lab), copyFirst(lab, link), remote(lab, link), ...(pilot ? [underPilot(lab, link)] : []), ...rivals];
}

const HEADING = [
  'experiment',
  'set-up',
  'from open()',
  'copy ÷ this',
  'with start-up',
  'moved',
  'requests',
  'published',
  'slides',
];
const OWN_HEADING = HEADING.slice(0, HEADING.indexOf('published')).with(2, 'from its start');

function cells({ id, published, slides }: Experiment, samples: Samples): string[][] {
  const copySeconds = median(column(samples, 'copy', 'seconds'));
  return [...samples.keys()].map((setup, index) => [
    index === 0 ? id : '',
    setup,
    formatSpread(column(samples, setup, 'seconds'), 'seconds'),
    threeDigits(copySeconds / median(column(samples, setup, 'seconds'))),
    formatSpread(column(samples, setup, 'wholeSeconds'), 'seconds'),
    format(median(column(samples, setup, 'bytesMoved')), 'bytes'),
    format(median(column(samples, setup, 'requests')), 'count'),
    ...[published, slides].map((figures) => (figures?.[setup] ? `${figures[setup]} s` : '')),
  ]);
}

function rowsOf({ id, published, slides }: Experiment, title: string, samples: Samples): Row[] {
  return [...samples].flatMap(([setup, runs]) =>
    runs.map(({ seconds, startSeconds, wholeSeconds, bytesMoved, requests, answer }, repeat) => ({
      ...{ experiment: id, title, setup, repeat, seconds, startSeconds, wholeSeconds, bytesMoved, requests, answer },
      ...{ published: published?.[setup], slides: slides?.[setup] },
    })),
  );
}

async function plot(results: { title: string; samples: Samples }[], caption: string[]): Promise<string> {
  const { barPanel, figure } = await import('./report/figure.ts');
  const panels = results.map(({ title, samples }) => {
    const bar = (label: string, setup: string, quantity: 'seconds' | 'wholeSeconds') => ({
      label,
      seconds: column(samples, setup, quantity),
      isOurs: setup === 'remote' || setup === 'pilot',
    });
    const bars = [
      ...[...samples.keys()].filter((setup) => setup !== 'pilot').map((setup) => bar(setup, setup, 'seconds')),
      bar('copy, with start-up', 'copy', 'wholeSeconds'),
      bar('whole mig run', 'remote', 'wholeSeconds'),
      bar('whole job under a pilot', 'pilot', 'wholeSeconds'),
    ];
    return barPanel(
      title,
      bars.filter(({ seconds }) => seconds.length > 0),
    );
  });
  return figure(panels, Math.min(2, panels.length), caption);
}

async function measure(lab: Lab, experiments: Experiment[], settings: ReadSpeedSettings): Promise<Findings> {
  const pageCache = settings.warm ? 'full' : 'empty';
  const results: { experiment: Experiment; title: string; samples: Samples }[] = [];
  for (const experiment of experiments) {
    const workload = await experiment.prepare(lab, settings);
    const samples = await compare(lab, { label: experiment.id, workload, setups: setupsFor(lab, settings), pageCache });
    results.push({ experiment, title: experiment.title(settings.size), samples });
  }
  const heading = experiments.some(({ published }) => published) ? HEADING : OWN_HEADING;
  const table = [heading, ...results.flatMap(({ experiment, samples }) => cells(experiment, samples))];
  lab.notes.add('The answers of all set-ups agree. Figures are medians, ± half of the range.');
  return {
    settings: { link: describeLink(settings.link), 'page cache': pageCache },
    tables: [table.map((row) => row.slice(0, heading.length))],
    rows: results.flatMap(({ experiment, title, samples }) => rowsOf(experiment, title, samples)),
    plot: (caption) => plot(results, caption),
  };
}

export async function measureReadSpeed(lab: Lab, settings: ReadSpeedSettings): Promise<Findings> {
  const findings = await measure(lab, select(EXPERIMENTS, settings.only), settings);
  lab.notes.add('The published figures are for 1 GB and 360 MB, on machines of 2005 and apparently at 100 Mbit/s.');
  return { ...findings, settings: { ...findings.settings, size: formatSize(settings.size) } };
}

/** A pilot would confine the command, and so might not find its software. */
export function measureCommand(
  lab: Lab,
  words: string[],
  inputs: string[],
  settings: ReadSpeedSettings,
): Promise<Findings> {
  return measure(lab, [ownExperiment(words, inputs)], { ...settings, pilot: false });
}
