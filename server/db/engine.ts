import type { Kysely } from 'kysely';
import type { Tables } from './tables.ts';

export type Sql = Kysely<Tables>;

/** The tables whose ids the database gives out. */
export type NumberedTable = 'jobs' | 'campaigns' | 'notices';

/** What differs between SQLite and PostgreSQL. */
export interface Engine {
  readonly kind: 'sqlite' | 'postgres';
  /** For messages, without a password. */
  readonly name: string;
  readonly sql: Sql;
  /** Makes durable what has been committed so far. */
  flush(): Promise<void>;
  /** The highest id ever given out, which may be that of a row long gone. */
  lastId(sql: Sql, table: NumberedTable): Promise<number>;
  setLastId(sql: Sql, table: NumberedTable, id: number): Promise<void>;
  /** Runs `read` on the database as it is at its first query. */
  snapshot<T>(read: (sql: Sql) => Promise<T>): Promise<T>;
  close(): Promise<void>;
}
