import 'reflect-metadata';
import { createPrivateKey, KeyObject, webcrypto, X509Certificate } from 'node:crypto';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { isIP } from 'node:net';
import { join } from 'node:path';
import * as x509 from '@peculiar/x509';
import { MigError, messageOf } from '../../protocol/errors.ts';
import type { DataFolder } from '../data-folder.ts';
import { writePrivateFile } from '../system/durable.ts';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const DAY_MS = 86_400_000;
const AUTHORITY_DAYS = 30 * 365;
const USER_DAYS = 5 * 365;
/** Browsers refuse server certificates that last much longer. A running server renews its own. */
const SERVER_DAYS = 365;

/** A certificate and its private key, in PEM. */
export interface Identity {
  cert: string;
  key: string;
}

function generateKeys(): Promise<webcrypto.CryptoKeyPair> {
  return webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
}

/** Starts a day early, for clients whose clocks are behind. */
function validity(days: number): { notBefore: Date; notAfter: Date } {
  return { notBefore: new Date(Date.now() - DAY_MS), notAfter: new Date(Date.now() + days * DAY_MS) };
}

function toIdentity(certificate: x509.X509Certificate, key: webcrypto.CryptoKey): Identity {
  return {
    cert: `${certificate.toString('pem')}\n`,
    key: KeyObject.from(key).export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
}

/** The server's own certificate authority. */
export class Authority {
  readonly pem: string;
  readonly #certificate: x509.X509Certificate;
  readonly #key: webcrypto.CryptoKey;
  readonly #serverRootPath: string;

  private constructor(pem: string, key: webcrypto.CryptoKey, folder: string) {
    this.#serverRootPath = join(folder, 'server-root.pem');
    this.pem = pem;
    this.#certificate = new x509.X509Certificate(pem);
    this.#key = key;
  }

  static async load(data: DataFolder): Promise<Authority> {
    try {
      const der = createPrivateKey(readFileSync(join(data.authority, 'key.pem'))).export({
        type: 'pkcs8',
        format: 'der',
      });
      const key = await webcrypto.subtle.importKey('pkcs8', der, ALGORITHM, false, ['sign']);
      return new Authority(readFileSync(join(data.authority, 'cert.pem'), 'utf8'), key, data.authority);
    } catch (cause) {
      throw new MigError(
        'bad-file',
        `cannot load the CA (${messageOf(cause)}); restore ${data.authority} from a backup`,
      );
    }
  }

  /** Makes the CA of a new data folder. Once there are accounts, a new CA would lock every user out. */
  static async loadOrCreate(data: DataFolder): Promise<Authority> {
    const certificatePath = join(data.authority, 'cert.pem');
    if (!existsSync(certificatePath) && !existsSync(data.accounts)) {
      const keys = await generateKeys();
      const certificate = await x509.X509CertificateGenerator.createSelfSigned({
        // Browsers confuse two CAs of one name.
        name: `CN=MiG CA ${webcrypto.randomUUID().slice(0, 8)}`,
        keys,
        signingAlgorithm: ALGORITHM,
        ...validity(AUTHORITY_DAYS),
        extensions: [
          new x509.BasicConstraintsExtension(true, 0, true),
          new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.cRLSign, true),
          await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
        ],
      });
      const { cert, key } = toIdentity(certificate, keys.privateKey);
      await writePrivateFile(join(data.authority, 'key.pem'), key);
      await writePrivateFile(certificatePath, cert);
    }
    return Authority.load(data);
  }

  /** What clients verify the server by: this CA, and the root of the operator's own certificate if there is one. */
  trustPem(): string {
    return this.pem + (existsSync(this.#serverRootPath) ? readFileSync(this.#serverRootPath, 'utf8') : '');
  }

  /** Kept on disk for the commands that make profiles. */
  async setServerRoot(pem: string | undefined): Promise<void> {
    if (pem) await writePrivateFile(this.#serverRootPath, pem);
    else rmSync(this.#serverRootPath, { force: true });
  }

  hasIssued(certificate: X509Certificate): boolean {
    return certificate.verify(new X509Certificate(this.pem).publicKey);
  }

  issueForUser(name: string): Promise<Identity> {
    return this.#issue(name, USER_DAYS, [new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth])]);
  }

  issueForServer(hosts: string[]): Promise<Identity> {
    return this.#issue('MiG server', SERVER_DAYS, [
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      new x509.SubjectAlternativeNameExtension(
        hosts.map((value): x509.JsonGeneralName => ({ type: isIP(value) ? 'ip' : 'dns', value })),
      ),
    ]);
  }

  async #issue(commonName: string, days: number, extensions: x509.Extension[]): Promise<Identity> {
    const keys = await generateKeys();
    const certificate = await x509.X509CertificateGenerator.create({
      subject: [{ CN: [commonName] }],
      issuer: this.#certificate.subjectName,
      publicKey: keys.publicKey,
      signingKey: this.#key,
      signingAlgorithm: ALGORITHM,
      ...validity(days),
      extensions: [
        new x509.BasicConstraintsExtension(false, undefined, true),
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
        await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
        await x509.AuthorityKeyIdentifierExtension.create(this.#certificate.publicKey),
        ...extensions,
      ],
    });
    return toIdentity(certificate, keys.privateKey);
  }
}
