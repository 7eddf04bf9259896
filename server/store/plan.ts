/** Turns the changes that a client asks for into steps, and finds beforehand every reason why one could fail. */
import { type BigIntStats, closeSync, constants, ftruncateSync, openSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { Refusal, refusalFor } from '../errors.ts';
import { type Conditions, requireWriteConditions } from '../files/conditions.ts';
import { requireRegularFile } from '../files/open-files.ts';
import { type HomePath, quoted } from '../files/paths.ts';
import { inodeKey } from '../files/versions.ts';
import { O_TMPFILE } from '../system/linux.ts';
import { type Extent, totalLength } from './extents.ts';
import { Resolver, validatorsOf } from './resolver.ts';
import { BLOCK_BYTES, chargeOf } from './space.ts';
import type { Patch, Step } from './steps.ts';
import type { Upload } from './upload.ts';

/** Every file system takes files of this size. */
const SAFE_FILE_BYTES = 2 ** 31 - 1;
/** About what a step adds to the journal, its receipt and its folder. */
const STEP_BYTES = 512;

export interface Change {
  path: HomePath;
  conditions: Conditions;
  /** Sealed, unless the file is sure to be changed in place. */
  upload?: Upload;
  /** Makes it a change in place, if the file exists. Without it the upload becomes the file. */
  inPlace?: {
    extents: Extent[];
    resize(presentSize: number): { keep: number; size: number };
  };
  executable?: boolean;
  mtimeMs?: number;
}

/** A patch to a file that has other names, which must not change with it. */
export interface LinkedPatch {
  /** Its place among the steps. */
  index: number;
  patch: Patch;
  location: string;
  stats: BigIntStats;
  /** For the copy that takes the file's place. */
  mode: number;
  /** At most what the pieces add to the copy. */
  writtenBytes: number;
}

/** Execute goes to whoever may read. */
function modeWith(mode: number, executable: boolean | undefined): number {
  if (executable === undefined || executable === ((mode & constants.S_IXUSR) !== 0)) return mode;
  return executable ? mode | ((mode & 0o444) >> 2) : mode & ~0o111;
}

function permissionsOf(stats: BigIntStats): number {
  return Number(stats.mode) & 0o777;
}

/** Tries the size on a nameless file beside the real one, where the file system can make such a file. */
function requireSizeAllowed(folder: string, size: number): void {
  let fd: number;
  try {
    fd = openSync(folder, O_TMPFILE | constants.O_WRONLY, 0o600);
  } catch {
    return;
  }
  try {
    ftruncateSync(fd, size);
  } finally {
    closeSync(fd);
  }
}

export class Plan {
  readonly steps: Step[] = [];
  /** For each step, the file as it is now. */
  readonly present: (BigIntStats | undefined)[] = [];
  /** These steps must each become the replacement by a patched copy before they are run. */
  readonly linked: LinkedPatch[] = [];
  /** At most how much more the home will count against its quota. */
  growth = 0;
  readonly #resolver: Resolver;
  readonly #needs = new Map<bigint, [path: string, bytes: number]>();
  /** The client's path for each location, and for each inode changed in place. */
  readonly #taken = new Map<string, HomePath>();

  constructor(home: string) {
    this.#resolver = new Resolver(home);
  }

  /** Free bytes needed, with a path on each file system concerned. */
  get needs(): Iterable<[path: string, bytes: number]> {
    return this.#needs.values();
  }

  addFolder(path: HomePath): void {
    try {
      const { location, stats } = this.#resolver.folder(path);
      if (!stats) this.#resolver.requireCreatable(location);
    } catch (error) {
      throw refusalFor(error, quoted(path));
    }
  }

  /** The file that `path` leads to, if it may be written under `conditions`. */
  inspect(path: HomePath, conditions: Conditions): { location: string; stats?: BigIntStats } {
    try {
      const target = this.#resolver.target(path);
      if (target.stats) requireRegularFile(target.stats, path);
      requireWriteConditions(conditions, validatorsOf(target.stats), path);
      return target;
    } catch (error) {
      throw refusalFor(error, quoted(path));
    }
  }

  addChange(change: Change): void {
    const { path, inPlace, upload } = change;
    const { location, stats } = this.inspect(path, change.conditions);
    this.#take(location, path);
    try {
      if (inPlace && stats) this.steps.push(this.#patch(change, inPlace, location, stats));
      else if (upload) this.steps.push(this.#replace(change, upload, location, stats));
      else throw new Refusal('not-found', `${quoted(path)} does not exist; make it with PUT`);
    } catch (error) {
      throw refusalFor(error, quoted(path));
    }
    this.present.push(stats);
  }

  /** The folders to make, relative to the home. Asked last, when all the files are known. */
  finishFolders(): string[] {
    const { missingFolders, root } = this.#resolver;
    for (const folder of missingFolders) {
      const path = this.#taken.get(folder);
      if (path !== undefined) throw new Refusal('bad-request', `${quoted(path)} is named as both a file and a folder`);
    }
    if (missingFolders.size > 0)
      this.#need(root, statSync(root, { bigint: true }).dev, missingFolders.size * BLOCK_BYTES);
    return [...missingFolders].map((folder) => this.#relative(folder));
  }

  #replace({ path, executable, mtimeMs }: Change, upload: Upload, location: string, stats?: BigIntStats): Step {
    const folder = this.#resolver.requireCreatable(location);
    const staged = statSync(upload.path, { bigint: true });
    const { dev } = statSync(folder, { bigint: true });
    const copied = dev === staged.dev ? 0 : Number(staged.size);
    this.#need(folder, dev, STEP_BYTES + copied);
    this.growth += (copied || chargeOf(staged)) - chargeOf(stats);
    const mode = modeWith(permissionsOf(stats ?? staged) | constants.S_IRUSR, executable);
    return { type: 'replace', path, file: this.#relative(location), upload: upload.id, mode, mtimeMs };
  }

  /** Puts a patched copy in the place of a linked patch. */
  useCopy({ index, patch, location, stats, mode }: LinkedPatch, copy: Upload): void {
    const { path, file, upload: spent, mtimeMs } = patch;
    const staged = statSync(copy.path, { bigint: true });
    if (staged.dev !== stats.dev) this.#need(location, stats.dev, chargeOf(staged));
    this.steps[index] = { type: 'replace', path, file, upload: copy.id, spent, mode, mtimeMs };
  }

  #patch(change: Change, inPlace: NonNullable<Change['inPlace']>, location: string, stats: BigIntStats): Step {
    const { path, upload, executable, mtimeMs } = change;
    const isLinked = stats.nlink > 1n;
    if (isLinked) this.#resolver.requireCreatable(location);
    else this.#take(inodeKey(stats), path);
    const { keep, size } = inPlace.resize(Number(stats.size));
    closeSync(openSync(location, 'r+'));
    if (size > Math.max(SAFE_FILE_BYTES, Number(stats.size))) requireSizeAllowed(dirname(location), size);
    const wantedMode = modeWith(permissionsOf(stats), executable);
    const mode = wantedMode === permissionsOf(stats) ? undefined : wantedMode;
    const isOwner = [0, Number(stats.uid)].includes(process.geteuid?.() ?? 0);
    if (!isOwner && !isLinked && (mode !== undefined || mtimeMs !== undefined)) {
      throw new Refusal('unavailable', `the server does not own ${quoted(path)}, so it cannot set its mode or time`);
    }
    const extents = inPlace.extents.map(({ offset, length }) => ({ offset, length }));
    const written = totalLength(extents) + extents.length * BLOCK_BYTES;
    this.#need(location, stats.dev, STEP_BYTES + written);
    // A quota counts a file under each of its names, so a copy costs no more than a patch.
    this.growth += Math.min(size - chargeOf(stats), written);
    const file = this.#relative(location);
    const patch: Patch = { type: 'patch', path, file, upload: upload?.id, keep, size, extents, mode, mtimeMs };
    if (isLinked) {
      const index = this.steps.length;
      this.linked.push({ index, patch, location, stats, mode: wantedMode | constants.S_IRUSR, writtenBytes: written });
    }
    return patch;
  }

  #take(key: string, path: HomePath): void {
    const other = this.#taken.get(key);
    if (other !== undefined) {
      throw new Refusal('bad-request', `${quoted(other)} and ${quoted(path)} are one file; name it once in a commit`);
    }
    this.#taken.set(key, path);
  }

  #need(path: string, device: bigint, bytes: number): void {
    this.#needs.set(device, [path, (this.#needs.get(device)?.[1] ?? 0) + bytes]);
  }

  #relative(location: string): string {
    return location.slice(this.#resolver.root.length + 1);
  }
}
