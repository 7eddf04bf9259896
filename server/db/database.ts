/**
 * SQLite in write-ahead mode. A transaction survives the death of the process as soon as it commits, and a power
 * failure once `flush` has returned. Flushing on the thread pool keeps the server answering meanwhile, and lets one
 * flush serve all the transactions before it.
 */
import { closeSync, fdatasync, openSync } from 'node:fs';
import { dirname } from 'node:path';
import { promisify } from 'node:util';
import { Kysely, Migrator, SqliteAdapter, type SqliteDatabase, SqliteDialect, type SqliteStatement } from 'kysely';
import Sqlite from 'libsql';
import { LRUCache } from 'lru-cache';
import { MigError, messageOf } from '../../protocol/errors.ts';
import { syncPaths } from '../system/durable.ts';
import { SharedRuns } from '../system/shared-runs.ts';
import { migrations } from './migrations.ts';
import type { Tables } from './tables.ts';

const flushFile = promisify(fdatasync);

export type Sql = Kysely<Tables>;

/** SQLite can roll back changes to a schema, so a crash need not leave half a migration. */
class AtomicMigrationDialect extends SqliteDialect {
  override createAdapter(): SqliteAdapter {
    return Object.defineProperty(new SqliteAdapter(), 'supportsTransactionalDdl', { value: true });
  }
}

function connect(path: string): SqliteDatabase {
  const connection = new Sqlite(path);
  connection.exec(`
    pragma busy_timeout = 5000;
    pragma journal_mode = wal;
    pragma synchronous = normal;
    pragma temp_store = memory;
    pragma foreign_keys = on;
    pragma case_sensitive_like = on;`);
  const statements = new LRUCache<string, SqliteStatement>({
    max: 200,
    memoMethod(text) {
      const statement = connection.prepare(text) as SqliteStatement;
      return Object.defineProperty(statement, 'reader', { value: statement.reader });
    },
  });
  return {
    prepare: (text) => statements.memo(text),
    close: () => {
      statements.clear();
      connection.exec('pragma wal_checkpoint(truncate)');
      connection.close();
    },
  };
}

interface Waiter {
  work(sql: Sql): Promise<unknown>;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

export class Database {
  readonly sql: Sql;
  readonly #logFd: number;
  readonly #flushes = new SharedRuns(() => flushFile(this.#logFd));
  readonly #waiters: Waiter[] = [];

  private constructor(sql: Sql, logFd: number) {
    this.sql = sql;
    this.#logFd = logFd;
  }

  static async open(path: string): Promise<Database> {
    try {
      const sql = new Kysely<Tables>({ dialect: new AtomicMigrationDialect({ database: connect(path) }) });
      const provider = { getMigrations: async () => migrations };
      const { error } = await new Migrator({ db: sql, provider }).migrateToLatest();
      if (error) throw error;
      await syncPaths([dirname(path)]);
      return new Database(sql, openSync(`${path}-wal`, 'r'));
    } catch (cause) {
      const advice = 'upgrade mig if a newer one wrote it, or restore it from a backup';
      throw new MigError('bad-file', `cannot use the job database ${path} (${messageOf(cause)}); ${advice}`, { cause });
    }
  }

  /**
   * All or nothing. Those that are asked for in one turn of the event loop share a commit, and so the pages that it
   * writes. If one of them fails, each is tried again alone, so `work` must be safe to repeat after a rollback.
   */
  transaction<T>(work: (sql: Sql) => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.#waiters.push({ work, resolve, reject }) === 1)
        setImmediate(() => this.#commit(this.#waiters.splice(0)));
    });
  }

  async #commit(waiters: Waiter[]): Promise<void> {
    const results: unknown[] = [];
    try {
      await this.sql.transaction().execute(async (sql) => {
        for (const { work } of waiters) results.push(await work(sql));
      });
      for (const [index, { resolve }] of waiters.entries()) resolve(results[index]);
    } catch (error) {
      if (waiters.length === 1) waiters[0]?.reject(error);
      else for (const waiter of waiters) await this.#commit([waiter]);
    }
  }

  /** Makes durable what has been committed so far. */
  flush(): Promise<void> {
    return this.#flushes.join();
  }

  async close(): Promise<void> {
    await this.transaction(async () => {});
    await this.flush();
    closeSync(this.#logFd);
    await this.sql.destroy();
  }
}
