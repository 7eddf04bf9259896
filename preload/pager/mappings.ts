import { fstatSync } from 'node:fs';
import { BLOCK_BYTES, MAX_FILE_BYTES } from '../layout.ts';
import type { BlockCache } from './block-cache.ts';
import type { Disk } from './disk.ts';
import type { Filler } from './filler.ts';
import type { Input } from './input.ts';
import type { Reads } from './reads.ts';
import type { SharedMemory } from './shared-memory.ts';

/** How far on each side of a fault to take in blocks that are at hand. Each fault costs the job about 0.2 ms. */
const BLOCKS_AROUND = 128;
/** Shared writing is tracked in stretches, which must stay few. */
const WRITING_GRAIN_BLOCKS = 64;

export interface MappingParts {
  memory: SharedMemory;
  cache: BlockCache;
  filler: Filler;
  reads: Reads;
  disk: Disk;
}

const blocksOf = (start: number, end: number): [number, number] => [
  Math.floor(Math.min(start, MAX_FILE_BYTES) / BLOCK_BYTES),
  Math.ceil(Math.min(end, MAX_FILE_BYTES) / BLOCK_BYTES),
];

/**
 * Fills the sparse files that jobs map. The descriptors that it gives are not the caller's to close: pieces that are
 * mapped from the same description merge into one mapping.
 */
export class Mappings {
  private readonly parts: MappingParts;

  constructor(parts: MappingParts) {
    this.parts = parts;
  }

  /** Gives a descriptor of a file that can be mapped in place of [start, end) of the input. */
  async fill(input: Input, start: number, end: number, sharedWriting: boolean): Promise<number> {
    const { memory, cache, filler, disk } = this.parts;
    const [first, last] = blocksOf(start, end);
    if (start === end) input.isMapped = true;
    else if (!input.real) await filler.fill(input, first * BLOCK_BYTES, last * BLOCK_BYTES);
    if (input.real) return disk.descriptor(input.real.path, sharedWriting);

    const overlay = input.local();
    if (sharedWriting && start < end) {
      // The cache would not follow stores to the mapping, so reads of these blocks go to the file from now on.
      overlay.expose(first, last);
      cache.drop(input.id, first, last);
    }
    const { dev, ino } = fstatSync(overlay.fd, { bigint: true });
    memory.set(input.id, 'disk_device', dev);
    memory.set(input.id, 'disk_inode', ino);
    return disk.descriptor(overlay.path, sharedWriting);
  }

  /** For a fault. The policy hears of it as of a read, and what it has fetched ahead is taken in with it. */
  async touch(
    input: Input,
    start: number,
    end: number,
    sharedWriting: boolean,
  ): Promise<{ descriptor: number; filled: [number, number] }> {
    const { cache, reads } = this.parts;
    const touched = Math.min(end, start + BLOCK_BYTES);
    if (start < input.size) await reads.serve(input, start, touched, start, 'fault');
    let [first, last] = input.real ? blocksOf(0, MAX_FILE_BYTES) : blocksOf(start, end);

    const isFresh = (block: number): boolean => cache.isUnread(cache.find(input.id, block));
    const isAtHand = (block: number): boolean =>
      cache.isReady(cache.find(input.id, block)) ||
      input.overlay?.missing(block * BLOCK_BYTES, (block + 1) * BLOCK_BYTES).length === 0;
    // Only what was fetched ahead moves the policy on. Blocks that are mapped already say nothing of where the job goes.
    let [freshFirst, freshLast] = [first, last];
    if (!input.real) {
      const [lowest, highest] = [
        Math.max(0, first - BLOCKS_AROUND),
        Math.min(last + BLOCKS_AROUND, input.size / BLOCK_BYTES),
      ];
      while (freshFirst > lowest && isFresh(freshFirst - 1)) freshFirst--;
      while (freshLast < highest && isFresh(freshLast)) freshLast++;
      for (first = freshFirst; first > lowest && isAtHand(first - 1); ) first--;
      for (last = freshLast; last < highest && isAtHand(last); ) last++;
      for (let block = freshFirst; block < Math.min(freshLast, highest); block++) {
        if (isFresh(block)) cache.markRead(cache.find(input.id, block));
      }
      const [from, to] = [freshFirst * BLOCK_BYTES, Math.min(freshLast * BLOCK_BYTES, input.size)];
      if (to - from > BLOCK_BYTES) reads.noteMapped(input, from, to - from);
    }
    if (sharedWriting)
      [first, last] = [
        first - (first % WRITING_GRAIN_BLOCKS),
        Math.ceil(last / WRITING_GRAIN_BLOCKS) * WRITING_GRAIN_BLOCKS,
      ];
    const filled: [number, number] = [first * BLOCK_BYTES, last * BLOCK_BYTES];
    return { descriptor: await this.fill(input, ...filled, sharedWriting), filled };
  }
}
