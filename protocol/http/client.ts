import { cancelled, MigError } from '../errors.ts';
import type { Profile } from '../profile.ts';
import { type Address, follow, printable } from './address.ts';
import { type BodySink, type Head, hasLargeBody, type Receiver, type Request } from './connection.ts';
import { type Manners, Origin } from './origin.ts';
import { PASSING_STATUSES, Transient } from './transient.ts';

const MAX_REDIRECTS = 10;
const LONGEST_SILENCE_MS = 30_000;
const LONGEST_SILENCE_AFTER_LARGE_BODY_MS = 120_000;
const ERROR_BODY_BYTES = 16 * 1024;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);

/** A reply that says no. `code` and `message` are the server's own where it is one of ours. */
export class Refusal extends MigError {
  readonly head: Head;

  constructor(address: Address, head: Head, body: string) {
    const { code, message } = explanationIn(body);
    super(code ?? `http-${head.status}`, message ?? `${address.label} answered ${head.status}${hintFor(head.status)}`);
    this.head = head;
  }
}

function explanationIn(body: string): { code?: string; message?: string } {
  try {
    const { code, message } = JSON.parse(body).error;
    return typeof code === 'string' ? { code, message: printable(message) } : {};
  } catch {
    return {};
  }
}

function hintFor(status: number): string {
  if (status === 401 || status === 403) return ' (access denied). A private source may need --header or a fresh link';
  if (status === 404 || status === 410) return ' (not found)';
  return status === 407 ? ' (the proxy wants a user and password in http_proxy)' : '';
}

function retryAfterMs({ headers }: Head): number {
  const asked = headers['retry-after'] ?? '0';
  return (/^\d+$/.test(asked) ? Number(asked) * 1000 : Date.parse(asked) - Date.now()) || 0;
}

export interface ClientOptions extends Manners {
  profile?: Profile;
  /** Closes the client. */
  signal?: AbortSignal;
  /** More request headers, by origin. Like the profile's credentials, they go to that origin alone. */
  headers?: Map<string, Record<string, string>>;
}

export type Call = Omit<Request, 'stallMs' | 'headers'> & Partial<Request> & { urgent?: boolean };

/** Makes requests, follows redirects, and turns every reply but a success into a Transient or a Refusal. */
export class HttpClient {
  private readonly options: ClientOptions;
  private readonly origins = new Map<string, Origin>();
  private readonly logins = new Map<string, string>();

  private closed: boolean;

  constructor(options: ClientOptions) {
    this.closed = options.signal?.aborted ?? false;
    this.options = options;
    const { profile } = options;
    options.signal?.addEventListener('abort', () => this.close());
    if (profile?.token) this.logins.set(profile.url, `Bearer ${profile.token}`);
  }

  get requests(): number {
    return [...this.origins.values()].reduce((sum, origin) => sum + origin.requests, 0);
  }

  origin(address: Address): Origin {
    let origin = this.origins.get(address.origin);
    if (!origin) {
      const { profile } = this.options;
      origin = new Origin(address, this.options, profile?.url === address.origin ? profile : undefined);
      this.origins.set(address.origin, origin);
    }
    return origin;
  }

  /** Gives the address that answered in the end. */
  async send(call: Call, receiver: Receiver): Promise<Address> {
    if (this.closed) throw cancelled();
    let { address } = call;
    for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
      const other = await this.sendOnce(call, address, receiver);
      if (!other) return address;
      const { head, body } = other;
      if (PASSING_STATUSES.has(head.status)) {
        if (head.status === 429 || head.status === 503) this.origin(address).slowDown();
        const said = explanationIn(body).message;
        throw new Transient(`it answered ${head.status}${said ? ` (${said})` : ''}`, retryAfterMs(head), head.status);
      }
      const { location } = head.headers;
      if (!REDIRECTS.has(head.status) || !location || call.method !== 'GET') throw new Refusal(address, head, body);
      const next = follow(address, location);
      if (address.secure && !next.secure) {
        throw new MigError('bad-reply', `${address.label} redirects to ${next.label}, which is not encrypted`);
      }
      address =
        next.origin === address.origin ? { ...next, authorization: next.authorization ?? address.authorization } : next;
    }
    throw new MigError('bad-reply', `${call.address.label} redirects more than ${MAX_REDIRECTS} times`);
  }

  /** Fails every request under way, and closes all connections. Later requests start afresh. */
  cancel(): void {
    for (const origin of this.origins.values()) origin.cancel(cancelled());
  }

  /** Cancels every request, now and later. */
  close(): void {
    this.closed = true;
    this.cancel();
  }

  /** A silent server must be noticed well within our patience. */
  private silenceMs(call: Call): number {
    const { patienceMs } = this.options;
    const [ms, most] = hasLargeBody(call)
      ? [patienceMs / 2, LONGEST_SILENCE_AFTER_LARGE_BODY_MS]
      : [patienceMs / 4, LONGEST_SILENCE_MS];
    return Math.min(most, Math.max(1000, ms));
  }

  /** Gives back any reply that is not a success. */
  private async sendOnce(
    call: Call,
    address: Address,
    receiver: Receiver,
  ): Promise<{ head: Head; body: string } | undefined> {
    const authorization = address.authorization ?? this.logins.get(address.origin);
    const headers = {
      'user-agent': 'mig',
      ...(authorization && { authorization }),
      ...this.options.headers?.get(address.origin),
      'accept-encoding': 'identity',
      ...call.headers,
    };
    const stallMs = call.stallMs ?? this.silenceMs(call);
    let other: Head | undefined;
    let body = Buffer.alloc(0);
    const receive = (head: Head): BodySink => {
      if (head.status < 300) return receiver(head);
      other = head;
      return (bytes) => {
        body = Buffer.concat([body, bytes]);
        return body.length < ERROR_BODY_BYTES;
      };
    };
    await this.origin(address).send({ ...call, address, headers, stallMs }, receive, call.urgent);
    // Another server's words may repeat a secret, and its codes do not mean what ours do.
    return other && { head: other, body: this.options.profile?.url === address.origin ? body.toString() : '' };
  }
}
