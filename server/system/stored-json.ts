import { readFileSync } from 'node:fs';
import { z } from 'zod';
import { codeOf, MigError, messageOf } from '../../protocol/errors.ts';

/** Names the first thing wrong with a value, and where it is. */
export function firstIssue(error: z.ZodError): string {
  const [issue] = error.issues;
  if (!issue) return error.message;
  return issue.path.length > 0 ? `${z.core.toDotPath(issue.path)}: ${issue.message}` : issue.message;
}

/** Parses one of our formats, perhaps after an editor has saved it with a byte-order mark. */
export function parseStored<T>(text: string, schema: z.ZodType<T>, path: string): T {
  let value: unknown;
  try {
    value = JSON.parse(text.trim());
  } catch (error) {
    throw new MigError('bad-file', `${path} is not valid JSON: ${messageOf(error)}`);
  }
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const version = (value as { version?: unknown } | null)?.version;
  if (typeof version === 'number' && result.error.issues.some((issue) => issue.path[0] === 'version')) {
    throw new MigError('bad-file', `${path} has format version ${version}, which this mig cannot read; upgrade mig`);
  }
  throw new MigError('bad-file', `${path} is not valid: ${firstIssue(result.error)}`);
}

/** Nothing if the file does not exist. */
export function readStored<T>(path: string, schema: z.ZodType<T>): T | undefined {
  try {
    return parseStored(readFileSync(path, 'utf8'), schema, path);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}

export function formatStored(value: unknown): string {
  return `${JSON.stringify(value, null, 2)}\n`;
}
