import {
  appendFileSync,
  chmodSync,
  closeSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
} from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { MigError, messageOf } from '../../protocol/errors.ts';
import { STATE_FOLDER_BYTES, STATE_FOLDER_PREFIX } from '../layout.ts';
import { tryLock } from '../libc.ts';

const JOURNAL = 'journal-1';
/** A state folder is without its journal only for an instant. */
const STILLBORN_MS = 60_000;

/** One line of the journal, which tells a later run what this one has put in the user's folder. */
export type Note =
  { workspace: string; names: string[] } | { made: string[] } | { moved: string } | { real: string; stamp: string };

/** Stand-ins are linked into the state folder, so it must share their mount. Out of the job's sight is better. */
function homesFor(workspace: string): string[] {
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'mig');
  return [...new Set([resolve(tmpdir()), '/var/tmp', cache, workspace])];
}

function mountOf(folder: string): string {
  const fd = openSync(folder, 'r');
  try {
    return `${statSync(folder).dev} ${/^mnt_id:.*/m.exec(readFileSync(`/proc/self/fdinfo/${fd}`, 'utf8'))}`;
  } finally {
    closeSync(fd);
  }
}

/** A run's private folder. Its journal is locked for as long as the run lives, on whichever machine. */
export class StateFolder {
  readonly path: string;
  private readonly journal: number;

  private constructor(path: string, journal: number) {
    this.path = path;
    this.journal = journal;
  }

  /** `given` is a folder on the workspace's mount to make it in. */
  static create(workspace: string, given?: string): StateFolder {
    let failure: unknown;
    for (const home of given ? [given] : homesFor(workspace)) {
      try {
        if (Buffer.byteLength(home) > STATE_FOLDER_BYTES - 40) throw new Error('its path is too long');
        const parent = statSync(home, { throwIfNoEntry: false }) ? home : homedir();
        if (!given && mountOf(parent) !== mountOf(workspace)) continue;
        mkdirSync(home, { recursive: true });
        const path = mkdtempSync(join(home, STATE_FOLDER_PREFIX));
        chmodSync(path, 0o700); // whatever the umask
        const journal = openSync(join(path, 'new'), 'a+');
        tryLock(journal); // where there are no locks, no other run can take it either
        renameSync(join(path, 'new'), join(path, JOURNAL));
        return new StateFolder(path, journal);
      } catch (error) {
        failure = error;
      }
    }
    throw new MigError('io', `cannot lay inputs in ${workspace}: ${messageOf(failure)}. Try --scratch`);
  }

  /** Our user's state folders whose runs have died. The caller holds each until it removes it. */
  static *abandoned(workspace: string): Generator<StateFolder> {
    for (const home of homesFor(workspace)) {
      for (const name of attempt(() => readdirSync(home)) ?? []) {
        const path = join(home, name);
        const stats = name.startsWith(STATE_FOLDER_PREFIX) ? attempt(() => lstatSync(path)) : undefined;
        if (!stats?.isDirectory() || stats.uid !== process.geteuid?.()) continue;
        const journal = attempt(() => openSync(join(path, JOURNAL), 'r+'));
        if (journal === undefined) {
          const empty = attempt(() => readdirSync(path))?.every((file) => file === 'new');
          if (empty && Date.now() - stats.mtimeMs > STILLBORN_MS) rmSync(path, { recursive: true, force: true });
        } else if (tryLock(journal) === 'taken') yield new StateFolder(path, journal);
        else closeSync(journal);
      }
    }
  }

  pin(input: number): string {
    return `${this.path}/${input}`;
  }

  write(note: Note): void {
    appendFileSync(this.journal, `${JSON.stringify(note)}\n`);
  }

  /** A line that a crash has cut short is left out. */
  notes(): Note[] {
    return readFileSync(this.journal, 'utf8')
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  }

  remove(): void {
    // The journal goes last, so that a run that dies here is still cleared.
    for (const name of attempt(() => readdirSync(this.path)) ?? []) {
      if (name !== JOURNAL) rmSync(join(this.path, name), { force: true });
    }
    rmSync(join(this.path, JOURNAL), { force: true });
    this.release();
    rmSync(this.path, { recursive: true, force: true });
  }

  release(): void {
    closeSync(this.journal);
  }
}

/** For files that others may change or remove at any moment. */
export function attempt<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}
