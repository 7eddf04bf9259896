/** Files of settings in TOML, and the kinds of value in them. */
import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { resolve } from 'node:path';
import { parse, TomlError } from 'smol-toml';
import { z } from 'zod';
import { MigError, messageOf } from './errors.ts';
import { parseDuration, parseSize } from './units.ts';

export const requiredAnd = (expectation: string) => ({
  error: ({ input }: { input?: unknown }) => (input === undefined ? 'is required' : expectation),
});

/** A bare number could be in any unit, so it is refused. */
export function quantity(read: (text: string) => number, least: number, expectation: string): z.ZodType<number> {
  return z.string(requiredAnd(expectation)).transform((text, context) => {
    try {
      if (/[a-z]\s*$/i.test(text) && read(text) >= least) return read(text);
    } catch {
      // Reported below.
    }
    context.addIssue(expectation);
    return z.NEVER;
  });
}

export const duration = quantity(parseDuration, 1000, 'takes a time of a second or more, such as "90s" or "7d"');
export const size = quantity(parseSize, 1024, 'takes a size of 1K or more, such as "256M"');
export const whole = (least: number, most = 1e9): z.ZodType<number> => {
  const expectation = `takes a number from ${least} to ${most}`;
  const unquote = (value: unknown): unknown =>
    typeof value === 'string' && /^\d+$/.test(value) ? Number(value) : value;
  return z.preprocess(unquote, z.int(expectation).min(least, expectation).max(most, expectation));
};
export const text = z.string(requiredAnd('takes text in quotes')).trim().min(1, 'must not be empty');
export const listOf = <T>(item: z.ZodType<T>): z.ZodType<T[]> =>
  z.array(item, requiredAnd('takes a list, such as ["a", "b"]'));
export const section = <Shape extends z.ZodRawShape>(shape: Shape) =>
  z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? `has no setting "${issue.keys[0]}"; it takes ${Object.keys(shape).join(', ')}`
        : 'must be a [section]',
  });

/** A relative path starts from `folder`. */
export function resolvePath(folder: string, path: string): string {
  return resolve(folder, path.replace(/^~(?=\/|$)/, homedir));
}

export function readSettingsFile<T>(path: string, schema: z.ZodType<T>): T {
  let given: unknown;
  try {
    given = parse(new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path)));
  } catch (cause) {
    // The parser's whole message quotes the lines around the fault, which may hold a password.
    const [problem] = messageOf(cause).split('\n');
    const place =
      cause instanceof TomlError ? `${path}:${cause.line}:${cause.column}` : `cannot read ${path} as UTF-8 text`;
    throw new MigError('bad-file', `${place}: ${problem}`);
  }
  const parsed = schema.safeParse(given);
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues.map(
    (issue) =>
      `${path}: ${issue.path.filter((part) => typeof part === 'string').join('.') || 'the top level'} ${issue.message}`,
  );
  throw new MigError('bad-file', faults.join('\n'));
}
