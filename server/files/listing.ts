import { isUtf8 } from 'node:buffer';
import { accessSync, type BigIntStats, constants, fstatSync, lstatSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { setImmediate } from 'node:timers/promises';
import { codeOf } from '../../protocol/errors.ts';
import type { Entry } from '../../protocol/files.ts';
import { Refusal, refusalFor } from '../errors.ts';
import { limits } from '../limits.ts';
import type { Gates } from './gates.ts';
import { type HomePath, isWithin, quoted } from './paths.ts';
import { etagOf, settle } from './versions.ts';
import { Pin, type Place, type View } from './view.ts';

export const LEVELS = { self: 0, children: 1, tree: Number.POSITIVE_INFINITY } as const;

/** A few milliseconds of work, after which other requests get a turn. */
const BATCH_ENTRIES = 500;

/** Why a name is not served. Any other failure ends the listing, since it may pass. */
const REASONS: Record<string, string> = {
  unavailable: 'a symbolic link that leads out of its home or share',
  ENOENT: 'a symbolic link or share whose target does not exist',
  ENOTDIR: 'a symbolic link or share whose target does not exist',
  ELOOP: 'a loop of symbolic links',
  EACCES: 'the server has no permission to read it',
  EPERM: 'the server has no permission to read it',
  ENAMETOOLONG: 'its path is over the limit',
};

/** One walk over a user's view, parents first, that hands its entries on in batches. */
export class Listing {
  readonly #view: View;
  readonly #gates: Gates;
  readonly #send: (entries: Entry[]) => Promise<void>;
  readonly #mostEntries: number;
  /** The real paths of the folders that the walk is inside. */
  readonly #ancestors: string[] = [];
  #prefixLength = 0;
  #count = 0;
  #batch: Entry[] = [];
  #versions: BigIntStats[] = [];

  constructor(
    view: View,
    gates: Gates,
    send: (entries: Entry[]) => Promise<void>,
    most: number = limits.listingEntries,
  ) {
    this.#view = view;
    this.#gates = gates;
    this.#send = send;
    this.#mostEntries = most;
  }

  async run(path: HomePath, levels: number): Promise<void> {
    await this.#gates.atHome(this.#view.home);
    this.#prefixLength = path === '' ? 0 : path.length + 1;
    try {
      await this.#visit(this.#view.locate(path), levels);
    } catch (error) {
      throw refusalFor(error, quoted(path));
    }
    await this.#flush();
  }

  /** Lists whatever `place` leads to, following links. */
  async #visit(place: Place, levels: number): Promise<void> {
    const pin = new Pin(place);
    try {
      let stats = fstatSync(pin.fd, { bigint: true });
      for (let gate = this.#gates.atFile(stats); gate; gate = this.#gates.atFile(stats)) {
        await gate;
        stats = fstatSync(pin.fd, { bigint: true });
      }
      if (stats.isFile()) this.#addFile(place.path, stats);
      else if (stats.isDirectory()) await this.#visitFolder(place, pin, stats, levels);
      else this.#addUnavailable(place.path, 'a device, pipe or socket');
    } finally {
      pin.close();
    }
  }

  async #visitFolder(place: Place, pin: Pin, stats: BigIntStats, levels: number): Promise<void> {
    if (this.#ancestors.some((ancestor) => isWithin(pin.realPath, ancestor))) {
      this.#addUnavailable(place.path, 'a symbolic link to a folder that contains it');
      return;
    }
    accessSync(pin.handle, constants.R_OK | constants.X_OK);
    const names = levels > 0 ? await readdir(pin.handle, 'buffer') : [];
    this.#add({ path: place.path.slice(this.#prefixLength), type: 'folder', mtimeMs: Number(stats.mtimeMs) });
    if (levels === 0) return;

    const isHome = place.path === '';
    const depth = isHome ? 1 : place.path.split('/').length + 1;
    const spareBytes = limits.pathBytes - (isHome ? 0 : Buffer.byteLength(place.path) + 1);
    this.#ancestors.push(pin.realPath);
    for (const rawName of names) {
      const name = rawName.toString();
      if (isHome && this.#view.mounts.has(name)) continue;
      const child = {
        root: place.root,
        location: `${pin.handle}/${name}`,
        path: isHome ? name : `${place.path}/${name}`,
      };
      if (name.includes('\uFFFD') && !isUtf8(rawName)) this.#addUnavailable(child.path, 'its name is not UTF-8');
      else if (depth > limits.pathDepth || rawName.length > spareBytes) {
        this.#addUnavailable(child.path, 'its path is over the limit');
      } else {
        const childStats = lstatSync(child.location, { bigint: true, throwIfNoEntry: false });
        if (childStats?.isFile() && !this.#gates.atFile(childStats)) this.#addFile(child.path, childStats);
        else if (childStats) await this.#visitChild(child, levels - 1);
      }
      if (this.#batch.length >= BATCH_ENTRIES) await this.#flush();
    }
    this.#ancestors.pop();
    if (isHome) {
      for (const [path, root] of this.#view.mounts) await this.#visitChild({ root, location: root, path }, levels - 1);
    }
  }

  async #visitChild(place: Place, levels: number): Promise<void> {
    const countBefore = this.#count;
    try {
      await this.#visit(place, levels);
    } catch (error) {
      const reason = REASONS[codeOf(error) ?? ''];
      if (reason === undefined || this.#count > countBefore) throw error;
      this.#addUnavailable(place.path, reason);
    }
  }

  #addFile(path: string, stats: BigIntStats): void {
    this.#versions.push(stats);
    this.#add({
      path: path.slice(this.#prefixLength),
      type: 'file',
      size: Number(stats.size),
      mtimeMs: Number(stats.mtimeMs),
      executable: (Number(stats.mode) & constants.S_IXUSR) !== 0,
      etag: etagOf(stats),
    });
  }

  #addUnavailable(path: string, reason: string): void {
    this.#add({ path: path.slice(this.#prefixLength), type: 'unavailable', reason });
  }

  #add(entry: Entry): void {
    if (++this.#count > this.#mostEntries) {
      throw new Refusal('listing-too-large', `the listing has over ${this.#mostEntries} entries; list smaller folders`);
    }
    this.#batch.push(entry);
  }

  async #flush(): Promise<void> {
    await settle(this.#versions);
    await this.#send(this.#batch);
    this.#batch = [];
    this.#versions = [];
    await setImmediate();
  }
}
