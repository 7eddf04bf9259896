import { LRUCache } from 'lru-cache';
import { Refusal } from '../errors.ts';
import { limits } from '../limits.ts';

/** Checked names joined by single slashes, relative to a home; '' is the home itself. It cannot spell a way out. */
export type HomePath = string & { readonly checked: unique symbol };

/** How a message names a path. */
export function quoted(path: string): string {
  return path === '' ? 'the home folder' : JSON.stringify(path);
}

function fromNames(names: string[]): HomePath {
  if (names.length > limits.pathDepth) {
    throw new Refusal('path-too-long', `the path has ${names.length} levels; the limit is ${limits.pathDepth}`);
  }
  const path = names.join('/');
  const bytes = Buffer.byteLength(path);
  if (bytes > limits.pathBytes) {
    throw new Refusal('path-too-long', `the path has ${bytes} bytes; the limit is ${limits.pathBytes}`);
  }
  for (const name of names) {
    if (name === '.' || name === '..') {
      throw new Refusal('bad-path', `${quoted(path)} holds "${name}"; spell the path from the top of the home`);
    }
    if (/[/\0\p{Surrogate}]/u.test(name)) {
      throw new Refusal('bad-path', `the name ${quoted(name)} holds a slash, a NUL or broken Unicode`);
    }
    if (bytes > limits.nameBytes && Buffer.byteLength(name) > limits.nameBytes) {
      throw new Refusal('path-too-long', `the name ${quoted(name)} is over the limit of ${limits.nameBytes} bytes`);
    }
  }
  return path as HomePath;
}

/** Leading, trailing and repeated slashes mean nothing. */
export function parsePath(text: string): HomePath {
  return fromNames(text.split('/').filter(Boolean));
}

export function badEncoding(): Refusal {
  return new Refusal('bad-path', 'the URL is not percent-encoded UTF-8; write a literal % as %25');
}

function decode(text: string): string {
  try {
    return text.includes('%') ? decodeURIComponent(text) : text;
  } catch {
    throw badEncoding();
  }
}

export interface Target {
  path: HomePath;
  query: ReadonlyMap<string, string>;
}

/** Reads `/files/PATH?QUERY`. Names are split before they are decoded, and decoded exactly once. */
export function parseTarget(url: string): Target {
  // Node reads raw bytes as Latin-1, and the router ends a path at '#': either would name the wrong file.
  if (/[^!-~]|#/.test(url)) throw badEncoding();
  const mark = url.indexOf('?');
  const pathname = (mark < 0 ? url : url.slice(0, mark)).replace(/^https?:\/\/[^/]*/, '');
  const query = new Map<string, string>();
  if (mark >= 0) {
    for (const field of url
      .slice(mark + 1)
      .replaceAll('+', ' ')
      .split('&')
      .filter(Boolean)) {
      const [name = '', ...value] = field.split('=');
      query.set(decode(name), decode(value.join('=')));
    }
  }
  return { path: fromNames(pathname.split('/').filter(Boolean).slice(1).map(decode)), query };
}

/** Whether one absolute path, free of links, is the other or lies below it. */
export function isWithin(folder: string, path: string): boolean {
  return path === folder || path.startsWith(folder === '/' ? '/' : `${folder}/`);
}

/** A job asks for the same few URLs thousands of times. */
export const targets = new LRUCache<string, Target>({ max: 256, memoMethod: parseTarget });
