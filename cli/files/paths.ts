/** What typed paths mean, and where get, put and mv place their sources. */
import { MigError } from '../../protocol/errors.ts';
import type { Entry } from '../../protocol/files.ts';
import { type Depth, type Home, homePath, type Listing } from '../../protocol/home.ts';
import { isUrl, parseAddress } from '../../protocol/http/address.ts';
import type { FileOptions } from '../file-commands.ts';
import { quoted } from './text.ts';

/** An unset shell variable must not come to mean the whole home, or the working folder. */
export function requireNotEmpty(typed: string): string {
  if (typed === '') throw new MigError('bad-path', 'a path is empty; write / for your home, or . for this folder');
  return typed;
}

export function remotePath(typed: string): string {
  if (isUrl(typed)) {
    throw new MigError('bad-path', `${parseAddress(typed).label} is a URL; only cat and get can read those`);
  }
  return homePath(requireNotEmpty(typed));
}

export function spellsFolder(typed: string): boolean {
  return /\/$|(^|\/)\.\.?$/.test(typed);
}

/** The name that a source takes in a folder. As with cp, `data/.` has none: it stands for what `data` holds. */
export function nameOf(typed: string): string {
  const name = typed.split('/').findLast(Boolean) ?? '';
  return name === '.' || name === '..' ? '' : name;
}

export function notFolder(path: string): MigError {
  return new MigError('not-folder', `${quoted(path)} is not a folder; check the path, or move that file away`);
}

export function needsRecursive(path: string): MigError {
  return new MigError('is-folder', `${quoted(path)} is a folder; add -r to copy it and all that it holds`);
}

export function unavailable(path: string, reason: string): MigError {
  return new MigError('unavailable', `${quoted(path)} cannot be copied: ${reason}`);
}

export function alreadyExists(path: string): MigError {
  return new MigError('exists', `${quoted(path)} already exists; replace it with --force, or keep it with -n`);
}

export async function listTyped(home: Home, typed: string, depth: Depth): Promise<Listing> {
  const path = remotePath(typed);
  const listing = await home.list(path, depth);
  if (listing[0].type === 'file' && spellsFolder(typed)) throw notFolder(path);
  return listing;
}

export function splitTarget(paths: string[], fallback: string): { sources: string[]; target: string } {
  if (paths.length === 1) return { sources: paths, target: fallback };
  return { sources: paths.slice(0, -1), target: requireNotEmpty(paths.at(-1) as string) };
}

/** Whether the sources go into the target, and not to its name. `present` is what is there now. */
export function goesInside(
  { sources, target }: { sources: string[]; target: string },
  present: Entry['type'] | undefined,
  { exactTarget }: FileOptions,
): boolean {
  if (present && present !== 'folder' && spellsFolder(target)) throw notFolder(target);
  const inside = !exactTarget && (present === 'folder' || spellsFolder(target));
  if (inside || sources.length === 1) return inside;
  if (exactTarget) throw new MigError('usage', '--exact-target takes one source');
  if (present) throw notFolder(target);
  throw new MigError('not-found', `there is no folder ${quoted(target)} for these files; end it with / to make it`);
}

/** Keeps one command from writing two things to one name. Folders may merge. */
export class Claims {
  private readonly taken = new Map<string, 'file' | 'folder'>();

  take(path: string, type: 'file' | 'folder'): void {
    const earlier = this.taken.get(path);
    if (earlier === 'file' || (earlier && type === 'file')) {
      throw new MigError('exists', `two sources would both become ${quoted(path)}; give the second another target`);
    }
    this.taken.set(path, type);
  }
}
