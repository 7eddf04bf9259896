/**
 * A scan that had to prove itself would lose round trips to a plain copy. So a job that seems to be going through a
 * file from its start is given, at once, what the link can carry while it would otherwise be idle. A bet that has not
 * paid is the run's last, so a job that reads only the headers of many files wastes this much once.
 */
import { BLOCK_BYTES } from '../layout.ts';
import { type Controls, halfPerformanceLength, LIKELY_BANDWIDTH, type Link, pipeBytes, type Read } from './policy.ts';

const KiB = 1024;
/** The next requests go out a little after the first bytes have come. */
const ROUND_TRIPS = 1.25;
const MOST_BYTES = 2048 * KiB;
/** Measuring the link first takes a round trip. A bet on a fast link saves that, if it covers this much of the file. */
const LEAST_SHARE_UNMEASURED = 1 / 16;
const MOST_BYTES_UNMEASURED = 4096 * KiB;
/** About what a fast link carries between a job's start and its first request. */
const MOST_BYTES_EARLY = 512 * KiB;
/** In seconds. A server next door can take nearly as long over a run's first request. */
const LEAST_LATENCY_EARLY = 0.015;
/** Past this, the policy's own read-ahead has taken over. */
const START_BYTES = 128 * KiB;

/** A read that has to wait. */
export interface Stalled {
  start: number;
  end: number;
  /** It is at the descriptor's own offset, and does not name one. */
  streaming: boolean;
  /** By the whole job, before this one. */
  bytesRead: number;
}

function looksLikeScan({ start, end, streaming }: Stalled, bytesSinceOpen: number): boolean {
  if (start > 0) return start <= START_BYTES && bytesSinceOpen >= start && end > BLOCK_BYTES;
  // A look at a magic number is a tiny read, or one that fills a library's buffer.
  const mayBeGlance = end < KiB || (end >= 4 * KiB && end <= 8 * KiB);
  return streaming && !mayBeGlance;
}

/** How much of a reply a reader should wait behind. Read-ahead that suits the link never asks for more at once. */
export function patienceBytes(link: Link): number {
  return link.isMeasured ? pipeBytes(link) / 2 : 2 * BLOCK_BYTES;
}

/**
 * How much to fetch before the job has started. A copy of a small file takes little more than a round trip, so neither
 * the job's start nor a round trip to measure the link can be spared. In a large file they do not count.
 */
export function earlyBytes(size: number, fileCount: number, link: Link): number {
  const bytes = Math.min(2 * halfPerformanceLength(link), MOST_BYTES_EARLY) / fileCount;
  return link.latency >= LEAST_LATENCY_EARLY && bytes >= LEAST_SHARE_UNMEASURED * size ? bytes : 0;
}

export class HeadStart {
  private unpaid?: { file: number; until: number };
  private readonly readAtOpen = new Map<number, number>();

  /** `bytesRead` is the whole job's. */
  opened(file: number, bytesRead: number): void {
    this.readAtOpen.set(file, bytesRead);
  }

  /** Hears of every read. */
  onRead(file: number, { offset, length }: Read): void {
    if (file === this.unpaid?.file && offset < this.unpaid.until && offset + length + BLOCK_BYTES >= this.unpaid.until)
      this.unpaid = undefined;
  }

  /** Where each request should end. The first is short, so that it soon shows the bandwidth. */
  stepsFor(file: number, size: number, read: Stalled, { link, allowance }: Controls): number[] {
    const bytesSinceOpen = read.bytesRead - (this.readAtOpen.get(file) ?? 0);
    if (this.unpaid || !looksLikeScan(read, bytesSinceOpen)) return [];
    const rest = size - read.end;
    const until = (bytes: number, most: number): number => read.end + Math.min(bytes, most, rest, allowance / 2);
    const cautious = until(ROUND_TRIPS * halfPerformanceLength(link), MOST_BYTES);
    if (cautious < read.end + 2 * BLOCK_BYTES) return [];
    this.unpaid = { file, until: cautious };
    const likely = link.latency * LIKELY_BANDWIDTH;
    const bold = until(rest < 2 * likely ? rest : ROUND_TRIPS * likely, MOST_BYTES_UNMEASURED);
    return link.isMeasured || bold < LEAST_SHARE_UNMEASURED * size ? [cautious] : [cautious, bold];
  }
}
