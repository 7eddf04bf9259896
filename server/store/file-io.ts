import { createHash } from 'node:crypto';
import {
  closeSync,
  constants,
  fstatSync,
  ftruncate,
  lstatSync,
  openSync,
  type PathLike,
  read,
  renameSync,
  unlinkSync,
  writev,
} from 'node:fs';
import { copyFile, rename, unlink } from 'node:fs/promises';
import { promisify } from 'node:util';
import { dataExtents, punchHole } from '../system/linux.ts';
import { chunksOf, type Extent } from './extents.ts';

const readAsync = promisify(read);
const writevAsync = promisify(writev);
export const truncateAsync = promisify(ftruncate);

const CHUNK_BYTES = 1024 * 1024;

/**
 * Freeing a large file's blocks takes long enough to need the thread pool. For a small one the trip there costs more
 * than the call, which tells in a commit of thousands.
 */
const QUICKLY_FREED_BYTES = 1024 * 1024;

export async function removeIfPresent(path: string): Promise<void> {
  const size = lstatSync(path, { throwIfNoEntry: false })?.size;
  if (size !== undefined) await (size > QUICKLY_FREED_BYTES ? unlink : unlinkSync)(path);
}

export async function renameOver(from: string, to: string): Promise<void> {
  const size = lstatSync(to, { throwIfNoEntry: false })?.size ?? 0;
  await (size > QUICKLY_FREED_BYTES ? rename : renameSync)(from, to);
}

export async function withFile<T>(
  path: PathLike,
  flags: string | number,
  use: (fd: number) => T | Promise<T>,
): Promise<T> {
  const fd = openSync(path, flags);
  try {
    return await use(fd);
  } finally {
    closeSync(fd);
  }
}

/** A full disk first shows as a short write; only the next attempt names the cause. */
export async function writeAll(fd: number, chunks: Buffer[], offset: number): Promise<void> {
  const length = chunks.reduce((sum, chunk) => sum + chunk.length, 0);
  const { bytesWritten } = await writevAsync(fd, chunks, offset);
  if (bytesWritten < length) await writeAll(fd, [Buffer.concat(chunks).subarray(bytesWritten)], offset + bytesWritten);
}

/** Yields an extent chunk by chunk in one reused buffer, and stops early at the end of the file. */
async function* readExtent(fd: number, extent: Extent): AsyncGenerator<{ offset: number; bytes: Buffer }> {
  const buffer = Buffer.allocUnsafe(Math.min(extent.length, CHUNK_BYTES));
  for (const { offset, length } of chunksOf(extent, CHUNK_BYTES)) {
    const { bytesRead } = await readAsync(fd, buffer, 0, length, offset);
    if (bytesRead > 0) yield { offset, bytes: buffer.subarray(0, bytesRead) };
    if (bytesRead < length) return;
  }
}

/** Nothing if the file ends before the extent does. */
export async function digestOf(fd: number, extent: Extent): Promise<string | undefined> {
  const hash = createHash('sha256');
  let left = extent.length;
  for await (const { bytes } of readExtent(fd, extent)) {
    hash.update(bytes);
    left -= bytes.length;
  }
  return left === 0 ? hash.digest('base64') : undefined;
}

export async function copyExtent(from: number, to: number, extent: Extent): Promise<void> {
  let left = extent.length;
  for await (const { offset, bytes } of readExtent(from, extent)) {
    await writeAll(to, [bytes], offset);
    left -= bytes.length;
  }
  if (left > 0) throw new Error(`a staged file ends ${left} bytes early`);
}

/** Makes a new file that shares the blocks of another. False if the file system cannot. */
export function tryReflink(from: PathLike, to: PathLike): Promise<boolean> {
  return copyFile(from, to, constants.COPYFILE_FICLONE_FORCE).then(
    () => true,
    () => false,
  );
}

/** Copies a file, or its first `most` bytes, and keeps its holes. */
export function copySparse(from: PathLike, to: PathLike, most = Number.POSITIVE_INFINITY): Promise<void> {
  return withFile(from, 'r', (source) =>
    withFile(to, 'w', async (target) => {
      const size = Math.min(most, fstatSync(source).size);
      await truncateAsync(target, size);
      for (const { offset, length } of dataExtents(source)) {
        if (offset >= size) break;
        for await (const chunk of readExtent(source, { offset, length: Math.min(length, size - offset) })) {
          await writeAll(target, [chunk.bytes], chunk.offset);
        }
      }
    }),
  );
}

export async function zeroExtent(fd: number, extent: Extent): Promise<void> {
  if (punchHole(fd, extent.offset, extent.length)) return;
  const zeros = Buffer.alloc(CHUNK_BYTES);
  for await (const { offset, bytes } of readExtent(fd, extent)) {
    const blank = zeros.subarray(0, bytes.length);
    if (!bytes.equals(blank)) await writeAll(fd, [blank], offset);
  }
}
