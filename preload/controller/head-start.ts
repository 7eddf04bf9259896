/**
 * A scan that had to prove itself would lose round trips to a plain copy. So a job that streams a file from its start
 * is given, at once, what the link can carry while it would otherwise be idle. Most such bets pay. One that has not is
 * the last, so a job that reads only the headers of many files wastes this much once.
 */
import { BLOCK_BYTES } from '../layout.ts';
import type { Read } from './policy.ts';

/** A shorter first read is a look at a magic number. */
const LEAST_READ_BYTES = 1024;
/** The next requests go out a little after the first bytes have come. */
const ROUND_TRIPS = 1.25;
const MOST_BYTES = 2 * 1024 * 1024;

export class HeadStart {
  private unpaid?: { file: number; until: number };

  /** Hears of every read. */
  onRead(file: number, { offset, length }: Read): void {
    if (file === this.unpaid?.file && offset < this.unpaid.until && offset + length + BLOCK_BYTES >= this.unpaid.until)
      this.unpaid = undefined;
  }

  /** How far to fetch for a read at the descriptor's own offset. `idleBytes` is what a round trip could carry. */
  reachFor(file: number, size: number, start: number, end: number, idleBytes: number): number {
    const ahead = Math.min(ROUND_TRIPS * idleBytes, MOST_BYTES, size - end);
    if (this.unpaid || start > BLOCK_BYTES || end < LEAST_READ_BYTES || ahead < 2 * BLOCK_BYTES) return end;
    this.unpaid = { file, until: end + ahead };
    return end + ahead;
  }
}
