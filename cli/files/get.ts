import { type BigIntStats, lstatSync, mkdirSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, resolve } from 'node:path';
import { unescape as unescapeText } from 'node:querystring';
import { codeOf, MigError } from '../../protocol/errors.ts';
import { joinHome } from '../../protocol/home.ts';
import { isUrl, parseAddress } from '../../protocol/http/address.ts';
import { inParallel } from '../../protocol/parallel.ts';
import { type Download, download } from './download.ts';
import { attributesOf, reasonToSkip, resumeHint } from './overwrite.ts';
import {
  Claims,
  goesInside,
  listTyped,
  nameOf,
  needsRecursive,
  notFolder,
  remotePath,
  splitTarget,
  unavailable,
} from './paths.ts';
import { FILES_AT_ONCE, type Session } from './session.ts';
import { homeSource, labelOf, type Source, urlSource } from './source.ts';
import { quoted } from './text.ts';

/** Not path.join, which would settle `link/..` without asking the file system. */
function under(folder: string, path: string): string {
  return path === '' ? folder : `${folder.replace(/\/+$/, '')}/${path}`;
}

function nameInUrl(url: string): string {
  const { target, label } = parseAddress(url);
  const name = unescapeText(target.replace(/\?.*/, '').split('/').at(-1) ?? '');
  if (/^\.{0,2}$|[/\p{Cc}]/u.test(name)) {
    throw new MigError('usage', `${label} does not end in a usable file name; give one: mig get URL NAME`);
  }
  return name;
}

function statOf(path: string): BigIntStats | undefined {
  try {
    return statSync(path, { bigint: true, throwIfNoEntry: false });
  } catch (error) {
    throw codeOf(error) === 'ENOTDIR' ? notFolder(dirname(path) === '.' ? basename(path) : dirname(path)) : error;
  }
}

/** Makes the folders, and gathers the files to fetch. */
class Plan {
  readonly downloads: (Download & { to: string })[] = [];
  private readonly session: Session;
  private readonly claims = new Claims();

  constructor(session: Session) {
    this.session = session;
  }

  async addFromHome(typed: string, top: string): Promise<void> {
    const { session } = this;
    const listing = await listTyped(session.home, typed, session.options.recursive ? 'tree' : 'self');
    const root = remotePath(typed);
    if (listing[0].type === 'folder' && !session.options.recursive) throw needsRecursive(root);
    // What lies in a folder that could not be made needs no error of its own.
    const made = new Set<string>();
    for (const entry of listing) {
      if (entry.path !== '' && !made.has(entry.path.replace(/\/?[^/]*$/, ''))) continue;
      const [from, to] = [joinHome(root, entry.path), under(top, entry.path)];
      await session.attempt(to, () => {
        if (entry.type === 'unavailable') throw unavailable(from, entry.reason);
        if (entry.type === 'file') return this.addFile(homeSource(session.home, from, entry), to);
        this.claims.take(resolve(to), 'folder');
        if (statOf(to)?.isDirectory() === false) throw notFolder(to);
        mkdirSync(to, { recursive: true });
        made.add(entry.path);
      });
    }
  }

  addFile(source: Source, to: string): void {
    this.claims.take(resolve(to), 'file');
    const present = statOf(to);
    if (present?.isDirectory()) {
      throw new MigError('is-folder', `${quoted(to)} is a folder, and a file cannot replace it; choose another target`);
    }
    if (present ? !present.isFile() : lstatSync(to, { throwIfNoEntry: false })) {
      throw new MigError('exists', `${quoted(to)} is not a regular file; write to it with mig cat SOURCE > TARGET`);
    }
    const reason = present && reasonToSkip(source, attributesOf(present), to, this.session.options);
    if (reason) this.session.report({ action: 'skipped', from: source.label, to, reason });
    // As with cp, a link is written through.
    else if (present) this.downloads.push({ source, to, path: realpathSync.native(to), mode: Number(present.mode) });
    else this.downloads.push({ source, to, path: to });
  }
}

export async function get(session: Session, paths: string[]): Promise<void> {
  const given = splitTarget(paths, '.');
  const { sources, target } = given;
  if (target === '-') throw new MigError('usage', 'use mig cat to write to standard output, or ./- for that name');
  if (isUrl(target)) throw new MigError('usage', 'the last path is the local target; add . for this folder');
  const present = statOf(target);
  const inside = goesInside(given, present && (present.isDirectory() ? 'folder' : 'file'), session.options);

  const plan = new Plan(session);
  for (const typed of sources) {
    await session.attempt(labelOf(typed), async () => {
      const name = (): string => (isUrl(typed) ? nameInUrl(typed) : nameOf(typed) && nameOf(remotePath(typed)));
      const to = inside ? under(target, name()) : target;
      if (isUrl(typed)) plan.addFile(await urlSource(session, typed), to);
      else await plan.addFromHome(typed, to);
    });
  }
  if (plan.downloads.length === 0) return;

  mkdirSync(inside ? target : dirname(target), { recursive: true });
  session.resumeHint = resumeHint(!inside && !present && statOf(target) !== undefined);
  await session.showProgress(plan.downloads.reduce((sum, { source }) => sum + source.size, 0));
  await inParallel(plan.downloads, FILES_AT_ONCE, ({ to, ...file }) =>
    session.attempt(to, async () => {
      const resumedBytes = await download(file, session.progress);
      session.report({ action: 'copied', from: file.source.label, to, size: file.source.size, resumedBytes });
    }),
  );
}
