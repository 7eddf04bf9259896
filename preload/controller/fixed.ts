import { type Controls, clamp, halfPerformanceLength, type Link, type Policy, type Read } from './policy.ts';

/** Large enough for the link meter to learn the bandwidth from. */
const TRIAL_BLOCK_BYTES = 256 * 1024;
const TRIAL_TRANSFERS = 4;

/** Fetches the aligned block around each miss, and nothing ahead. Without a size, it measures n½ and then keeps that. */
export class FixedPolicy implements Policy {
  private blockBytes: number;
  private trialsLeft: number;

  constructor(blockBytes?: number) {
    this.blockBytes = blockBytes ?? TRIAL_BLOCK_BYTES;
    this.trialsLeft = blockBytes ? 0 : TRIAL_TRANSFERS;
  }

  onRead({ offset, length, outcome }: Read, pager: Controls): void {
    if (outcome !== 'miss') return;
    const start = offset - (offset % this.blockBytes);
    pager.fetch(start, Math.ceil((offset + length - start) / this.blockBytes) * this.blockBytes);
  }

  onTransfer(_: unknown, link: Link): void {
    if (this.trialsLeft === 0 || --this.trialsLeft > 0) return;
    this.blockBytes = clamp(2 ** Math.round(Math.log2(halfPerformanceLength(link))), 16 * 1024, 64 * 1024 * 1024);
  }
}
