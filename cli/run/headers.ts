import { readFileSync } from 'node:fs';
import { MigError, messageOf } from '../../protocol/errors.ts';
import type { Address } from '../../protocol/http/address.ts';

/** These decide which bytes come, and how they are framed. */
const OUR_OWN = /^(host|range|if-.*|accept-encoding|content-length|transfer-encoding|connection|te|upgrade)$/;
const HEADER = /^(?:((?:[\w.-]+|\[[\da-f:.]+\])(?::\d+)?)=)?([\w!#$%&'*+.^`|~-]+)\s*:\s*(.*)$/i;

function linesOf(option: string): [string, string][] {
  if (!option.startsWith('@')) return [['--header', option.trim()]];
  const path = option.slice(1);
  const lines = readLines(path);
  if (lines.length === 0) throw new MigError('usage', `${path} holds no header. Write one a line, as "Name: value"`);
  return lines;
}

function readLines(path: string): [string, string][] {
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
    if (/[^ -~]/.test(value)) {
      throw new MigError('usage', `${where}: the value of ${typedName} holds a character that is not printable ASCII`);
    }
    const isMeant = ({ hostname, port }: Address): boolean =>
      !host || [hostname, `${hostname}:${port}`].includes(host.toLowerCase().replace(/[[\]]/g, ''));
    const [origin, another] = new Set(addresses.filter(isMeant).map((address) => address.origin));
    if (!origin) throw new MigError('usage', `${where}: no input is a URL${host ? ` on ${host}` : ''}`);
    if (another) {
      throw new MigError(
        'usage',
        `${where}: inputs come from both ${origin} and ${another}. Say which gets the header: "HOST[:PORT]=${typedName}: …"`,
      );
    }
    const earlier = headers.get(origin) ?? {};
    if (Object.hasOwn(earlier, name) && earlier[name] !== value) {
      throw new MigError(
        'usage',
        `${where}: ${typedName} is given twice for ${origin}. Give it once, with all its values`,
      );
    }
    headers.set(origin, { ...earlier, [name]: value });
  }
  return headers;
}
