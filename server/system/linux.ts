/** The few system calls that the server needs and Node lacks. */
import { closeSync, openSync } from 'node:fs';
import { constants } from 'node:os';
import { getSystemErrorName, promisify } from 'node:util';
import koffi from 'koffi';

/** Opens a name without opening what it names, so devices and pipes notice nothing. */
export const O_PATH = 0o10000000;
/** Makes a file with no name in the folder that is opened. */
export const O_TMPFILE = 0o20200000;

const [F_OFD_GETLK, F_OFD_SETLK] = [36, 37];
const [F_WRLCK, F_UNLCK] = [1, 2];
const LOCK_SH = 1;
const LOCK_EX = 2;
const LOCK_NB = 4;
const SYNC_FILE_RANGE_WRITE = 2;
const SEEK_DATA = 3;
const SEEK_HOLE = 4;
const FALLOC_FL_KEEP_SIZE = 1;
const FALLOC_FL_PUNCH_HOLE = 2;
const [SYS_PREADV2, RWF_NOWAIT] = [327, 8];

const libc = koffi.load('libc.so.6');
const flock = libc.func('int flock(int fd, int operation)');
const fcntl = libc.func('int fcntl(int fd, int command, void *lock)');
const fallocate = libc.func('int fallocate(int fd, int mode, int64_t offset, int64_t length)');
const lseek = libc.func('int64_t lseek(int fd, int64_t offset, int whence)');
const preadv2 = libc.func('long syscall(long, long fd, void *parts, long count, long offset, long, long flags)');
const syncfs = promisify(libc.func('int syncfs(int fd)').async) as (fd: number) => Promise<number>;
const syncFileRange = promisify(
  libc.func('int sync_file_range(int fd, int64_t offset, int64_t length, uint flags)').async,
) as (...args: number[]) => Promise<number>;

function systemError(call: string, errno: number): Error {
  const code = getSystemErrorName(-errno);
  return Object.assign(new Error(`${code}: ${call} failed`), { code });
}

/** Returns the function that unlocks, or nothing if the lock is taken. The kernel unlocks when the process dies. */
export function tryLock(path: string, kind: 'exclusive' | 'shared' = 'exclusive'): (() => void) | undefined {
  const fd = openSync(path, 'a+', 0o600);
  if (flock(fd, (kind === 'shared' ? LOCK_SH : LOCK_EX) | LOCK_NB) === 0) return () => closeSync(fd);
  const errno = koffi.errno();
  closeSync(fd);
  if (errno === constants.errno.EWOULDBLOCK) return undefined;
  throw systemError(`locking ${path}`, errno);
}

/** Gives the `struct flock` as the call left it, or nothing if the range is another's. */
function lockCall(fd: number, command: number, type: number, start: number, length: number): Buffer | undefined {
  const lock = Buffer.alloc(32);
  lock.writeInt16LE(type);
  lock.writeBigInt64LE(BigInt(start), 8);
  lock.writeBigInt64LE(BigInt(length), 16);
  if (fcntl(fd, command, lock) === 0) return lock;
  const errno = koffi.errno();
  if (errno === constants.errno.EAGAIN || errno === constants.errno.EACCES) return undefined;
  throw systemError('locking a range', errno);
}

/** These locks belong to the open file, not to the process. */
export function tryLockRange(fd: number, start: number, length: number): boolean {
  return lockCall(fd, F_OFD_SETLK, F_WRLCK, start, length) !== undefined;
}

export function unlockRange(fd: number, start: number, length: number): void {
  lockCall(fd, F_OFD_SETLK, F_UNLCK, start, length);
}

export function isLockedElsewhere(fd: number, start: number, length: number): boolean {
  return lockCall(fd, F_OFD_GETLK, F_WRLCK, start, length)?.readInt16LE() !== F_UNLCK;
}

const iovec = new BigUint64Array(2);

/** Reads what the page cache has of a range's start, and never waits for a disk. Any failure gives 0. */
export function readCached(fd: number, into: Buffer, offset: number): number {
  iovec[0] = koffi.address(into);
  iovec[1] = BigInt(into.length);
  return Math.max(0, Number(preadv2(SYS_PREADV2, fd, iovec, 1, offset, 0, RWF_NOWAIT)));
}

function tryFallocate(fd: number, mode: number, offset: number, length: number): boolean {
  if (fallocate(fd, mode, offset, length) === 0) return true;
  const errno = koffi.errno();
  if (errno === constants.errno.EOPNOTSUPP) return false;
  throw systemError('fallocate', errno);
}

/** Sets disk blocks aside for a range, where the file system can, and leaves the file's bytes and size alone. */
export function preallocate(fd: number, offset: number, length: number): void {
  tryFallocate(fd, FALLOC_FL_KEEP_SIZE, offset, length);
}

/** Makes a range read as zeros. False if the file system has no holes. */
export function punchHole(fd: number, offset: number, length: number): boolean {
  return tryFallocate(fd, FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE, offset, length);
}

/** The parts of a file that are not holes. A file system without holes gives the whole file. */
export function* dataExtents(fd: number): Generator<{ offset: number; length: number }> {
  const seek = (from: number, whence: number): number | undefined => {
    const found = Number(lseek(fd, from, whence));
    if (found >= 0) return found;
    const errno = koffi.errno();
    if (errno === constants.errno.ENXIO) return undefined;
    throw systemError('lseek', errno);
  };
  for (let offset = seek(0, SEEK_DATA); offset !== undefined; ) {
    const end = seek(offset, SEEK_HOLE);
    if (end === undefined) return;
    yield { offset, length: end - offset };
    offset = seek(end, SEEK_DATA);
  }
}

/** Uploads pass through many short-lived buffers. Giving their memory back each time costs more than the copying. */
export function keepFreedMemory(): void {
  const [M_TRIM_THRESHOLD, M_MMAP_THRESHOLD] = [-1, -3];
  const mallopt = libc.func('int mallopt(int parameter, int value)');
  mallopt(M_TRIM_THRESHOLD, 128 * 1024 * 1024);
  mallopt(M_MMAP_THRESHOLD, 16 * 1024 * 1024);
}

/** Only a head start: a failure shows at the flush. */
export async function startWriteback(fd: number, offset: number, length: number): Promise<void> {
  await syncFileRange(fd, offset, length, SYNC_FILE_RANGE_WRITE);
}

/** Flushes the whole file system that holds `path`. */
export async function syncFileSystem(path: string): Promise<void> {
  const fd = openSync(path, 'r');
  try {
    if ((await syncfs(fd)) !== 0) throw systemError(`flushing the file system of ${path}`, constants.errno.EIO);
  } finally {
    closeSync(fd);
  }
}
