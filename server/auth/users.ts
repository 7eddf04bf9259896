/** What an operator does to users. Each change is made on disk, whether or not a server is running. */
import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, rmSync } from 'node:fs';
import { MigError } from '../../protocol/errors.ts';
import type { DataFolder } from '../data-folder.ts';
import { type Accounts, credentialKey, editAccounts, NAME_PATTERN, type User } from './accounts.ts';
import { Authority } from './authority.ts';
import { oneLine, readCertificates, subjectCredential } from './credentials.ts';
import { provideProfile } from './profiles.ts';

export function requireValidName(name: string): void {
  if (!NAME_PATTERN.test(name)) {
    throw new MigError(
      'bad-name',
      `${JSON.stringify(name)} cannot be a name: use up to 64 letters, digits, ".", "_" and "-", a letter or digit first`,
    );
  }
}

export function findUser({ users }: Accounts, name: string): User {
  const user = users.find((candidate) => candidate.name === name);
  if (!user) throw new MigError('not-found', `there is no user "${name}"; "mig user list" shows who there is`);
  return user;
}

/** Gives a user who has no credentials one: a foreign certificate's subject, or else a new profile. */
async function enrol(data: DataFolder, accounts: Accounts, user: User, certificateFile?: string): Promise<void> {
  const authority = await Authority.load(data);
  if (certificateFile === undefined) return provideProfile(data, authority, user, accounts.url);

  const certificate = readCertificates(certificateFile).find(({ ca, subject }) => !ca && subject);
  if (!certificate) throw new MigError('bad-file', `${certificateFile} holds no user's certificate with a subject`);
  if (authority.hasIssued(certificate)) {
    throw new MigError('bad-file', `${certificateFile} is from this server's own CA; leave out --certificate`);
  }
  const credential = subjectCredential(certificate);
  const holder = accounts.users.find(({ credentials }) =>
    credentials.map(credentialKey).includes(credentialKey(credential)),
  );
  if (holder)
    throw new MigError('exists', `"${oneLine(certificate.subject)}" already belongs to the user ${holder.name}`);
  user.credentials.push(credential);
  rmSync(data.profile(user.name), { recursive: true, force: true });
}

export interface NewUser {
  name: string;
  operator?: boolean;
  quotaBytes?: number;
  certificateFile?: string;
}

export function addUser(
  data: DataFolder,
  { name, operator = false, quotaBytes, certificateFile }: NewUser,
): Promise<{ hadHome: boolean }> {
  requireValidName(name);
  return editAccounts(data, async (accounts) => {
    if (accounts.users.some((user) => user.name === name)) {
      throw new MigError('exists', `the user ${name} already exists; "mig user renew ${name}" makes a new profile`);
    }
    const follows = accounts.removals?.findLast((removal) => removal.name === name)?.id;
    const user: User = { name, operator, quotaBytes, credentials: [], follows };
    await enrol(data, accounts, user, certificateFile);
    accounts.users.push(user);
    const hadHome = existsSync(data.home(name));
    mkdirSync(data.home(name), { recursive: true });
    return { hadHome };
  });
}

export function renewUser(data: DataFolder, name: string, certificateFile?: string): Promise<void> {
  return editAccounts(data, async (accounts) => {
    const user = findUser(accounts, name);
    user.credentials = [];
    await enrol(data, accounts, user, certificateFile);
  });
}

export function setQuota(data: DataFolder, name: string, quotaBytes: number | undefined): Promise<void> {
  return editAccounts(data, (accounts) => {
    findUser(accounts, name).quotaBytes = quotaBytes;
  });
}

export function removeUser(data: DataFolder, name: string): Promise<void> {
  return editAccounts(data, (accounts) => {
    accounts.users.splice(accounts.users.indexOf(findUser(accounts, name)), 1);
    accounts.removals = [...(accounts.removals ?? []), { id: randomUUID(), name }];
    for (const share of accounts.shares) {
      if (share.users !== 'all') share.users = share.users.filter((user) => user !== name);
    }
    rmSync(data.profile(name), { recursive: true, force: true });
  });
}
