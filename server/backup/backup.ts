/**
 * A backup is a data folder with its jobs in SQLite, as it was at one instant. Files are copied while the servers go
 * on. Changes to homes then wait while a second pass catches up and a snapshot of the database begins.
 */
import { existsSync, mkdirSync, readdirSync, realpathSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { z } from 'zod';
import { MigError } from '../../protocol/errors.ts';
import { editAccounts } from '../auth/accounts.ts';
import { Locks } from '../cluster/locks.ts';
import { DataFolder } from '../data-folder.ts';
import { copyDatabase } from '../db/copy.ts';
import { Database } from '../db/database.ts';
import { openPaired } from '../db/pairing.ts';
import { isWithin } from '../files/paths.ts';
import { writePrivateFile } from '../system/durable.ts';
import { syncFileSystem } from '../system/linux.ts';
import { formatStored, readStored } from '../system/stored-json.ts';
import { Mirror } from './mirror.ts';

/** Written last, so a backup without it is incomplete. */
const LABEL = 'backup.json';
const labelSchema = z.object({ version: z.literal(1), at: z.string(), jobs: z.int() });

export type Label = z.infer<typeof labelSchema>;

function claimEmptyFolder(folder: string): void {
  if (existsSync(folder) && readdirSync(folder).some((name) => name !== 'lost+found')) {
    throw new MigError('exists', `${folder} is not empty; name a new folder`);
  }
  mkdirSync(folder, { recursive: true, mode: 0o700 });
}

/** An interrupted commit is half in the home and half among the uploads, which a backup leaves out. */
function requireNoJournal({ staging }: DataFolder): void {
  const user = readdirSync(staging).find((name) => existsSync(join(staging, name, 'journal.json')));
  if (user)
    throw new MigError('busy', `a change to ${user}'s home was interrupted; let a server finish it, and try again`);
}

export async function backUp(
  data: DataFolder,
  url: string | undefined,
  folder: string,
): Promise<Label & { leftOut: string[] }> {
  const homes = (): string[] => readdirSync(data.homes).map((user) => data.home(user));
  if (
    [
      data.root,
      ...homes()
        .filter(existsSync)
        .map((home) => realpathSync(home)),
    ].some((part) => isWithin(part, resolve(folder)))
  ) {
    throw new MigError('bad-option', `${folder} is inside what is to be backed up; name a folder elsewhere`);
  }
  const locks = new Locks(data, true);
  const databases: Database[] = [];
  try {
    const source = await openPaired(data, url, { isInUse: !locks.isAlone });
    databases.push(source);
    claimEmptyFolder(folder);
    const copy = DataFolder.create(join(folder, 'data'));
    const target = await Database.open(copy.jobDatabase);
    databases.push(target);

    const mirror = new Mirror();
    const copyParts = async (parts: string[], isFinal?: boolean): Promise<void> => {
      for (const part of parts) await mirror.copy(part, join(copy.root, relative(data.root, part)), isFinal);
    };
    // A receipt says that a job's outputs were published, where the database has yet to.
    const homeParts = (): string[] => [
      ...homes(),
      ...readdirSync(data.staging).map((user) => join(data.staging, user, 'receipts')),
    ];
    await copyParts(homeParts(), false);

    await locks.file('homes').holdAll();
    requireNoJournal(data);
    const at = new Date().toISOString();
    const jobs = await source.engine.snapshot(async (sql) => {
      await sql.selectFrom('secrets').select('name').execute();
      await editAccounts(data, () => copyParts([data.accounts, data.authority, data.profiles]));
      await copyParts(homeParts());
      locks.close();
      return target.transaction((into) =>
        copyDatabase({ engine: source.engine, sql }, { engine: target.engine, sql: into }),
      );
    });
    // Logs only grow, so a later copy holds all that the snapshot knows of.
    await copyParts([data.jobLogs], false);

    await databases.pop()?.close();
    await syncFileSystem(folder);
    const label: Label = { version: 1, at, jobs };
    await writePrivateFile(join(folder, LABEL), formatStored(label));
    return { ...label, leftOut: [...mirror.leftOut] };
  } finally {
    locks.close();
    for (const database of databases) await database.close();
  }
}

export async function restore(folder: string, root: string): Promise<Label> {
  const label = readStored(join(folder, LABEL), labelSchema);
  if (!label) throw new MigError('bad-file', `${folder} has no ${LABEL}, so it is not a complete backup`);
  if (isWithin(realpathSync(folder), resolve(root)))
    throw new MigError('bad-option', `${root} is inside the backup; name a folder elsewhere`);
  claimEmptyFolder(root);
  const mirror = new Mirror();
  // The accounts come last: without them, nothing takes this for a data folder.
  const parts = readdirSync(join(folder, 'data')).filter((name) => name !== 'accounts.json');
  for (const part of [...parts, 'accounts.json']) {
    if (part === 'accounts.json') await syncFileSystem(root);
    await mirror.copy(join(folder, 'data', part), join(root, part));
  }
  await syncFileSystem(root);
  return label;
}
