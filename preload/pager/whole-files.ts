import { pipeBytes } from '../controller/policy.ts';
import { BLOCK_BYTES } from '../layout.ts';
import type { Disk } from './disk.ts';
import type { Filler } from './filler.ts';
import type { Input } from './input.ts';
import type { Loader } from './loader.ts';
import type { Transfers } from './transfers.ts';

const REQUESTS_AT_ONCE = 6;
/** A small file would be here before more connections than a run starts with could be made. */
const FEWEST_REQUESTS = 2;

export interface WholeFileParts {
  loader: Loader;
  filler: Filler;
  transfers: Transfers;
  disk: Disk;
}

/** Brings in all of a file in the background: to the cache if it has room, and otherwise to disk. */
export class WholeFiles {
  private readonly parts: WholeFileParts;
  private readonly places = new Map<Input, 'cache' | 'disk'>();
  /** For files on their way to the cache: the next block to ask for, and how many have been asked for. */
  private readonly cursors = new Map<Input, { next: number; asked: number }>();

  constructor(parts: WholeFileParts) {
    this.parts = parts;
  }

  /**
   * Starts at `from`, and goes round. `room` is the file's share of the cache. `isMiss` says whether the read that led to
   * this lacked a block.
   */
  fetch(input: Input, from: number, room: number, isMiss: boolean): void {
    const place = this.places.get(input);
    const wasEvicted = place === 'cache' && !this.cursors.has(input) && isMiss;
    if (!place && input.size <= room) {
      this.places.set(input, 'cache');
      this.cursors.set(input, { next: Math.floor(from / BLOCK_BYTES), asked: 0 });
    } else if (!place || wasEvicted) {
      this.places.set(input, 'disk');
      const { disk, filler } = this.parts;
      // If this fails, a read that needs the bytes will meet the failure itself.
      if (disk.canSpare(input.missingBytes)) filler.fillInBackground(input, from).catch(() => {});
    }
    this.goOn();
  }

  /** Call it when the link may have room again. */
  goOn(): void {
    for (const [input, cursor] of this.cursors) {
      const link = this.parts.transfers.link(input.source.remote);
      const end = input.real ? 0 : Math.ceil(input.size / BLOCK_BYTES);
      const step = Math.ceil(Math.min(pipeBytes(link) / REQUESTS_AT_ONCE, input.size / FEWEST_REQUESTS) / BLOCK_BYTES);
      while (cursor.asked < end && link.inFlight < pipeBytes(link)) {
        if (cursor.next >= end) cursor.next = 0;
        const count = Math.min(step, end - cursor.next, end - cursor.asked);
        if (!this.parts.loader.loadAcross(input, cursor.next, cursor.next + count)) break;
        cursor.next += count;
        cursor.asked += count;
      }
      if (cursor.asked >= end) this.cursors.delete(input);
    }
  }
}
