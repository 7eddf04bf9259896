/** Which campaigns this process runs. It keeps one until it ends, or cannot be trusted to be as it is stored. */
import { NOT_MINE } from '../cluster/peers.ts';
import type { LockFile } from '../system/lock-file.ts';

export class Custody {
  readonly #locks: LockFile;
  readonly #isLive: (id: number) => boolean;
  /** How many pieces of work are under way, for each campaign whose lock is held. */
  readonly #users = new Map<number, number>();

  constructor(locks: LockFile, isLive: (id: number) => boolean) {
    this.#locks = locks;
    this.#isLive = isLive;
  }

  has(id: number): boolean {
    return this.#users.has(id);
  }

  isElsewhere(id: number): boolean {
    return this.#locks.isHeldElsewhere(id);
  }

  /** Starts `work` at once, unless another process has the campaign. */
  async during<T>(id: number, work: () => Promise<T>): Promise<T | typeof NOT_MINE> {
    if (!this.has(id) && !this.#locks.tryHold(id)) return NOT_MINE;
    this.#users.set(id, (this.#users.get(id) ?? 0) + 1);
    try {
      return await work();
    } finally {
      const users = (this.#users.get(id) ?? 1) - 1;
      this.#users.set(id, users);
      if (users === 0 && !this.#isLive(id)) {
        this.#users.delete(id);
        this.#locks.release(id);
      }
    }
  }
}
