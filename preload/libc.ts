/** The few system calls that Node lacks. Numbers and flags are those of x86-64 Linux. */
import { createRequire } from 'node:module';
import { getSystemErrorName } from 'node:util';

const koffi = createRequire(import.meta.url)('koffi') as typeof import('koffi');
const libc = koffi.load('libc.so.6');
// Through syscall(), because older releases of glibc do not export all of these by name.
const withNumbers = libc.func('long syscall(long, long, long, long, long, long, long)');
const withPointer = libc.func('long syscall(long, const void *, long, long)');

const SYS = {
  mmap: 9,
  munmap: 11,
  lseek: 8,
  sendmsg: 46,
  fcntl: 72,
  flock: 73,
  mknod: 133,
  prctl: 157,
  pipe2: 293,
  memfd_create: 319,
  landlock_create_ruleset: 444,
};
const [F_SETLEASE, F_ADD_SEALS, F_WRLCK, F_UNLCK] = [1024, 1033, 1, 2];
const [SEAL_SEAL, SEAL_SHRINK, SEAL_GROW, SEAL_WRITE] = [1, 2, 4, 8];

export const O_PATH = 0o10000000;

type Word = number | bigint;

function checked(name: keyof typeof SYS, result: Word): number {
  if (Number(result) !== -1) return Number(result);
  const code = getSystemErrorName(-koffi.errno());
  throw Object.assign(new Error(`${code}: ${name} failed`), { code });
}

function call(name: keyof typeof SYS, a: Word, b: Word = 0, c: Word = 0, d: Word = 0, e: Word = 0): number {
  return checked(name, withNumbers(SYS[name], a, b, c, d, e, 0));
}

const terminated = (text: string): Buffer => Buffer.from(`${text}\0`);

export function anonymousFile(name: string): number {
  const closeOnExecAndSealable = 3;
  return checked('memfd_create', withPointer(SYS.memfd_create, terminated(name.slice(-60)), closeOnExecAndSealable, 0));
}

export function seal(fd: number, what: 'size' | 'size and content'): void {
  call('fcntl', fd, F_ADD_SEALS, SEAL_SEAL | SEAL_SHRINK | SEAL_GROW | (what === 'size' ? 0 : SEAL_WRITE));
}

/** Gives the address. */
export function mapShared(fd: number, length: number): number {
  const [readAndWrite, shared] = [3, 1];
  return call('mmap', 0, length, readAndWrite, shared, fd);
}

export function unmap(address: number, length: number): void {
  call('munmap', address, length);
}

/** Less than 4 GiB. It must not be touched once the memory is unmapped. */
export function view(address: number, length: number): ArrayBuffer {
  return koffi.view(BigInt(address), length);
}

export function makeSocketInode(path: string, mode: number): void {
  checked('mknod', withPointer(SYS.mknod, terminated(path), 0o140000 | mode, 0));
}

export function seek(fd: number, offset: number, from: 'start' | 'here'): number {
  return call('lseek', fd, offset, from === 'start' ? 0 : 1);
}

/** The lock lasts until the descriptor is closed or the process dies. */
export function tryLock(fd: number): 'taken' | 'busy' | 'unsupported' {
  const exclusiveAtOnce = 6;
  if (Number(withNumbers(SYS.flock, fd, exclusiveAtOnce, 0, 0, 0, 0)) === 0) return 'taken';
  return getSystemErrorName(-koffi.errno()) === 'EAGAIN' ? 'busy' : 'unsupported';
}

/** Whether this is the only open description of its file: the kernel grants a write lease only then. */
export function isOnlyOpener(fd: number): boolean {
  if (Number(withNumbers(SYS.fcntl, fd, F_SETLEASE, F_WRLCK, 0, 0, 0)) !== 0) return false;
  call('fcntl', fd, F_SETLEASE, F_UNLCK);
  return true;
}

/** Ends this process as the signal would, whatever handler Node has set, and without a core dump of our own. */
export function dieBy(signal: number): void {
  const setDumpable = 4;
  call('prctl', setDumpable, 0);
  libc.func('void *signal(int, void *)')(signal, null);
  process.kill(process.pid, signal);
}

/** A real pipe, as [reading end, writing end]. Node makes socket pairs, which /dev/stdout cannot reopen. */
export function makePipe(): [number, number] {
  const [ends, closeOnExec] = [Buffer.alloc(8), 0o2000000];
  checked('pipe2', withPointer(SYS.pipe2, ends, closeOnExec, 0));
  return [ends.readInt32LE(0), ends.readInt32LE(4)];
}

export function glibcVersion(): string {
  return libc.func('const char *gnu_get_libc_version()')();
}

/** 0 where the kernel has no Landlock. */
export function landlockVersion(): number {
  return Math.max(0, Number(withNumbers(SYS.landlock_create_ruleset, 0, 0, 1, 0, 0, 0)));
}

/** A path that opens the same file afresh, whatever has become of its name. */
export function pathOf(fd: number): string {
  return `/proc/self/fd/${fd}`;
}

// struct msghdr at 0, its iovec at 56, its control message at 72, and the bytes to send at 96.
const message = Buffer.allocUnsafeSlow(128).fill(0);
const messageAt = koffi.address(message);
for (const [at, word] of [
  [16, messageAt + 56n],
  [24, 1n],
  [32, messageAt + 72n],
  [40, 24n],
  [56, messageAt + 96n],
  [72, 20n],
] as const) {
  message.writeBigUInt64LE(word, at);
}
message.writeInt32LE(1, 80); // SOL_SOCKET
message.writeInt32LE(1, 84); // SCM_RIGHTS

/** Sends up to 32 bytes and a descriptor on a Unix socket that has nothing else queued. */
export function sendDescriptor(socket: number, bytes: Buffer, fd: number): void {
  const noSignal = 0x4000;
  message.writeBigUInt64LE(BigInt(bytes.copy(message, 96)), 64);
  message.writeInt32LE(fd, 88);
  call('sendmsg', socket, messageAt, noSignal);
}
