/**
 * The default policy. It sorts reads into runs: stretches of neighbouring reads, going forward or backward. A run earns
 * read-ahead in proportion to its length, up to what fills the link. Runs that start at even distances form a stride,
 * whose next records are fetched side by side. A read that belongs to neither fetches only itself. Nothing is a mode,
 * so any mixture works, and a change of pattern needs no recovery.
 */
import { BLOCK_BYTES } from '../layout.ts';
import {
  type Controls,
  clamp,
  halfPerformanceLength,
  type Link,
  type Policy,
  pipeBytes,
  type Read,
  type Stall,
  type Transfer,
} from './policy.ts';
import { ScanTrail } from './scan-trail.ts';
import { type Outlook, StallAccount } from './stall-account.ts';

const KiB = 1024;
/** We hear of only the first read in each 16 KiB block, so neighbours can seem this far apart. */
const NEAR = 32 * KiB;
/** How far behind a run's head threads that share it may lag. */
const REORDERING = 4096 * KiB;
/** Longer runs that meet are separate streams. */
const SHORT_RUN = 1024 * KiB;
const MAX_RUNS = 64;
/** Enough to see three records each of eight interleaved strides. */
const STRIDE_HISTORY = 24;
const MAX_RECORDS_AHEAD = 2048;
/** Bytes ahead for each byte read: the window grows fivefold in a round trip. */
const GROWTH = 4;
/** A program that reads on from a file's very start is likely to read it all. */
const GROWTH_FROM_START = 10;
const [SMALLEST_REQUEST, LARGEST_REQUEST] = [32 * KiB, 16384 * KiB];

interface Run {
  /** Times are counted in reads. */
  born: number;
  start: number;
  low: number;
  high: number;
  direction: -1 | 0 | 1;
  /** Bytes read, less bytes skipped. */
  evidence: number;
  /** How far its read-ahead has got. */
  frontier: number;
  lastRead: number;
  /** The read before that one. */
  readBefore: number;
  lastOffset: number;
  stride?: Stride;
}

interface Stride {
  step: number;
  recordBytes: number;
  recordsAhead: number;
  /** The first record that has not been requested. */
  next: number;
}

const extent = (run: Run): number => run.high - run.low;

export class AdaptivePolicy implements Policy {
  readonly acrossFiles = true;
  readonly headStart = true;
  private readonly size: number;
  private readonly trail: ScanTrail;
  private readonly stalls: StallAccount;
  /** The latest is last. */
  private readonly runs: Run[] = [];
  private reads = 0;
  private strides = 0;

  constructor(size: number, fileCount: number) {
    this.size = size;
    this.trail = new ScanTrail(size);
    this.stalls = new StallAccount(size, fileCount);
  }

  onRead(read: Read, pager: Controls): void {
    this.reads++;
    // Less than n½ costs less than a second round trip would.
    const small = this.size <= clamp(halfPerformanceLength(pager.link), 64 * KiB, 256 * KiB);
    if (small && (read.outcome !== 'miss' || pager.fetch(0, this.size))) return;

    const run = this.extend(read) ?? this.begin(read, pager);
    this.absorbNeighbours(run);
    if (run.stride && extent(run) > run.stride.recordBytes + NEAR) run.stride = undefined;
    // Told before read-ahead takes every free connection, or there would never be one for a trial.
    if (read.outcome === 'late') this.stalls.onWait(read, this.isScan(run, pager), pager, this.outlookOf(run));
    if (run.stride) this.fetchRecords(run, run.stride, pager);
    else if (run.direction !== 0) this.fetchAhead(run, pager);
    if (run.direction > 0 && read.outcome === 'miss') this.startSiblings(run, pager);
    if (read.outcome === 'miss') this.stalls.onWait(read, this.isScan(run, pager), pager);
    this.trail.onRead(read);
    if (run.direction > 0) this.trail.follow(run.low, run.high - REORDERING, pager);
  }

  onStall(stall: Stall, link: Link): void {
    this.stalls.onStall(stall, link);
  }

  onTransfer(transfer: Transfer, link: Link): void {
    this.stalls.onTransfer(transfer, link);
  }

