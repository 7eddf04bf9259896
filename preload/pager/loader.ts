import type { Transfer } from '../controller/policy.ts';
import { BLOCK_BYTES } from '../layout.ts';
import { BlockCache } from './block-cache.ts';
import type { Disk } from './disk.ts';
import type { Input } from './input.ts';
import { PageSet, runsWhere } from './page-set.ts';
import type { SharedBlocks } from './shared-blocks.ts';
import { NO_SLOT, type SharedMemory } from './shared-memory.ts';
import type { Transfers } from './transfers.ts';

interface Waiter {
  resolve: () => void;
  reject: (error: unknown) => void;
}

/** Blocks, as [first, end). */
type Stretch = [number, number];

/** The slots that one request fills, block by block from `first`. */
interface Row {
  input: Input;
  first: number;
  slots: number[];
  completed: number;
  /** Indices in `slots` that have been asked for a second time. */
  overtaken?: PageSet;
}

/** A waiter for any slot at all. */
const ANY_SLOT = -1;

/** Loads blocks into the cache, from the server or from disk. */
export class Loader {
  readonly cache: BlockCache;
  onTransfer?: (input: Input, transfer: Transfer) => void;
  private readonly memory: SharedMemory;
  private readonly transfers: Transfers;
  private readonly disk: Disk;
  private readonly waiters = new Map<number, Waiter[]>();
  private readonly rows = new Set<Row>();
  /** By input: blocks that were read and then evicted. When one is fetched again, it is kept on disk too. */
  private readonly readBefore = new Map<number, PageSet>();

  private readonly shared?: SharedBlocks;

  constructor(memory: SharedMemory, transfers: Transfers, disk: Disk, shared?: SharedBlocks) {
    this.memory = memory;
    this.shared = shared;
    this.transfers = transfers;
    this.disk = disk;
    this.cache = new BlockCache(memory, (input, block) => {
      if (!this.readBefore.has(input)) this.readBefore.set(input, new PageSet());
      this.readBefore.get(input)?.add(block);
    });
  }

  /** Starts loading what is absent of blocks [first, end), if there is room for all of it. */
  load(input: Input, first: number, end: number, urgent: boolean, mark = !urgent): boolean {
    const runs = this.prepare(input, first, end, urgent);
    if (!runs) return false;
    for (const run of runs) this.fetch(input, [run], urgent);
    // Whoever gets this far wakes the pager, and its policy can ask for more.
    const marked = mark ? this.cache.find(input.id, first) : -1;
    if (marked >= 0) this.cache.mark(marked);
    return true;
  }

  /** As `load`, but one request carries it all, even if some blocks in the middle so come again. */
  loadAcross(input: Input, first: number, end: number, urgent = false): boolean {
    const runs = this.prepare(input, first, end, urgent);
    if (runs?.length) this.fetch(input, runs, urgent);
    return runs !== undefined;
  }

  /**
   * For blocks [first, end) that are on their way behind more than `patience` bytes of the same reply. They are asked
   * for once more, and whichever reply comes first fills them.
   */
  overtake(input: Input, first: number, end: number, patience: number): void {
    for (const row of this.rows) {
      const index = first - row.first;
      if (row.input !== input || (index - row.completed) * BLOCK_BYTES <= patience) continue;
      if ((row.slots[index] ?? NO_SLOT) === NO_SLOT) continue;
      row.overtaken ??= new PageSet();
      const stop = Math.min(end - row.first, row.slots.length);
      for (const [from, to] of [...runsWhere(index, stop, (at) => !row.overtaken?.has(at))]) {
        row.overtaken.add(from, to);
        this.fetchAgain(row, from, to).catch(() => {}); // the first request still stands
      }
    }
  }

  /** For a block of the server's that is at hand. */
  seed(input: Input, block: number, bytes: Buffer): void {
    const slot = this.cache.reserve(input.id, block);
    bytes.copy(this.cache.bytes(slot));
    this.complete(input, block, slot);
  }

  /** Waits until a slot has loaded, or with -1 until any has loaded or failed. */
  wait(slot: number): Promise<void> {
    if (this.cache.loading === 0) return Promise.resolve();
    return new Promise((resolve, reject) => {
      const waiter = { resolve, reject: slot === ANY_SLOT ? () => resolve() : reject };
      this.waiters.set(slot, [...(this.waiters.get(slot) ?? []), waiter]);
    });
  }

  /** Loads what is at hand, and gives the stretches that only the server has. Nothing if there is no room. */
  private prepare(input: Input, first: number, end: number, urgent: boolean): Stretch[] | undefined {
    const { cache } = this;
    const { overlay } = input;
    const isAbsent = (block: number): boolean =>
      cache.find(input.id, block) < 0 && !overlay?.exposedUntil(block * BLOCK_BYTES);
    const absent = [...runsWhere(first, end, isAbsent)];
    const count = absent.reduce((sum, [from, to]) => sum + to - from, 0);
    // Guesses get half of the cache at most, so that there is room for what is needed.
    if (count > 0 && cache.loading + count > cache.slotCount / (urgent ? 1 : 2)) return undefined;
    if (count > 0 && !urgent && !input.source.remote.hasRoom) return undefined;
    return absent.flatMap(([from, to]) => [...runsWhere(from, to, (block) => !this.loadLocally(input, block))]);
  }

