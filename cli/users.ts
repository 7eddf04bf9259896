import { X509Certificate } from 'node:crypto';
import { closeSync, fchmodSync, fstatSync, openSync, writeFileSync } from 'node:fs';
import bytes from 'bytes';
import { MigError, messageOf } from '../protocol/errors.ts';
import { readAccounts, type User } from '../server/auth/accounts.ts';
import { oneLine } from '../server/auth/credentials.ts';
import { toPkcs12 } from '../server/auth/pkcs12.ts';
import { portableProfilePath, storedProfile } from '../server/auth/profiles.ts';
import { addUser, findUser, removeUser, renewUser, setQuota } from '../server/auth/users.ts';
import { DataFolder } from '../server/data-folder.ts';
import { formatBytes, measureUsage } from '../server/store/space.ts';
import { formatStored } from '../server/system/stored-json.ts';
import { printColumns } from './columns.ts';

interface DataOptions {
  data: string;
}

interface EnrolOptions extends DataOptions {
  certificate?: string;
  out?: string;
}

/** Bytes, or undefined for "none". K, KB and KiB all mean 1024. */
export function parseQuota(text: string): number | undefined {
  if (text.trim().toLowerCase() === 'none') return undefined;
  const match = /^(\d+(?:\.\d+)?) *(?:([kmgtp])(?:i?b)?|b)?$/i.exec(text.trim());
  const size = match && bytes.parse(`${match[1]}${match[2] ?? ''}b`);
  if (size !== null && Number.isSafeInteger(size)) return size;
  throw new MigError('bad-option', `a quota is a size such as 500G or 1.5T, or "none"; "${text}" is neither`);
}

function writeSecret(file: string, content: string | Buffer): void {
  if (file === '-') {
    process.stdout.write(content);
    return;
  }
  try {
    const fd = openSync(file, 'w', 0o600);
    if (fstatSync(fd).isFile()) fchmodSync(fd, 0o600);
    writeFileSync(fd, content);
    closeSync(fd);
  } catch (cause) {
    throw new MigError('bad-file', `cannot write the profile (${messageOf(cause)}); retry with "mig user export"`);
  }
}

export function exportProfile(name: string, file: string, options: DataOptions & { pkcs12?: boolean }): void {
  const data = DataFolder.open(options.data);
  findUser(readAccounts(data), name);
  const profile = storedProfile(data, name);
  if (!profile) throw new MigError('not-found', `the server keeps no profile for ${name}; "mig user renew" makes one`);
  if (!options.pkcs12 && !/\.(p12|pfx)$/i.test(file)) {
    writeSecret(file, formatStored(profile));
    return;
  }
  const { ca, cert, key } = profile;
  if (!ca || !cert || !key) throw new MigError('bad-option', 'a server on plain HTTP has no certificates to export');
  const bundle = toPkcs12({ user: name, ca, cert, key });
  writeSecret(file, bundle.file);
  (file === '-' ? console.error : console.log)(`Password: ${bundle.password}`);
}

function requireOneWayIn({ certificate, out }: EnrolOptions): void {
  if (certificate !== undefined && out !== undefined) {
    throw new MigError('bad-option', 'a user with --certificate gets no profile from this server; leave out --out');
  }
}

function handOver(data: DataFolder, name: string, news: string, options: EnrolOptions): void {
  const { certificate, out } = options;
  if (out !== undefined) exportProfile(name, out, options);
  const nextStep =
    certificate === undefined
      ? `Send them ${out ?? portableProfilePath(data, name)} privately; they install it with "mig login FILE".`
      : "They can connect while the server runs with --trust-ca and their certificate's issuer.";
  if (out !== '-') console.log(`${news}\n${nextStep}`);
}

export async function add(name: string, options: EnrolOptions & { quota?: string; operator?: boolean }): Promise<void> {
  requireOneWayIn(options);
  const data = DataFolder.open(options.data);
  const quotaBytes = parseQuota(options.quota ?? 'none');
  const { hadHome } = await addUser(data, {
    name,
    quotaBytes,
    operator: options.operator,
    certificateFile: options.certificate,
  });
  handOver(data, name, `Added ${name}, with the ${hadHome ? 'existing' : 'new'} home ${data.home(name)}.`, options);
}

export async function renew(name: string, options: EnrolOptions): Promise<void> {
  requireOneWayIn(options);
  const data = DataFolder.open(options.data);
  await renewUser(data, name, options.certificate);
  handOver(data, name, `Revoked the earlier credentials of ${name}.`, options);
}

export async function quota(name: string, size: string, options: DataOptions): Promise<void> {
  const quotaBytes = parseQuota(size);
  await setQuota(DataFolder.open(options.data), name, quotaBytes);
  console.log(`${name} has ${quotaBytes === undefined ? 'no quota' : `a quota of ${formatBytes(quotaBytes)}`}.`);
}

export async function remove(name: string, options: DataOptions): Promise<void> {
  const data = DataFolder.open(options.data);
  await removeUser(data, name);
  console.log(`Removed ${name}. The files stay in ${data.home(name)}, and a new user of that name would get them.`);
}

function describeAccess(data: DataFolder, { name, credentials }: User): string {
  const foreign = credentials.find((credential) => credential.type === 'subject');
  if (foreign) return `"${oneLine(foreign.subject)}" from "${oneLine(foreign.issuer)}"`;
  const profile = storedProfile(data, name);
  if (!profile?.cert) return profile ? 'token' : 'profile not kept here';
  return `certificate until ${new Date(new X509Certificate(profile.cert).validTo).toISOString().slice(0, 10)}`;
}

export async function list(options: DataOptions & { json?: boolean }): Promise<void> {
  const data = DataFolder.open(options.data);
  const users = await Promise.all(
    readAccounts(data).users.map(async (user) => ({
      name: user.name,
      operator: user.operator,
      usedBytes: await measureUsage(Buffer.from(data.home(user.name))),
      quotaBytes: user.quotaBytes ?? null,
      access: describeAccess(data, user),
    })),
  );
  if (options.json) return console.log(JSON.stringify(users));
  printColumns([
    ['NAME', 'ROLE', 'USED', 'QUOTA', 'ACCESS'],
    ...users.map(({ name, operator, usedBytes, quotaBytes, access }) => [
      name,
      operator ? 'operator' : 'user',
      formatBytes(usedBytes),
      quotaBytes === null ? 'none' : formatBytes(quotaBytes),
      access,
    ]),
  ]);
}
