/** Plays a trace's reads against policies on a simulated link. */
import { printColumns } from '../../cli/columns.ts';
import { type SimulatedLink, type SimulatedRead, simulate } from '../../preload/controller/simulation.ts';
import { MigError } from '../../protocol/errors.ts';
import { isEmulated, parseLink } from '../link/links.ts';
import { choosePolicies } from '../policies/choices.ts';
import { format } from '../report/format.ts';
import { type Recording, readRecording, stalledPeriods, summarise } from './recording.ts';

/** Hits that the pager heard of within this of each other came in one batch. */
const BATCH_SECONDS = 0.0002;

/** What the job did between reads, with its waits for the link taken out. `file` counts the recording's files. */
export function readsToReplay(recording: Recording): SimulatedRead[] {
  const places = new Map([...recording.files.keys()].map((id, index) => [id, index]));
  const periods = stalledPeriods(recording).values();
  let [period, stalled] = [periods.next().value, 0];
  const busyTime = (at: number): number => {
    for (; period && period.to <= at; period = periods.next().value) stalled += period.to - period.from;
    return at - stalled - Math.max(0, at - (period?.from ?? at));
  };

  const batches: Recording['reads'][] = [];
  for (const read of recording.reads) {
    const previous = batches.at(-1)?.at(-1);
    if (previous?.outcome === 'hit' && read.at - previous.at < BATCH_SECONDS) batches.at(-1)?.push(read);
    else batches.push([read]);
  }
  let clock = busyTime(recording.reads[0]?.at ?? 0);
  return batches.flatMap((batch) => {
    const before = clock;
    clock = busyTime(batch.at(-1)?.at ?? 0);
    const think = Math.max(0, clock - before) / batch.length;
    return batch.map(({ file, offset, length }) => ({ file: places.get(file) ?? 0, offset, length, think }));
  });
}

function linkFor(recording: Recording, name: string | undefined): SimulatedLink {
  if (name === undefined) {
    const last = recording.fetches.at(-1);
    if (last?.bandwidth) return { latency: last.latency, bandwidth: last.bandwidth };
    throw new MigError('usage', 'this trace has no fetch to tell its link by. Name one with --link');
  }
  const link = parseLink(name);
  if (isEmulated(link)) return { latency: link.roundTrip, bandwidth: link.bandwidth };
  throw new MigError('usage', 'a simulated link needs a rate and a round trip, such as 10Gbit,0.1ms');
}

export async function replayTrace(
  path: string,
  options: { policy?: string[]; link?: string; json?: boolean },
): Promise<void> {
  const recording = await readRecording(path);
  const link = linkFor(recording, options.link);
  const [sizes, reads] = [[...recording.files.values()].map(({ size }) => size), readsToReplay(recording)];
  const { seconds, bytesFetched, requests } = summarise(recording);
  const recorded = { seconds, bytesFetched, requests };
  const policies = await choosePolicies(options.policy);
  const replays = policies.map(({ name, factory }) => ({ policy: name, ...simulate(factory, sizes, reads, link) }));
  if (options.json) return console.log(JSON.stringify({ link, recorded, replays }));

  printColumns([
    ['policy', 'time', 'fetched', 'requests'],
    ...[{ policy: '(as recorded)', ...recorded }, ...replays].map((run) => [
      run.policy,
      format(run.seconds, 'seconds'),
      format(run.bytesFetched, 'bytes'),
      format(run.requests, 'count'),
    ]),
  ]);
  const source = options.link ? '; the recorded run had its own link' : ', as the run estimated its link';
  console.log(
    `\nSimulated at ${format(link.bandwidth, 'bytes a second')} and ${format(link.latency, 'seconds')}${source}.`,
  );
}