  /** From disk, or from the blocks that earlier jobs have fetched. False if only the server has it. */
  private loadLocally(input: Input, block: number): boolean {
    const start = block * BLOCK_BYTES;
    if (input.overlay?.missing(start, start + BLOCK_BYTES).length === 0) {
      const slot = this.cache.reserve(input.id, block);
      try {
        input.overlay.read(this.cache.bytes(slot), start);
      } catch (error) {
        this.cache.release(slot);
        throw error;
      }
      this.cache.publish(slot);
      return true;
    }
    const bytes = input.sharedKey && this.shared?.find(input.sharedKey, block);
    if (bytes) this.seed(input, block, bytes);
    return Boolean(bytes);
  }

  private fetch(input: Input, runs: Stretch[], urgent: boolean): void {
    const { remote } = input.source;
    const [[first], [, end]] = [runs[0] as Stretch, runs.at(-1) as Stretch];
    const slots: number[] = [];
    for (const [from, to] of runs) {
      while (first + slots.length < from) slots.push(NO_SLOT);
      for (let block = from; block < to; block++) slots.push(this.cache.reserve(input.id, block));
    }
    const start = first * BLOCK_BYTES;
    const stop = Math.min(end * BLOCK_BYTES, remote.version.size);
    const row: Row = { input, first, slots, completed: 0 };
    const sink = (bytes: Buffer, offset: number): void => {
      this.memory.write(slots, offset - start, bytes);
      const reached = offset + bytes.length;
      const whole = reached === stop ? slots.length : Math.floor((reached - start) / BLOCK_BYTES);
      for (; row.completed < whole; row.completed++) {
        const slot = slots[row.completed] as number;
        if (slot !== NO_SLOT) this.complete(input, first + row.completed, slot);
      }
    };
    this.rows.add(row);
    this.transfers.fetch(remote, start, stop - start, urgent, sink).then(
      (transfer) => {
        this.rows.delete(row);
        this.onTransfer?.(input, transfer);
      },
      (error) => {
        this.rows.delete(row);
        // Nothing is remembered of the failure. If nobody waits for these blocks, it has done no harm.
        for (const slot of slots.slice(row.completed).filter((slot) => slot !== NO_SLOT)) {
          this.cache.release(slot);
          this.wake(slot, error);
        }
      },
    );
    if (urgent) this.memory.touch(slots[0] as number);
  }

  private async fetchAgain(row: Row, from: number, to: number): Promise<void> {
    const { input, first, slots } = row;
    const { remote } = input.source;
    const start = (first + from) * BLOCK_BYTES;
    const gathered = Buffer.allocUnsafe(Math.min((to - from) * BLOCK_BYTES, remote.version.size - start));
    await this.transfers.fetch(remote, start, gathered.length, true, (bytes, at) => bytes.copy(gathered, at - start));
    if (!this.rows.has(row)) return;
    for (let index = Math.max(from, row.completed); index < to; index++) {
      const slot = slots[index] as number;
      if (slot === NO_SLOT) continue;
      slots[index] = NO_SLOT;
      gathered.copy(this.cache.bytes(slot), 0, (index - from) * BLOCK_BYTES);
      this.complete(input, first + index, slot);
    }
  }

  /** The slot holds the server's bytes. What the job has done to the block, even while it was on its way, goes on top. */
  private complete(input: Input, block: number, slot: number): void {
    const start = block * BLOCK_BYTES;
    const tail = input.source.remote.version.size - start;
    if (tail < BLOCK_BYTES) this.cache.bytes(slot).fill(0, tail);
    if (input.sharedKey) this.shared?.keep(input.sharedKey, block, this.cache.bytes(slot));
    if (this.readBefore.get(input.id)?.has(block)) this.spill(input, slot, start);
    if (input.real || input.overlay?.exposedUntil(start)) this.cache.release(slot);
    else {
      if (input.overlay?.changed) input.overlay.layOver(this.cache.bytes(slot), start);
      this.cache.publish(slot);
    }
    this.wake(slot);
  }

  private spill(input: Input, slot: number, start: number): void {
    try {
      if (this.disk.canSpare(BLOCK_BYTES)) input.local().store(this.cache.bytes(slot), start);
    } catch {
      this.disk.stopSparing(); // it would only have saved a fetch
    }
  }

  private wake(slot: number, error?: unknown): void {
    if (this.waiters.size === 0) return;
    for (const key of [slot, ANY_SLOT]) {
      for (const waiter of this.waiters.get(key) ?? []) error ? waiter.reject(error) : waiter.resolve();
      this.waiters.delete(key);
    }
  }
}
