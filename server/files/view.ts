import { closeSync, openSync, readlinkSync, realpathSync } from 'node:fs';
import { Refusal } from '../errors.ts';
import { O_PATH } from '../system/linux.ts';
import { type HomePath, isWithin, quoted } from './paths.ts';

/** A path on the server's disk, and the home or share that it must not leave. */
export interface Place {
  root: string;
  location: string;
  /** The user's name for it. */
  path: string;
}

/** The tree that one user sees: their home, with each share mounted at its top as `@NAME`. */
export class View {
  readonly home: string;
  readonly mounts: ReadonlyMap<string, string>;

  constructor(home: string, shares: { name: string; folder: string }[]) {
    this.home = home;
    this.mounts = new Map(shares.map(({ name, folder }) => [`@${name}`, folder]));
  }

  locate(path: HomePath): Place {
    const top = topName(path);
    const share = this.mounts.get(top);
    return share === undefined
      ? { root: this.home, location: `${this.home}/${path}`, path }
      : { root: share, location: share + path.slice(top.length), path };
  }

  requireWritable(path: HomePath): HomePath {
    if (this.mounts.has(topName(path))) {
      throw new Refusal('read-only', `${quoted(path)} is in a read-only share; write elsewhere in your home`);
    }
    return path;
  }
}

function topName(path: string): string {
  const slash = path.indexOf('/');
  return slash < 0 ? path : path.slice(0, slash);
}

export function leadsOutside(path: string): Refusal {
  return new Refusal('unavailable', `${quoted(path)} goes through a symbolic link that leads out of its home or share`);
}

/** A file or folder that was inside its root when it was pinned. No later rename or link can redirect `handle`. */
export class Pin {
  readonly fd: number;
  /** A path that leads to the pinned inode. */
  readonly handle: string;
  readonly realPath: string;

  /** Asks the kernel where the path led after following it, which leaves no gap between check and use. */
  constructor({ root, location, path }: Place) {
    this.fd = openSync(location, O_PATH);
    this.handle = `/proc/self/fd/${this.fd}`;
    try {
      this.realPath = readlinkSync(this.handle);
      if (!isWithin(root, this.realPath) && !isWithin(realpathSync.native(root), this.realPath)) {
        throw leadsOutside(path);
      }
    } catch (error) {
      this.close();
      throw error;
    }
  }

  close(): void {
    closeSync(this.fd);
  }
}
