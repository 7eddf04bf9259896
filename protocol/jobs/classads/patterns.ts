/** Regular expressions that match in linear time. */
import { createRequire } from 'node:module';
import type { RE2JS } from 're2js';
import { MAX_PATTERN_LENGTH, MAX_PATTERN_SIZE } from './limits.ts';

export interface Pattern {
  /** In proportion to the work of compiling it, and of matching one letter. */
  size: number;
  test(text: string): boolean;
}

const TOO_LARGE = 'the pattern repeats too much';
const PART = /\{(\d+)(?:,(\d*))?\}|\\x\{\w*\}|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]?|./gs;
/** Compiling goes through each letter of these, to find its other case. */
const UNICODE_CLASS = { pattern: /\\p/gi, size: 50 };
const WIDE_RANGE = { pattern: /-(?:\\x\{|[\u0800-\uFFFF])/g, size: 1000 };

const MOST_CACHED = 256;
/** A compiled pattern grows as it meets new text, so the cache starts afresh after this much matching. */
const MOST_WORK_CACHED = 20_000_000;
const cache = new Map<string, Pattern | string>();
let workCached = 0;

/** Roughly its length with counted repeats written out. Compiling it to find that out could take a second. */
function estimatedSize(source: string): number {
  const before: number[] = [];
  let [length, last] = [0, 0];
  for (const [part, least, most] of source.matchAll(PART)) {
    if (part === '(') {
      before.push(length);
      [length, last] = [0, 0];
    } else if (part === ')') {
      [length, last] = [(before.pop() ?? 0) + length, length];
    } else if (least) {
      length += last * Math.max(0, Number(most || least) - 1);
    } else {
      [length, last] = [length + 1, 1];
    }
  }
  for (const { pattern, size } of [UNICODE_CLASS, WIDE_RANGE]) length += size * (source.match(pattern)?.length ?? 0);
  return length;
}

function matches(compiled: RE2JS, size: number, text: string): boolean {
  workCached += size * text.length;
  if (workCached > MOST_WORK_CACHED) {
    cache.clear();
    workCached = 0;
  }
  return compiled.test(text);
}

function compile(source: string, options: string): Pattern | string {
  if (!/^[ims]{0,3}$/i.test(options)) return 'the options of a pattern are i, m and s';
  const estimate = estimatedSize(source);
  if (!(estimate <= MAX_PATTERN_SIZE)) return TOO_LARGE;
  // Loaded here, since most commands never match a pattern.
  const { RE2JS, RE2JSException } = createRequire(import.meta.url)('re2js') as typeof import('re2js');
  const flags =
    (/i/i.test(options) ? RE2JS.CASE_INSENSITIVE : 0) |
    (/m/i.test(options) ? RE2JS.MULTILINE : 0) |
    (/s/i.test(options) ? RE2JS.DOTALL : 0);
  try {
    const compiled = RE2JS.compile(source, flags);
    const size = Math.max(estimate, compiled.programSize());
    return size > MAX_PATTERN_SIZE ? TOO_LARGE : { size, test: (text) => matches(compiled, size, text) };
  } catch (error) {
    if (error instanceof RE2JSException) return error.message;
    throw error;
  }
}

/** The pattern, or what is wrong with it. */
export function patternOf(source: string, options: string): Pattern | string {
  if (source.length > MAX_PATTERN_LENGTH) return `a pattern has at most ${MAX_PATTERN_LENGTH} characters`;
  const key = `${options.length}/${options}${source}`;
  let pattern = cache.get(key);
  if (pattern === undefined) {
    pattern = compile(source, options);
    if (cache.size >= MOST_CACHED) cache.delete(cache.keys().next().value as string);
    cache.set(key, pattern);
  }
  return pattern;
}
