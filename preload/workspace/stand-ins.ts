import {
  type BigIntStats,
  chmodSync,
  linkSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readSync,
  renameSync,
  rmdirSync,
  statfsSync,
  statSync,
  unlinkSync,
  utimesSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { crc32 } from 'node:zlib';
import { codeOf, MigError, messageOf } from '../../protocol/errors.ts';
import { STATE_FOLDER_PREFIX } from '../layout.ts';
import { makeSocketInode, O_PATH, pathOf } from '../libc.ts';
import { withFile } from '../pager/disk.ts';
import type { Source } from '../pager/input.ts';
import type { Inode } from '../pager/shared-memory.ts';
import { raw, textOf } from '../raw-text.ts';
import { attempt, type Note, StateFolder } from './state-folder.ts';

/** Marks a socket as a stand-in, for a process that cannot ask the pager. */
const STICKY = 0o1000;
const TMPFS = 0x01021994;

export const inspect = (path: string): BigIntStats | undefined => attempt(() => lstatSync(raw(path), { bigint: true }));
const isSame = (a: Inode | undefined, b: Inode): boolean => a?.ino === b.ino && a.dev === b.dev;

/** Differs once anything has been done to the file. */
function stampOf(path: string): string {
  const stats = inspect(path);
  // There, a write through a mapping can leave the times as they were.
  const content = stats?.isFile() && statfsSync(path).type === TMPFS ? attempt(() => checksum(path)) : '';
  return `${stats?.ino} ${stats?.size} ${stats?.mtimeNs} ${stats?.ctimeNs} ${content}`;
}

function checksum(path: string): number {
  const chunk = Buffer.allocUnsafe(256 * 1024);
  return withFile(path, 'r', (fd) => {
    let sum = 0;
    for (let length = readSync(fd, chunk); length > 0; length = readSync(fd, chunk))
      sum = crc32(chunk.subarray(0, length), sum);
    return sum;
  });
}

/** Changes a name in a folder that the job may have made read-only. */
function despiteMode(folder: string, change: () => void): void {
  try {
    change();
  } catch (error) {
    if (codeOf(error) !== 'EACCES') throw error;
    const { mode } = statSync(raw(folder));
    chmodSync(raw(folder), mode | 0o700);
    try {
      change();
    } finally {
      chmodSync(raw(folder), mode);
    }
  }
}

/** Says whether it is gone. */
export function removeName(path: string, remove: (path: string | Buffer) => void = unlinkSync): boolean {
  attempt(() => despiteMode(dirname(path), () => remove(raw(path))));
  return !inspect(path);
}

/** What a run has put in the workspace: stand-ins, their folders, and the real files that replaced some of them. */
export class StandIns {
  /** Real files that were put where the job had moved or linked a stand-in. */
  readonly completedElsewhere = new Set<string>();
  private readonly state: StateFolder;
  private workspace = '';
  private names: string[] = [];
  private made: string[] = [];
  private readonly moved = new Set<string>();
  /** Real files that are no more than copies of their sources. */
  private readonly copies = new Map<string, string>();
  /** By inode: where searches have seen sockets. */
  private readonly sightings = new Map<bigint, Set<string>>();

  constructor(state: StateFolder) {
    this.state = state;
  }

  static clearAbandoned(workspace: string): void {
    for (const state of StateFolder.abandoned(workspace)) {
      const standIns = new StandIns(state);
      const cleared = attempt(() => {
        for (const note of state.notes()) standIns.remember(note);
        return standIns.clear();
      });
      if (cleared?.length === 0) state.remove();
      else state.release();
    }
  }

  /** `folders` has each folder's time, if it is known, and includes every parent of a source. */
  lay(workspace: string, sources: Source[], folders: Map<string, number | undefined>): Inode[] {
    const toMake = [...folders.keys()]
      .sort()
      .filter((name) => !attempt(() => statSync(join(workspace, name)).isDirectory()));
    this.record({ workspace, names: sources.map(({ name }) => name) });
    this.record({ made: toMake });
    for (const name of toMake) this.create(name, (path) => mkdirSync(path, { recursive: true }));

    const inodes = sources.map(({ name, executable, mtimeMs }, input) => {
      const pin = this.state.pin(input);
      // The pin comes first, so that there is never a stand-in that the journal does not lead to.
      this.create(name, (path) => {
        makeSocketInode(pin, STICKY | (executable ? 0o777 : 0o666));
        if (mtimeMs !== undefined) setTime(pin, mtimeMs);
        linkSync(pin, path);
      });
      const { dev, ino } = lstatSync(pin, { bigint: true });
      return { dev, ino };
    });
    for (const name of toMake) {
      const mtimeMs = folders.get(name);
      if (mtimeMs !== undefined) setTime(join(workspace, name), mtimeMs);
    }
    return inodes;
  }

  /** Where it was laid. */
  pathOf(input: number): string {
    return join(this.workspace, this.names[input] as string);
  }

  /** Every name that the stand-in has now. */
  placesOf(input: number): string[] {
    const pin = inspect(this.state.pin(input));
    if (!pin || pin.nlink === 1n) return [];
    const known = (): string[] =>
      [...new Set([this.pathOf(input), ...(this.sightings.get(pin.ino) ?? [])])].filter((path) =>
        isSame(inspect(path), pin),
      );
    let places = known();
    if (places.length >= pin.nlink - 1n) return places;
    // The shim tells us of moves. Only one that went round it makes us search the whole workspace.
    for (const roots of [this.moved, [this.workspace]]) {
      for (const root of roots) this.search(root);
      places = known();
      if (places.length >= pin.nlink - 1n) break;
    }
    return places;
  }

  /** Whether the stand-in has a name that `placesOf` could not find. */
  isAstray(input: number, places: string[]): boolean {
    return (inspect(this.state.pin(input))?.nlink ?? 1n) - 1n > places.length;
  }

  noteMove(path: string): void {
    if (!this.moved.has(path)) this.record({ moved: path });
  }

  /** Puts `file` at each of the stand-in's names. If it is `pristine` and stays so, it is cleared like a stand-in. */
  replace(input: number, file: string, pristine: boolean): string[] {
    const places = this.placesOf(input);
    const pin = lstatSync(this.state.pin(input), { bigint: true });
    for (const [index, place] of places.entries()) {
      const source = index < places.length - 1 ? `${file}.link` : file;
      if (source !== file) linkSync(file, source);
      // Through a descriptor, or a running job could swap the folder for a link and have us write where it cannot.
      withFile(raw(dirname(place)), O_PATH, (folder) => {
        const name = `${pathOf(folder)}/${basename(place)}`;
        if (!isSame(inspect(name), pin)) throw new Error(`${place} was moved while it was being fetched`);
        despiteMode(pathOf(folder), () => renameSync(source, raw(name)));
      });
    }
    for (const path of places) if (path !== this.pathOf(input)) this.completedElsewhere.add(path);
    const [place] = places;
    if (pristine && places.length === 1 && place === this.pathOf(input))
      this.record({ real: place, stamp: stampOf(place) });
    return places;
  }

  isUntouchedCopy(path: string): boolean {
    return this.copies.has(path) && this.copies.get(path) === stampOf(path);
  }

  /** Removes all that is still as we made it, and gives the paths that could not be removed. */
  clear(): string[] {
    const ours = [
      ...this.names.flatMap((_, input) => this.placesOf(input)),
      ...[...this.copies.keys()].filter((path) => this.isUntouchedCopy(path)),
    ];
    const stuck = ours.filter((path) => !removeName(path));
    for (const name of this.made.toReversed()) removeName(join(this.workspace, name), rmdirSync);
    return stuck;
  }

  private record(note: Note): void {
    this.state.write(note);
    this.remember(note);
  }

  private remember(note: Note): void {
    if ('names' in note) [this.workspace, this.names] = [note.workspace, note.names];
    else if ('made' in note) this.made = note.made;
    else if ('moved' in note) this.moved.add(note.moved);
    else this.copies.set(note.real, note.stamp);
  }

  private create(name: string, make: (path: string) => unknown): void {
    const path = join(this.workspace, name);
    try {
      make(path);
    } catch (error) {
      const present = codeOf(error) === 'EEXIST' ? inspect(path) : undefined;
      if (!present) throw new MigError('io', `cannot lay the input ${name}: ${messageOf(error)}. Try --scratch`);
      const advice = present.isSocket()
        ? 'is an input of another run in this folder. Use --scratch to run side by side'
        : 'exists here already, and is left alone. Move it, name the input differently (-i NAME=REMOTE), or use --scratch';
      throw new MigError('exists', `${name} ${advice}`);
    }
  }

  private search(path: string): void {
    const stats = inspect(path);
    if (stats?.isSocket())
      this.sightings.set(stats.ino, (this.sightings.get(stats.ino) ?? new Set<string>()).add(path));
    if (!stats?.isDirectory() || basename(path).startsWith(STATE_FOLDER_PREFIX)) return;
    for (const entry of attempt(() => readdirSync(raw(path), { encoding: 'buffer' })) ?? [])
      this.search(join(path, textOf(entry)));
  }
}

function setTime(path: string, mtimeMs: number): void {
  const time = mtimeMs < 0 ? new Date(mtimeMs) : mtimeMs / 1000; // Node takes a negative number to mean now
  utimesSync(path, time, time);
}
