import { inParallel, type Span, spans } from '../../protocol/parallel.ts';
import { clamp, pipeBytes } from '../controller/policy.ts';
import { BLOCK_BYTES } from '../layout.ts';
import type { BlockCache } from './block-cache.ts';
import type { Disk } from './disk.ts';
import type { Input } from './input.ts';
import type { Transfers } from './transfers.ts';

/** A file is filled cell by cell, each by one caller at a time, so that no byte is fetched twice. */
const CELL_BYTES = 4 * 1024 * 1024;
const CELLS_AT_ONCE = 6;
const WRITE_BYTES = 256 * 1024;

/** Brings ranges of inputs to disk, past the cache. */
export class Filler {
  private readonly cache: BlockCache;
  private readonly transfers: Transfers;
  private readonly disk: Disk;
  private readonly busyCells = new Map<string, Promise<unknown>>();
  /** Fresh ones would keep the garbage collector busy. */
  private readonly spareBuffers: Buffer[] = [];

  constructor(cache: BlockCache, transfers: Transfers, disk: Disk) {
    this.cache = cache;
    this.transfers = transfers;
    this.disk = disk;
  }

  async fill(input: Input, start: number, end: number): Promise<void> {
    await this.fillCells(input, [...spans(start, Math.min(end, input.local().kept), CELL_BYTES)], false);
  }

  /** All of the file, from about `from` on and then its start. It leaves room on the link for waiting readers. */
  async fillInBackground(input: Input, from: number): Promise<void> {
    const cells = [...spans(0, Math.min(input.size, input.local().kept), CELL_BYTES)];
    const first = Math.floor(from / CELL_BYTES);
    await this.fillCells(input, [...cells.slice(first), ...cells.slice(0, first)], true);
  }

  private async fillCells(input: Input, cells: Span[], background: boolean): Promise<void> {
    const overlay = input.local();
    let needed = 0;
    for (const { offset, length } of cells)
      for (const gap of overlay.missing(offset, offset + length)) needed += gap.length;
    if (needed === 0) return;
    this.disk.require(needed, input.source.name);
    let cellsLeft = cells.length;
    // The last few cells share all of the link between them.
    const share = (): number =>
      background
        ? pipeBytes(this.transfers.link(input.source.remote)) / Math.min(cellsLeft, CELLS_AT_ONCE)
        : CELL_BYTES;
    await inParallel(cells, Math.min(cells.length, CELLS_AT_ONCE), async (cell) => {
      const key = `${input.id}:${Math.floor(cell.offset / CELL_BYTES)}`;
      while (this.busyCells.has(key)) await this.busyCells.get(key)?.catch(() => {});
      const filling = this.fillCell(input, cell, share, !background).finally(() => this.busyCells.delete(key));
      this.busyCells.set(key, filling);
      await filling;
      cellsLeft--;
    });
  }

  private async fillCell(input: Input, { offset, length }: Span, share: () => number, urgent: boolean): Promise<void> {
    let [first, end] = [Math.floor(offset / BLOCK_BYTES), Math.ceil((offset + length) / BLOCK_BYTES)];
    for (;;) {
      // Blocks that are at hand in the middle come again: one request and large writes are quicker than many small ones.
      while (first < end && this.takeFromCache(input, first)) first++;
      while (first < end && this.takeFromCache(input, end - 1)) end--;
      const gaps = input
        .local()
        .missing(Math.max(offset, first * BLOCK_BYTES), Math.min(offset + length, end * BLOCK_BYTES));
      const [head, tail] = [gaps[0], gaps.at(-1)];
      if (!head || !tail) return;
      const most = Math.ceil(clamp(share(), BLOCK_BYTES, CELL_BYTES) / BLOCK_BYTES) * BLOCK_BYTES;
      await this.fetch(input, head.offset, Math.min(tail.offset + tail.length - head.offset, most), urgent);
    }
  }

  /** Whether the block is on disk afterwards. */
  private takeFromCache(input: Input, block: number): boolean {
    const [overlay, start] = [input.local(), block * BLOCK_BYTES];
    const slot = this.cache.find(input.id, block);
    if (!this.cache.isReady(slot)) return overlay.missing(start, start + BLOCK_BYTES).length === 0;
    overlay.store(this.cache.bytes(slot), start);
    return true;
  }

  /** Bytes go to disk as they come, in whole blocks. */
  private async fetch(input: Input, start: number, length: number, urgent: boolean): Promise<void> {
    const gathered = this.spareBuffers.pop() ?? Buffer.allocUnsafeSlow(WRITE_BYTES);
    let held = 0;
    await this.transfers.fetch(input.source.remote, start, length, urgent, (bytes, offset) => {
      for (let used = 0; used < bytes.length; ) {
        const copied = bytes.copy(gathered, held, used);
        used += copied;
        held += copied;
        if (held < gathered.length && offset + used < start + length) continue;
        input.local().store(gathered.subarray(0, held), offset + used - held);
        held = 0;
      }
    });
    if (this.spareBuffers.length < CELLS_AT_ONCE) this.spareBuffers.push(gathered);
  }
}
