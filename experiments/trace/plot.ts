/** Draws a trace: offset over time with the fetches and stalls, and below it the size of each request. */
import { writeFileSync } from 'node:fs';
import * as Plot from '@observablehq/plot';
import { MigError } from '../../protocol/errors.ts';
import { formatSize } from '../../protocol/units.ts';
import { COLOURS, figure, type Panel, WIDTH } from '../report/figure.ts';
import { format } from '../report/format.ts';
import { type Recording, readRecording, stalledPeriods, summarise } from './recording.ts';

const [OFFSET_HEIGHT, STALL_BINS] = [380, 200];
const FRAME = { marginLeft: 80, marginRight: 30, marginTop: 10, marginBottom: 34 };
const FETCH_COLOUR = '#8fbfe0';

/** One item for each spot on the page, so that a long trace makes a small picture. */
function thin<Item>(items: Item[], spot: (item: Item) => number[]): Item[] {
  return [...new Map(items.map((item) => [spot(item).map(Math.round).join(), item])).values()];
}

/** The files lie end to end, in the order in which the job came to them. */
function offsetPanel({ files, reads, fetches }: Recording, end: number): Panel {
  const starts = new Map<number, number>();
  let total = 0;
  for (const { file, size } of files.values()) {
    starts.set(file, total);
    total += size;
  }
  const place = ({ file, offset }: { file: number; offset: number }): number => (starts.get(file) ?? 0) + offset;
  const top = [...reads, ...fetches].reduce((most, event) => Math.max(most, place(event) + event.length), 1);
  const [second, byte] = [WIDTH / end / 2, OFFSET_HEIGHT / top / 2];
  const boxes = thin(fetches, (fetch) => [
    fetch.at * second,
    fetch.seconds * second,
    place(fetch) * byte,
    fetch.length * byte,
  ]);
  const dots = thin(reads, (read) => [read.at * second, place(read) * byte, Number(read.outcome === 'hit')]);
  const marks = [
    Plot.rect(boxes, {
      x1: 'at',
      x2: ({ at, seconds }) => at + seconds,
      y1: place,
      y2: (fetch) => place(fetch) + fetch.length,
      fill: FETCH_COLOUR,
      stroke: FETCH_COLOUR,
    }),
    Plot.dot(dots, {
      x: 'at',
      y: place,
      r: 1.6,
      fill: ({ outcome }) => (outcome === 'hit' ? COLOURS.ink : COLOURS.warning),
    }),
  ];
  const where = files.size === 1 ? [...files.values()][0]?.name : `${files.size} files, end to end`;
  const y = { domain: [0, top], label: null, ticks: sizeTicks(top), tickFormat: formatSize, grid: true };
  const title = `Offset in ${where}: requests (blue), reads (black) and reads that waited (red)`;
  return { title, height: OFFSET_HEIGHT, options: { y, marks } };
}

function sizeTicks(top: number): number[] {
  const step = 2 ** Math.max(0, Math.ceil(Math.log2(top / 8)));
  return Array.from({ length: Math.floor(top / step) + 1 }, (_, index) => index * step);
}

function sizePanel({ fetches }: Recording, end: number): Panel {
  const dots = thin(fetches, ({ at, length, urgent }) => [
    (at * WIDTH) / end / 2,
    8 * Math.log2(length),
    Number(urgent),
  ]);
  const largest = dots.reduce((most, { length }) => Math.max(most, length), 64 * 1024);
  const ticks = Array.from({ length: Math.ceil(Math.log2(largest / 4096) / 2) + 1 }, (_, index) => 4096 * 4 ** index);
  const y = {
    type: 'log' as const,
    base: 2,
    domain: [4096, ticks.at(-1)],
    clamp: true,
    label: null,
    ticks,
    tickFormat: formatSize,
    grid: true,
  };
  const fill = ({ urgent }: { urgent: boolean }): string => (urgent ? COLOURS.warning : COLOURS.ours);
  const marks = [Plot.dot(dots, { x: 'at', y: 'length', r: 2, fill })];
  return {
    title: 'Size of each request: ahead of the reader (blue) and for a miss (red)',
    height: 150,
    options: { y, marks },
  };
}

function stallPanel(recording: Recording, end: number): Panel {
  const width = end / STALL_BINS;
  const bins = Array.from({ length: STALL_BINS }, (_, index) => ({
    from: index * width,
    to: (index + 1) * width,
    share: 0,
  }));
  for (const { from, to } of stalledPeriods(recording))
    for (const bin of bins.slice(Math.floor(from / width), Math.ceil(to / width)))
      bin.share += (Math.min(to, bin.to) - Math.max(from, bin.from)) / width;
  const marks = [
    Plot.rectY(bins, { x1: 'from', x2: 'to', y: 'share', fill: COLOURS.warning, shapeRendering: 'crispEdges' }),
  ];
  const y = { domain: [0, 1], label: null, ticks: 2, tickFormat: '.0%', grid: true };
  return { title: 'Share of the time that a reader was stalled', height: 110, options: { y, marks } };
}

function onlyFile(recording: Recording, name: string): Recording {
  const wanted = [...recording.files.values()].find((file) => file.name === name);
  if (!wanted) throw new MigError('usage', `the trace has no reads of ${name}`);
  const keep = <Event extends { file: number }>(events: Event[]): Event[] =>
    events.filter(({ file }) => file === wanted.file);
  const { reads, stalls, fetches } = recording;
  return { files: new Map([[wanted.file, wanted]]), reads: keep(reads), stalls: keep(stalls), fetches: keep(fetches) };
}

export async function plotTrace(path: string, options: { out?: string; file?: string }): Promise<void> {
  const whole = await readRecording(path);
  const recording = options.file === undefined ? whole : onlyFile(whole, options.file);
  const { start, seconds, stalledSeconds, bytesFetched, requests } = summarise(recording);
  const end = recording.fetches.reduce(
    (last, fetch) => Math.max(last, fetch.at + fetch.seconds),
    start + seconds + 1e-6,
  );
  const x = { domain: [0, end], label: 'seconds' };
  const panels = [offsetPanel, sizePanel, stallPanel]
    .map((draw) => draw(recording, end))
    .map((panel) => ({ ...panel, options: { ...panel.options, ...FRAME, x } }));
  const summary =
    `Reading took ${format(seconds, 'seconds')}, of which ${format(stalledSeconds, 'seconds')} stalled. ` +
    `Requests: ${format(requests, 'count')}, for ${formatSize(bytesFetched)}.`;
  const out = options.out ?? `${path}.svg`;
  writeFileSync(out, figure(panels, 1, [summary]));
  console.log(`${summary}\nWritten: ${out}`);
}
