/** The lock files of a data folder, and this process's place among those that serve it. */
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type { DataFolder } from '../data-folder.ts';
import { LockFile } from '../system/lock-file.ts';

type Kind =
  'seats' | 'start' | 'homes' | 'uploads' | 'commits' | 'jobs' | 'campaigns' | 'submitters' | 'catalog' | 'notices';

export class Locks {
  /** Whether other processes may serve the folder too. */
  readonly isShared: boolean;
  readonly #folder: string;
  readonly #files = new Map<Kind, LockFile>();

  constructor(data: DataFolder, isShared: boolean) {
    this.isShared = isShared;
    this.#folder = data.locks;
    mkdirSync(data.locks, { recursive: true, mode: 0o700 });
  }

  get isAlone(): boolean {
    return !this.file('seats').isAnyHeldElsewhere;
  }

  /** A small number that no other living process has. */
  takeSeat(): number {
    let seat = 0;
    while (!this.file('seats').tryHold(seat)) seat++;
    return seat;
  }

  file(kind: Kind): LockFile {
    const file = this.#files.get(kind) ?? new LockFile(join(this.#folder, kind));
    this.#files.set(kind, file);
    return file;
  }

  ifShared(kind: Kind): LockFile | undefined {
    return this.isShared ? this.file(kind) : undefined;
  }

  close(): void {
    for (const file of this.#files.values()) file.close();
  }
}
