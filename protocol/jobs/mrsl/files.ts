/** The lines of INPUTFILES, EXECUTABLES, OUTPUTFILES and VERIFYFILES. */
import { posix } from 'node:path';
import { homePath, joinHome } from '../../home.ts';
import { isUrl, parseAddress } from '../../http/address.ts';
import type { JobSpec } from '../spec.ts';
import { malformed, quote, refused } from './findings.ts';
import { plainValue, splitWords, type Word } from './values.ts';

export type Input = JobSpec['inputs'][number];
export type Output = JobSpec['outputs'][number];

const LONGEST_PATH_BYTES = 4095;
const SCHEME = /^[a-z][a-z\d+.-]*:\/\//i;

export const hasWildcard = (path: string): boolean => /[*?[]/.test(path);

function relativePath(typed: string, place: 'your home' | "the job's folder"): string {
  try {
    return homePath(typed) || '.';
  } catch {
    throw malformed(`${quote(typed)} leads out of ${place}. Write it without ..`);
  }
}

function columns(text: string): [Word, string | undefined] {
  const [first, second, ...more] = splitWords(text);
  if (!first?.text || second?.text === '') throw malformed('a name is empty');
  if (more.length > 0) {
    throw malformed(
      'a line holds one file, and perhaps its new name. Give each file a line, and put "quotes" around a name with spaces',
    );
  }
  if (first.text.endsWith(',') && second) throw malformed('give each file a line of its own, without commas');
  return [first, second?.text];
}

/** Quotes make wildcard characters ordinary. */
function literalness({ text, quoted }: Word): { literal?: true } {
  if (!hasWildcard(quoted)) return {};
  if (hasWildcard(text.slice(quoted.length)))
    throw malformed(`${quote(text)} has *, ? or [ both in and out of quotes. Name the folder instead`);
  return { literal: true };
}

/** As with cp, a target that ends in a slash is a folder to go into. For a wildcard, every target is. */
function placed(source: Word, target: string): string {
  const isPattern = hasWildcard(source.text.slice(source.quoted.length));
  return target.endsWith('/') && !source.text.endsWith('/') && !isPattern
    ? target + posix.basename(source.text)
    : target;
}

function readUrlInput(from: string, target: string | undefined, warn: (message: string) => void): Input {
  const { host, target: resource, label } = parseAddress(from);
  const path = resource.replace(/\?.*/s, '');
  if (target !== undefined && !target.endsWith('/')) return { from, name: relativePath(target, "the job's folder") };
  if (path.endsWith('/')) throw malformed(`${label} does not end in a file name. Put one after the URL`);
  const name = relativePath(target ? target + posix.basename(path) : joinHome(host, path), "the job's folder");
  if (Buffer.byteLength(name) > LONGEST_PATH_BYTES)
    throw malformed('the URL is too long for a path. Put a name after it');
  if (!target) warn(`the job finds this file at ${name}. Put a name after the URL to choose another`);
  return { from, name };
}

export function readInput(text: string, warn: (message: string) => void): Input {
  const [source, target] = columns(text);
  if (target && SCHEME.test(target)) throw malformed("the URL comes first, and then the name in the job's folder");
  if (isUrl(source.text)) return readUrlInput(source.text, target, warn);
  const [scheme] = SCHEME.exec(source.text) ?? [];
  if (scheme) throw refused(`${scheme} is not supported. Use an http(s) URL, or put the file in your home`);
  return {
    from: relativePath(source.text, 'your home'),
    ...(target && { name: relativePath(placed(source, target), "the job's folder") }),
    ...literalness(source),
  };
}

export function readOutput(text: string): Output {
  const [source, target] = columns(text);
  if (SCHEME.test(source.text) || SCHEME.test(target ?? '')) {
    throw refused('outputs go to your home, not to a URL. Name a path there, or upload the file from EXECUTE');
  }
  return {
    name: relativePath(source.text, "the job's folder"),
    ...(target && { to: relativePath(placed(source, target), 'your home') }),
    ...literalness(source),
  };
}

export function readVerifyFile(text: string): string {
  const path = relativePath(plainValue(text), 'your home');
  if (!/\.(status|stdout|stderr)$/.test(path))
    throw malformed(`${quote(path)} must end in .status, .stdout or .stderr`);
  return path;
}

/** Old files often list a script as an input and again as an executable. */
export function withoutRepeats<File extends Input | Output>(files: File[]): File[] {
  const merged = new Map<string, File>();
  for (const file of files) {
    const key = JSON.stringify(
      'from' in file ? [file.from, file.name ?? file.from] : [file.name, file.to ?? file.name],
    );
    merged.set(key, { ...merged.get(key), ...file });
  }
  return [...merged.values()];
}
