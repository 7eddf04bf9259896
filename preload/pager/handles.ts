import { closeSync, constants, fchmodSync, fstatSync, ftruncateSync, futimesSync, openSync } from 'node:fs';
import { LOAN_COUNT } from '../layout.ts';
import { anonymousFile, isOnlyOpener, pathOf, seal, seek } from '../libc.ts';
import type { Input } from './input.ts';
import type { SharedMemory } from './shared-memory.ts';

const FIRST_SWEEP_AT = 256;

/** The anonymous files that a job's descriptors on inputs refer to: one for each input that is open. */
export class Handles {
  private readonly memory: SharedMemory;
  private readonly files = new Map<Input, number>();
  private sweepAt = FIRST_SWEEP_AT;
  /** Real files that programs without the shim have inherited in place of handles. See native/offset.c. */
  private readonly loans = new Map<number, number>();
  private loansMade = 0;

  constructor(memory: SharedMemory) {
    this.memory = memory;
  }

  /** A new description, for the caller to close. */
  open(input: Input, access: 'write-only' | 'lockable'): number {
    const file = this.files.get(input) ?? this.create(input);
    // Mode 000 at all other times keeps a job from reopening it through /proc and reading its zeros.
    fchmodSync(file, access === 'lockable' ? 0o600 : 0o200);
    try {
      return openSync(pathOf(file), access === 'lockable' ? constants.O_RDWR : constants.O_WRONLY);
    } finally {
      fchmodSync(file, 0);
    }
  }

  mayBeOpen(input: Input): boolean {
    return this.files.has(input);
  }

  /** Opens the real file at an offset, and gives the loan's number. */
  lend(path: string, flags: number, offset: number): number {
    const loan = 1 + (this.loansMade++ % (LOAN_COUNT - 1));
    const fd = openSync(path, flags);
    if (this.loans.has(loan)) closeSync(this.loaned(loan));
    this.loans.set(loan, fd);
    seek(fd, offset, 'start');
    return loan;
  }

  loaned(loan: number): number {
    const fd = this.loans.get(loan);
    if (fd === undefined) throw new Error('a process asked about a file that it was never lent');
    return fd;
  }

  close(): void {
    for (const fd of [...this.files.values(), ...this.loans.values()]) closeSync(fd);
  }

  private create(input: Input): number {
    if (this.files.size >= this.sweepAt) this.sweep();
    const made = anonymousFile(input.source.name);
    try {
      // Size and time serve a call that goes round the shim; the access time tells the shim which input this is.
      try {
        ftruncateSync(made, input.size);
      } catch {} // under `ulimit -f`
      futimesSync(made, input.id, new Date(input.source.mtimeMs ?? Date.now()));
      seal(made, 'size and content');
      this.memory.set(input.id, 'handle_inode', fstatSync(made, { bigint: true }).ino);
      // The kernel does not count the first description as an opener, which would spoil isOnlyOpener.
      const file = openSync(pathOf(made), 'r');
      this.files.set(input, file);
      return file;
    } finally {
      closeSync(made);
    }
  }

  /** A job may open more inputs, one after another, than we can hold descriptors. */
  private sweep(): void {
    for (const [input, file] of this.files) {
      if (!isOnlyOpener(file)) continue;
      this.memory.set(input.id, 'handle_inode', 0);
      this.files.delete(input);
      closeSync(file);
    }
    this.sweepAt = Math.max(FIRST_SWEEP_AT, 2 * this.files.size);
  }
}
