import { open } from 'node:fs/promises';
import { z } from 'zod';
import { TRACE_VERSION, type TraceEvent } from '../../preload/pager/trace.ts';
import { MigError } from '../../protocol/errors.ts';

type EventOf<Kind> = Extract<TraceEvent, { event: Kind }>;

/** A trace, sorted by kind and then by time. */
export interface Recording {
  files: Map<number, EventOf<'file'>>;
  reads: EventOf<'read'>[];
  stalls: EventOf<'stall'>[];
  fetches: EventOf<'fetch'>[];
}

const [whole, amount] = [z.int().nonnegative(), z.number().nonnegative()];
const place = { at: amount, file: whole, offset: whole };
const eventSchema: z.ZodType<TraceEvent> = z.discriminatedUnion('event', [
  z.object({ event: z.literal('trace'), version: z.literal(TRACE_VERSION) }),
  z.object({ event: z.literal('file'), file: whole, name: z.string(), size: whole }),
  z.object({ event: z.literal('read'), ...place, length: whole, outcome: z.enum(['hit', 'late', 'miss']) }),
  z.object({ event: z.literal('stall'), ...place, seconds: amount }),
  z.object({
    event: z.literal('fetch'),
    ...place,
    ...{ seconds: amount, length: whole, urgent: z.boolean(), latency: amount, bandwidth: amount },
  }),
]);

function parseEvent(line: string): TraceEvent | undefined {
  try {
    return eventSchema.parse(JSON.parse(line));
  } catch {
    return undefined;
  }
}

export async function readRecording(path: string): Promise<Recording> {
  const recording: Recording = { files: new Map(), reads: [], stalls: [], fetches: [] };
  const { files, reads, stalls, fetches } = recording;
  let number = 0;
  for await (const line of (await open(path)).readLines()) {
    const event = parseEvent(line);
    const isFirst = ++number === 1;
    if (!event || isFirst !== (event.event === 'trace') || ('at' in event && !files.has(event.file)))
      throw new MigError('bad-trace', `${path}:${number}: this is not a line that \`mig run --trace\` writes`);
    if (event.event === 'file') files.set(event.file, event);
    if (event.event === 'read') reads.push(event);
    if (event.event === 'stall') stalls.push(event);
    if (event.event === 'fetch') fetches.push(event);
  }
  if (reads.length === 0) throw new MigError('bad-trace', `${path} has no reads: the job read no input on demand`);
  for (const events of [reads, stalls, fetches]) events.sort((a, b) => a.at - b.at);
  return recording;
}

/** The times at which some reader was waiting, without overlaps. */
export function stalledPeriods({ stalls }: Recording): { from: number; to: number }[] {
  const periods: { from: number; to: number }[] = [];
  for (const { at, seconds } of stalls) {
    const last = periods.at(-1);
    if (last && at <= last.to) last.to = Math.max(last.to, at + seconds);
    else periods.push({ from: at, to: at + seconds });
  }
  return periods;
}

/** From the first read until the last has been answered. */
export function summarise(recording: Recording) {
  const { reads, fetches } = recording;
  const periods = stalledPeriods(recording);
  const [start, end] = [reads[0]?.at ?? 0, Math.max(reads.at(-1)?.at ?? 0, periods.at(-1)?.to ?? 0)];
  return {
    start,
    seconds: end - start,
    stalledSeconds: periods.reduce((sum, { from, to }) => sum + to - from, 0),
    bytesFetched: fetches.reduce((sum, { length }) => sum + length, 0),
    requests: fetches.length,
  };
}