  /** A scan's read-ahead fills the link as well as a copy would, and leaves nothing on disk. */
  private isScan(run: Run, pager: Controls): boolean {
    const isDense = run.direction !== 0 && run.evidence >= Math.min(extent(run), this.ceiling(pager)) / 2;
    return isDense && (this.runs.length === 1 || extent(run) > pipeBytes(pager.link));
  }

  private outlookOf({ start, stride }: Run): Outlook | undefined {
    if (!stride) return undefined;
    const from = stride.step > 0 ? start : 0;
    // A job's first stride may well be its only one. After a second, there is no telling.
    if (this.strides > 1) return { from };
    const records = (stride.step > 0 ? this.size - start : start) / Math.abs(stride.step);
    return { from, bytes: records * Math.max(stride.recordBytes, BLOCK_BYTES) };
  }

  /** The run that this read continues, if any. */
  private extend({ offset, length, outcome }: Read): Run | undefined {
    const end = offset + length;
    const index = this.runs.findLastIndex(({ low, high, direction, frontier }) => {
      if (direction < 0) return end >= Math.min(low - NEAR, frontier) && end <= Math.min(high, low + REORDERING);
      if (direction > 0) return offset >= Math.max(low, high - REORDERING) && offset <= Math.max(high + NEAR, frontier);
      return end >= low - NEAR && offset <= high + NEAR;
    });
    const run = this.runs[index];
    if (!run) return undefined;
    if (index < this.runs.length - 1) this.runs.push(...this.runs.splice(index, 1));
    [run.readBefore, run.lastRead] = [run.lastRead, this.reads];

    if (run.direction === 0) run.direction = end > run.high ? 1 : offset < run.low ? -1 : 0;
    const [advance, gap] = run.direction < 0 ? [run.low - offset, run.low - end] : [end - run.high, offset - run.high];
    if (advance > 0) run.evidence = Math.max(0, run.evidence + (gap > NEAR ? length - gap : advance));
    else if (offset !== run.lastOffset) run.evidence += 2 * length; // it was not skipped after all
    run.lastOffset = offset;
    run.low = Math.min(run.low, offset);
    run.high = Math.max(run.high, end);
    // What was fetched for it may be gone from the cache.
    if (outcome === 'miss' && advance > 0) run.frontier = run.direction < 0 ? run.low : run.high;
    return run;
  }

  private begin({ offset, length }: Read, pager: Controls): Run {
    const stride = this.strideTo(offset);
    const run: Run = {
      born: this.reads,
      start: offset,
      low: offset,
      high: offset + length,
      direction: 0,
      evidence: length,
      frontier: offset,
      lastRead: this.reads,
      readBefore: this.reads,
      lastOffset: offset,
      stride,
    };
    this.runs.push(run);
    if (this.runs.length > MAX_RUNS) this.runs.shift();
    if (stride) pager.fetch(offset, stride.recordBytes);
    return run;
  }

  /** Reads that come slightly out of order start as several short runs, which grow together. */
  private absorbNeighbours(run: Run): void {
    for (let index = this.runs.length - 2; index >= 0 && extent(run) < SHORT_RUN; index--) {
      const other = this.runs[index] as Run;
      if (this.reads - other.lastRead > STRIDE_HISTORY) return;
      if (extent(other) >= SHORT_RUN || other.low > run.high || run.low > other.high) continue;
      this.runs.splice(index, 1);
      const [elder, younger] = other.born < run.born ? [other, run] : [run, other];
      const direction = younger.low > elder.low ? 1 : -1;
      const [low, high] = [Math.min(run.low, other.low), Math.max(run.high, other.high)];
      const frontier = direction > 0 ? high : low;
      Object.assign(run, { born: elder.born, low, high, direction, frontier, evidence: high - low, stride: undefined });
    }
  }

