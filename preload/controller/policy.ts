/**
 * A policy decides what to fetch for one file. It does no I/O and has no clock: reads and timings come in, ranges go
 * out. No policy can cause a wrong byte or a hang, since the pager itself fetches whatever a read still lacks.
 * Sizes are in bytes and times in seconds.
 */
export interface Policy {
  /** Whether the pager may also fetch the starts of the files that the job is likely to open next. */
  readonly acrossFiles?: boolean;
  /** Whether the pager may fetch a round trip's worth of a file as soon as the job seems to scan it from its start. */
  readonly headStart?: boolean;
  /**
   * Hears of a read that was the first to touch some 16 KiB block, or that had to wait.
   * It may hear of one twice, and of consecutive hits as one.
   */
  onRead(read: Read, pager: Controls): void;
  /** Hears how long a read had to wait, once it can go on. Time in which several waited is told once. */
  onStall?(stall: Stall, link: Link): void;
  /** Hears of each finished request for this file. */
  onTransfer?(transfer: Transfer, link: Link): void;
}

export interface PolicyFactory {
  /** `fileCount` is how many inputs the job has. */
  (fileSize: number, fileCount: number): Policy;
  /** Whether the pager may fetch more than the first block of a small file while the job starts. */
  readonly startsEarly?: boolean;
}

/** A job with no more inputs than this is likely to want each, and little is lost if it does not. */
export const FEW_INPUTS = 8;

/** What to reckon with where a round trip is at stake and the link has not been measured. */
export const LIKELY_BANDWIDTH = 125e6;

export interface Read {
  offset: number;
  length: number;
  /** `late`: the bytes were on their way. `miss`: nobody had asked for them. */
  outcome: 'hit' | 'late' | 'miss';
}

export interface Stall {
  seconds: number;
  /** What the link brought meanwhile, for any file. */
  received: number;
}

export interface Transfer {
  length: number;
  seconds: number;
  /** Since the link's last transfer ended, or since it was idle. These add up to the time that it has been in use. */
  busySeconds: number;
}

/** The way to the file's server, as measured so far. */
export interface Link {
  /** From a request to its first byte, on an idle link. */
  readonly latency: number;
  /** Per second, over all connections. */
  readonly bandwidth: number;
  /** False while the bandwidth is only a guess. */
  readonly isMeasured: boolean;
  /** Asked for and not yet here, for any file. */
  readonly inFlight: number;
}

export interface Controls {
  readonly link: Link;
  /** The size of the cache, which all files share. */
  readonly cacheBytes: number;
  /** This file's share of the cache for bytes that have not been read yet. */
  readonly allowance: number;
  /**
   * Requests what is missing of a range. False if there is no room for it now; ask again at a later read.
   * `inOne` makes it one request, even if some blocks in the middle so come again.
   */
  fetch(offset: number, length: number, inOne?: boolean): boolean;
  /**
   * Fetches the rest of the file in the background: to the cache if it is within the allowance, or else to disk.
   * It starts near `from`, and goes round.
   */
  fetchAll(from?: number): void;
  /** Gives up the room of what has been read in a range. What is then fetched again is kept on disk. */
  release(offset: number, length: number): void;
}

/** n½: the size of request at which one request at a time reaches half of the bandwidth. */
export function halfPerformanceLength({ latency, bandwidth }: Pick<Link, 'latency' | 'bandwidth'>): number {
  return latency * bandwidth;
}

/**
 * How much to keep in flight. Three times n½ fills the link and lets the estimate of its bandwidth grow, yet holds up a
 * waiting reader for only two more round trips. The 8 ms cover pauses in our own process and the server's.
 */
export function pipeBytes({ latency, bandwidth }: Link): number {
  return Math.max(512 * 1024, bandwidth * (3 * latency + 0.008));
}

/** Whether a transfer is held up by the processors at its ends, rather than by what lies between them. */
export function isQuick({ bandwidth }: Link): boolean {
  return bandwidth >= 300e6;
}

export function clamp(value: number, least: number, most: number): number {
  return Math.min(Math.max(value, least), most);
}
