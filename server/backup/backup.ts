/**
 * A backup is a data folder with its jobs in SQLite, as it was at one instant. Files are copied while the servers go
 * on. Changes to homes then wait while a second pass catches up and a snapshot of the database begins.
 */
import { existsSync, mkdirSync, readdirSync, realpathSync, rmSync, statSync } from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { z } from 'zod';
import { MigError } from '../../protocol/errors.ts';
import { editAccounts } from '../auth/accounts.ts';
import { Locks } from '../cluster/locks.ts';
import { DataFolder, RESTORE_MARK } from '../data-folder.ts';
import { copyDatabase } from '../db/copy.ts';
import { Database } from '../db/database.ts';
import { openPaired } from '../db/pairing.ts';
import { isWithin } from '../files/paths.ts';
import { writePrivateFile } from '../system/durable.ts';
import { syncFileSystem } from '../system/linux.ts';
import { formatStored, readStored } from '../system/stored-json.ts';
import { Mirror, tallyOf } from './mirror.ts';

/** Written last, so a backup without it is incomplete. */
const LABEL = 'backup.json';
const labelSchema = z.object({
  version: z.literal(1),
  at: z.string(),
  jobs: z.int(),
  entries: z.int(),
  bytes: z.int(),
});

export type Label = z.infer<typeof labelSchema>;

const OTHER_VERSION =
  'the job database is of an older version, which a backup must not upgrade; back up with that version';

/** Also for a path that does not exist yet. */
function realPlaceOf(path: string): string {
  return existsSync(path) ? realpathSync(path) : join(realPlaceOf(dirname(resolve(path))), basename(path));
}

function claimEmptyFolder(folder: string): void {
  if (
    existsSync(folder) &&
    (!statSync(folder).isDirectory() || readdirSync(folder).some((name) => name !== 'lost+found'))
  ) {
    throw new MigError('exists', `${folder} is not an empty folder; name a new folder`);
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
  if ([data.root, ...homes()].some((part) => isWithin(realPlaceOf(part), realPlaceOf(folder)))) {
    throw new MigError('bad-option', `${folder} is inside what is to be backed up; name a folder elsewhere`);
  }
  const locks = new Locks(data, true);
  const databases: Database[] = [];
  try {
    const source = await openPaired(data, url, { refusal: OTHER_VERSION });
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
    const label: Label = { version: 1, at, jobs, ...(await tallyOf(copy.root)) };
    await writePrivateFile(join(folder, LABEL), formatStored(label));
    return { ...label, leftOut: [...mirror.leftOut] };
  } finally {
    locks.close();
    for (const database of databases) await database.close();
  }
}

export async function restore(folder: string, root: string): Promise<Label> {
  const [label, source] = [readStored(join(folder, LABEL), labelSchema), join(folder, 'data')];
  if (!label) throw new MigError('bad-file', `${folder} has no ${LABEL}, so it is not a complete backup`);
  const { entries, bytes } = await tallyOf(source);
  if (entries !== label.entries || bytes !== label.bytes) {
    throw new MigError(
      'bad-file',
      `${source} has been changed: it has ${entries} files and folders with ${bytes} bytes, and was made with ${label.entries} and ${label.bytes}`,
    );
  }
  if (isWithin(realPlaceOf(folder), realPlaceOf(root)))
    throw new MigError('bad-option', `${root} is inside the backup; name a folder elsewhere`);
  claimEmptyFolder(root);
  await writePrivateFile(join(root, RESTORE_MARK), '');
  const mirror = new Mirror();
  for (const part of readdirSync(source)) await mirror.copy(join(source, part), join(root, part));
  await syncFileSystem(root);
  rmSync(join(root, RESTORE_MARK));
  await syncFileSystem(root);
  return label;
}
