/** The n½ analysis: a program reads through one fixed block size after another, one request at a time. */
import { clamp, halfPerformanceLength } from '../preload/controller/policy.ts';
import { formatSize } from '../protocol/units.ts';
import type { Lab } from './lab/lab.ts';
import { local, remote } from './lab/setups.ts';
import { column, compare } from './lab/trials.ts';
import { describeLink, isEmulated, type Link, transferSeconds } from './link/links.ts';
import { format, formatSpread } from './report/format.ts';
import type { Findings } from './report/report.ts';
import { fitLink, median } from './report/statistics.ts';
import { KiB, MiB, noiseFile } from './workloads/datasets.ts';
import { pattern } from './workloads/workload.ts';

const FILE_BYTES = 64 * MiB;
const BLOCK_SIZES = Array.from({ length: 11 }, (_, doublings) => 16 * KiB * 2 ** doublings);
const [SECONDS_A_RUN, MOST_REQUESTS] = [1, 256];

interface Point {
  bytes: number;
  /** For one block: the median, and each repeat's. */
  seconds: number;
  repeats: number[];
}

type Fit = ReturnType<typeof fitLink> & { halfLength: number };

async function measureBlock(lab: Lab, link: Link, bytes: number): Promise<Point> {
  // A power of two, so that every read is of one whole block.
  const affordable = 2 ** Math.floor(Math.log2(SECONDS_A_RUN / transferSeconds(link, bytes)));
  const count = clamp(affordable, 1, Math.min(MOST_REQUESTS, FILE_BYTES / bytes));
  const samples = await compare(lab, {
    label: `blocks of ${formatSize(bytes)}`,
    workload: pattern('stride', await noiseFile(lab, FILE_BYTES), bytes, FILE_BYTES / count),
    setups: [local(lab), remote(lab, link, { options: ['--policy', `fixed:${bytes}`] })],
    pageCache: 'full',
  });
  const repeats = column(samples, 'remote', 'seconds').map((seconds) => seconds / count);
  return { bytes, seconds: median(repeats), repeats };
}

async function plot(points: Point[], { latency, bandwidth, halfLength }: Fit, caption: string[]): Promise<string> {
  const [Plot, { COLOURS, figure }] = [await import('@observablehq/plot'), await import('./report/figure.ts')];
  const megabits = (bytes: number, seconds: number): number => (bytes * 8) / 1e6 / seconds;
  const curve = points.map(({ bytes }) => [bytes, megabits(bytes, latency + bytes / bandwidth)]);
  const dots = points.flatMap(({ bytes, repeats }) => repeats.map((seconds) => [bytes, megabits(bytes, seconds)]));
  const half = [halfLength].filter((bytes) => bytes >= 16 * KiB && bytes <= 16 * MiB);
  const options = {
    marginLeft: 60,
    marginRight: 40,
    marginBottom: 40,
    x: { type: 'log' as const, base: 2, label: 'block size', ticks: BLOCK_SIZES, tickFormat: formatSize },
    y: { label: 'Mbit/s', grid: true, zero: true, nice: true },
    marks: [
      Plot.line(curve, { stroke: COLOURS.other, curve: 'monotone-x' }),
      Plot.dot(dots, { fill: COLOURS.ours }),
      Plot.ruleX(half, { stroke: COLOURS.warning, strokeDasharray: '4 3' }),
    ],
  };
  const fitted = `${format(latency, 'seconds')}, ${format(bandwidth, 'bytes a second')}, n½ = ${format(halfLength, 'bytes')}`;
  return figure([{ title: `One request at a time. Fitted: ${fitted}`, height: 380, options }], 1, caption);
}

export async function measureSweep(lab: Lab, link: Link): Promise<Findings> {
  const points: Point[] = [];
  for (const bytes of BLOCK_SIZES) points.push(await measureBlock(lab, link, bytes));
  const { latency, bandwidth } = fitLink(points);
  const fit = { latency, bandwidth, halfLength: halfPerformanceLength({ latency, bandwidth }) };
  const describe = (name: string, seconds: number, rate: number): string[] => [
    name,
    format(seconds, 'seconds'),
    format(rate, 'bytes a second'),
    format(seconds * rate, 'bytes'),
  ];
  return {
    settings: { link: describeLink(link) },
    tables: [
      [
        ['block', 'time a block', 'rate'],
        ...points.map(({ bytes, seconds, repeats }) => [
          formatSize(bytes),
          formatSpread(repeats, 'seconds'),
          format(bytes / seconds, 'bytes a second'),
        ]),
      ],
      [
        ['', 'latency', 'bandwidth', 'n½'],
        describe('fitted', latency, bandwidth),
        ...(isEmulated(link) ? [describe('set', link.roundTrip, link.bandwidth)] : []),
      ],
    ],
    rows: points.flatMap(({ bytes, repeats }) =>
      repeats.map((seconds, repeat) => ({ bytes, repeat, seconds, ...fit })),
    ),
    plot: (caption) => plot(points, fit, caption),
  };
}
