/** The commands that change names in the home and move no bytes. */
import { posix } from 'node:path';
import { codeOf, MigError } from '../../protocol/errors.ts';
import { joinHome } from '../../protocol/home.ts';
import {
  alreadyExists,
  Claims,
  goesInside,
  listTyped,
  nameOf,
  remotePath,
  spellsFolder,
  splitTarget,
} from './paths.ts';
import type { Session } from './session.ts';
import { quoted } from './text.ts';

/** A change may rightly take long to answer, so a quick question first finds out whether anybody is there. */
async function requireServer({ home }: Session): Promise<void> {
  await home.find('');
}

/** The path of something that is about to lose its name. */
async function doomedPath({ home }: Session, typed: string): Promise<string> {
  const path = remotePath(typed);
  if (path === '') throw new MigError('bad-path', 'your home itself cannot be moved or deleted; name what is in it');
  if (nameOf(typed) === '') throw new MigError('bad-path', `${quoted(typed)} ends in . or ..; write ${quoted(path)}`);
  if (spellsFolder(typed)) await listTyped(home, typed, 'self');
  return path;
}

export async function mkdir(session: Session, paths: string[]): Promise<void> {
  await requireServer(session);
  for (const typed of paths) {
    await session.attempt(typed, async () => {
      const path = remotePath(typed);
      await session.home.makeFolder(path);
      session.report({ action: 'made', path });
    });
  }
}

export async function rm(session: Session, paths: string[]): Promise<void> {
  const { recursive = false, force } = session.options;
  await requireServer(session);
  for (const typed of paths) {
    await session.attempt(typed, async () => {
      try {
        const path = await doomedPath(session, typed);
        await session.home.remove(path, recursive);
        session.report({ action: 'removed', path });
      } catch (error) {
        if (codeOf(error) === 'not-empty') {
          throw new MigError('not-empty', `${quoted(typed)} is a folder; add -r to delete it and all that it holds`);
        }
        if (!force || codeOf(error) !== 'not-found') throw error;
      }
    });
  }
}

async function move(session: Session, from: string, to: string): Promise<void> {
  const { home, options } = session;
  try {
    await home.move(from, to, options.force ?? false);
    session.report({ action: 'moved', from, to });
  } catch (error) {
    if (codeOf(error) !== 'exists') throw error;
    if (options.skipExisting) return session.report({ action: 'skipped', from, to, reason: 'exists' });
    const ends = await Promise.all([home.find(from), home.find(to)]);
    throw ends.every((entry) => entry?.type === 'file') ? alreadyExists(to) : error;
  }
}

export async function mv(session: Session, paths: string[]): Promise<void> {
  if (paths.length < 2) throw new MigError('usage', 'name a target too: mig mv SOURCE... TARGET');
  const given = splitTarget(paths, '/');
  const target = remotePath(given.target);
  const inside = goesInside(given, (await session.home.find(target))?.type, session.options);
  const claims = new Claims();
  for (const typed of given.sources) {
    await session.attempt(typed, async () => {
      const from = await doomedPath(session, typed);
      const to = inside ? joinHome(target, posix.basename(from)) : target;
      claims.take(to, 'file');
      await move(session, from, to);
    });
  }
}