  /** A run that goes on after reads of others is one of several streams, and those others will go on too. */
  private startSiblings(run: Run, pager: Controls): void {
    if (this.reads - run.readBefore > MAX_RUNS) return;
    // A longer one has read-ahead of its own.
    const isYoung = (other: Run): boolean =>
      extent(other) < SHORT_RUN && other.direction >= 0 && other.frontier <= other.high;
    const siblings = this.runs.filter((other) => other !== run && other.lastRead > run.readBefore && isYoung(other));
    if (siblings.length > STRIDE_HISTORY) return;
    const most = Math.min(pager.allowance, 2 * pipeBytes(pager.link)) / (siblings.length + 1);
    for (const sibling of siblings)
      pager.fetch(sibling.high, Math.min(2 * GROWTH * Math.min(extent(sibling), extent(run)), most));
  }

  /** Looks for two earlier runs that lie in step with a new one. */
  private strideTo(offset: number): Stride | undefined {
    const recent = this.runs.slice(-STRIDE_HISTORY);
    for (let index = recent.length - 1; index > 0; index--) {
      const previous = recent[index] as Run;
      const step = offset - previous.start;
      const inStep = (other: number): boolean => Math.abs(other - step) <= clamp(Math.abs(step) / 4096, 1, 1024);
      const known = previous.stride && inStep(previous.stride.step) ? previous.stride : undefined;
      const before = known ? previous : recent.find((run, at) => at < index && inStep(previous.start - run.start));
      if (!before || step === 0 || previous.direction < 0) continue;
      const recordBytes = Math.max(Math.min(extent(previous), extent(before)), known?.recordBytes ?? 0);
      if (recordBytes > Math.abs(step) + NEAR) continue;
      if (!known) this.strides++;
      const recordsAhead = Math.min((known?.recordsAhead ?? GROWTH) + GROWTH, MAX_RECORDS_AHEAD);
      return { step, recordBytes, recordsAhead, next: known?.next ?? offset + step };
    }
    return undefined;
  }

  private fetchRecords(run: Run, stride: Stride, pager: Controls): void {
    const { step, recordBytes } = stride;
    const ceiling = this.ceiling(pager);
    if (recordBytes > ceiling) {
      run.stride = undefined; // such records are long enough to be streams
      return;
    }
    const count = Math.min(stride.recordsAhead, ceiling / Math.max(recordBytes, NEAR));
    if ((stride.next - run.start) / step < 0.5) stride.next = run.start + step;
    // In few large steps, so that one request can carry each.
    if ((stride.next - run.start) / step > Math.max(1, count * 0.75)) return;
    while ((stride.next - run.start) / step <= count && stride.next >= 0 && stride.next < this.size) {
      if (pager.link.inFlight >= pipeBytes(pager.link) || !pager.fetch(stride.next, recordBytes)) return;
      stride.next += step;
    }
  }

  private fetchAhead(run: Run, pager: Controls): void {
    const { link } = pager;
    const pipe = pipeBytes(link);
    const ceiling = this.ceiling(pager);
    run.evidence = Math.min(run.evidence, ceiling);
    const growth = run.low <= NEAR && run.evidence >= NEAR ? GROWTH_FROM_START : GROWTH;
    // Beyond n½, a wrong guess costs more than the round trip that a right one saves.
    const window = Math.min(growth * run.evidence, run.evidence + 2 * halfPerformanceLength(link), ceiling);
    const request = Math.floor(clamp(Math.min(window / 3, pipe / 2), SMALLEST_REQUEST, LARGEST_REQUEST));
    const forward = run.direction > 0;
    const head = forward ? run.high : run.low;
    run.frontier = forward ? Math.max(run.frontier, head) : Math.min(run.frontier, head);

    while (Math.abs(run.frontier - head) + request <= Math.max(window, request) && link.inFlight < pipe) {
      const next = clamp(run.frontier + run.direction * request, 0, this.size);
      if (next === run.frontier || !pager.fetch(Math.min(next, run.frontier), Math.abs(next - run.frontier))) return;
      run.frontier = next;
    }
  }

  /** The most that one run may have ahead of it. */
  private ceiling(pager: Controls): number {
    let streams = 0;
    for (const run of this.runs)
      if (run.direction !== 0 && !run.stride && this.reads - run.lastRead < 4 * MAX_RUNS) streams++;
    return Math.min(pager.allowance, 2 * pipeBytes(pager.link)) / Math.max(1, streams);
  }
}
