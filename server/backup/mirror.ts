/**
 * Makes a folder equal to another. A second pass copies only what has changed since the first. Folders are entered by
 * descriptor, since moves can nest them deeper than a path can say, and names are bytes, since they need not be UTF-8.
 */
import {
  type BigIntStats,
  chmodSync,
  lstatSync,
  lutimesSync,
  mkdirSync,
  type PathLike,
  readdirSync,
  readlinkSync,
  rmdirSync,
  statSync,
  symlinkSync,
  unlinkSync,
} from 'node:fs';
import { codeOf, MigError } from '../../protocol/errors.ts';
import { etagOf, settle } from '../files/versions.ts';
import { copySparse, tryReflink, withFile } from '../store/file-io.ts';
import { toSeconds } from '../store/steps.ts';

const TRIES = 3;

/** `names` have a character for each byte. `at` gives a short path to one of them. */
function inFolder<T>(folder: PathLike, use: (names: string[], at: (name: string) => Buffer) => Promise<T>): Promise<T> {
  return withFile(folder, 'r', (fd) =>
    use(readdirSync(`/proc/self/fd/${fd}`, 'latin1'), (name) => Buffer.from(`/proc/self/fd/${fd}/${name}`, 'latin1')),
  );
}

async function remove(path: PathLike): Promise<void> {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats?.isDirectory()) return stats && unlinkSync(path);
  await inFolder(path, async (names, at) => {
    for (const name of names) await remove(at(name));
  });
  rmdirSync(path);
}

export interface Tally {
  entries: number;
  bytes: number;
}

/** Leaves out SQLite's side files, which come and go. */
export function tallyOf(folder: PathLike, tally: Tally = { entries: 0, bytes: 0 }): Promise<Tally> {
  return inFolder(folder, async (names, at) => {
    for (const name of names.filter((name) => !/^jobs\.sqlite-(wal|shm)$/.test(name))) {
      const stats = lstatSync(at(name));
      tally.entries++;
      if (stats.isFile()) tally.bytes += stats.size;
      if (stats.isDirectory()) await tallyOf(at(name), tally);
    }
    return tally;
  });
}

interface Entry {
  from: PathLike;
  to: PathLike;
  /** The source's whole path, with a character for each byte. */
  key: string;
}

const shown = ({ key }: Entry): string => Buffer.from(key, 'latin1').toString();

export class Mirror {
  /** Devices, pipes and sockets. */
  readonly leftOut = new Set<string>();
  /** Which version of each file has been copied. */
  readonly #versions = new Map<string, string>();
  #isFinal = false;

  /** `from` itself may be a link. Before the final pass, what changes under our hands is left for later. */
  async copy(from: string, to: string, isFinal = true): Promise<void> {
    this.#isFinal = isFinal;
    const stats = statSync(from, { bigint: true, throwIfNoEntry: false });
    if (stats) await this.#copyEntry({ from, to, key: Buffer.from(from).toString('latin1') }, stats);
  }

  async #copyEntry(entry: Entry, stats: BigIntStats): Promise<void> {
    const { from, to, key } = entry;
    const present = lstatSync(to, { throwIfNoEntry: false });
    if (stats.isFile() && present?.isFile() && this.#versions.get(key) === etagOf(stats)) return;
    this.#versions.delete(key);
    if (!(stats.isDirectory() && present?.isDirectory())) await remove(to);
    if (stats.isDirectory()) await this.#copyFolder(entry);
    else if (stats.isFile()) await this.#copyFile(entry, stats);
    else if (stats.isSymbolicLink()) symlinkSync(readlinkSync(from, 'buffer'), to);
    else return void this.leftOut.add(shown(entry));
    if (!stats.isSymbolicLink()) chmodSync(to, (Number(stats.mode) & 0o777) | (stats.isDirectory() ? 0o700 : 0o400));
    lutimesSync(to, new Date(), toSeconds(Number(stats.mtimeNs / 1000n) / 1000));
  }

  #copyFolder({ from, to, key }: Entry): Promise<void> {
    mkdirSync(to, { recursive: true, mode: 0o700 });
    return inFolder(from, (names, source) =>
      inFolder(to, async (copied, target) => {
        const wanted = new Set(names);
        for (const name of copied) if (!wanted.has(name)) await remove(target(name));
        for (const name of names) {
          const entry = { from: source(name), to: target(name), key: `${key}/${name}` };
          try {
            await this.#copyEntry(entry, lstatSync(entry.from, { bigint: true }));
          } catch (error) {
            if (error instanceof MigError) throw error;
            const code = codeOf(error) ?? '';
            if (['ENOENT', 'ENOTDIR', 'EISDIR'].includes(code)) await remove(entry.to);
            else throw new MigError('io', `cannot copy ${shown(entry)} (${code || error})`, { cause: error });
          }
        }
      }),
    );
  }

  async #copyFile(entry: Entry, first: BigIntStats): Promise<void> {
    const { from, to, key } = entry;
    for (let stats = first, tries = 1; ; tries++) {
      await settle([stats]);
      if (!(await tryReflink(from, to))) await copySparse(from, to);
      const after = statSync(from, { bigint: true });
      if (etagOf(after) === etagOf(stats)) return void this.#versions.set(key, etagOf(stats));
      if (!this.#isFinal) return;
      if (tries === TRIES)
        throw new MigError('changing', `${shown(entry)} is being written to from outside mig; try again later`);
      stats = after;
    }
  }
}
