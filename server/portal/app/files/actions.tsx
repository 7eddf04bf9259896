/** What can be done to files, each with its question. */
import { Download } from 'lucide-preact';
import type { JSX } from 'preact';
import { MigError } from '../../../../protocol/errors.ts';
import { type Entry, filesPath } from '../../../../protocol/files.ts';
import { request } from '../api.ts';
import { counted } from '../format.ts';
import { ask, confirmRemoval } from '../parts/dialog.tsx';
import { href } from '../route.ts';
import { moveDrafts } from './drafts.ts';
import { join, nameOf, parentOf, typedPath } from './paths.ts';

const NAMES_SHOWN = 5;

const described = (paths: string[]): string =>
  paths.length === 1 ? `“${nameOf(paths[0] ?? '')}”` : counted(paths.length, 'item');

function inFolder(folder: string, name = ''): string {
  if (name.includes('/') || /^\.{0,2}$/.test(name.trim()))
    throw new MigError('bad-path', 'a name has no slash, and is more than dots');
  return join(folder, name);
}

function move(from: string, to: string): Promise<unknown> {
  return request(`${filesPath(from)}?move=${encodeURIComponent(to)}`, { method: 'POST' }).then(() =>
    moveDrafts(from, to),
  );
}

/** If one fails, trying again goes on from there. */
function inTurn(paths: string[], work: (path: string, folder: string) => Promise<unknown>) {
  let done = 0;
  return async ({ folder = '' }: { folder?: string } = {}): Promise<void> => {
    for (; done < paths.length; done++) await work(paths[done] as string, folder);
  };
}

export function askForFolder(parent: string, entries: Entry[]): void {
  ask({
    title: 'New folder',
    fields: [{ name: 'name', label: 'Name', required: true }],
    action: 'Make folder',
    carryOut({ name }) {
      if (entries.some(({ path }) => path === name)) throw new MigError('exists', `“${name}” is here already`);
      return request(`${filesPath(inFolder(parent, name))}?mkdir`, { method: 'POST' });
    },
  });
}

export function askForFile(parent: string): void {
  ask({
    title: 'New text file',
    fields: [{ name: 'name', label: 'Name', required: true }],
    action: 'Make file',
    async carryOut({ name }) {
      const path = inFolder(parent, name);
      await request(filesPath(path), { method: 'PUT', body: '', headers: { 'if-none-match': '*' } });
      location.assign(href('files', { path }));
    },
  });
}

export function askToRename(path: string): void {
  ask({
    title: `Rename ${described([path])}`,
    fields: [{ name: 'name', label: 'New name', value: nameOf(path), required: true }],
    action: 'Rename',
    carryOut: ({ name }) => name === nameOf(path) || move(path, inFolder(parentOf(path), name)),
  });
}

export function askToMove(paths: string[]): void {
  const hint = 'From the top of your home. It is made if need be, and nothing in it is replaced.';
  ask({
    title: `Move ${described(paths)}`,
    fields: [{ name: 'folder', label: 'To the folder', value: parentOf(paths[0] ?? ''), hint }],
    action: 'Move',
    carryOut: inTurn(paths, (path, folder) => move(path, join(typedPath(folder), nameOf(path)))),
  });
}

export function askToDelete(paths: string[]): void {
  const names = paths.slice(0, NAMES_SHOWN).join(', ') + (paths.length > NAMES_SHOWN ? ' and more' : '');
  const remove = inTurn(paths, (path) =>
    request(`${filesPath(path)}?recursive`, { method: 'DELETE' }).then(() => moveDrafts(path)),
  );
  confirmRemoval(
    'Delete',
    described(paths),
    `${paths.length > 1 ? `${names}. ` : ''}A folder goes with all that is in it. This cannot be undone.`,
    remove,
  );
}

export function DownloadLink({ path, isSpeltOut }: { path: string; isSpeltOut?: boolean }): JSX.Element {
  const label = isSpeltOut ? undefined : `Download ${nameOf(path)}`;
  return (
    <a
      class={isSpeltOut ? 'button' : 'button quiet'}
      href={filesPath(path)}
      download={nameOf(path)}
      aria-label={label}
      title={label}
    >
      <Download aria-hidden />
      {isSpeltOut && 'Download'}
    </a>
  );
}
