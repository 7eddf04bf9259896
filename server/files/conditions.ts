/** Conditional requests, RFC 9110 section 13. */
import type { IncomingHttpHeaders } from 'node:http';
import { Refusal } from '../errors.ts';
import { quoted } from './paths.ts';

export type Conditions = Pick<
  IncomingHttpHeaders,
  'if-match' | 'if-none-match' | 'if-modified-since' | 'if-unmodified-since'
>;

export interface Validators {
  /** Folders have none. */
  etag?: string;
  lastModified: string;
}

/** Our tags hold no commas, so splitting a foreign tag at one cannot make a match. */
function listsTag(header: string, { etag }: Validators, comparison: 'strong' | 'weak'): boolean {
  if (header === etag || header === '*') return true;
  return header
    .split(',')
    .map((tag) => tag.trim())
    .some((tag) => tag === etag || (comparison === 'weak' && tag === `W/${etag}`));
}

/** Section 13.2.2, steps 1 and 2. `present` is undefined where there is no file. */
export function requireUnchanged(conditions: Conditions, present: Validators | undefined, path: string): void {
  const { 'if-match': tags, 'if-unmodified-since': since } = conditions;
  const hasChanged =
    tags !== undefined
      ? !present || !listsTag(tags, present, 'strong')
      : since !== undefined && present !== undefined && Date.parse(present.lastModified) > Date.parse(since);
  if (hasChanged) {
    throw new Refusal('changed', `${quoted(path)} has ${present ? 'changed' : 'gone'} on the server; fetch it again`);
  }
}

/** Steps 3 and 4, for GET and HEAD. */
export function isNotModified(conditions: Conditions, present: Validators): boolean {
  const { 'if-none-match': tags, 'if-modified-since': since } = conditions;
  if (tags !== undefined) return listsTag(tags, present, 'weak');
  return since !== undefined && Date.parse(present.lastModified) <= Date.parse(since);
}

/** Steps 1 to 3, for every other method. */
export function requireWriteConditions(conditions: Conditions, present: Validators | undefined, path: string): void {
  requireUnchanged(conditions, present, path);
  const tags = conditions['if-none-match'];
  if (tags !== undefined && present && listsTag(tags, present, 'weak')) {
    throw new Refusal('precondition-failed', `${quoted(path)} already exists; choose another name, or allow replacing`);
  }
}
