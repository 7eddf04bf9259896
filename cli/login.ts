import { createPrivateKey, X509Certificate } from 'node:crypto';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { MigError, messageOf } from '../protocol/errors.ts';
import { profileFolder } from '../protocol/profile.ts';
import { type PortableProfile, portableProfileSchema, writeProfileFolder } from '../server/auth/profiles.ts';
import { parseStored } from '../server/system/stored-json.ts';

/** PowerShell's `>` saves text as UTF-16. */
function decodeText(content: Buffer): string {
  return new TextDecoder(content[0] === 0xff && content[1] === 0xfe ? 'utf-16le' : 'utf-8').decode(content);
}

async function readProfileText(file: string): Promise<string> {
  try {
    if (file === '-') return decodeText(await buffer(process.stdin));
    if (statSync(file).isDirectory()) throw new Error('it is a folder; name the .migprofile file in it');
    if (/\.(p12|pfx)$/i.test(file)) throw new Error('PKCS#12 is for browsers; ask for the .migprofile file');
    return decodeText(readFileSync(file));
  } catch (cause) {
    throw new MigError('bad-profile', `cannot read the profile ${file}: ${messageOf(cause)}`, { cause });
  }
}

/** The parser's own message would mean nothing to the user, and may quote a secret. */
function parseProfile(text: string, source: string): PortableProfile {
  let version: unknown;
  try {
    version = JSON.parse(text.trim()).version;
  } catch {}
  if (version !== undefined) return parseStored(text, portableProfileSchema, source);
  throw new MigError(
    'bad-profile',
    `${source} is not a profile; expected the whole .migprofile file that the operator's \`mig user add\` writes`,
  );
}

function isComplete({ url, token, ca = '', cert = '', key = '' }: PortableProfile): boolean {
  if (url.startsWith('http:')) return Boolean(token);
  try {
    return new X509Certificate(ca).ca && new X509Certificate(cert).checkPrivateKey(createPrivateKey(key));
  } catch {
    return false;
  }
}

/** Whom an installed profile is for, if one is there and can be read. */
function installedAccount(folder: string): string | undefined {
  const path = join(folder, 'profile.json');
  if (!existsSync(path)) return undefined;
  try {
    const { user, url } = JSON.parse(decodeText(readFileSync(path))) as PortableProfile;
    return `${user} at ${url}`;
  } catch {
    return undefined;
  }
}

export async function login(file: string, { force }: { force?: boolean }): Promise<void> {
  const source = file === '-' ? 'standard input' : file;
  const profile = parseProfile(await readProfileText(file), source);
  if (!isComplete(profile)) {
    throw new MigError('bad-profile', `the credentials in ${source} are missing or damaged; ask for a new copy`);
  }
  const folder = profileFolder();
  const account = `${profile.user} at ${profile.url}`;
  const installed = installedAccount(folder) ?? account;
  if (installed !== account && !force) {
    throw new MigError(
      'exists',
      `${folder} holds the profile of ${installed}; add --force to replace it, or set MIG_PROFILE to another folder`,
    );
  }
  await writeProfileFolder(folder, profile);
  console.log(`Installed the profile of ${account} in ${folder}.`);
}
