import { MigError } from '../../protocol/errors.ts';
import { spans } from '../../protocol/parallel.ts';
import { formatSize, parseSize } from '../../protocol/units.ts';
import { BLOCK_BYTES, hashPair, STRUCTS, USE } from '../layout.ts';
import type { SharedMemory } from './shared-memory.ts';

/** A slot's size and fields, in words. */
const WORDS = STRUCTS.slot.bytes / 4;
const VERSION = STRUCTS.slot.version / 4;
const NEXT = STRUCTS.slot.next / 4;
const INPUT = STRUCTS.slot.input / 4;
const BLOCK = STRUCTS.slot.block / 4;
const [FREE, LOADING, READY] = [0, 1, 2];
/** How often the clock's hand spares a block that was fetched ahead and has not been read yet. */
const SPARINGS = 3;

const [SMALLEST_CACHE, LARGEST_CACHE] = [256 * 1024, 1024 ** 4];

export function parseCacheSize(text: string): number {
  const bytes = parseSize(text);
  if (bytes >= SMALLEST_CACHE && bytes <= LARGEST_CACHE) return bytes;
  throw new MigError('usage', `--cache must be between ${formatSize(SMALLEST_CACHE)} and ${formatSize(LARGEST_CACHE)}`);
}

/**
 * The blocks in shared memory, and the hash table by which jobs find them. Only the pager writes. A slot's version is odd
 * unless it is READY and at rest, so a reader needs no lock. Eviction is by the clock algorithm.
 */
export class BlockCache {
  readonly slotCount: number;
  loading = 0;
  private readonly memory: SharedMemory;
  private readonly onEvictRead: (input: number, block: number) => void;
  private readonly states: Uint8Array;
  private readonly sparings: Uint8Array;
  private readonly freed: number[] = [];
  private neverUsed = 0;
  private hand = 0;

  /** `onEvictRead` hears of each block that goes after a job has read it. */
  constructor(memory: SharedMemory, onEvictRead: (input: number, block: number) => void) {
    this.memory = memory;
    this.onEvictRead = onEvictRead;
    this.slotCount = memory.slotUse.length;
    this.states = new Uint8Array(this.slotCount);
    this.sparings = new Uint8Array(this.slotCount);
  }

  /** The slot that holds or awaits a block, or -1. */
  find(input: number, block: number): number {
    let slot = (this.memory.buckets[this.bucketOf(input, block)] as number) - 1;
    while (slot >= 0 && (this.get(slot, BLOCK) !== block || this.get(slot, INPUT) !== input))
      slot = this.get(slot, NEXT) - 1;
    return slot;
  }

  isReady(slot: number): boolean {
    return this.states[slot] === READY;
  }

  isUnread(slot: number): boolean {
    return this.isReady(slot) && (this.memory.slotUse[slot] as number) < USE.RECENT;
  }

  bytes(slot: number): Buffer {
    return this.memory.block(slot);
  }

  /** Gives a slot to load a block into. Some slot must not be loading. */
  reserve(input: number, block: number): number {
    if (this.freed.length === 0 && this.neverUsed === this.slotCount) this.evict();
    const slot = this.freed.pop() ?? this.neverUsed++;
    const bucket = this.bucketOf(input, block);
    if (this.get(slot, VERSION) === 0) this.advanceVersion(slot); // any other free slot's is odd already
    this.put(slot, INPUT, input);
    this.put(slot, BLOCK, block);
    this.put(slot, NEXT, this.memory.buckets[bucket] as number);
    Atomics.store(this.memory.buckets, bucket, slot + 1);
    this.memory.slotUse[slot] = USE.UNREAD;
    this.sparings[slot] = SPARINGS;
    this.states[slot] = LOADING;
    this.loading++;
    return slot;
  }

  publish(slot: number): void {
    this.states[slot] = READY;
    this.loading--;
    this.advanceVersion(slot);
  }

