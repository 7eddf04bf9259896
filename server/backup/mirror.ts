/** Makes a folder equal to another. A second pass copies only what has changed since the first. */
import {
  type BigIntStats,
  chmodSync,
  lstatSync,
  lutimesSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  rmSync,
  statSync,
  symlinkSync,
} from 'node:fs';
import { codeOf, MigError } from '../../protocol/errors.ts';
import { etagOf, settle } from '../files/versions.ts';
import { copySparse, tryReflink } from '../store/file-io.ts';
import { toSeconds } from '../store/steps.ts';

const TRIES = 3;

/** Paths are strings with a character for each byte, since a name need not be UTF-8. */
const bytesOf = (path: string): Buffer => Buffer.from(path, 'latin1');
const shown = (path: string): string => bytesOf(path).toString();

export class Mirror {
  /** Devices, pipes and sockets. */
  readonly leftOut = new Set<string>();
  /** By the copy's path, the version that it is of. */
  readonly #versions = new Map<string, string>();
  #isFinal = false;

  /** `from` itself may be a link. Before the final pass, what changes under our hands is left for later. */
  async copy(from: string, to: string, isFinal = true): Promise<void> {
    this.#isFinal = isFinal;
    const stats = statSync(from, { bigint: true, throwIfNoEntry: false });
    if (stats) await this.#copyEntry(Buffer.from(from).toString('latin1'), Buffer.from(to).toString('latin1'), stats);
  }

  async #copyEntry(from: string, to: string, stats: BigIntStats): Promise<void> {
    if (stats.isFile() && this.#versions.get(to) === etagOf(stats)) return;
    const target = bytesOf(to);
    this.#versions.delete(to);
    if (!(stats.isDirectory() && lstatSync(target, { throwIfNoEntry: false })?.isDirectory())) {
      rmSync(target, { recursive: true, force: true });
    }
    if (stats.isDirectory()) await this.#copyFolder(from, to);
    else if (stats.isFile()) await this.#copyFile(from, to, stats);
    else if (stats.isSymbolicLink()) symlinkSync(readlinkSync(bytesOf(from), 'buffer'), target);
    else return void this.leftOut.add(shown(from));
    if (!stats.isSymbolicLink())
      chmodSync(target, (Number(stats.mode) & 0o777) | (stats.isDirectory() ? 0o700 : 0o400));
    lutimesSync(target, new Date(), toSeconds(Number(stats.mtimeNs / 1000n) / 1000));
  }

  async #copyFolder(from: string, to: string): Promise<void> {
    const names = new Set(readdirSync(bytesOf(from), 'latin1'));
    mkdirSync(bytesOf(to), { recursive: true, mode: 0o700 });
    for (const name of readdirSync(bytesOf(to), 'latin1')) {
      if (!names.has(name)) rmSync(bytesOf(`${to}/${name}`), { recursive: true });
    }
    for (const name of names) {
      try {
        await this.#copyEntry(
          `${from}/${name}`,
          `${to}/${name}`,
          lstatSync(bytesOf(`${from}/${name}`), { bigint: true }),
        );
      } catch (error) {
        if (!['ENOENT', 'ENOTDIR', 'EISDIR'].includes(codeOf(error) ?? '')) throw error;
        this.#versions.delete(`${to}/${name}`);
        rmSync(bytesOf(`${to}/${name}`), { recursive: true, force: true });
      }
    }
  }

  async #copyFile(from: string, to: string, first: BigIntStats): Promise<void> {
    const [source, target] = [bytesOf(from), bytesOf(to)];
    for (let stats = first, tries = 1; ; tries++) {
      await settle([stats]);
      if (!(await tryReflink(source, target))) await copySparse(source, target);
      const after = lstatSync(source, { bigint: true });
      if (etagOf(after) === etagOf(stats)) return void this.#versions.set(to, etagOf(stats));
      if (!this.#isFinal) return;
      if (tries === TRIES)
        throw new MigError('changing', `${shown(from)} is being written to from outside mig; try again later`);
      stats = after;
    }
  }
}
