/** The one rule by which get and put treat a file that is already at the target. */
import type { BigIntStats } from 'node:fs';
import type { FileOptions } from '../file-commands.ts';
import { alreadyExists } from './paths.ts';

interface Attributes {
  size: number;
  mtimeMs?: number;
}

/** From BigInt times, because a float rounds .1239999 s up to the next millisecond. */
export function attributesOf({ size, mtimeMs }: BigIntStats): Attributes {
  return { size: Number(size), mtimeMs: Number(mtimeMs) };
}

/** Copies keep their times, so this finds the files that an interrupted command had finished. */
function looksSame(source: Attributes, present: Attributes): boolean {
  return source.mtimeMs !== undefined && source.mtimeMs === present.mtimeMs && source.size === present.size;
}

/** Why the copy is skipped, or nothing if it goes ahead. Throws if it would destroy a file unasked. */
export function reasonToSkip(
  source: Attributes,
  present: Attributes,
  to: string,
  { force, skipExisting }: FileOptions,
): 'same' | 'exists' | undefined {
  if (force) return undefined;
  if (skipExisting) return 'exists';
  if (looksSame(source, present)) return 'same';
  throw alreadyExists(to);
}

/** A folder that was copied to a new name exists by the second try, and the same command would copy it inside. */
export function resumeHint(madeTarget: boolean): string {
  return `to resume, run the same command again${madeTarget ? ' with -T added' : ''}`;
}
