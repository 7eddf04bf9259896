import { MigError } from '../protocol/errors.ts';
import { readAccounts, type Share } from '../server/auth/accounts.ts';
import { addShare, removeShare } from '../server/auth/shares.ts';
import { DataFolder } from '../server/data-folder.ts';
import { printColumns } from './columns.ts';

function readersOf({ users }: Share): string {
  return users === 'all' ? 'all users' : users.join(', ') || 'nobody';
}

export async function add(
  name: string,
  folder: string,
  options: { data: string; user?: string[]; all?: boolean },
): Promise<void> {
  const users = options.all ? 'all' : options.user && [...new Set(options.user)];
  if (!users) throw new MigError('bad-option', 'say who may read the share: --user NAME (repeatable), or --all');
  const share = await addShare(DataFolder.open(options.data), { name: name.replace(/^@/, ''), folder, users });
  console.log(`${share.folder} is served read-only as @${share.name} to ${readersOf(share)}.`);
}

export function list(options: { data: string; json?: boolean }): void {
  const { shares } = readAccounts(DataFolder.open(options.data));
  const rows = shares.map((share) => [`@${share.name}`, share.folder, readersOf(share)]);
  if (options.json) console.log(JSON.stringify(shares));
  else printColumns([['PATH', 'FOLDER', 'READERS'], ...rows]);
}

export async function remove(name: string, options: { data: string }): Promise<void> {
  await removeShare(DataFolder.open(options.data), name.replace(/^@/, ''));
  console.log(`Stopped serving ${name}.`);
}
