/** Applied in the order of their numbers. One that has been released is never edited. */
import { randomBytes } from 'node:crypto';
import { type ColumnDefinitionBuilder, type Kysely, type Migration, sql } from 'kysely';
import type { Engine } from './engine.ts';
import type { Tables } from './tables.ts';

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();
const primary = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.primaryKey();

/** Ids that rise, and never come again. */
function serialFor(kind: Engine['kind']) {
  return kind === 'sqlite'
    ? (['integer', (column: ColumnDefinitionBuilder) => column.primaryKey().autoIncrement()] as const)
    : (['bigserial', primary] as const);
}

async function createJobTables(db: Kysely<Tables>, kind: Engine['kind']): Promise<void> {
  const { schema } = db;
  const [serialType, serial] = serialFor(kind);
  const idType = kind === 'sqlite' ? 'integer' : 'bigint';
  const statements = [
    schema
      .createTable('jobs')
      .addColumn('id', serialType, serial)
      .addColumn('owner', 'text', required)
      .addColumn('name', 'text')
      .addColumn('project', 'text')
      .addColumn('command', 'text', required)
      .addColumn('requirements', 'text', required)
      .addColumn('state', 'text', required)
      .addColumn('attempts', 'integer', required)
      .addColumn('resource', 'text')
      .addColumn('submitted_at', 'bigint', required)
      .addColumn('changed_at', 'bigint', required)
      .addColumn('course', 'text', required),
    schema.createIndex('jobs_by_owner').on('jobs').columns(['owner', 'id']),
    schema.createIndex('jobs_by_state').on('jobs').columns(['state', 'changed_at']),
    schema
      .createTable('specs')
      .addColumn('job', idType, (column) => column.primaryKey().references('jobs.id').onDelete('cascade'))
      .addColumn('spec', 'text', required),
    schema
      .createTable('attempts')
      .addColumn('id', 'text', primary)
      .addColumn('job', idType, (column) => column.notNull().references('jobs.id').onDelete('cascade'))
      .addColumn('resource', 'text', required)
      .addColumn('pilot', 'text', required)
      .addColumn('node', 'text', required)
      .addColumn('assignment', 'text')
      .addColumn('ending', 'text'),
    schema.createIndex('attempts_by_job').on('attempts').column('job'),
    schema
      .createTable('submissions')
      .addColumn('owner', 'text', required)
      .addColumn('key', 'text', required)
      .addColumn('digest', 'text', required)
      .addColumn('reply', 'text', required)
      .addColumn('at', 'bigint', required)
      .addPrimaryKeyConstraint('submissions_key', ['owner', 'key']),
    schema.createIndex('submissions_by_time').on('submissions').column('at'),
    schema
      .createTable('notices')
      .addColumn('id', serialType, serial)
      .addColumn('target', 'text', required)
      .addColumn('summary', 'text', required)
      .addColumn('tries', 'integer', required)
      .addColumn('due_at', 'bigint', required),
    schema.createIndex('notices_by_time').on('notices').column('due_at'),
    ...['resources', 'environments', 'groups'].map((table) =>
      schema.createTable(table).addColumn('name', 'text', primary).addColumn('definition', 'text', required),
    ),
    schema.createTable('secrets').addColumn('name', 'text', primary).addColumn('value', 'text', required),
    db.insertInto('secrets').values({ name: 'attempts', value: randomBytes(32).toString('hex') }),
  ];
  for (const statement of statements) await statement.execute();
}

async function createCampaignTables({ schema }: Kysely<Tables>, kind: Engine['kind']): Promise<void> {
  const [serialType, serial] = serialFor(kind);
  const idType = kind === 'sqlite' ? 'integer' : 'bigint';
  const ofCampaign = (column: ColumnDefinitionBuilder) =>
    column.notNull().references('campaigns.id').onDelete('cascade');
  const jobs = schema.alterTable('jobs');
  const index = (name: string, columns: string[]) => schema.createIndex(name).on('jobs').columns(columns);
  const statements = [
    schema
      .createTable('campaigns')
      .addColumn('id', serialType, serial)
      .addColumn('owner', 'text', required)
      .addColumn('name', 'text')
      .addColumn('project', 'text')
      .addColumn('state', 'text', required)
      .addColumn('submitted_at', 'bigint', required)
      .addColumn('changed_at', 'bigint', required)
      .addColumn('course', 'text', required),
    schema.createIndex('campaigns_by_owner').on('campaigns').columns(['owner', 'id']),
    schema
      .createTable('plans')
      .addColumn('campaign', idType, (column) => ofCampaign(column).primaryKey())
      .addColumn('spec', 'text', required),
    schema
      .createTable('steps')
      .addColumn('campaign', idType, ofCampaign)
      .addColumn('name', 'text', required)
      .addColumn('position', 'integer', required)
      .addColumn('record', 'text', required)
      .addPrimaryKeyConstraint('steps_key', ['campaign', 'name']),
    schema
      .createTable('matches')
      .addColumn('campaign', idType, ofCampaign)
      .addColumn('step', 'text', required)
      .addColumn('paths', 'text', required)
      .addPrimaryKeyConstraint('matches_key', ['campaign', 'step']),
    schema
      .createTable('claims')
      .addColumn('campaign', idType, ofCampaign)
      .addColumn('path', 'text', required)
      .addColumn('step', 'text', required)
      .addColumn('item', 'integer', required)
      .addColumn('round', 'integer', required)
      .addPrimaryKeyConstraint('claims_key', ['campaign', 'path']),
    jobs.addColumn('campaign', idType),
    jobs.addColumn('step', 'text'),
    jobs.addColumn('item', 'integer'),
    jobs.addColumn('standing', 'integer', (column) => column.notNull().defaultTo(0)),
    index('jobs_alone', ['owner', 'id']).where('campaign', 'is', null),
    index('jobs_by_campaign', ['campaign', 'id']).where('campaign', 'is not', null),
    index('jobs_failed', ['campaign', 'id']).where(sql.ref('state'), '=', 'FAILED'),
    index('jobs_to_redo', ['campaign', 'step']).where(sql.ref('standing'), '=', 2),
    schema
      .createTable('usage')
      .addColumn('day', 'text', required)
      .addColumn('owner', 'text', required)
      .addColumn('project', 'text', required)
      .addColumn('resource', 'text', required)
      .addColumn('seat', 'integer', required)
      .addColumn('attempts', 'bigint', required)
      .addColumn('wall_seconds', 'double precision', required)
      .addColumn('cpu_seconds', 'double precision', required)
      .addColumn('peak_memory', 'double precision', required)
      .addColumn('bytes_fetched', 'double precision', required)
      .addColumn('bytes_sent', 'double precision', required)
      .addColumn('price', 'double precision', required)
      .addPrimaryKeyConstraint('usage_key', ['day', 'owner', 'project', 'resource', 'seat']),
  ];
  for (const statement of statements) await statement.execute();
}

async function indexRunningAttempts({ schema }: Kysely<Tables>): Promise<void> {
  await schema
    .createIndex('attempts_running')
    .on('attempts')
    .column('pilot')
    .where(sql.ref('ending'), 'is', null)
    .execute();
}

export function migrationsFor(kind: Engine['kind']): Record<string, Migration> {
  return {
    '001-jobs': { up: (db) => createJobTables(db, kind) },
    '002-removals': { up: (db) => db.schema.createTable('removals').addColumn('id', 'text', primary).execute() },
    '003-campaigns': { up: (db) => createCampaignTables(db, kind) },
    '004-running-attempts': { up: indexRunningAttempts },
  };
}
