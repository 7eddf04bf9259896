/**
 * Locks between processes, on any machines that share the data folder: one byte of a file for each key. They live
 * where the files do, so they last through a restart of the database and end with their holder.
 */
import { hash } from 'node:crypto';
import { closeSync, openSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { isLockedElsewhere, tryLockRange, unlockRange } from './linux.ts';

/** Keys lie below this. Above it each has a turnstile, which keeps a busy holder from coming straight back. */
const KEYS = 2 ** 50;
const LONGEST_PAUSE_MS = 20;

export type LockKey = number | string;

function offsetOf(key: LockKey): number {
  return typeof key === 'number' ? key : hash('sha1', key, 'buffer').readUIntBE(0, 6);
}

/** It does not keep its own users apart; `Turns` does. */
export class LockFile {
  readonly #fd: number;
  #isClosed = false;

  constructor(path: string) {
    this.#fd = openSync(path, 'a+', 0o600);
  }

  get isAnyHeldElsewhere(): boolean {
    return isLockedElsewhere(this.#openFd, 0, KEYS);
  }

  isHeldElsewhere(key: LockKey): boolean {
    return isLockedElsewhere(this.#openFd, offsetOf(key), 1);
  }

  tryHold(key: LockKey): boolean {
    return tryLockRange(this.#openFd, offsetOf(key), 1);
  }

  hold(key: LockKey): Promise<void> {
    return this.#holdRange(offsetOf(key), 1);
  }

  /** Until the file is closed. */
  holdAll(): Promise<void> {
    return this.#holdRange(0, KEYS);
  }

  release(key: LockKey): void {
    if (!this.#isClosed) unlockRange(this.#fd, offsetOf(key), 1);
  }

  close(): void {
    if (!this.#isClosed) closeSync(this.#fd);
    this.#isClosed = true;
  }

  get #openFd(): number {
    if (this.#isClosed) throw new Error('the lock file has been closed');
    return this.#fd;
  }

  /** Polls, since a blocking call would take up one of the few threads that the holder's own work may need. */
  async #holdRange(start: number, length: number): Promise<void> {
    for (const offset of [KEYS + start, start]) {
      for (let tries = 0; !tryLockRange(this.#openFd, offset, length); tries++) {
        await sleep(Math.min(1 + tries / 20, LONGEST_PAUSE_MS));
      }
    }
    unlockRange(this.#fd, KEYS + start, length);
  }
}
