import { readFileSync } from 'node:fs';
import { MigError, messageOf } from '../../protocol/errors.ts';
import type { Address } from '../../protocol/http/address.ts';

/** These decide which bytes come, and how they are framed. */
const OUR_OWN = /^(host|range|if-.*|accept-encoding|content-length|transfer-encoding|connection|te|upgrade)$/;
const HEADER = /^(?:([\w.[\]:-]+)=)?([\w!#$%&'*+.^`|~-]+)\s*:\s*([^\p{Cc}]*)$/u;

function linesOf(option: string): [string, string][] {
  if (!option.startsWith('@')) return [['--header', option.trim()]];
  const path = option.slice(1);
  try {
    return new TextDecoder('utf-8', { fatal: true })
      .decode(readFileSync(path))
      .split(/\r\n|\r|\n/)
      .map((line, index): [string, string] => [`${path}, line ${index + 1}`, line.trim()])
      .filter(([, line]) => line !== '' && !line.startsWith('#'));
  } catch (error) {
    throw new MigError('usage', `cannot read headers from ${path}, which must be UTF-8 text: ${messageOf(error)}`);
  }
}

/** Gives the headers for each origin. Values are secrets, so no message repeats one. */
export function parseHeaders(options: string[], addresses: Address[]): Map<string, Record<string, string>> {
  const headers = new Map<string, Record<string, string>>();
  for (const [where, line] of options.flatMap(linesOf)) {
    const [, host, typedName, value = ''] = HEADER.exec(line.replaceAll('\t', ' ')) ?? [];
    const name = typedName?.toLowerCase();
    if (!name) throw new MigError('usage', `${where}: a header is written "Name: value" or "HOST=Name: value"`);
    if (OUR_OWN.test(name)) throw new MigError('usage', `${where}: mig sets ${typedName} itself`);
    const isMeant = ({ hostname, port }: Address): boolean =>
      !host || [hostname, `${hostname}:${port}`].includes(host.toLowerCase());
    const [origin, another] = new Set(addresses.filter(isMeant).map((address) => address.origin));
    if (!origin) throw new MigError('usage', `${where}: no input is a URL${host ? ` on ${host}` : ''}`);
    if (another) {
      throw new MigError(
        'usage',
        `${where}: inputs come from both ${origin} and ${another}. Say which gets the header: "HOST[:PORT]=${typedName}: …"`,
      );
    }
    headers.set(origin, { ...headers.get(origin), [name]: value });
  }
  return headers;
}
