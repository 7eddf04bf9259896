/**
 * SQLite in write-ahead mode. A transaction survives the death of the process as soon as it commits, and a power
 * failure once `flush` has returned. Flushing on the thread pool keeps the server answering meanwhile, and lets one
 * flush serve all the transactions before it.
 */
import { dirname } from 'node:path';
import { Kysely, sql as raw, SqliteAdapter, type SqliteDatabase, SqliteDialect, type SqliteStatement } from 'kysely';
import Sqlite from 'libsql';
import { LRUCache } from 'lru-cache';
import { syncData, syncPaths } from '../system/durable.ts';
import { SharedRuns } from '../system/shared-runs.ts';
import type { Engine } from './engine.ts';
import type { Tables } from './tables.ts';

/** SQLite can roll back changes to a schema, so a crash need not leave half a migration. */
class AtomicMigrationDialect extends SqliteDialect {
  override createAdapter(): SqliteAdapter {
    return Object.defineProperty(new SqliteAdapter(), 'supportsTransactionalDdl', { value: true });
  }
}

function connect(path: string): SqliteDatabase {
  const connection = new Sqlite(path);
  connection.exec(`
    pragma busy_timeout = 60000;
    pragma journal_mode = wal;
    pragma synchronous = normal;
    pragma temp_store = memory;
    pragma foreign_keys = on;
    pragma case_sensitive_like = on;`);
  const statements = new LRUCache<string, SqliteStatement>({
    max: 200,
    memoMethod(text) {
      // A transaction that began as a reader would fail, rather than wait, where another worker writes.
      const statement = connection.prepare(text === 'begin' ? 'begin immediate' : text) as SqliteStatement;
      return Object.defineProperty(statement, 'reader', { value: statement.reader });
    },
  });
  return {
    prepare: (text) => statements.memo(text),
    close: () => {
      statements.clear();
      connection.exec('pragma busy_timeout = 0; pragma wal_checkpoint(truncate)');
      connection.close();
    },
  };
}

export function openSqlite(path: string): Engine {
  const sql = new Kysely<Tables>({ dialect: new AtomicMigrationDialect({ database: connect(path) }) });
  let nameIsDurable: Promise<void> | undefined;
  const flushes = new SharedRuns(async () => {
    nameIsDurable ??= syncPaths([dirname(path)]);
    await Promise.all([nameIsDurable, syncData(`${path}-wal`)]);
  });
  return {
    kind: 'sqlite',
    name: path,
    sql,
    flush: () => flushes.join(),
    async lastId(sql, table) {
      const { rows } = await raw<{ seq: number }>`select seq from sqlite_sequence where name = ${table}`.execute(sql);
      return rows[0]?.seq ?? 0;
    },
    async setLastId(sql, table, id) {
      await raw`delete from sqlite_sequence where name = ${table}`.execute(sql);
      await raw`insert into sqlite_sequence values (${table}, cast(${id} as integer))`.execute(sql);
    },
    snapshot: (read) =>
      sql.connection().execute(async (connection) => {
        await raw`begin deferred`.execute(connection);
        return read(connection).finally(() => raw`rollback`.execute(connection));
      }),
    close: () => sql.destroy(),
  };
}
