/** A server certificate that the operator provides, in place of one from the server's own CA. */
import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { rootCertificates } from 'node:tls';
import { MigError, messageOf } from '../../protocol/errors.ts';
import type { Identity } from './authority.ts';
import { oneLine, readCertificates } from './credentials.ts';

export interface CertificateFiles {
  /** The server's certificate, and those between it and its root. */
  certificate: string;
  key: string;
  /** The root, unless it is in the chain or is a public one. */
  authority?: string;
}

function isSignedBy(certificate: X509Certificate, issuer: X509Certificate): boolean {
  return certificate.issuer === issuer.subject && certificate.verify(issuer.publicKey);
}

/** Clients pin the root rather than the certificate, so that renewals change nothing for them. */
function chainFrom(leaf: X509Certificate, given: X509Certificate[], path: string): X509Certificate[] {
  const candidates = [...given, ...rootCertificates.map((pem) => new X509Certificate(pem))];
  const chain = [leaf];
  for (let last = leaf; !isSignedBy(last, last); chain.push(last)) {
    const issuers = candidates.filter((candidate) => !chain.includes(candidate) && isSignedBy(last, candidate));
    const issuer = issuers.find((candidate) => isSignedBy(candidate, candidate)) ?? issuers[0];
    if (!issuer) {
      throw new MigError(
        'bad-file',
        `${path} lacks the certificate of "${oneLine(last.issuer)}"; add it, or set tls.authority`,
      );
    }
    last = issuer;
  }
  return chain;
}

export function readOwnCertificate(files: CertificateFiles, host: string): Identity & { rootPem: string } {
  const given = [files.certificate, files.authority ?? []].flat().flatMap(readCertificates);
  let key: ReturnType<typeof createPrivateKey>;
  try {
    key = createPrivateKey(readFileSync(files.key));
  } catch (cause) {
    throw new MigError('bad-file', `cannot read an unencrypted PEM key from ${files.key}: ${messageOf(cause)}`, {
      cause,
    });
  }
  const leaf = given.find((certificate) => certificate.checkPrivateKey(key));
  if (!leaf) throw new MigError('bad-file', `${files.key} is not the key of any certificate in ${files.certificate}`);
  if (!(isIP(host) ? leaf.checkIP(host) : leaf.checkHost(host))) {
    const names = leaf.subjectAltName ?? oneLine(leaf.subject);
    throw new MigError('bad-file', `${files.certificate} is for ${names}, not for ${host}; set url to one of those`);
  }
  if (Date.parse(leaf.validTo) < Date.now()) {
    throw new MigError('bad-file', `${files.certificate} expired on ${leaf.validTo}; renew it`);
  }
  const chain = chainFrom(leaf, given, files.certificate).map(String);
  return {
    cert: chain.join(''),
    key: key.export({ type: 'pkcs8', format: 'pem' }).toString(),
    rootPem: chain.at(-1) ?? '',
  };
}
