/** Users and shares. The operator's commands edit one file, and a running server follows it. */
import { closeSync, fstatSync, openSync, readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { z } from 'zod';
import { MigError } from '../../protocol/errors.ts';
import type { DataFolder } from '../data-folder.ts';
import { writePrivateFile } from '../system/durable.ts';
import { tryLock } from '../system/linux.ts';
import { formatStored, parseStored, readStored } from '../system/stored-json.ts';

export const NAME_PATTERN = /^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$/;
const LOCK_PATIENCE_MS = 30_000;

/** A secret that the server hands out itself: a one-time link, a browser's session, or a token for scripts. */
const passSchema = z.object({
  type: z.enum(['link', 'session', 'script']),
  sha256: z.string(),
  label: z.string(),
  createdAt: z.number(),
  expiresAt: z.number().optional(),
});

const credentialSchema = z.discriminatedUnion('type', [
  /** One certificate from our own CA. Its names count for nothing. */
  z.object({ type: z.literal('certificate'), sha256: z.string() }),
  z.object({ type: z.literal('token'), sha256: z.string() }),
  /** Any certificate with this subject from one foreign CA, so that the user can renew it there. */
  z.object({ type: z.literal('subject'), issuer: z.string(), subject: z.string() }),
  passSchema,
]);

const userSchema = z.object({
  name: z.string().regex(NAME_PATTERN),
  operator: z.boolean(),
  quotaBytes: z.int().nonnegative().optional(),
  credentials: z.array(credentialSchema),
  /** The id of the removal of the last user who had this name. */
  follows: z.string().optional(),
});

const removalSchema = z.object({ id: z.string(), name: z.string().regex(NAME_PATTERN) });

const shareSchema = z.object({
  name: z.string().regex(NAME_PATTERN),
  folder: z.string(),
  users: z.union([z.literal('all'), z.array(z.string())]),
});

const accountsSchema = z.object({
  version: z.literal(1),
  /** The address that profiles carry, as of the server's last start. */
  url: z.string(),
  users: z.array(userSchema),
  shares: z.array(shareSchema),
  /** Oldest first. The server clears up after each, once. */
  removals: z.array(removalSchema).optional(),
});

export type Credential = z.infer<typeof credentialSchema>;
export type Pass = z.infer<typeof passSchema>;
export type User = z.infer<typeof userSchema>;
export type Removal = z.infer<typeof removalSchema>;
export type Share = z.infer<typeof shareSchema>;
export type Accounts = z.infer<typeof accountsSchema>;

/** Equal for equal credentials, and only for those. */
export function credentialKey(credential: Credential): string {
  return credential.type === 'subject'
    ? JSON.stringify([credential.issuer, credential.subject])
    : `${credential.type}:${credential.sha256}`;
}

export function readAccounts(data: DataFolder): Accounts {
  return readStored(data.accounts, accountsSchema) ?? { version: 1, url: '', users: [], shares: [] };
}

/** Runs `edit` with other editors locked out, and saves what it did unless it throws. */
export async function editAccounts<T>(data: DataFolder, edit: (accounts: Accounts) => T | Promise<T>): Promise<T> {
  const deadline = Date.now() + LOCK_PATIENCE_MS;
  let unlock = tryLock(data.accountsLock);
  while (!unlock) {
    if (Date.now() > deadline) throw new MigError('busy', `another mig command holds ${data.accountsLock}; try again`);
    await setTimeout(20);
    unlock = tryLock(data.accountsLock);
  }
  try {
    const accounts = readAccounts(data);
    const result = await edit(accounts);
    await writePrivateFile(data.accounts, formatStored(accounts));
    return result;
  } finally {
    unlock();
  }
}

/** The accounts as they are at this instant, for one `fstat` a look: replacing a file unlinks the one held open. */
export class LiveAccounts {
  readonly #path: string;
  #loaded?: { fd: number; ctimeMs: number; accounts: Accounts };

  constructor(data: DataFolder) {
    this.#path = data.accounts;
  }

  /** The same object until the file changes. Throws while the file is damaged, so that nobody gets in on old rights. */
  current(): Accounts {
    if (this.#loaded) {
      const { nlink, ctimeMs } = fstatSync(this.#loaded.fd);
      if (nlink > 0 && ctimeMs === this.#loaded.ctimeMs) return this.#loaded.accounts;
      this.close();
    }
    let fd: number | undefined;
    try {
      fd = openSync(this.#path, 'r');
      const { ctimeMs } = fstatSync(fd);
      this.#loaded = { fd, ctimeMs, accounts: parseStored(readFileSync(fd, 'utf8'), accountsSchema, this.#path) };
      return this.#loaded.accounts;
    } catch (cause) {
      if (fd !== undefined) closeSync(fd);
      throw new Error('cannot load the accounts', { cause });
    }
  }

  close(): void {
    if (this.#loaded) closeSync(this.#loaded.fd);
    this.#loaded = undefined;
  }
}
