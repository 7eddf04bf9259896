/** The server's side of TLS. */
import type { X509Certificate } from 'node:crypto';
import type { SecureContextOptions } from 'node:tls';
import { MigError } from '../../protocol/errors.ts';
import type { Address } from '../address.ts';
import type { Authority } from './authority.ts';
import { type CertificateFiles, readOwnCertificate } from './own-certificate.ts';

/** Returns the function that gives the present certificate, to be asked again now and then. */
export async function prepareTls(
  authority: Authority,
  { hosts }: Address,
  foreignAuthorities: X509Certificate[],
  files: CertificateFiles | undefined,
): Promise<() => Promise<SecureContextOptions>> {
  const ca = [authority.pem, ...foreignAuthorities.map(String)];
  const pinned = files && readOwnCertificate(files, hosts[0] as string).rootPem;
  await authority.setServerRoot(pinned);
  return async () => {
    if (!files) return { ...(await authority.issueForServer(hosts)), ca };
    const { rootPem, ...identity } = readOwnCertificate(files, hosts[0] as string);
    if (rootPem === pinned) return { ...identity, ca };
    throw new MigError(
      'bad-file',
      `${files.certificate} now has another root, which clients do not trust; restart to use it`,
    );
  };
}
