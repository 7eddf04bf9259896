/** What an operator does to shares. */
import { accessSync, constants, existsSync, realpathSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { MigError, messageOf } from '../../protocol/errors.ts';
import type { DataFolder } from '../data-folder.ts';
import { isWithin } from '../files/paths.ts';
import { editAccounts, type Share } from './accounts.ts';
import { findUser, requireValidName } from './users.ts';

function sharableFolder(data: DataFolder, path: string): string {
  let folder: string;
  try {
    folder = realpathSync(path);
    if (!statSync(folder).isDirectory()) throw new Error('it is not a folder');
    accessSync(folder, constants.R_OK | constants.X_OK);
  } catch (cause) {
    throw new MigError('bad-share', `cannot share ${path}: ${messageOf(cause)}`, { cause });
  }
  const isPrivate = [data.authority, data.jobs, data.profiles, data.staging].some(
    (secret) => isWithin(folder, secret) || isWithin(secret, folder),
  );
  if (isPrivate) {
    throw new MigError(
      'bad-share',
      `sharing ${folder} would give away the server's keys, jobs or uploads; choose another folder`,
    );
  }
  return folder;
}

/** Adds a share, or changes the users of the one with this name and folder. */
export function addShare(data: DataFolder, { name, folder: path, users }: Share): Promise<Share> {
  requireValidName(name);
  const share = { name, folder: sharableFolder(data, path), users };
  return editAccounts(data, (accounts) => {
    const earlier = accounts.shares.find((other) => other.name === name);
    if (earlier && earlier.folder !== share.folder) {
      throw new MigError(
        'exists',
        `the share ${name} already serves ${earlier.folder}; remove it, or choose another name`,
      );
    }
    for (const user of users === 'all' ? accounts.users : users.map((reader) => findUser(accounts, reader))) {
      const hidden = join(data.home(user.name), `@${name}`);
      if (existsSync(hidden))
        throw new MigError('exists', `the share would hide ${hidden}; move that, or choose another name`);
    }
    accounts.shares = [...accounts.shares.filter((other) => other !== earlier), share];
    return share;
  });
}

export function removeShare(data: DataFolder, name: string): Promise<void> {
  return editAccounts(data, (accounts) => {
    const index = accounts.shares.findIndex((share) => share.name === name);
    if (index < 0)
      throw new MigError('not-found', `there is no share "${name}"; "mig share list" shows those there are`);
    accounts.shares.splice(index, 1);
  });
}
