import { existsSync, mkdirSync, realpathSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { MigError, messageOf } from '../protocol/errors.ts';
import { tryLock } from './system/linux.ts';

/** In a folder that `mig restore` has not finished. */
export const RESTORE_MARK = 'restoring';

/** Where everything lives in a server's data folder. */
export class DataFolder {
  readonly root: string;
  readonly accounts: string;
  readonly accountsLock: string;
  readonly serverLock: string;
  readonly authority: string;
  readonly homes: string;
  readonly jobs: string;
  readonly jobDatabase: string;
  readonly databaseMark: string;
  readonly jobLogs: string;
  readonly locks: string;
  readonly gates: string;
  readonly profiles: string;
  readonly staging: string;

  private constructor(root: string) {
    this.root = realpathSync(root);
    this.accounts = join(this.root, 'accounts.json');
    this.accountsLock = join(this.root, 'accounts.lock');
    this.serverLock = join(this.root, 'server.lock');
    this.authority = join(this.root, 'ca');
    this.homes = join(this.root, 'home');
    this.jobs = join(this.root, 'jobs');
    this.jobDatabase = join(this.jobs, 'jobs.sqlite');
    this.databaseMark = join(this.jobs, 'postgres.json');
    this.locks = join(this.root, 'locks');
    this.gates = join(this.locks, 'gates');
    this.jobLogs = join(this.jobs, 'logs');
    this.profiles = join(this.root, 'profiles');
    this.staging = join(this.root, 'staging');
  }

  /** Makes whatever is missing, closed to other accounts on this machine. */
  static create(root: string): DataFolder {
    requireOwnership(root);
    try {
      mkdirSync(root, { recursive: true, mode: 0o700 });
      const data = new DataFolder(root);
      for (const folder of [data.authority, data.homes, data.jobLogs, data.profiles, data.staging]) {
        mkdirSync(folder, { recursive: true, mode: 0o700 });
      }
      return data;
    } catch (cause) {
      throw new MigError('bad-data-folder', `cannot use ${root} as the data folder: ${messageOf(cause)}`, { cause });
    }
  }

  /** A folder that a server has already set up. */
  static open(root: string): DataFolder {
    if (!requireOwnership(root)) {
      throw new MigError(
        'bad-data-folder',
        `${resolve(root)} is not a server's data folder; name one with --data, or make it with "mig serve"`,
      );
    }
    return new DataFolder(root);
  }

  /** Gives the function that unlocks. Servers on one PostgreSQL share the lock. */
  lock(kind: 'exclusive' | 'shared'): () => void {
    const unlock = tryLock(this.serverLock, kind);
    if (unlock) return unlock;
    throw new MigError('busy', `another server is using ${this.root}; stop it, or choose another --data`);
  }

  home(user: string): string {
    return join(this.homes, user);
  }

  profile(user: string): string {
    return join(this.profiles, user);
  }
}

/** A command run as root would leave private files that the server cannot read. False if there are no accounts yet. */
function requireOwnership(root: string): boolean {
  if (existsSync(join(root, RESTORE_MARK))) {
    throw new MigError(
      'bad-data-folder',
      `${root} is being restored; if that was interrupted, empty it and restore again`,
    );
  }
  let owner: number | undefined;
  try {
    owner = statSync(join(root, 'accounts.json'), { throwIfNoEntry: false })?.uid;
  } catch (cause) {
    throw new MigError('bad-data-folder', `cannot use ${root} as the data folder: ${messageOf(cause)}`, { cause });
  }
  if (owner !== undefined && owner !== process.geteuid?.()) {
    throw new MigError('bad-data-folder', `${root} belongs to user id ${owner}; run this with sudo -u '#${owner}'`);
  }
  return owner !== undefined;
}
