/** A profile is what a client needs to reach the server as one user: a folder, or the same as a single file. */
import { randomBytes, X509Certificate } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { expiresSoon } from '../../protocol/expiry.ts';
import type { DataFolder } from '../data-folder.ts';
import { writePrivateFile } from '../system/durable.ts';
import { formatStored, readStored } from '../system/stored-json.ts';
import { type Credential, credentialKey, type User } from './accounts.ts';
import type { Authority } from './authority.ts';
import { certificateCredential, tokenCredential } from './credentials.ts';

const PEM_FILES = ['ca', 'cert', 'key'] as const;

export const portableProfileSchema = z.object({
  version: z.literal(1),
  url: z.url({ protocol: /^https?$/ }),
  user: z.string(),
  token: z.string().optional(),
  ca: z.string().optional(),
  cert: z.string().optional(),
  key: z.string().optional(),
});

export type PortableProfile = z.infer<typeof portableProfileSchema>;

export function portableProfilePath(data: DataFolder, user: string): string {
  return join(data.profile(user), `${user}.migprofile`);
}

/** The profile that the server keeps for a user, if it keeps one. */
export function storedProfile(data: DataFolder, user: string): PortableProfile | undefined {
  return readStored(portableProfilePath(data, user), portableProfileSchema);
}

async function writeIfDifferent(path: string, content: string): Promise<void> {
  if (!existsSync(path) || readFileSync(path, 'utf8') !== content) await writePrivateFile(path, content);
}

export async function writeProfileFolder(folder: string, profile: PortableProfile): Promise<void> {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  for (const name of PEM_FILES) {
    const path = join(folder, `${name}.pem`);
    const pem = profile[name];
    if (pem === undefined) rmSync(path, { force: true });
    else await writeIfDifferent(path, pem);
  }
  const { url, user, token } = profile;
  await writeIfDifferent(join(folder, 'profile.json'), formatStored({ url, user, token }));
}

function credentialOf({ cert, token = '' }: PortableProfile): Credential {
  return cert ? certificateCredential(new X509Certificate(cert)) : tokenCredential(token);
}

/**
 * Brings a user's stored profile in line with `url`. It keeps its certificate or token if that is still the user's,
 * suits the URL's scheme and has time left; otherwise a new one is issued and added to `user`, whom the caller must save.
 */
export async function provideProfile(
  data: DataFolder,
  authority: Authority,
  user: User,
  url: string,
  isFresh = false,
): Promise<void> {
  const needsToken = url.startsWith('http:');
  const isUsable = (profile: PortableProfile): boolean =>
    needsToken === (profile.token !== undefined) &&
    !(profile.cert && (isFresh || expiresSoon(profile.cert))) &&
    user.credentials.map(credentialKey).includes(credentialKey(credentialOf(profile)));

  let profile = storedProfile(data, user.name);
  if (profile && isUsable(profile)) {
    profile.url = url;
    if (!needsToken) profile.ca = authority.trustPem();
  } else {
    const secrets = needsToken
      ? { token: `mig_${randomBytes(32).toString('base64url')}` }
      : { ca: authority.trustPem(), ...(await authority.issueForUser(user.name)) };
    profile = { version: 1, url, user: user.name, ...secrets };
    user.credentials.push(credentialOf(profile));
  }
  await writeProfileFolder(data.profile(user.name), profile);
  await writeIfDifferent(portableProfilePath(data, user.name), formatStored(profile));
}
