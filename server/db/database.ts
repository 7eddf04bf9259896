import { Migrator } from 'kysely';
import { codeOf, MigError, messageOf } from '../../protocol/errors.ts';
import { SharedRuns } from '../system/shared-runs.ts';
import type { Engine, Sql } from './engine.ts';
import { migrationsFor } from './migrations.ts';

export type { Sql };

interface Waiter {
  work(sql: Sql): Promise<unknown>;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

export interface Opening {
  /** Why an older schema must not be upgraded now. */
  refusal?: string;
  /** The same for one that is empty. */
  refusalIfEmpty?: string;
  onOutage?: () => void;
}

async function migrate({ sql, kind }: Engine, { refusal, refusalIfEmpty }: Opening): Promise<void> {
  const migrator = new Migrator({ db: sql, provider: { getMigrations: async () => migrationsFor(kind) } });
  const done = (await migrator.getMigrations()).map(({ executedAt }) => executedAt !== undefined);
  const reason = (!done.includes(true) && refusalIfEmpty) || (done.includes(false) && refusal);
  if (reason) throw new MigError('bad-option', reason);
  const { error } = await migrator.migrateToLatest();
  if (error) throw error;
}

export class Database {
  readonly engine: Engine;
  readonly sql: Sql;
  readonly #commits = new SharedRuns<Waiter>((waiters) => this.#commit(waiters));

  private constructor(engine: Engine) {
    this.engine = engine;
    this.sql = engine.sql;
  }

  /** `place` is a file, or a postgres:// URL. */
  static async open(place: string, opening: Opening = {}): Promise<Database> {
    let engine: Engine | undefined;
    try {
      engine = place.startsWith('/')
        ? (await import('./sqlite.ts')).openSqlite(place)
        : (await import('./postgres.ts')).openPostgres(place, opening.onOutage);
      await migrate(engine, opening);
      return new Database(engine);
    } catch (error) {
      await engine?.close();
      if (codeOf(error) === 'bad-option') throw error;
      const isAway = codeOf(error) === 'no-database';
      const cause = isAway ? (error as Error).cause : error;
      const advice = isAway
        ? 'check the URL, and that the database exists and lets this user in'
        : 'upgrade mig if a newer one wrote it, or restore it from a backup';
      const problem = messageOf(cause) || codeOf(cause);
      throw new MigError('bad-file', `cannot use the job database ${engine?.name ?? place} (${problem}); ${advice}`, {
        cause,
      });
    }
  }

  /**
   * All or nothing. Those that are asked for together share a commit, and so the pages that it writes. If one of them
   * fails, each is tried again alone, so `work` must be safe to repeat after a rollback.
   */
  transaction<T>(work: (sql: Sql) => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => void this.#commits.join({ work, resolve, reject }));
  }

  /** Makes durable what has been committed so far. */
  flush(): Promise<void> {
    return this.engine.flush();
  }

  async close(): Promise<void> {
    await this.#commits.join();
    await this.flush();
    await this.engine.close();
  }

  async #commit(waiters: Waiter[]): Promise<void> {
    if (waiters.length === 0) return;
    const results: unknown[] = [];
    try {
      await this.sql.transaction().execute(async (sql) => {
        for (const { work } of waiters) results.push(await work(sql));
      });
      for (const [index, { resolve }] of waiters.entries()) resolve(results[index]);
    } catch (error) {
      // After an outage the commit may have taken place, and must not be made twice.
      if (waiters.length === 1 || codeOf(error) === 'no-database') for (const { reject } of waiters) reject(error);
      else for (const waiter of waiters) await this.#commit([waiter]);
    }
  }
}
