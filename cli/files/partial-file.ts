/**
 * A download that can be resumed. The bytes lie at their own offsets, and after them comes a trailer: a digest of the
 * source's version, then a checksum for each part that has arrived. Resuming checks the parts against it, so nothing
 * needs flushing, and a kill or a power cut at any moment costs only the parts that it spoiled.
 */
import { hash, randomUUID } from 'node:crypto';
import { closeSync, constants, fstatSync, ftruncateSync, lstatSync, openSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { crc32 } from 'node:zlib';
import { tryLock } from '../../preload/libc.ts';
import { readPadded, writeAll } from '../../preload/pager/disk.ts';
import { MigError } from '../../protocol/errors.ts';
import { inParallel, type Span, spans } from '../../protocol/parallel.ts';
import type { Progress } from './progress.ts';
import type { Source } from './source.ts';
import { quoted } from './text.ts';

const PART_BYTES = 4 * 1024 * 1024;
/** Enough to fill 1 Gbit/s at 250 ms. */
const PARTS_AT_ONCE = 8;
const CHECKSUM_BYTES = 4;

let scratch: Buffer | undefined;

function openLocked(path: string, target: string, mode: number): number {
  const fd = openSync(path, constants.O_RDWR | constants.O_CREAT | constants.O_NOFOLLOW, mode);
  // The last holder of the lock may have just renamed the file.
  if (tryLock(fd) !== 'busy' && lstatSync(path, { throwIfNoEntry: false })?.ino === fstatSync(fd).ino) return fd;
  closeSync(fd);
  throw new MigError('busy', `another mig get is writing ${quoted(target)}; wait for it, or choose another target`);
}

export class PartialFile {
  readonly path: string;
  readonly fd: number;
  private readonly source: Source;
  private readonly stamp: Buffer;

  constructor(target: string, source: Source, mode: number) {
    // A digest, because the target's own name may already be as long as a name can be.
    this.path = `${dirname(target)}/.mig-${hash('sha256', basename(target)).slice(0, 16)}.partial`;
    this.source = source;
    this.stamp = hash('sha256', `${PART_BYTES}\n${source.version ?? randomUUID()}`, 'buffer');
    this.fd = openLocked(this.path, target, mode);
  }

  /** Leaves exactly the source's bytes in the file. Gives how many were there already. */
  async fill(progress: Progress): Promise<number> {
    const { fd, source, stamp } = this;
    if (!this.read(source.size, stamp.length).equals(stamp)) {
      ftruncateSync(fd, 0);
      writeAll(fd, stamp, source.size);
    }
    let resumedBytes = 0;
    await inParallel(spans(0, source.size, PART_BYTES), PARTS_AT_ONCE, async (part) => {
      if (!this.holds(part)) return this.fetch(part, progress);
      resumedBytes += part.length;
      progress.advance(part.length, 0);
      await nextTurn(); // lets signals and replies in
    });
    ftruncateSync(fd, source.size);
    return resumedBytes;
  }

  private holds({ offset, length }: Span): boolean {
    const recorded = this.read(this.checksumOffset(offset), CHECKSUM_BYTES).readUInt32LE();
    return recorded !== 0 && recorded === crc32(this.read(offset, length));
  }

  private async fetch({ offset, length }: Span, progress: Progress): Promise<void> {
    let checksum = 0;
    await this.source.read(offset, length, (bytes, at) => {
      writeAll(this.fd, bytes, at);
      checksum = crc32(bytes, checksum);
      progress.advance(bytes.length);
    });
    const record = Buffer.alloc(CHECKSUM_BYTES);
    record.writeUInt32LE(checksum);
    writeAll(this.fd, record, this.checksumOffset(offset));
  }

  private checksumOffset(partOffset: number): number {
    return this.source.size + this.stamp.length + (partOffset / PART_BYTES) * CHECKSUM_BYTES;
  }

  /** Valid until the next call. */
  private read(offset: number, length: number): Buffer {
    scratch ??= Buffer.allocUnsafeSlow(PART_BYTES);
    const bytes = scratch.subarray(0, length);
    readPadded(this.fd, bytes, offset);
    return bytes;
  }
}
