import { renameSync } from 'node:fs';
import { MigError } from '../../protocol/errors.ts';
import type { DataFolder } from '../data-folder.ts';
import { copyDatabase } from './copy.ts';
import { Database } from './database.ts';
import { pair, pairIdIn, readMark } from './pairing.ts';

const USED = 'this database has been used for a grid; make a new one, or drop it and make it again';

export async function requireUnused(url: string): Promise<void> {
  const database = await Database.open(url);
  const pairId = await pairIdIn(database.sql).finally(() => database.close());
  if (pairId !== undefined) throw new MigError('bad-option', USED);
}

/** Takes a folder's jobs from SQLite to an unused PostgreSQL database. If it is interrupted, SQLite stays in use. */
export async function moveToPostgres(data: DataFolder, url: string): Promise<{ jobs: number; database: string }> {
  const unlock = data.lock('exclusive');
  const databases: Database[] = [];
  let jobs = 0;
  try {
    const mark = readMark(data);
    if (mark?.isSettled) throw new MigError('bad-option', `${data.root} keeps its jobs in ${mark.database} already`);
    for (const place of [data.jobDatabase, url]) databases.push(await Database.open(place));
    const [source, target] = databases as [Database, Database];
    await pair(data, target, async (sql) => {
      jobs = await copyDatabase(source, { engine: target.engine, sql });
    });
    await databases.shift()?.close();
    renameSync(data.jobDatabase, `${data.jobDatabase}.moved`);
    return { jobs, database: target.engine.name };
  } finally {
    for (const database of databases) await database.close();
    unlock();
  }
}
