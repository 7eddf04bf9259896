import { joinHome } from '../../protocol/home.ts';
import { listTyped, remotePath } from './paths.ts';
import type { Listed } from './printer.ts';
import type { Session } from './session.ts';

/** By name, with each folder's contents straight after it. */
function sorted(entries: Listed[]): Listed[] {
  return entries
    .map((entry) => ({ entry, key: entry.name.replaceAll('/', '\0') }))
    .sort((a, b) => (a.key < b.key ? -1 : Number(a.key > b.key)))
    .map(({ entry }) => entry);
}

export async function ls(session: Session, paths: string[]): Promise<void> {
  const { long = false, recursive } = session.options;
  for (const typed of paths.length > 0 ? paths : ['/']) {
    await session.attempt(typed, async () => {
      const [self, ...below] = await listTyped(session.home, typed, recursive ? 'tree' : 'children');
      const top = remotePath(typed);
      const entries = (self.type === 'folder' ? below : [self]).map((entry) => ({
        ...entry,
        path: joinHome(top, entry.path),
        name: entry.path || top,
      }));
      session.printer.listing(sorted(entries), { long, fullPaths: paths.length > 1 });
    });
  }
}

export async function stat(session: Session, paths: string[]): Promise<void> {
  for (const typed of paths) {
    await session.attempt(typed, async () => {
      const [entry] = await listTyped(session.home, typed, 'self');
      session.printer.details({ ...entry, path: remotePath(typed) });
    });
  }
}
