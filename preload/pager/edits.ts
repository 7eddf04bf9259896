import { fstatSync, ftruncateSync, utimesSync } from 'node:fs';
import { spans } from '../../protocol/parallel.ts';
import { BLOCK_BYTES } from '../layout.ts';
import type { BlockCache } from './block-cache.ts';
import { withFile, writeAll } from './disk.ts';
import type { Filler } from './filler.ts';
import type { Input } from './input.ts';
import type { SharedMemory } from './shared-memory.ts';

const ZEROING_BYTES = 1024 * 1024;

/** A job's changes to its inputs. Each takes effect in one step, on disk, in the cache and in the shared table. */
export class Edits {
  /** Hears of each change, and of each wish to have changes sent. */
  onChange?: (input: Input, hurry: boolean) => void;
  private readonly memory: SharedMemory;
  private readonly cache: BlockCache;
  private readonly filler: Filler;

  constructor(memory: SharedMemory, cache: BlockCache, filler: Filler) {
    this.memory = memory;
    this.cache = cache;
    this.filler = filler;
  }

  /** Gives the offset at which the bytes ended. */
  async write(input: Input, bytes: Buffer, at: number | 'end'): Promise<number> {
    // While we wait for a page, another process may append, or have the input made real.
    while (!input.real) {
      const offset = at === 'end' ? input.size : at;
      const missing = input.local().missingAround(offset, offset + bytes.length);
      if (missing.length === 0) {
        input.local().write(bytes, offset);
        this.cache.patch(input.id, offset, bytes);
        this.announce(input);
        return offset + bytes.length;
      }
      await Promise.all(missing.map((page) => this.filler.fill(input, page.offset, page.offset + page.length)));
    }
    return withFile(input.real.path, at === 'end' ? 'a' : 'r+', (fd) => {
      writeAll(fd, bytes, at === 'end' ? 0 : at);
      return at === 'end' ? fstatSync(fd).size : at + bytes.length;
    });
  }

  resize(input: Input, size: number, onlyLarger: boolean): void {
    if (input.real) {
      withFile(input.real.path, 'r+', (fd) => (onlyLarger && fstatSync(fd).size >= size) || ftruncateSync(fd, size));
    } else if (!onlyLarger || size > input.size) {
      const before = input.size;
      input.local().resize(size);
      this.announce(input);
      if (size < before) this.cache.drop(input.id, Math.floor(size / BLOCK_BYTES), Math.ceil(before / BLOCK_BYTES));
    }
  }

  async zero(input: Input, start: number, end: number): Promise<void> {
    const size = input.real ? withFile(input.real.path, 'r', (fd) => fstatSync(fd).size) : input.size;
    const zeros = Buffer.alloc(ZEROING_BYTES);
    for (const { offset, length } of spans(start, Math.min(end, size), ZEROING_BYTES)) {
      await this.write(input, zeros.subarray(0, length), offset);
    }
  }

  private announce(input: Input): void {
    this.memory.set(input.id, 'size', input.size);
    const now = Date.now() / 1000;
    utimesSync(input.pin, now, now);
    this.onChange?.(input, false);
  }
}
