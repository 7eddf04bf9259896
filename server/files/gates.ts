import type { BigIntStats } from 'node:fs';
import { inodeKey } from './versions.ts';

/**
 * Keeps readers away from what a commit is half-way through: single inodes while they are patched, by whatever name
 * they are reached, and a whole home while several names change in it.
 */
export class Gates {
  readonly #closed = new Map<string, Promise<void>>();

  /** Readers of these homes or inodes wait for `until`, and fail if it does. */
  close(keys: string[], until: Promise<void>): void {
    for (const key of keys) this.#closed.set(key, until);
    const reopen = (): void => {
      for (const key of keys) if (this.#closed.get(key) === until) this.#closed.delete(key);
    };
    // After a failure the files are torn, so the gates stay shut until a later attempt replaces them.
    until.then(reopen, () => {});
  }

  atHome(home: string): Promise<void> | undefined {
    return this.#closed.get(home);
  }

  atFile(stats: BigIntStats): Promise<void> | undefined {
    return this.#closed.size > 0 ? this.#closed.get(inodeKey(stats)) : undefined;
  }
}
