import { closeSync, constants, openSync, readSync, statfsSync, writeSync } from 'node:fs';
import { MigError } from '../../protocol/errors.ts';
import { formatSize } from '../../protocol/units.ts';

/** Left for the job's own files and for others. */
const RESERVE_BYTES = 256 * 1024 * 1024;
const MAX_OPEN_FILES = 128;

/** The disk space of one run, and descriptors for its files, of which there may be more than can be open. */
export class Disk {
  used = 0;
  private readonly folder: string;
  private readonly limit: number;
  /** The latest is last. */
  private readonly open = new Map<string, number>();
  private spare?: number;

  constructor(folder: string, limit = Number.POSITIVE_INFINITY) {
    this.folder = folder;
    this.limit = limit;
  }

  /** Throws unless that many more bytes fit, beside some that are on disk but not counted yet. */
  require(bytes: number, purpose: string, uncounted = 0): void {
    const lack = (room: string): MigError =>
      new MigError('no-space', `${purpose} needs ${formatSize(uncounted + bytes)} of disk, but ${room}`);
    if (this.used + uncounted + bytes > this.limit)
      throw lack(`--disk leaves ${formatSize(Math.max(0, this.limit - this.used))}`);
    // A small need is left to fail by itself: asking costs as much as writing.
    if (bytes > 1024 * 1024 && bytes > this.free()) throw lack(`only ${formatSize(this.free())} are free`);
  }

  /** Whether there is room for bytes that would only save fetching them again. Those get half of the space. */
  canSpare(bytes: number): boolean {
    this.spare ??= Math.min(this.limit, this.free() - RESERVE_BYTES) / 2;
    return this.used + bytes <= this.spare;
  }

  /** After a failed write. */
  stopSparing(): void {
    this.spare = 0;
  }

  /** Valid until the next call. */
  descriptor(path: string, writable = true): number {
    const key = writable ? path : `${path}\0`;
    const fd =
      this.open.get(key) ?? openSync(path, writable ? constants.O_RDWR | constants.O_CREAT : constants.O_RDONLY, 0o600);
    this.open.delete(key);
    this.open.set(key, fd);
    if (this.open.size > MAX_OPEN_FILES) this.close(this.open.keys().next().value as string);
    return fd;
  }

  close(path: string): void {
    const fd = this.open.get(path);
    this.open.delete(path);
    if (fd !== undefined) closeSync(fd);
  }

  closeAll(): void {
    for (const path of this.open.keys()) this.close(path);
  }

  private free(): number {
    const { bavail, bsize } = statfsSync(this.folder);
    return bavail * bsize;
  }
}

export function writeAll(fd: number, bytes: Buffer, offset: number): void {
  for (let done = 0; done < bytes.length; ) done += writeSync(fd, bytes, done, bytes.length - done, offset + done);
}

/** Past the end of the file it gives zeros. */
export function readPadded(fd: number, into: Buffer, offset: number): void {
  into.fill(0, readSync(fd, into, 0, into.length, offset));
}

export function withFile<T>(path: string | Buffer, flags: string | number, use: (fd: number) => T): T {
  const fd = openSync(path, flags);
  try {
    return use(fd);
  } finally {
    closeSync(fd);
  }
}
