/** Plays reads against a policy on a simulated link, with a cache that never fills. Times are in seconds. */
import { BLOCK_BYTES } from '../layout.ts';
import { type Flight, LinkMeter } from './link-meter.ts';
import type { Controls, Policy, PolicyFactory, Read } from './policy.ts';

export interface SimulatedRead {
  /** An index into the sizes of the files. */
  file: number;
  offset: number;
  length: number;
  /** Computation before this read. */
  think?: number;
}

export interface SimulatedLink {
  latency: number;
  bandwidth: number;
  /** For bytes ahead of the reader. */
  allowance?: number;
}

export interface Simulated {
  seconds: number;
  bytesFetched: number;
  requests: number;
}

interface File {
  size: number;
  policy: Policy;
  controls: Controls;
  /** When each requested block arrives. */
  arrivals: Map<number, number>;
  read: Set<number>;
}

interface Arrival {
  at: number;
  length: number;
  flight: Flight;
  file: File;
}

/** As many as the pager opens to one server. */
const MAX_REQUESTS = 32;

class Simulation implements Simulated {
  seconds = 0;
  bytesFetched = 0;
  requests = 0;
  private readonly link: SimulatedLink;
  private readonly meter: LinkMeter;
  private readonly files: File[];
  /** The link serves requests in turn, so these are in order of time. */
  private readonly pending: Arrival[] = [];
  private delivered = 0;
  private open = 0;
  private linkFreeAt = 0;

  constructor(policy: PolicyFactory, sizes: number[], link: SimulatedLink) {
    this.link = link;
    this.meter = new LinkMeter(link.latency);
    const { allowance = 128 * 1024 * 1024 } = link;
    this.files = sizes.map((size) => {
      const controls: Controls = {
        link: this.meter,
        cacheBytes: 2 * allowance,
        allowance,
        fetch: (offset, length) => this.open < MAX_REQUESTS && this.request(file, offset, length),
        fetchAll: (from = 0) => {
          this.request(file, from, size);
          this.request(file, 0, size);
        },
        release: () => {},
      };
      const file: File = { size, policy: policy(size, sizes.length), controls, arrivals: new Map(), read: new Set() };
      return file;
    });
  }

  read({ file: index, offset, length, think = 0 }: SimulatedRead): void {
    const file = this.files[index] as File;
    const end = Math.min(offset + length, file.size);
    this.advanceTo(this.seconds + think);
    for (let block = Math.floor(offset / BLOCK_BYTES); block * BLOCK_BYTES < end; block++) {
      if (file.read.has(block)) continue;
      file.read.add(block);
      const arrival = file.arrivals.get(block);
      const outcome: Read['outcome'] = arrival === undefined ? 'miss' : arrival > this.seconds ? 'late' : 'hit';
      // As in the pager, the reader's own request goes out before any that does not cover it.
      const fetch = (start: number, count: number): boolean => {
        if (start >= end || start + count <= offset) this.request(file, offset, end - offset);
        return file.controls.fetch(start, count);
      };
      file.policy.onRead({ offset, length: end - offset, outcome }, { ...file.controls, fetch });
      this.request(file, offset, end - offset);
      const wait = (file.arrivals.get(block) ?? 0) - this.seconds;
      if (wait <= 0) continue;
      const { delivered } = this.meter;
      this.advanceTo(file.arrivals.get(block) ?? 0);
      file.policy.onStall?.({ seconds: wait, received: this.meter.delivered - delivered }, this.meter);
    }
  }

  private request(file: File, offset: number, length: number): true {
    const end = Math.ceil(Math.min(offset + length, file.size) / BLOCK_BYTES);
    for (let first = Math.floor(Math.max(0, offset) / BLOCK_BYTES); first < end; first++) {
      let last = first;
      while (last < end && !file.arrivals.has(last)) last++;
      if (last > first) this.send(file, first, last);
      first = last;
    }
    return true;
  }

  private send(file: File, first: number, end: number): void {
    const total = Math.min(end * BLOCK_BYTES, file.size) - first * BLOCK_BYTES;
    const flight = this.meter.begin(total, this.seconds);
    this.linkFreeAt = Math.max(this.linkFreeAt, this.seconds + this.link.latency);
    for (let block = first; block < end; block++) {
      const length = Math.min(BLOCK_BYTES, file.size - block * BLOCK_BYTES);
      this.linkFreeAt += length / this.link.bandwidth;
      file.arrivals.set(block, this.linkFreeAt);
      this.pending.push({ at: this.linkFreeAt, length, flight, file });
    }
    this.bytesFetched += total;
    this.requests++;
    this.open++;
  }

  private advanceTo(time: number): void {
    for (let next = this.pending[this.delivered]; next && next.at <= time; next = this.pending[++this.delivered]) {
      const { at, length, flight, file } = next;
      this.meter.received(flight, length, at);
      if (flight.remaining > 0) continue;
      const transfer = this.meter.end(flight, at);
      this.open--;
      file.policy.onTransfer?.(transfer, this.meter);
    }
    this.seconds = time;
  }
}

export function simulate(
  policy: PolicyFactory,
  sizes: number[],
  reads: Iterable<SimulatedRead>,
  link: SimulatedLink,
): Simulated {
  const simulation = new Simulation(policy, sizes, link);
  for (const read of reads) simulation.read(read);
  const { seconds, bytesFetched, requests } = simulation;
  return { seconds, bytesFetched, requests };
}
