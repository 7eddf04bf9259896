/** What each `mig experiment` command does with its options. */
import { mkdirSync } from 'node:fs';
import { printColumns } from '../cli/columns.ts';
import { MigError } from '../protocol/errors.ts';
import { loadProfile } from '../protocol/profile.ts';
import { formatSize, parseSize } from '../protocol/units.ts';
import { type Lab, type LabOptions, withLab } from './lab/lab.ts';
import { checkLinks } from './link/check.ts';
import { isEmulated, LINKS, type Link, parseLink } from './link/links.ts';
import { comparePolicies } from './policies/comparison.ts';
import { measureCommand, measureReadSpeed } from './read-speed.ts';
import { type Findings, publish } from './report/report.ts';
import { measureSweep } from './sweep.ts';
import { measureTargets, TARGETS, type TargetOptions } from './targets/targets.ts';

const DEFAULT_REPEATS = 3;
const SMALLEST_SIZE = 64 * 1024;
/** `--quick` takes the size that crosses the link in this time, up to the most. */
const [QUICK_SECONDS, QUICK_MOST_BYTES] = [1, 100e6];

interface CommonOptions extends Omit<LabOptions, 'repeats'> {
  out: string;
  repeats?: number;
  quick?: boolean;
}

interface LinkOptions extends CommonOptions {
  link: string;
  only?: string[];
  size?: string;
}

function conduct(name: string, options: CommonOptions, experiment: (lab: Lab) => Promise<Findings>): Promise<void> {
  // Fails now, and not after minutes of work.
  mkdirSync(options.out, { recursive: true });
  const repeats = options.repeats ?? (options.quick ? 1 : DEFAULT_REPEATS);
  return withLab({ ...options, repeats }, async (lab) => publish(lab, options.out, name, await experiment(lab)));
}

/** The way to a real server is not emulated. */
function linkOf({ server, link }: LinkOptions): Link {
  return server ? { ...LINKS.loopback, name: loadProfile(server).url } : parseLink(link);
}

function sizeOf({ size, quick }: LinkOptions, link: Link, usual: number): number {
  if (size === undefined)
    return quick ? Math.round(Math.min(link.bandwidth * QUICK_SECONDS, QUICK_MOST_BYTES, usual)) : usual;
  if (parseSize(size) >= SMALLEST_SIZE) return parseSize(size);
  throw new MigError('usage', `--size must be at least ${formatSize(SMALLEST_SIZE)}`);
}

export function readSpeed(words: string[], options: LinkOptions & { input?: string[]; pilot: boolean }): Promise<void> {
  const link = linkOf(options);
  const settings = { ...options, link, size: sizeOf(options, link, 1e9) };
  if (words.length > 0) {
    const { input, only } = options;
    if (!input)
      throw new MigError(
        'usage',
        `"${words[0]}" is not an experiment. To measure it as a command, give its --input files`,
      );
    if (only) throw new MigError('usage', '--only picks among the four experiments, so it cannot go with a command');
    return conduct('command', options, (lab) => measureCommand(lab, words, input, settings));
  }
  if (options.input) throw new MigError('usage', '--input needs a command to read it, after --');
  return conduct('read-speed', options, (lab) => measureReadSpeed(lab, settings));
}

export function sweep(options: LinkOptions): Promise<void> {
  const link = linkOf(options);
  return conduct('sweep', options, (lab) => measureSweep(lab, link));
}

export function policies(options: LinkOptions & { policy?: string[] }): Promise<void> {
  const link = linkOf(options);
  const size = sizeOf(options, link, 32 * 1024 * 1024);
  return conduct('policies', options, (lab) => comparePolicies(lab, { ...options, link, size }));
}

export function link(options: CommonOptions & { link?: string }): Promise<void> {
  const links = (options.link ? [parseLink(options.link)] : Object.values(LINKS)).filter(isEmulated);
  if (links.length === 0) throw new MigError('usage', 'loopback is not emulated, so there is nothing to check');
  return conduct('link', { ...options, repeats: 1, seed: 0 }, (lab) => checkLinks(lab, links));
}

export async function targets(options: CommonOptions & TargetOptions & { list?: boolean }): Promise<void> {
  if (options.list) printColumns(TARGETS.map(({ id, title }) => [id, title]));
  else await conduct('targets', options, (lab) => measureTargets(lab, options));
}
