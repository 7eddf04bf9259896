/**
 * What a scan leaves behind it. If the cache cannot hold the file, the scan would only flush it, and going round in a
 * small part of it spares the first touch of every page. That counts only on a link about as quick as memory, which is
 * also where it costs little to fetch the bytes again.
 */
import { BLOCK_BYTES } from '../layout.ts';
import { type Controls, isQuick, type Read } from './policy.ts';

const STEP_BYTES = 4 * 1024 * 1024;
/** The most that being wrong may cost. */
const LONGEST_REFILL_SECONDS = 1;

export class ScanTrail {
  private readonly size: number;
  private released?: { from: number; to: number };
  private isRegretted = false;

  constructor(size: number) {
    this.size = size;
  }

  /** A job that comes back for what was released keeps everything from then on. */
  onRead({ offset, outcome }: Read): void {
    const { released } = this;
    if (released && outcome === 'miss' && offset >= released.from && offset < released.to) this.isRegretted = true;
  }

  /** A run has read from `start`, and is done with all before `end`. Only the first long run is followed. */
  follow(start: number, end: number, pager: Controls): void {
    const { from, to } = this.released ?? { from: start, to: start };
    if (this.isRegretted || to < start || end < to + STEP_BYTES) return;
    const { link, cacheBytes } = pager;
    if (this.size <= cacheBytes || !isQuick(link) || cacheBytes / link.bandwidth > LONGEST_REFILL_SECONDS) return;
    const until = end - (end % BLOCK_BYTES);
    pager.release(to, until - to);
    this.released = { from, to: until };
  }
}
