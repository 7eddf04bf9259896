import { Kysely, PostgresDialect, type PostgresPool, type PostgresPoolClient, sql as raw } from 'kysely';
import pg from 'pg';
import { noDatabase, Refusal } from '../errors.ts';
import type { Engine } from './engine.ts';
import type { Tables } from './tables.ts';

const POOL_SIZE = 8;
const CONNECT_MS = 10_000;
const QUERY_MS = 120_000;
/** The connection has failed, or the server is starting, stopping or out of resources. */
const OUTAGE_CODES = /^(08|25P03|53|57P)/;
const NUL_IN_TEXT = '22021';

/** Ids, times and sums all fit a double. */
const types: pg.CustomTypesConfig = {
  getTypeParser: (oid: number) =>
    oid === pg.types.builtins.INT8 || oid === pg.types.builtins.NUMERIC ? Number : pg.types.getTypeParser(oid),
};

function settingsFor(url: string, queryMs: number): pg.ClientConfig {
  return {
    connectionString: url,
    application_name: 'mig',
    types,
    keepAlive: true,
    connectionTimeoutMillis: CONNECT_MS,
    query_timeout: queryMs,
    // The rows that a vanished server had locked are freed by then.
    idle_in_transaction_session_timeout: QUERY_MS,
  };
}

export function newClient(url: string, queryMs: number): pg.Client {
  return new pg.Client(settingsFor(url, queryMs));
}

/** Tells an outage, after which nobody knows what was committed, from a statement that was refused. */
function watched(pool: pg.Pool, onOutage: () => void): PostgresPool {
  const connect = async (): Promise<PostgresPoolClient> => {
    const client = await pool.connect().catch((cause) => Promise.reject(noDatabase(cause)));
    let outage: Refusal | undefined;
    const query = async (text: string, values: unknown[]): Promise<unknown> => {
      if (outage) throw outage;
      try {
        return await client.query(text, values);
      } catch (error) {
        const code = error instanceof pg.DatabaseError ? error.code : undefined;
        if (code === NUL_IN_TEXT) throw new Refusal('bad-request', 'a name or key holds a NUL character; remove it');
        if (code && !OUTAGE_CODES.test(code)) throw error;
        outage = noDatabase(error);
        onOutage();
        throw outage;
      }
    };
    return { query: query as PostgresPoolClient['query'], release: () => client.release(outage) };
  };
  return { connect, end: () => pool.end() };
}

export function openPostgres(url: string, onOutage = (): void => {}): Engine {
  const pool = new pg.Pool({ ...settingsFor(url, QUERY_MS), max: POOL_SIZE, idleTimeoutMillis: 0 });
  // A connection that breaks between two queries is dropped by the pool, or fails its next one.
  pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
  const sql = new Kysely<Tables>({ dialect: new PostgresDialect({ pool: watched(pool, onOutage) }) });
  const { protocol, host, pathname } = new URL(url);
  return {
    kind: 'postgres',
    name: `${protocol}//${host}${pathname}`,
    sql,
    flush: async () => {},
    async lastId(sql, table) {
      const query = raw<{
        id: number | null;
      }>`select pg_sequence_last_value(pg_get_serial_sequence(${table}, 'id')) as id`;
      return (await query.execute(sql)).rows[0]?.id ?? 0;
    },
    async setLastId(sql, table, id) {
      if (id > 0) await raw`select setval(pg_get_serial_sequence(${table}, 'id'), ${id})`.execute(sql);
    },
    snapshot: (read) =>
      sql
        .transaction()
        .setIsolationLevel('repeatable read')
        .execute(async (transaction) => {
          await raw`set local idle_in_transaction_session_timeout = 0`.execute(transaction);
          return read(transaction);
        }),
    close: () => sql.destroy(),
  };
}
