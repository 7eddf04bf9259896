import type { BigIntStats } from 'node:fs';
import { inodeKey } from './versions.ts';

/**
 * Keeps readers away from what a commit is half-way through: single inodes while they are patched, by whatever name
 * they are reached, and a whole home while several names change in it.
 */
export interface Gates {
  /** Readers of the file, or else of the whole home, wait for `until`. If that fails, the gate stays shut. */
  close(home: string, file: BigIntStats | undefined, until: Promise<void>): void;
  atHome(home: string): Promise<void> | undefined;
  atFile(stats: BigIntStats): Promise<void> | undefined;
}

/** For a process that has the homes to itself. */
export class LocalGates implements Gates {
  readonly #closed = new Map<string, Promise<void>>();

  close(home: string, file: BigIntStats | undefined, until: Promise<void>): void {
    const key = file ? inodeKey(file) : home;
    this.#closed.set(key, until);
    until.then(
      () => this.#closed.get(key) === until && this.#closed.delete(key),
      () => {},
    );
  }

  atHome(home: string): Promise<void> | undefined {
    return this.#closed.get(home);
  }

  atFile(stats: BigIntStats): Promise<void> | undefined {
    return this.#closed.size > 0 ? this.#closed.get(inodeKey(stats)) : undefined;
  }
}
