/** Backing up, restoring, and moving to PostgreSQL. */
import { MigError, messageOf } from '../protocol/errors.ts';
import { backUp, restore } from '../server/backup/backup.ts';
import { readConfig, readFlags } from '../server/config.ts';
import { DataFolder } from '../server/data-folder.ts';
import { moveToPostgres, requireUnused } from '../server/db/move.ts';

export interface Flags {
  config?: string;
  /** As typed, if it was. */
  data?: string;
  defaultData: string;
  database?: string;
}

function settingsOf({ config, data, defaultData, database }: Flags): { data: string; database?: string } {
  return { data: defaultData, ...(config ? readConfig(config) : {}), ...readFlags({ data, database }) };
}

export async function backup(folder: string, flags: Flags): Promise<void> {
  const { data, database } = settingsOf(flags);
  const { at, jobs, leftOut } = await backUp(DataFolder.open(data), database, folder);
  for (const path of leftOut) console.error(`mig: left out ${JSON.stringify(path)}, which is a device, pipe or socket`);
  console.log(
    `Backed up the homes, the accounts and ${jobs} jobs as of ${at} in ${folder}. It holds the CA's key; keep it private.`,
  );
}

export async function restoreBackup(folder: string, flags: Flags): Promise<void> {
  const { data, database } = settingsOf(flags);
  if (database) await requireUnused(database);
  const { at, jobs } = await restore(folder, data);
  console.log(`Restored the homes, the accounts and ${jobs} jobs as of ${at} in ${data}.`);
  if (!database) return;
  await moveDatabase(database, flags).catch((error) => {
    throw new MigError(
      'bad-option',
      `${messageOf(error)}. The jobs are in SQLite; "mig move-database" finishes the work`,
    );
  });
}

export async function moveDatabase(url: string, flags: Flags): Promise<void> {
  const settings = settingsOf({ ...flags, database: url });
  const { jobs, database } = await moveToPostgres(DataFolder.open(settings.data), settings.database as string);
  console.log(`Moved ${jobs} jobs to ${database}. From now on, give "mig serve" that --database.`);
}
