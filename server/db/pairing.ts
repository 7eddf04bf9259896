/** A data folder and its job database belong together. With the wrong one, jobs would vanish or overwrite old results. */
import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { z } from 'zod';
import { MigError } from '../../protocol/errors.ts';
import type { DataFolder } from '../data-folder.ts';
import { writePrivateFile } from '../system/durable.ts';
import { formatStored, readStored } from '../system/stored-json.ts';
import { Database, type Opening, type Sql } from './database.ts';

/** In the folder of an installation on PostgreSQL. */
const markSchema = z.object({ version: z.literal(1), id: z.string(), database: z.string(), isSettled: z.boolean() });
type Mark = z.infer<typeof markSchema>;

export const PAIR_SECRET = 'folder';

function mismatch(message: string): MigError {
  return new MigError('bad-option', message);
}

export async function pairIdIn(sql: Sql): Promise<string | undefined> {
  return (await sql.selectFrom('secrets').select('value').where('name', '=', PAIR_SECRET).executeTakeFirst())?.value;
}

export function readMark(data: DataFolder): Mark | undefined {
  return readStored(data.databaseMark, markSchema);
}

/**
 * Gives an unused database to the folder, with what `fill` puts in it. The mark is written before and settled after, so
 * an interruption leaves neither side looking like another's.
 */
export async function pair(data: DataFolder, database: Database, fill?: (sql: Sql) => Promise<void>): Promise<void> {
  const id = readMark(data)?.id ?? randomUUID();
  const { name } = database.engine;
  if (((await pairIdIn(database.sql)) ?? id) !== id) {
    throw mismatch(`${name} belongs to another data folder; all servers of one grid need the same, shared --data`);
  }
  const mark = (isSettled: boolean): Promise<void> =>
    writePrivateFile(data.databaseMark, formatStored({ version: 1, id, database: name, isSettled } satisfies Mark));
  await mark(false);
  await database.transaction(async (sql) => {
    await fill?.(sql);
    await sql.deleteFrom('secrets').where('name', '=', PAIR_SECRET).execute();
    await sql.insertInto('secrets').values({ name: PAIR_SECRET, value: id }).execute();
  });
  await mark(true);
}

/** The folder's own database: its SQLite file, or the one at `url`. */
export async function openPaired(data: DataFolder, url: string | undefined, opening?: Opening): Promise<Database> {
  const mark = readMark(data);
  if (url === undefined) {
    if (mark?.isSettled) throw mismatch(`${data.root} keeps its jobs in ${mark.database}; name that with --database`);
    return Database.open(data.jobDatabase, opening);
  }
  if (!mark?.isSettled && existsSync(data.jobDatabase)) {
    throw mismatch(`${data.root} keeps its jobs in SQLite; "mig move-database" takes them to PostgreSQL`);
  }
  const wrongOne = mark?.isSettled
    ? `this database does not hold the jobs of ${data.root}, which went to ${mark.database}`
    : undefined;
  const database = await Database.open(url, { ...opening, refusalIfEmpty: wrongOne });
  try {
    if (!mark?.isSettled) await pair(data, database);
    else if ((await pairIdIn(database.sql)) !== mark.id) throw mismatch(wrongOne as string);
    return database;
  } catch (error) {
    await database.close();
    throw error;
  }
}
