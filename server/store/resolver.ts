import { accessSync, type BigIntStats, constants, lstatSync, realpathSync } from 'node:fs';
import { codeOf } from '../../protocol/errors.ts';
import { Refusal } from '../errors.ts';
import type { Validators } from '../files/conditions.ts';
import { isWithin, quoted } from '../files/paths.ts';
import { etagOf } from '../files/versions.ts';
import { leadsOutside } from '../files/view.ts';

export interface Resolved {
  /** Absolute, with no link before its last name. */
  location: string;
  /** Absent if nothing is there yet. */
  stats?: BigIntStats;
}

export function validatorsOf(stats: BigIntStats | undefined): Validators | undefined {
  return stats && { etag: stats.isFile() ? etagOf(stats) : undefined, lastModified: stats.mtime.toUTCString() };
}

function parentOf(path: string): string {
  return path.slice(0, Math.max(0, path.lastIndexOf('/')));
}

/**
 * Finds where the paths of one change lie on disk, and keeps them inside the home. Its answers hold because a home's
 * changes take turns.
 */
export class Resolver {
  readonly root: string;
  /** The folders on those paths that do not exist yet, parents first. */
  readonly missingFolders = new Set<string>();
  readonly #folders = new Map<string, Resolved>();
  readonly #writable = new Set<string>();

  constructor(home: string) {
    this.root = realpathSync.native(home);
    this.#folders.set('', { location: this.root, stats: lstatSync(this.root, { bigint: true }) });
  }

  /** The name itself, even if it is a link. */
  name(path: string): Resolved {
    const parent = this.folder(parentOf(path));
    if (path === '') return parent;
    const location = `${parent.location}/${path.slice(path.lastIndexOf('/') + 1)}`;
    if (Buffer.byteLength(location) >= 4096) {
      throw new Refusal('path-too-long', `${quoted(path)} is too long for the server's file system; use shorter names`);
    }
    return { location, stats: parent.stats && lstatSync(location, { bigint: true, throwIfNoEntry: false }) };
  }

  /** What the name leads to. */
  target(path: string): Resolved {
    const named = this.name(path);
    if (!named.stats?.isSymbolicLink()) return named;
    try {
      const location = realpathSync.native(named.location);
      if (!isWithin(this.root, location)) throw leadsOutside(path);
      return { location, stats: lstatSync(location, { bigint: true }) };
    } catch (error) {
      if (codeOf(error) !== 'ENOENT') throw error;
      throw new Refusal(
        'unavailable',
        `${quoted(path)} is a symbolic link whose target does not exist; delete it first`,
      );
    }
  }

  folder(path: string): Resolved {
    let folder = this.#folders.get(path);
    if (!folder) {
      folder = this.target(path);
      if (!folder.stats) this.missingFolders.add(folder.location);
      else if (!folder.stats.isDirectory()) {
        throw new Refusal('not-folder', `${quoted(path)} is a file, where a folder is needed; move or delete it first`);
      }
      this.#folders.set(path, folder);
    }
    return folder;
  }

  /** Checks that a name can be made at `location`. Returns the nearest folder above it that exists. */
  requireCreatable(location: string): string {
    let folder = parentOf(location);
    while (this.missingFolders.has(folder)) folder = parentOf(folder);
    if (!this.#writable.has(folder)) accessSync(folder, constants.R_OK | constants.W_OK | constants.X_OK);
    this.#writable.add(folder);
    return folder;
  }
}
