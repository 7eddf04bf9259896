import { closeSync, constants, fstatSync, openSync, statSync } from 'node:fs';
import { isStrong, type RemoteFile } from '../../protocol/remote-file.ts';
import { O_PATH, pathOf } from '../libc.ts';
import { raw } from '../raw-text.ts';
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

/** The file that has replaced a stand-in. The job may do anything to its names, so it is known by its inode. */
export class RealFile {
  private readonly inode: bigint;
  private held?: number;
  private name: string;

  constructor(name: string) {
    this.name = name;
    this.inode = statSync(name, { bigint: true }).ino;
  }

  get path(): string {
    return pathOf(this.hold());
  }

  /** From now on its names do not matter. It costs a descriptor, which most real files never need. */
  hold(): number {
    this.held ??= openSync(raw(this.name), O_PATH | constants.O_NOFOLLOW);
    const stats = fstatSync(this.held, { bigint: true });
    if (stats.ino !== this.inode || !stats.isFile()) throw new Error('it was replaced just as it was opened');
    return this.held;
  }

  movedTo(name: string): void {
    this.name = name;
  }

  close(): void {
    if (this.held !== undefined) closeSync(this.held);
  }
}

/** One input of a run. */
export class Input {
  readonly id: number;
  readonly source: Source;
  /** The stand-in's second link, in the state folder. It keeps the inode from being reused, and holds the attributes. */
  readonly pin: string;
  /** Only once something has to be on disk. */
  overlay?: Overlay;
  /** Once a real file has replaced the stand-in, the pager only passes calls on to it. */
  real?: RealFile;
  /** A mapping may come back for more, long after its handle was closed. */
  isMapped = false;
  /** Names this very version of the file, if its server can tell versions apart. */
  readonly sharedKey?: string;
  private readonly disk: Disk;

  constructor(id: number, source: Source, pin: string, disk: Disk) {
    this.id = id;
    this.source = source;
    this.pin = pin;
    this.disk = disk;
    const { address, version } = source.remote;
    if (isStrong(version.etag)) this.sharedKey = `${address.origin}${address.target} ${version.etag} ${version.size}`;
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
