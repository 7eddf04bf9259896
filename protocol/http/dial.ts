import { once } from 'node:events';
import { connect, isIP, type Socket } from 'node:net';
import type { SecureContext } from 'node:tls';
import { codeOf, MigError, messageOf } from '../errors.ts';
import { type Address, printable } from './address.ts';
import { proxyFor } from './proxy.ts';
import { PASSING_STATUSES, Transient } from './transient.ts';

/** The authority that a server must have its certificate from, and our own certificate and key. All PEM. */
export interface Identity {
  ca: string;
  cert?: string;
  key?: string;
}

/** Must use the bytes before it returns: the buffer is reused. */
export type Sink = (bytes: Buffer) => void;

// Every connection reads into this one buffer, so bulk bytes cost no allocation and stay in the processor's cache.
const incoming = Buffer.allocUnsafeSlow(256 * 1024);

/** Finds a dead peer during a request that may be silent for long, and keeps firewalls from forgetting us. */
const KEEPALIVE_MS = 30_000;

const NETWORK_FAILURES: Record<string, string> = {
  ECONNREFUSED: 'connection refused',
  ECONNRESET: 'connection reset',
  ECONNABORTED: 'connection aborted',
  EPIPE: 'connection closed',
  ETIMEDOUT: 'connection timed out',
  EHOSTUNREACH: 'host unreachable',
  EHOSTDOWN: 'host down',
  ENETUNREACH: 'network unreachable',
  ENETDOWN: 'network down',
  EADDRNOTAVAIL: 'no local address to connect from',
  EAI_AGAIN: 'name lookup failed',
  ERR_SSL_DECRYPTION_FAILED_OR_BAD_RECORD_MAC: 'bytes were damaged on the way',
  ERR_SSL_SSLV3_ALERT_BAD_RECORD_MAC: 'bytes were damaged on the way',
  ABORT_ERR: 'no answer',
};

/** Opens connections to one origin, directly or through the proxy that the environment names. */
export class Dialer {
  readonly proxy?: Address;
  readonly address: Address;
  /** In seconds. */
  quickestReply?: number;
  private readonly identity?: Identity;
  private context?: SecureContext;
  /** Resuming it spares both sides the certificates. */
  private session?: Buffer;
  private hasConnected = false;

  constructor(address: Address, identity?: Identity) {
    this.address = address;
    this.identity = identity;
    this.proxy = proxyFor(address);
  }

  async dial(sink: Sink, signal: AbortSignal): Promise<Socket> {
    let socket: Socket | undefined;
    try {
      const tunnel = this.proxy && this.address.secure ? await this.tunnel(this.proxy, signal) : undefined;
      socket = tunnel;
      const { hostname: host, port, secure } = tunnel ? this.address : (this.proxy ?? this.address);
      const callback = (length: number): boolean => {
        sink(incoming.subarray(0, length));
        return true;
      };
      const options = { host, port, onread: { buffer: incoming, callback } };
      if (secure) {
        const tls = await import('node:tls');
        this.context ??= tls.createSecureContext(this.identity);
        const servername = isIP(host) ? undefined : host;
        socket = tls.connect({
          ...options,
          servername,
          secureContext: this.context,
          session: this.session,
          socket: tunnel,
        });
        socket.on('session', (session) => {
          this.session = session;
        });
        if (tunnel) socket.on('data', sink); // Node ignores `onread` over another socket
      } else {
        socket = connect(options);
      }
      await once(socket, secure ? 'secureConnect' : 'connect', { signal });
      this.hasConnected = true;
      return socket.setNoDelay().setKeepAlive(true, KEEPALIVE_MS);
    } catch (error) {
      socket?.destroy();
      throw this.explain(error);
    }
  }

  noteReply(seconds: number): void {
    this.quickestReply = Math.min(seconds, this.quickestReply ?? seconds);
  }

  /** Says whether a socket's error may pass. */
  explain(error: unknown): Error {
    if (error instanceof MigError || error instanceof Transient) return error;
    const code = codeOf(error) ?? '';
    const via = this.proxy ? ` (through the proxy ${this.proxy.origin})` : '';
    // A name that has worked before is no typing mistake.
    const passing = NETWORK_FAILURES[code === 'ENOTFOUND' && this.hasConnected ? 'EAI_AGAIN' : code];
    if (passing) return new Transient(passing + via);
    const cause = code === 'ENOTFOUND' ? 'no such host' : ((error as { reason?: string }).reason ?? messageOf(error));
    const hint = this.identity
      ? '. Is the profile for this server?'
      : '. To trust a private authority, set NODE_EXTRA_CA_CERTS to its certificate';
    const untrusted = /SELF_SIGNED|UNABLE_TO_(GET|VERIFY)|CERT_SIGNATURE/.test(code);
    return new MigError(
      'unreachable',
      `cannot reach ${this.address.origin}${via}: ${printable(cause)}${untrusted ? hint : ''}`,
    );
  }

  private async tunnel(proxy: Address, signal: AbortSignal): Promise<Socket> {
    const { request } = await (proxy.secure ? import('node:https') : import('node:http'));
    const path = `${new URL(this.address.origin).hostname}:${this.address.port}`;
    const headers = { host: path, ...(proxy.authorization && { 'proxy-authorization': proxy.authorization }) };
    const asking = request({ host: proxy.hostname, port: proxy.port, method: 'CONNECT', path, headers, signal });
    const [{ statusCode }, socket] = (await once(asking.end(), 'connect')) as [{ statusCode: number }, Socket];
    if (statusCode >= 200 && statusCode < 300) return socket;
    socket.destroy();
    const refusal = `the proxy ${proxy.origin} answered ${statusCode}`;
    if (PASSING_STATUSES.has(statusCode)) throw new Transient(refusal);
    throw new MigError(
      'unreachable',
      `cannot reach ${this.address.origin}: ${refusal}. Check https_proxy and no_proxy`,
    );
  }
}
