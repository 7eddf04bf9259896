import { unescape as unescapeText } from 'node:querystring';
import { MigError } from '../errors.ts';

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

export function parseAddress(text: string): Address {
  const typed = /^https?:\/\/([^/?#\\]+)((?:[/?][^#]*)?)(?:#.*)?$/is.exec(text);
  if (!typed || !URL.canParse(text)) {
    throw new MigError('bad-url', `${text.replace(/\?.*|(?<=\/\/)[^/]*@/gs, '')} is not a valid http(s) address`);
  }
  const url = new URL(text);
  const [, authority = '', path = ''] = typed;
  const secure = url.protocol === 'https:';
  const port = Number(url.port || (secure ? 443 : 80));
  const target = (path.startsWith('/') ? path : `/${path}`).replace(/[^!-~]+/g, (unsafe) =>
    Buffer.from(unsafe).toString('hex').toUpperCase().replace(/../g, '%$&'),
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

/** The address that a redirect leads to. */
export function follow(from: Address, location: string): Address {
  const base = `${from.secure ? 'https' : 'http'}://${from.host}`;
  if (isUrl(location)) return parseAddress(location);
  if (/^\/(?!\/)/.test(location)) return parseAddress(base + location);
  return parseAddress(URL.parse(location, base + from.target)?.href ?? location);
}
