/** `-i` and `-o`, as commands and workflow files write them. */
import { basename, isAbsolute, normalize } from 'node:path';
import { unescape as unescapeUrl } from 'node:querystring';
import { MigError } from '../errors.ts';
import { homePath } from '../home.ts';
import { type Address, isUrl, parseAddress } from '../http/address.ts';

interface InputSpec {
  name: string;
  from: string | Address;
}

const SCHEME = /^[a-z][a-z0-9+]*:\/\//i;

/** Splits at the first `=`. One that belongs to a name is written `\=`; a URL's need no escape. */
function split(text: string): [string, string?] {
  const at = SCHEME.test(text) ? -1 : text.search(/(?<!\\)=/);
  const plain = (part: string): string => (isUrl(part) ? part : part.replaceAll('\\=', '='));
  return at < 0 ? [plain(text)] : [plain(text.slice(0, at)), plain(text.slice(at + 1))];
}

function localName(typed: string, option: string): string {
  const name = normalize(typed).replace(/(?<=.)\/$/, '');
  if (typed === '' || isAbsolute(name) || name === '..' || name.startsWith('../')) {
    throw new MigError('usage', `${option}: "${typed}" must be a path inside the folder where the command runs`);
  }
  return name;
}

export function parseInput(text: string): InputSpec {
  const [first, second] = split(text);
  const remote = second ?? first;
  if (remote === '') throw new MigError('usage', `-i ${text}: name a file or folder in your home, or a URL`);
  if (!isUrl(remote)) {
    const scheme = SCHEME.exec(remote);
    if (scheme) throw new MigError('usage', `-i: ${scheme[0]} is not supported. Use an http:// or https:// address`);
    const from = homePath(remote);
    return { name: localName(second === undefined ? basename(from) || '.' : first, '-i'), from };
  }
  const from = parseAddress(remote);
  if (second !== undefined) return { name: localName(first, '-i'), from };
  const name = basename(unescapeUrl(from.target.replace(/\?.*/, '').replace(/.*\//, '')));
  if (['', '.', '..'].includes(name) || name.includes('\0')) {
    throw new MigError('usage', `${from.label} does not end in a file name. Give it one with -i NAME=URL`);
  }
  return { name, from };
}

/** Without a REMOTE, an output that is an input from the home goes back where it came from. */
export function parseOutput(text: string, inputs: InputSpec[]): { name: string; to: string } {
  const [typed, remote] = split(text);
  if (SCHEME.test(remote ?? typed)) throw new MigError('usage', '-o: outputs go to your home, not to a URL');
  const name = localName(typed, '-o');
  if (remote !== undefined)
    return { name, to: homePath(remote.endsWith('/') && !typed.endsWith('/') ? `${remote}${basename(name)}` : remote) };
  const input = inputs.findLast(
    (spec) => typeof spec.from === 'string' && (spec.name === '.' || `${name}/`.startsWith(`${spec.name}/`)),
  );
  return {
    name,
    to: homePath(input ? `${input.from}/${input.name === '.' ? name : name.slice(input.name.length)}` : name),
  };
}
