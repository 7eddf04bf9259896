import type { LockFile, LockKey } from './lock-file.ts';

/** Work under one key runs one piece at a time: in order of arrival here, and with `locks` among processes too. */
export class Turns<Key extends LockKey> {
  readonly #last = new Map<Key, Promise<unknown>>();
  readonly #locks?: LockFile;
  readonly #catchUp?: (key: Key) => Promise<unknown>;

  /** `catchUp` starts each turn, and learns what other processes did in theirs. */
  constructor(locks?: LockFile, catchUp?: (key: Key) => Promise<unknown>) {
    this.#locks = locks;
    this.#catchUp = catchUp;
  }

  take<T>(key: Key, work: () => Promise<T>): Promise<T> {
    const locks = this.#locks;
    return this.takeHere(key, locks ? () => locks.hold(key).then(() => this.#holding(key, work)) : work);
  }

  /** Gives nothing, without waiting, if another process has the turn. */
  takeIfFree<T>(key: Key, work: () => Promise<T>): Promise<T | undefined> {
    const locks = this.#locks;
    return this.takeHere(key, locks ? async () => (locks.tryHold(key) ? this.#holding(key, work) : undefined) : work);
  }

  /** For work that changes only this process's memory. */
  takeHere<T>(key: Key, work: () => Promise<T>): Promise<T> {
    const result = (this.#last.get(key) ?? Promise.resolve()).then(work);
    const release = (): void => {
      if (this.#last.get(key) === over) this.#last.delete(key);
    };
    const over = result.then(release, release);
    this.#last.set(key, over);
    return result;
  }

  async idle(): Promise<void> {
    while (this.#last.size > 0) await Promise.all(this.#last.values());
  }

  async #holding<T>(key: Key, work: () => Promise<T>): Promise<T> {
    try {
      await this.#catchUp?.(key);
      return await work();
    } finally {
      this.#locks?.release(key);
    }
  }
}
