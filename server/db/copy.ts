/** Copies all rows from one database to another, of either kind. */
import { type Kysely, sql as raw } from 'kysely';
import type { Engine, Sql } from './engine.ts';
import { PAIR_SECRET } from './pairing.ts';
import type { Tables } from './tables.ts';

/** Each table's key, with those that others refer to first. */
const KEYS: { [Table in keyof Tables]: (keyof Tables[Table] & string)[] } = {
  campaigns: ['id'],
  jobs: ['id'],
  specs: ['job'],
  attempts: ['id'],
  plans: ['campaign'],
  steps: ['campaign', 'name'],
  matches: ['campaign', 'step'],
  claims: ['campaign', 'path'],
  usage: ['day', 'owner', 'project', 'resource', 'seat'],
  submissions: ['owner', 'key'],
  notices: ['id'],
  resources: ['name'],
  environments: ['name'],
  groups: ['name'],
  removals: ['id'],
  secrets: ['name'],
};
/** A row of these can hold megabytes. */
const LARGE_ROWS = new Set(['plans', 'matches', 'submissions']);

type AnyTables = Kysely<Record<string, Record<string, unknown>>>;

/** An engine, and a transaction of it. */
export interface Side {
  engine: Engine;
  sql: Sql;
}

async function copyTable(from: AnyTables, to: AnyTables, table: string, key: string[]): Promise<void> {
  let query = from
    .selectFrom(table)
    .selectAll()
    .limit(LARGE_ROWS.has(table) ? 4 : 500);
  for (const column of key) query = query.orderBy(column);
  for (let rows = await query.execute(); rows.length > 0; ) {
    await to.insertInto(table).values(rows).execute();
    const last = key.map((column) => rows.at(-1)?.[column]);
    rows = await query.where(raw<boolean>`(${raw.join(key.map(raw.ref))}) > (${raw.join(last)})`).execute();
  }
}

/** Replaces what the target holds. Gives the number of jobs. */
export async function copyDatabase(from: Side, to: Side): Promise<number> {
  const [source, target] = [from.sql, to.sql] as unknown as [AnyTables, AnyTables];
  for (const table of Object.keys(KEYS).reverse()) await target.deleteFrom(table).execute();
  for (const [table, key] of Object.entries(KEYS)) await copyTable(source, target, table, key);
  await to.sql.deleteFrom('secrets').where('name', '=', PAIR_SECRET).execute();
  // An id that came again would overwrite an old job's results.
  for (const table of ['jobs', 'campaigns', 'notices'] as const) {
    await to.engine.setLastId(to.sql, table, await from.engine.lastId(from.sql, table));
  }
  const counted = to.sql.selectFrom('jobs').select(({ fn }) => fn.countAll<number>().as('jobs'));
  return (await counted.executeTakeFirstOrThrow()).jobs;
}
