import { type Controls, clamp, type Link, type Policy, type Read, type Transfer } from './policy.ts';

const [SMALLEST_BLOCK, FIRST_BLOCK, LARGEST_BLOCK] = [16 * 1024, 64 * 1024, 32 * 1024 * 1024];
/** A block that takes ten round trips spends nine tenths of its time moving bytes. */
const TARGET_ROUND_TRIPS = 10;

/**
 * The rule of the first MiG: one block of read-ahead, whose size follows how the prefetch went and how long a block
 * took. Its authors gave no formula; the thresholds are ours.
 */
export class OriginalPolicy implements Policy {
  private blockBytes = FIRST_BLOCK;
  /** The block being read ends where the one read ahead starts. */
  private aheadStart = 0;
  private aheadEnd = 0;
  private readerWaited = false;

  onRead({ offset, length, outcome }: Read, pager: Controls): void {
    const end = offset + length;
    this.readerWaited ||= outcome === 'late';
    this.blockBytes = clamp(this.blockBytes, SMALLEST_BLOCK, Math.max(SMALLEST_BLOCK, pager.allowance / 2));
    if (outcome === 'miss') {
      const wasted = this.aheadEnd > 0 && (offset > this.aheadEnd || end < this.aheadStart);
      if (wasted) this.resize(0.5);
      this.aheadStart = this.aheadEnd = Math.max(end, offset + this.blockBytes);
      pager.fetch(offset, this.aheadEnd - offset);
    } else if (end <= this.aheadStart || offset > this.aheadEnd) {
      return;
    }
    if (!pager.fetch(this.aheadEnd, this.blockBytes)) return;
    this.aheadStart = this.aheadEnd;
    this.aheadEnd += this.blockBytes;
  }

  onTransfer({ seconds }: Transfer, { latency }: Link): void {
    if (this.readerWaited && seconds < TARGET_ROUND_TRIPS * latency) this.resize(2);
    else if (seconds > Math.max(1, 4 * TARGET_ROUND_TRIPS * latency)) this.resize(0.5);
    this.readerWaited = false;
  }

  private resize(factor: number): void {
    this.blockBytes = clamp(Math.floor(this.blockBytes * factor), SMALLEST_BLOCK, LARGEST_BLOCK);
  }
}
