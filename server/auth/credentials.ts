import { createHash, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { MigError, messageOf } from '../../protocol/errors.ts';
import type { Credential } from './accounts.ts';

export function certificateCredential(certificate: X509Certificate): Credential {
  return { type: 'certificate', sha256: createHash('sha256').update(certificate.raw).digest('hex') };
}

export function tokenCredential(token: string): Credential {
  return { type: 'token', sha256: createHash('sha256').update(token).digest('hex') };
}

export function subjectCredential({ issuer, subject }: X509Certificate): Credential {
  return { type: 'subject', issuer, subject };
}

/** The certificates in a PEM bundle, whatever its line ends and whatever stands between them, or in one DER file. */
export function parseCertificates(content: Buffer): X509Certificate[] {
  const blocks = content.toString('latin1').split('-----BEGIN CERTIFICATE-----').slice(1);
  if (blocks.length === 0) return [new X509Certificate(content)];
  return blocks.map((block) => new X509Certificate(Buffer.from(block.split('-----')[0] ?? '', 'base64')));
}

export function readCertificates(path: string): X509Certificate[] {
  let content: Buffer;
  try {
    content = readFileSync(path);
  } catch (cause) {
    throw new MigError('bad-file', `cannot read certificates: ${messageOf(cause)}`, { cause });
  }
  try {
    return parseCertificates(content);
  } catch (cause) {
    throw new MigError('bad-file', `${path} does not hold intact X.509 certificates in PEM or DER form`, { cause });
  }
}

/** The CAs in some files. Each needs its chain up to a root, or TLS would accept none of its certificates. */
export function readAuthorities(paths: string[]): X509Certificate[] {
  const found = paths.flatMap((path) => readCertificates(path).map((certificate) => ({ path, certificate })));
  for (const { path, certificate } of found) {
    const holding = `${path} holds "${oneLine(certificate.subject)}"`;
    if (!certificate.ca) throw new MigError('bad-file', `${holding}, which is not a CA's certificate`);
    if (!found.some((other) => certificate.checkIssued(other.certificate))) {
      throw new MigError(
        'bad-file',
        `${holding} but not its issuer; add the certificate of "${oneLine(certificate.issuer)}"`,
      );
    }
  }
  return found.map(({ certificate }) => certificate);
}

/** Node puts each part of a distinguished name on a line of its own, and gives nothing for an empty one. */
export function oneLine(distinguishedName: string | undefined): string {
  return distinguishedName?.replaceAll('\n', ', ') ?? '';
}