  release(slot: number): void {
    if (this.isReady(slot)) this.advanceVersion(slot);
    else this.loading--;
    const bucket = this.bucketOf(this.get(slot, INPUT), this.get(slot, BLOCK));
    let before = (this.memory.buckets[bucket] as number) - 1;
    if (before === slot) Atomics.store(this.memory.buckets, bucket, this.get(slot, NEXT));
    else {
      while (this.get(before, NEXT) - 1 !== slot) before = this.get(before, NEXT) - 1;
      this.put(before, NEXT, this.get(slot, NEXT));
    }
    this.states[slot] = FREE;
    this.freed.push(slot);
  }

  /** Notes a read that the pager has served itself. */
  markRead(slot: number): void {
    this.memory.slotUse[slot] = USE.RECENT;
  }

  /** Makes sure that the next reader of a block wakes the pager, if it is the first. */
  mark(slot: number): void {
    Atomics.compareExchange(this.memory.slotUse, slot, USE.UNREAD, USE.MARKED);
  }

  /** Brings the blocks that are here up to date with a write. */
  patch(input: number, start: number, bytes: Buffer): void {
    for (const { offset, length } of spans(start, start + bytes.length, BLOCK_BYTES)) {
      const slot = this.find(input, Math.floor(offset / BLOCK_BYTES));
      if (!this.isReady(slot)) continue;
      this.advanceVersion(slot);
      bytes.copy(this.bytes(slot), offset % BLOCK_BYTES, offset - start, offset - start + length);
      this.advanceVersion(slot);
    }
  }

  /** Drops the blocks that are here, from `first` up to `end`. */
  drop(input: number, first: number, end: number): void {
    for (const slot of this.readySlots(input, first, end)) this.release(slot);
  }

  /** Evicts the blocks from `first` up to `end` that have been read, so that their slots are the next to be used. */
  recycle(input: number, first: number, end: number): void {
    // The slot that is freed last is taken first, and a request fills slots best when they lie in a row.
    for (const slot of this.readySlots(input, first, end).reverse()) {
      if (this.isUnread(slot)) continue;
      this.onEvictRead(input, this.get(slot, BLOCK));
      this.release(slot);
    }
  }

  /** Looks through the blocks or through the slots, whichever are fewer. */
  private readySlots(input: number, first: number, end: number): number[] {
    const byBlock = end - first < this.neverUsed;
    const slots: number[] = [];
    for (let step = 0; step < Math.min(end - first, this.neverUsed); step++) {
      const slot = byBlock ? this.find(input, first + step) : step;
      if (!this.isReady(slot) || this.get(slot, INPUT) !== input) continue;
      if (this.get(slot, BLOCK) >= first && this.get(slot, BLOCK) < end) slots.push(slot);
    }
    return slots;
  }

  private evict(): void {
    for (let steps = 0; ; steps++) {
      const slot = this.hand;
      this.hand = (slot + 1) % this.slotCount;
      if (!this.isReady(slot)) continue;
      const use = this.memory.slotUse[slot] as number;
      // Jobs write `slotUse`, so they must not be able to keep the hand going round for ever.
      const patient = steps < (SPARINGS + 1) * this.slotCount;
      if (patient && use === USE.RECENT) this.memory.slotUse[slot] = USE.AGED;
      else if (patient && use < USE.RECENT && this.sparings[slot]) (this.sparings[slot] as number)--;
      else {
        if (use >= USE.RECENT) this.onEvictRead(this.get(slot, INPUT), this.get(slot, BLOCK));
        this.release(slot);
        return;
      }
    }
  }

  private advanceVersion(slot: number): void {
    Atomics.add(this.memory.slots, slot * WORDS + VERSION, 1);
  }

  private bucketOf(input: number, block: number): number {
    return hashPair(input, block) & (this.memory.buckets.length - 1);
  }

  private get(slot: number, field: number): number {
    return this.memory.slots[slot * WORDS + field] as number;
  }

  private put(slot: number, field: number, value: number): void {
    this.memory.slots[slot * WORDS + field] = value; // readers check these against the version, which is atomic
  }
}
