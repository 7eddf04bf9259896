import type { RemoteFile } from '../../protocol/remote-file.ts';
import type { Disk } from './disk.ts';
import { Overlay } from './overlay.ts';

/** A remote file, and where a job sees it. */
export interface Source {
  /** Relative to the workspace. */
  name: string;
  remote: RemoteFile;
  /** If it is in the user's home. */
  homePath?: string;
  mtimeMs?: number;
  executable: boolean;
  /** Its first block, if finding its size has brought that. */
  firstBlock?: Buffer;
  /** A local file with all of it, if its server does not do ranges. */
  download?: string;
}

/** One input of a run. */
export class Input {
  readonly id: number;
  readonly source: Source;
  /** The stand-in's second link, in the state folder. It keeps the inode from being reused, and holds the attributes. */
  readonly pin: string;
  /** Only once something has to be on disk. */
  overlay?: Overlay;
  /** A path to the real file, once one has replaced the stand-in. The pager then only passes calls on to it. */
  realPath?: string;
  private readonly disk: Disk;

  constructor(id: number, source: Source, pin: string, disk: Disk) {
    this.id = id;
    this.source = source;
    this.pin = pin;
    this.disk = disk;
    if (source.download) this.overlay = new Overlay(disk, source.download, this.size, true);
  }

  get size(): number {
    return this.overlay?.size ?? this.source.remote.version.size;
  }

  get missingBytes(): number {
    return this.overlay?.missingBytes ?? this.size;
  }

  local(): Overlay {
    this.overlay ??= new Overlay(this.disk, `${this.pin}.data`, this.size);
    return this.overlay;
  }
}
