import { X509Certificate } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import type { DataFolder } from '../data-folder.ts';
import { Refusal } from '../errors.ts';
import { View } from '../files/view.ts';
import { type Accounts, credentialKey, type LiveAccounts, type Pass, type User } from './accounts.ts';
import { certificateCredential, oneLine, subjectCredential, tokenCredential } from './credentials.ts';
import { isPass, PASS_PREFIXES, passKey } from './passes.ts';
import { sessionIn } from './session-cookie.ts';

/** Who sent a request, and the files that they can reach. */
export interface Caller {
  user: User;
  view: View;
}

/** What a peer has proved to hold. Whether that still belongs to a user is asked anew for each request. */
interface Proof {
  /** The kind of pass, if it is not the user's profile. */
  pass?: Pass['type'];
  token?: string;
  key: string;
  description: string;
  expiresAt: number;
}

export class Authenticator {
  readonly #data: DataFolder;
  readonly #accounts: LiveAccounts;
  readonly #foreignAuthorities: X509Certificate[];
  readonly #proofs = new Map<Socket, Proof>();
  #indexed?: Accounts;
  #callers = new Map<string, { caller: Caller; expiresAt?: number }>();
  #callersByName = new Map<string, Caller>();

  constructor(data: DataFolder, accounts: LiveAccounts, foreignAuthorities: X509Certificate[]) {
    this.#data = data;
    this.#accounts = accounts;
    this.#foreignAuthorities = foreignAuthorities;
  }

  identify(request: IncomingMessage): Caller {
    const { socket } = request;
    const known = this.#proofs.get(socket);
    const proof = this.#passProof(request) ?? this.#profileProof(request, known);
    const caller = this.#callerWith(proof);
    if (!caller) {
      this.#proofs.delete(socket);
      throw new Refusal(
        'unauthenticated',
        `${proof.description} is revoked, expired or belongs to no user here; ${proof.pass ? 'make a new one in the portal' : 'ask the operator for a new profile'}`,
      );
    }
    if (!known) socket.once('close', () => this.#proofs.delete(socket));
    if (!socket.destroyed) this.#proofs.set(socket, proof);
    return caller;
  }

  /** The key of the credential that the connection's latest request showed. */
  keyOf({ socket }: IncomingMessage): string | undefined {
    return this.#proofs.get(socket)?.key;
  }

  /** Ends transfers that began before their user's credential was revoked. */
  disconnectRevoked(): void {
    for (const [socket, proof] of this.#proofs) {
      if (!this.#callerWith(proof)) socket.destroy();
    }
  }

  /** For work that the server does in a user's name. */
  callerNamed(name: string): Caller | undefined {
    this.#index();
    return this.#callersByName.get(name);
  }

  #callerWith(proof: Proof): Caller | undefined {
    this.#index();
    const { caller, expiresAt = proof.expiresAt } = this.#callers.get(proof.key) ?? {};
    return Date.now() < expiresAt ? caller : undefined;
  }

  /** A session that has ended gives way to the browser's certificate. */
  #passProof(request: IncomingMessage): Proof | undefined {
    const token = bearerToken(request);
    if (token?.startsWith(PASS_PREFIXES.script)) return passProof('script', token);
    const session = token ? undefined : sessionIn(request);
    const proof = session === undefined ? undefined : passProof('session', session);
    return proof && this.#callerWith(proof) && proof;
  }

  #profileProof(request: IncomingMessage, known?: Proof): Proof {
    const { socket } = request;
    if (!(socket instanceof TLSSocket)) return tokenProof(request, known);
    return known && !known.pass ? known : this.#certificateProof(socket);
  }

  #index(): void {
    const accounts = this.#accounts.current();
    if (accounts !== this.#indexed) {
      this.#indexed = accounts;
      this.#callers = new Map();
      this.#callersByName = new Map();
      for (const user of accounts.users) {
        const shares = accounts.shares.filter(({ users }) => users === 'all' || users.includes(user.name));
        const caller = { user, view: new View(this.#data.home(user.name), shares) };
        this.#callersByName.set(user.name, caller);
        for (const credential of user.credentials) {
          this.#callers.set(credentialKey(credential), {
            caller,
            expiresAt: isPass(credential) ? credential.expiresAt : undefined,
          });
        }
      }
    }
  }

  #certificateProof(socket: TLSSocket): Proof {
    const der = socket.getPeerCertificate()?.raw;
    if (!der) {
      throw new Refusal('unauthenticated', 'no client certificate was sent; install a profile with "mig login FILE"');
    }
    const certificate = new X509Certificate(der);
    const description = `the certificate "${oneLine(certificate.subject)}"`;
    if (!socket.authorized) {
      throw new Refusal(
        'unauthenticated',
        `${description} is not accepted (${socket.authorizationError}); ask the operator for a new profile`,
      );
    }
    // Only a direct signature counts: any trusted CA could make an intermediate that bears another's name.
    const isForeign = this.#foreignAuthorities.some(
      (authority) => certificate.checkIssued(authority) && certificate.verify(authority.publicKey),
    );
    const credential = isForeign ? subjectCredential(certificate) : certificateCredential(certificate);
    return { key: credentialKey(credential), description, expiresAt: Date.parse(certificate.validTo) };
  }
}

export function bearerToken({ headers }: IncomingMessage): string | undefined {
  return /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1];
}

function passProof(pass: Pass['type'], secret: string): Proof {
  return { pass, key: passKey(pass, secret), description: 'the token', expiresAt: Number.POSITIVE_INFINITY };
}

/** `known` is the connection's last, which spares hashing the same token again. */
function tokenProof(request: IncomingMessage, known?: Proof): Proof {
  const token = bearerToken(request);
  if (!token) throw new Refusal('unauthenticated', 'no bearer token was sent; install a profile with "mig login FILE"');
  if (known?.token === token) return known;
  return {
    token,
    key: credentialKey(tokenCredential(token)),
    description: 'the token',
    expiresAt: Number.POSITIVE_INFINITY,
  };
}

/** A browser presents its certificate whichever page asks, so requests that another site's page made are refused. */
export function refuseCrossSite({ headers }: IncomingMessage): void {
  const { origin, host, 'sec-fetch-site': site } = headers;
  const isOwn =
    site === undefined
      ? origin === undefined || URL.parse(origin)?.host === (host ?? '')
      : site === 'same-origin' || site === 'none';
  if (!isOwn) throw new Refusal('cross-site', "another site's page made this request; open the address yourself");
}
