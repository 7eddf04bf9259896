/** The cap on bandwidth, for one direction. Transfers book time on one clock, so they are served in order of arrival. */
import { setTimeout as sleep } from 'node:timers/promises';

/** After a lull, so much of the cap may go at once. */
const BURST_MS = 50;
const [LEAST_CHUNK, CHUNKS_A_SECOND] = [4096, 200];

export class Throttle {
  /** Bytes a second. */
  rate: number;
  #freeAt = 0;

  constructor(rate = Number.POSITIVE_INFINITY) {
    this.rate = rate;
  }

  /** Small enough for a reader of one block not to wait long behind bulk transfers. */
  get chunkBytes(): number {
    return Math.max(LEAST_CHUNK, Math.floor(this.rate / CHUNKS_A_SECOND));
  }

  get isCapped(): boolean {
    return this.rate !== Number.POSITIVE_INFINITY;
  }

  /** Gives something to wait for if the bytes may not go yet. */
  take(bytes: number): Promise<void> | undefined {
    if (!this.isCapped) return undefined;
    const now = performance.now();
    this.#freeAt = Math.max(this.#freeAt, now - BURST_MS) + (1000 * bytes) / this.rate;
    return this.#freeAt > now ? sleep(this.#freeAt - now) : undefined;
  }
}

export type Bandwidth = Record<'sent' | 'received', Throttle>;
