/** Regular expressions that match in linear time. */
import { createRequire } from 'node:module';
import type { RE2JS } from 're2js';
import { MAX_PATTERN_LENGTH, MAX_PATTERN_SIZE } from './limits.ts';

const MOST_CACHED = 256;
const cache = new Map<string, RE2JS | string>();

function compile(pattern: string, options: string): RE2JS | string {
  if (!/^[ims]*$/i.test(options)) return 'the options of a pattern are i, m and s';
  if (pattern.length > MAX_PATTERN_LENGTH) return `a pattern has at most ${MAX_PATTERN_LENGTH} characters`;
  // Loaded here, since most commands never match a pattern.
  const { RE2JS, RE2JSException } = createRequire(import.meta.url)('re2js') as typeof import('re2js');
  const flags =
    (/i/i.test(options) ? RE2JS.CASE_INSENSITIVE : 0) |
    (/m/i.test(options) ? RE2JS.MULTILINE : 0) |
    (/s/i.test(options) ? RE2JS.DOTALL : 0);
  try {
    const compiled = RE2JS.compile(pattern, flags);
    return compiled.programSize() > MAX_PATTERN_SIZE ? 'the pattern repeats too much' : compiled;
  } catch (error) {
    if (error instanceof RE2JSException) return error.message;
    throw error;
  }
}

/** The pattern, or what is wrong with it. */
export function patternOf(pattern: string, options: string): RE2JS | string {
  const key = `${options.length}/${options}${pattern}`;
  let compiled = cache.get(key);
  if (compiled === undefined) {
    compiled = compile(pattern, options);
    if (cache.size >= MOST_CACHED) cache.delete(cache.keys().next().value as string);
    cache.set(key, compiled);
  }
  return compiled;
}
