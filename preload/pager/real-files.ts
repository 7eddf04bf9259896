import { fchmodSync, futimesSync, lstatSync } from 'node:fs';
import { inParallel } from '../../protocol/parallel.ts';
import { BLOCK_BYTES, INPUT } from '../layout.ts';
import type { Disk } from './disk.ts';
import type { Filler } from './filler.ts';
import type { Handles } from './handles.ts';
import { type Input, RealFile } from './input.ts';
import type { SharedMemory } from './shared-memory.ts';

const FILES_AT_ONCE = 16;

/** What the pager needs of the workspace, which knows where the stand-ins are. */
export interface Names {
  /** Puts `file` at each name that the input's stand-in has now, and gives those names. */
  replaceStandIn(input: Input, file: string, pristine: boolean): string[];
  noteMove(path: string): void;
  /** The inputs that were laid at or under an absolute path. */
  inputsUnder(path: string): Input[];
  /** The orders in which programs go through the inputs. */
  commonOrders(): number[][];
  /** Whether changes to the input will be sent as ranges. */
  isChangedInPlace(input: Input): boolean;
}

export interface RealParts {
  memory: SharedMemory;
  filler: Filler;
  handles: Handles;
  disk: Disk;
  names: Names;
}

/** Replaces stand-ins by complete files, for the kernel, the loader, programs that bypass the shim, and the user. */
export class RealFiles {
  private readonly parts: RealParts;
  private readonly made: RealFile[] = [];

  constructor(parts: RealParts) {
    this.parts = parts;
  }

  /** Those that a job can still reach, and that are not real yet. */
  outstanding(inputs: Input[]): Input[] {
    return inputs.filter(
      (input) => !input.real && (this.parts.handles.mayBeOpen(input) || lstatSync(input.pin).nlink > 1),
    );
  }

  async realizeAll(inputs: Input[], purpose: string): Promise<void> {
    this.parts.disk.require(missingBytesOf(inputs), purpose);
    await inParallel(inputs, FILES_AT_ONCE, (input) => this.realize(input));
  }

  async realize(input: Input): Promise<void> {
    const { memory, filler, handles, disk, names } = this.parts;
    if (!input.real) await filler.fill(input, 0, input.size);
    if (input.real) return;

    // No waiting from here on: no write may come between.
    const overlay = input.local();
    const standIn = lstatSync(input.pin);
    overlay.findUnseenChanges();
    // A store to a page that is mapped already may not move the file's times.
    const pristine = !overlay.changed && !overlay.isExposed;
    if (names.isChangedInPlace(input)) overlay.expose(0, Math.floor(Number.MAX_SAFE_INTEGER / BLOCK_BYTES));
    futimesSync(overlay.fd, standIn.atimeMs / 1000, standIn.mtimeMs / 1000);
    fchmodSync(overlay.fd, standIn.mode & 0o777);
    disk.close(overlay.path); // the kernel will not run a file that is open for writing
    const real = new RealFile(overlay.path);
    this.made.push(real);
    if (input.isMapped || handles.mayBeOpen(input)) real.hold(); // handles and mappings must lead to it, whatever becomes of its names
    real.movedTo(names.replaceStandIn(input, overlay.path, pristine)[0] ?? overlay.path);
    input.real = real;
    memory.set(input.id, 'disk_inode', 0);
    memory.raiseFlag(input.id, INPUT.REAL);
  }

  close(): void {
    for (const real of this.made) real.close();
  }
}

export function missingBytesOf(inputs: Input[]): number {
  return inputs.reduce((sum, input) => sum + input.missingBytes, 0);
}
