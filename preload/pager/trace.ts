import { closeSync, openSync, writeFileSync } from 'node:fs';
import { MigError, messageOf } from '../../protocol/errors.ts';
import type { RemoteFile } from '../../protocol/remote-file.ts';
import type { Link, Read } from '../controller/policy.ts';
import type { Input } from './input.ts';

export const TRACE_VERSION = 1;
const FLUSH_CHARACTERS = 64 * 1024;

/** One line of a trace. `at` is in seconds since the inputs were laid. A file is described before it is mentioned. */
export type TraceEvent =
  | { event: 'trace'; version: number }
  | { event: 'file'; file: number; name: string; size: number }
  | ({ event: 'read'; at: number; file: number } & Read)
  | { event: 'stall'; at: number; seconds: number; file: number; offset: number }
  | {
      event: 'fetch';
      at: number;
      seconds: number;
      file: number;
      offset: number;
      length: number;
      /** A reader was waiting for it when it was asked for. */
      urgent: boolean;
      /** The link as it was estimated afterwards. */
      latency: number;
      bandwidth: number;
    };

/** Records a run's reads, stalls and fetches as lines of JSON. */
export class Trace {
  private readonly path: string;
  private readonly fd: number;
  private readonly inputs = new Map<RemoteFile, Input>();
  private readonly described = new Set<Input>();
  private origin = 0;
  private unwritten = '';
  private failure?: unknown;

  constructor(path: string) {
    this.path = path;
    this.fd = openSync(path, 'w');
    this.write({ event: 'trace', version: TRACE_VERSION });
  }

  begin(inputs: Input[]): void {
    this.origin = performance.now();
    for (const input of inputs) this.inputs.set(input.source.remote, input);
  }

  read(input: Input, read: Read): void {
    this.write({ event: 'read', at: this.now(), file: this.idOf(input), ...read });
  }

  stall(input: Input, offset: number, waiting: Promise<unknown>): void {
    this.time(waiting, (at, seconds) => ({ event: 'stall', at, seconds, file: this.idOf(input), offset }));
  }

  fetch(remote: RemoteFile, offset: number, length: number, urgent: boolean, link: Link, done: Promise<unknown>): void {
    const input = this.inputs.get(remote);
    if (!input) return;
    this.time(done, (at, seconds) => {
      const { latency, bandwidth } = link;
      return { event: 'fetch', at, seconds, file: this.idOf(input), offset, length, urgent, latency, bandwidth };
    });
  }

  /** A trace that cannot be written does not disturb the job, so the failure is thrown only here. */
  close(): void {
    this.flush();
    closeSync(this.fd);
    if (this.failure) throw new MigError('io', `the trace ${this.path} is incomplete: ${messageOf(this.failure)}`);
  }

  private time(work: Promise<unknown>, describe: (at: number, seconds: number) => TraceEvent): void {
    const at = this.now();
    const ended = (): void => this.write(describe(at, Number((this.now() - at).toFixed(6))));
    work.then(ended, ended);
  }

  private now(): number {
    return Math.round((performance.now() - this.origin) * 1000) / 1e6;
  }

  private idOf(input: Input): number {
    if (!this.described.has(input)) {
      this.described.add(input);
      this.write({ event: 'file', file: input.id, name: input.source.name, size: input.size });
    }
    return input.id;
  }

  private write(event: TraceEvent): void {
    this.unwritten += `${JSON.stringify(event)}\n`;
    if (this.unwritten.length >= FLUSH_CHARACTERS) this.flush();
  }

  private flush(): void {
    try {
      if (!this.failure) writeFileSync(this.fd, this.unwritten);
    } catch (error) {
      this.failure = error;
    }
    this.unwritten = '';
  }
}
