import { unescape as unescapeText } from 'node:querystring';
import { MigError, messageOf } from '../errors.ts';

/** A URL, taken apart for a request. `host` and `target` stay as typed, because a signature may cover them. */
export interface Address {
  origin: string;
  secure: boolean;
  hostname: string;
  port: number;
  host: string;
  target: string;
  /** From a user name and password in the URL. */
  authorization?: string;
  /** For messages: without the password and the query, which may be secrets. */
  label: string;
}

export function isUrl(text: string): boolean {
  return /^https?:\/\//i.test(text);
}

/** Control characters from a server must not reach a terminal. */
export function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, '?');
}

function percentEncoded(bytes: Buffer): string {
  return bytes.toString('hex').toUpperCase().replace(/../g, '%$&');
}

/** For what is not a valid URL, where a password may hold any character. */
function withoutSecrets(text: string): string {
  const [scheme = ''] = /^[a-z\d+]*:\/\//i.exec(text) ?? [];
  const query = text.search(/[?#]|$/);
  return printable(scheme + (text.slice(Math.max(scheme.length, text.lastIndexOf('@') + 1), query) || '…'));
}

export function parseAddress(text: string): Address {
  const typed = /^https?:\/\/([^/?#\\\s\p{Cc}]+)((?:[/?][^#]*)?)(?:#.*)?$/isu.exec(text);
  const url = URL.parse(text);
  if (!typed || !url) throw new MigError('bad-url', `${withoutSecrets(text)} is not a valid http(s) address`);
  const [, authority = '', path = ''] = typed;
  const secure = url.protocol === 'https:';
  const port = Number(url.port || (secure ? 443 : 80));
  const target = (path.startsWith('/') ? path : `/${path}`).replace(/[^!-~]+/g, (unsafe) =>
    percentEncoded(Buffer.from(unsafe)),
  );
  const login = Buffer.from(unescapeText(`${url.username}:${url.password}`)).toString('base64');
  return {
    origin: url.origin,
    secure,
    hostname: url.hostname.replace(/^\[|\]$/g, ''),
    port,
    host: /:\d+$/.test(authority) ? `${url.hostname}:${port}` : url.host,
    target,
    authorization: url.username || url.password ? `Basic ${login}` : undefined,
    label: url.origin + target.replace(/\?.*/, ''),
  };
}

/** The address that a redirect leads to. `header` has a character for each byte of the Location. */
export function follow(from: Address, header: string): Address {
  const location = header.replace(/[\x80-\xff]+/g, (bytes) => percentEncoded(Buffer.from(bytes, 'latin1')));
  const scheme = from.secure ? 'https:' : 'http:';
  const base = `${scheme}//${from.host}`;
  try {
    // Where it can be, the target is kept as it was sent.
    if (isUrl(location)) return parseAddress(location);
    if (location.startsWith('/')) return parseAddress((location.startsWith('//') ? scheme : base) + location);
    return parseAddress(URL.parse(location, base + from.target)?.href ?? location);
  } catch (error) {
    throw new MigError('bad-reply', `${from.label} redirects, but ${messageOf(error)}`);
  }
}
