import type { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { LOG_CHUNK_BYTES, type Progress, type Statistics } from '../protocol/jobs/pilot.ts';

type Stream = Progress['logs'][number]['stream'];

/** A job shorter than this makes no request but its last. */
const LINGER_MS = 100;
/** For a quiet job the pause grows with its age, or a large grid's servers would do little else. */
const [STATISTICS_EVERY_MS, LONGEST_QUIET_MS] = [3000, 60_000];
/** With this much unsent, the job waits for the server, as it would for a slow pipe. */
const MAX_UNSENT_BYTES = 16 * LOG_CHUNK_BYTES;
/** A process that has escaped the job could hold its pipes open for ever. */
const DRAIN_MS = 2000;

class Log {
  sent = 0;
  unsent: Buffer[] = [];
  unsentBytes = 0;
  source?: Readable;

  next(): Buffer {
    const all = Buffer.concat(this.unsent);
    this.unsent = [all];
    return all.subarray(0, LOG_CHUNK_BYTES);
  }

  acknowledge(length: number): void {
    this.unsent[0] = (this.unsent[0] as Buffer).subarray(length);
    this.sent += length;
    this.unsentBytes -= length;
    if (this.unsentBytes < MAX_UNSENT_BYTES) this.source?.resume();
  }
}

/** Sends a job's output and statistics while it runs. */
export class Reporter {
  private readonly logs: Record<Stream, Log> = { stdout: new Log(), stderr: new Log() };
  private readonly send: (progress: Progress) => Promise<unknown>;
  private readonly statistics: () => Statistics | undefined;
  private timer?: NodeJS.Timeout;
  private dueAt = Number.POSITIVE_INFINITY;
  private sending?: Promise<void>;
  private ended = false;
  private readonly startedAt = performance.now();

  constructor(send: (progress: Progress) => Promise<unknown>, statistics: () => Statistics | undefined) {
    this.send = send;
    this.statistics = statistics;
  }

  /** What the job writes to stderr passes through `sift`. */
  follow(sources: Record<Stream, Readable>, sift: (bytes: Buffer) => Buffer): void {
    for (const stream of ['stdout', 'stderr'] as const) {
      this.logs[stream].source = sources[stream].on('data', (bytes) =>
        this.add(stream, stream === 'stderr' ? sift(bytes) : bytes),
      );
    }
    this.schedule(LINGER_MS);
  }

  add(stream: Stream, bytes: Buffer): void {
    const log = this.logs[stream];
    log.unsent.push(bytes);
    log.unsentBytes += bytes.length;
    if (log.unsentBytes >= MAX_UNSENT_BYTES && !this.ended) log.source?.pause();
    this.schedule(log.unsentBytes >= LOG_CHUNK_BYTES ? 0 : LINGER_MS);
  }

  /** Reads the job's streams to their end. */
  async end(): Promise<void> {
    this.ended = true;
    clearTimeout(this.timer);
    const sources = Object.values(this.logs).flatMap(({ source }) => source?.resume() ?? []);
    const deadline = setTimeout(() => sources.map((source) => source.destroy()), DRAIN_MS);
    await Promise.allSettled(sources.map((source) => finished(source, { writable: false })));
    clearTimeout(deadline);
    for (const source of sources) source.destroy();
  }

  /** After `end`, when nothing is sent by itself. */
  async addLate(stream: Stream, bytes: Buffer): Promise<void> {
    this.add(stream, bytes);
    await this.sending;
    while (this.backlog > 0) await this.flush();
  }

  /** Sends all but what fits in one report, and gives that. */
  async last(): Promise<Progress> {
    await this.sending;
    while (this.backlog > LOG_CHUNK_BYTES) await this.flush();
    return this.progress();
  }

  private get quietMs(): number {
    return Math.min(Math.max(STATISTICS_EVERY_MS, (performance.now() - this.startedAt) / 10), LONGEST_QUIET_MS);
  }

  private get backlog(): number {
    return Math.max(this.logs.stdout.unsentBytes, this.logs.stderr.unsentBytes);
  }

  private progress(): Progress {
    const logs = (['stdout', 'stderr'] as const)
      .filter((stream) => this.logs[stream].unsentBytes > 0)
      .map((stream) => ({
        stream,
        offset: this.logs[stream].sent,
        base64: this.logs[stream].next().toString('base64'),
      }));
    return { logs, statistics: this.statistics() };
  }

  private async flush(): Promise<void> {
    const progress = this.progress();
    await this.send(progress);
    for (const { stream, base64 } of progress.logs) this.logs[stream].acknowledge(Buffer.byteLength(base64, 'base64'));
  }

  private schedule(delayMs: number): void {
    if (this.ended || this.sending || performance.now() + delayMs >= this.dueAt) return;
    clearTimeout(this.timer);
    this.dueAt = performance.now() + delayMs;
    this.timer = setTimeout(() => {
      this.dueAt = Number.POSITIVE_INFINITY;
      this.sending = this.flush()
        .then(
          () => (this.backlog >= LOG_CHUNK_BYTES ? 0 : this.backlog > 0 ? LINGER_MS : this.quietMs),
          () => STATISTICS_EVERY_MS, // nothing is lost: the same bytes go again
        )
        .then((pause) => {
          this.sending = undefined;
          this.schedule(pause);
        });
    }, delayMs);
  }
}
