import { type BigIntStats, close, fstatSync, openSync, statSync } from 'node:fs';
import { LRUCache } from 'lru-cache';
import { Refusal, refusalFor } from '../errors.ts';
import { quoted } from './paths.ts';
import { etagOf, isSameVersion } from './versions.ts';
import { Pin, type Place } from './view.ts';

const MOST_KEPT_OPEN = 256;
/** Short, because a deleted file takes up the disk for as long as it is open. */
const KEEP_OPEN_MS = 1000;

export function requireRegularFile(stats: BigIntStats, path: string): void {
  if (stats.isDirectory()) throw new Refusal('is-folder', `${quoted(path)} is a folder; name a file, or list it`);
  if (!stats.isFile()) throw new Refusal('unavailable', `${quoted(path)} is a device, pipe or socket`);
}

/** One version of a file, shared by the replies that read it and closed after the last. */
export class OpenFile {
  readonly fd: number;
  readonly root: string;
  readonly stats: BigIntStats;
  readonly size: number;
  readonly etag: string;
  readonly lastModified: string;
  readonly #location: string;
  #holders = 1;

  constructor(place: Place) {
    const pin = new Pin(place);
    try {
      this.stats = fstatSync(pin.fd, { bigint: true });
      requireRegularFile(this.stats, place.path);
      this.fd = openSync(pin.handle, 'r');
    } finally {
      pin.close();
    }
    this.root = place.root;
    this.#location = place.location;
    this.size = Number(this.stats.size);
    this.etag = etagOf(this.stats);
    this.lastModified = this.stats.mtime.toUTCString();
  }

  /** Linux stamps a file before it writes to it, so bytes read before this says true are of this version. */
  isUnchanged(): boolean {
    return isSameVersion(this.stats, fstatSync(this.fd, { bigint: true }));
  }

  /** Whether it is unchanged, and its name still leads to it. */
  isCurrent(): boolean {
    try {
      return isSameVersion(this.stats, statSync(this.#location, { bigint: true }));
    } catch {
      return false; // opening it anew names the cause
    }
  }

  hold(): this {
    this.#holders++;
    return this;
  }

  release(): void {
    // The last close of a huge deleted file is slow, so it is left to the thread pool.
    if (--this.#holders === 0) close(this.fd, () => {});
  }
}

/** Spares a run of range requests from opening and confining the same file each time. */
export class OpenFiles {
  readonly #cache = new LRUCache<string, OpenFile>({
    max: MOST_KEPT_OPEN,
    ttl: KEEP_OPEN_MS,
    ttlAutopurge: true,
    dispose: (file) => file.release(),
  });

  /** The file as it is now. The caller releases it. */
  open(place: Place, use: 'once' | 'again' = 'again'): OpenFile {
    try {
      if (use === 'once') return new OpenFile(place);
      const kept = this.kept(place);
      if (kept?.isCurrent()) return kept.hold();
      const file = new OpenFile(place);
      this.#cache.set(place.location, file.hold());
      return file;
    } catch (error) {
      throw refusalFor(error, quoted(place.path));
    }
  }

  /** The version that is open already. It may close once the caller yields, and is to be checked after each read. */
  kept(place: Place): OpenFile | undefined {
    const file = this.#cache.get(place.location);
    return file?.root === place.root ? file : undefined;
  }

  close(): void {
    this.#cache.clear();
  }
}
