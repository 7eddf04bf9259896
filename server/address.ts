import { BlockList, isIP, isIPv6 } from 'node:net';
import { MigError } from '../protocol/errors.ts';

export interface AddressOptions {
  /** The address to bind; 127.0.0.1 by default. */
  listen?: string;
  /** How clients reach the server, where that is not the address bound. */
  url?: string;
  plainHttp?: boolean;
}

const loopback = new BlockList();
loopback.addSubnet('127.0.0.0', 8);
loopback.addAddress('::1', 'ipv6');

function isLoopback(host: string): boolean {
  return isIP(host) ? loopback.check(host, isIPv6(host) ? 'ipv6' : 'ipv4') : host === 'localhost';
}

function withoutBrackets(host: string): string {
  return host.replace(/^\[(.*)\]$/, '$1');
}

function parsePublicUrl(text: string, plainHttp: boolean): URL {
  const url = URL.parse(text);
  const scheme = plainHttp ? 'http' : 'https';
  if (url?.protocol !== `${scheme}:` || url.href !== `${url.origin}/`) {
    throw new MigError('bad-option', `--url must look like ${scheme}://HOST:PORT, with no path; "${text}" does not`);
  }
  return url;
}

/** Where the server listens, and what it is called. */
export class Address {
  readonly listen: string;
  /** The names in its certificate. */
  readonly hosts: string[];
  /** Whether nothing suggests that other machines can reach it. */
  readonly isLocal: boolean;
  readonly #scheme: string;
  readonly #publicUrl?: URL;

  constructor({ listen = '127.0.0.1', url, plainHttp = false }: AddressOptions) {
    this.listen = withoutBrackets(listen);
    this.#scheme = plainHttp ? 'http' : 'https';
    this.#publicUrl = url === undefined ? undefined : parsePublicUrl(url, plainHttp);
    if (!isIP(this.listen) && !/^[\w.-]+$/.test(this.listen)) {
      throw new MigError('bad-option', `--listen takes an address or a host name, not "${listen}"; the port is --port`);
    }
    const isEverywhere = /^[0.:]+$/.test(this.listen);
    if (isEverywhere && !this.#publicUrl) {
      throw new MigError(
        'bad-option',
        `with --listen ${listen}, say how clients reach it: --url ${this.#scheme}://HOST:PORT`,
      );
    }
    const named = isEverywhere ? [] : [this.listen];
    if (this.#publicUrl) named.unshift(withoutBrackets(this.#publicUrl.hostname));
    this.hosts = [...new Set([...named, 'localhost', '127.0.0.1', '::1'])];
    this.isLocal = !isEverywhere && named.every(isLoopback);
  }

  /** For a client on this machine, which may not be able to reach the public address. */
  nearUrl(port: number): string {
    const host = /^[0.:]+$/.test(this.listen) ? '127.0.0.1' : this.listen;
    return `${this.#scheme}://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  }

  url(port: number): string {
    return this.#publicUrl?.origin ?? this.nearUrl(port);
  }
}
