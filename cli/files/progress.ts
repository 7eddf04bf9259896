import type { Params, SingleBar } from 'cli-progress';
import ms from 'ms';
import { formatSize } from '../../protocol/units.ts';

const BAR_WIDTH = 24;

/** One bar for all the bytes of a command. Until it is shown, it only counts. */
export class Progress {
  private bar?: SingleBar;
  private total = 0;
  private done = 0;
  /** Leaves out what an earlier try moved, which would flatter the speed. */
  private moved = 0;

  /** `total` is 0 where it is not known. */
  async show(total: number): Promise<void> {
    const { SingleBar } = await import('cli-progress');
    this.total = total;
    // With `linewrap`, the library cuts long lines and leaves the terminal's modes alone, so a kill cannot spoil them.
    this.bar = new SingleBar({ format: (_, params) => this.line(params), clearOnComplete: true, linewrap: true });
    this.bar.start(total, this.done);
  }

  advance(done: number, moved = done): void {
    this.done += done;
    this.moved += moved;
    this.bar?.update(this.done);
  }

  /** Wipes the bar for a line of text. Its next change draws it again. */
  makeRoom(): void {
    if (this.bar) process.stderr.write('\r\x1b[K');
  }

  stop(): void {
    this.bar?.stop();
    this.bar = undefined;
  }

  private line({ startTime }: Params): string {
    const bytesPerMs = this.moved / Math.max(1, Date.now() - startTime);
    const speed = `${formatSize(Math.round(bytesPerMs * 1000))}/s`;
    if (this.total === 0) return `${formatSize(this.done)}  ${speed}`;
    const share = Math.min(1, this.done / this.total);
    const bar = '='.repeat(Math.floor(share * BAR_WIDTH)).padEnd(BAR_WIDTH);
    const left =
      bytesPerMs > 0 && share < 1 ? `  ${ms(Math.max(1000, (this.total - this.done) / bytesPerMs))} left` : '';
    return `[${bar}] ${Math.floor(share * 100)}%  ${formatSize(this.done)} of ${formatSize(this.total)}  ${speed}${left}`;
  }
}
