/** Room on the disk, and within a user's quota. */
import { type BigIntStats, existsSync, lstatSync, readFileSync, statfsSync, writeFileSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import bytes from 'bytes';
import { codeOf } from '../../protocol/errors.ts';
import { diskFull, Refusal } from '../errors.ts';
import { limits } from '../limits.ts';
import { paced } from '../system/pace.ts';

/** What the smallest write or folder can cost. */
export const BLOCK_BYTES = 4096;

/** Files also come and go outside mig, so a home is measured afresh at times, and before a write is refused. */
const TRUST_USAGE_MS = 600_000;
const TRUST_REFUSAL_MS = 1000;

/** Keeps the server's writers from counting on the same free bytes. */
export class Disk {
  #promised = 0;

  require(path: string, wanted: number): void {
    const { bavail, bsize, blocks, ffree, files } = statfsSync(path);
    // Some file systems report no totals at all.
    const lacksBytes = blocks > 0 && bavail * bsize < this.#promised + wanted + limits.spareDiskBytes;
    if (lacksBytes || (files > 0 && ffree === 0)) throw diskFull();
  }

  /** Runs `write` with room set aside for it under each path. */
  async withRoom<T>(wants: Iterable<[path: string, bytes: number]>, write: () => Promise<T>): Promise<T> {
    let total = 0;
    for (const [path, wanted] of wants) {
      this.require(path, wanted);
      total += wanted;
    }
    this.#promised += total;
    try {
      return await write();
    } finally {
      this.#promised -= total;
    }
  }
}

/** What a file counts against a quota: its size, less its holes. */
export function chargeOf(stats: BigIntStats | undefined): number {
  return stats?.isFile() ? Math.min(Number(stats.size), Number(stats.blocks) * 512) : 0;
}

export function formatBytes(count: number): string {
  return bytes.format(count, { unitSeparator: ' ' })?.replace(/([KMGTP])B/, '$1iB') ?? String(count);
}

export async function measureUsage(folder: Buffer): Promise<number> {
  let total = 0;
  try {
    for await (const name of paced(await readdir(folder, 'buffer'))) {
      const path = Buffer.concat([folder, Buffer.from('/'), name]);
      const stats = lstatSync(path, { bigint: true, throwIfNoEntry: false });
      total += stats?.isDirectory() ? await measureUsage(path) : chargeOf(stats);
    }
  } catch (error) {
    // What the server cannot reach, the user cannot have put there through it.
    if (!['EACCES', 'ENOENT', 'ENAMETOOLONG'].includes(codeOf(error) ?? '')) throw error;
  }
  return total;
}

/** The bytes in one home. They are measured only for users with a quota, and followed from write to write. */
export class Usage {
  readonly #home: string;
  readonly #note?: string;
  #bytes = 0;
  #measuredAt = 0;
  #loaded = '';

  /** Where other processes write too, the figure goes from turn to turn in the file `note`. */
  constructor(home: string, note?: string) {
    this.#home = home;
    this.#note = note;
  }

  /** A torn note counts as none. */
  load(): void {
    if (!this.#note) return;
    const text = existsSync(this.#note) ? readFileSync(this.#note, 'utf8') : '';
    const [, bytes = 0, measuredAt = 0] = /^\[(-?\d+),(\d+)\]$/.exec(text) ?? [];
    [this.#bytes, this.#measuredAt] = [Number(bytes), Number(measuredAt)];
    this.#loaded = this.#text;
  }

  save(): void {
    try {
      if (this.#note && this.#text !== this.#loaded) writeFileSync(this.#note, this.#text);
    } catch {
      // The change itself has been made. Without the note, the home is measured again.
    }
  }

  get #text(): string {
    return this.#measuredAt > 0 ? JSON.stringify([this.#bytes, this.#measuredAt]) : '';
  }

  async requireRoom(growth: number, quotaBytes: number | undefined): Promise<void> {
    if (quotaBytes === undefined || growth <= 0) return;
    const fits = (): boolean => this.#bytes + growth <= quotaBytes;
    if (Math.abs(Date.now() - this.#measuredAt) > (fits() ? TRUST_USAGE_MS : TRUST_REFUSAL_MS)) {
      this.#bytes = await measureUsage(Buffer.from(this.#home));
      this.#measuredAt = Date.now();
    }
    if (fits()) return;
    throw new Refusal(
      'quota-exceeded',
      `this needs ${formatBytes(growth)} more, and ${formatBytes(this.#bytes)} of your quota of ` +
        `${formatBytes(quotaBytes)} is used; delete files or ask the operator for more`,
    );
  }

  add(change: number): void {
    this.#bytes += change;
  }

  /** After a change whose size is not known. */
  forget(): void {
    this.#measuredAt = 0;
  }
}
