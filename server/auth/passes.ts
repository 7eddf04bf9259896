/** One-time links, sessions and tokens for scripts. Only their digests are kept, among their user's credentials. */
import { hash, randomBytes } from 'node:crypto';
import type { DataFolder } from '../data-folder.ts';
import { Refusal } from '../errors.ts';
import { limits } from '../limits.ts';
import { type Accounts, type Credential, credentialKey, editAccounts, type Pass, type User } from './accounts.ts';
import { findUser } from './users.ts';

export const PASS_PREFIXES = { link: 'migl_', session: 'migc_', script: 'migs_' } as const;
export const SESSION_MS = 30 * 86_400_000;

export interface Issued {
  secret: string;
  pass: Pass;
}

export function isPass(credential: Credential): credential is Pass {
  return credential.type in PASS_PREFIXES;
}

export function isLive({ expiresAt }: Pass): boolean {
  return expiresAt === undefined || expiresAt > Date.now();
}

export function passKey(type: Pass['type'], secret: string): string {
  return `${type}:${hash('sha256', secret)}`;
}

/** Names a pass to its user, and is of no use for signing in. */
export function passId({ sha256 }: Pass): string {
  return sha256.slice(0, 16);
}

/** The oldest link or session gives way to a new one. A token does not, as a script depends on it. */
function addPass(user: User, type: Pass['type'], label: string, lifeMs?: number): Issued {
  const live = user.credentials.filter((credential) => !isPass(credential) || isLive(credential));
  const alike = live.filter((credential) => credential.type === type);
  const isFull = alike.length >= limits.passesOfOneKind;
  if (isFull && type === 'script') throw new Refusal('forbidden', `you have ${alike.length} tokens; revoke some`);
  const secret = PASS_PREFIXES[type] + randomBytes(32).toString('base64url');
  const createdAt = Date.now();
  const pass = { type, sha256: hash('sha256', secret), label, createdAt, expiresAt: lifeMs && createdAt + lifeMs };
  user.credentials = [...live.filter((credential) => !isFull || credential !== alike[0]), pass];
  return { secret, pass };
}

export function issuePass(
  data: DataFolder,
  name: string,
  type: Pass['type'],
  label: string,
  lifeMs?: number,
): Promise<Issued> {
  return editAccounts(data, (accounts) => addPass(findUser(accounts, name), type, label, lifeMs));
}

export function revokePass(data: DataFolder, name: string, id: string): Promise<void> {
  return editAccounts(data, (accounts) => {
    const user = findUser(accounts, name);
    user.credentials = user.credentials.filter((credential) => !isPass(credential) || passId(credential) !== id);
  });
}

export function findLink({ users }: Accounts, name: string, secret: string): { user: User; link: Pass } {
  const [user, key] = [users.find((candidate) => candidate.name === name), passKey('link', secret)];
  const link = user?.credentials.filter(isPass).find((pass) => credentialKey(pass) === key);
  if (user && link && isLive(link)) return { user, link };
  throw new Refusal(
    'unauthenticated',
    'this link has been used or has expired; ask for a new one, or run "mig portal"',
  );
}

/** Spends a link on a session. */
export function redeemLink(
  data: DataFolder,
  name: string,
  secret: string,
  label: string,
): Promise<Issued & { user: User }> {
  return editAccounts(data, (accounts) => {
    const { user, link } = findLink(accounts, name, secret);
    user.credentials.splice(user.credentials.indexOf(link), 1);
    return { user, ...addPass(user, 'session', label, SESSION_MS) };
  });
}
