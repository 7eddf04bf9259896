/** Applied in the order of their numbers. One that has been released is never edited. */
import { randomBytes } from 'node:crypto';
import { type ColumnDefinitionBuilder, type Kysely, type Migration, sql } from 'kysely';
import type { Tables } from './tables.ts';

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();
const primary = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.primaryKey();
const serial = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.primaryKey().autoIncrement();

async function createJobTables(db: Kysely<Tables>): Promise<void> {
  const { schema } = db;
  const statements = [
    schema
      .createTable('jobs')
      .addColumn('id', 'integer', serial)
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
      .addColumn('job', 'integer', (column) => column.primaryKey().references('jobs.id').onDelete('cascade'))
      .addColumn('spec', 'text', required),
    schema
      .createTable('attempts')
      .addColumn('id', 'text', primary)
      .addColumn('job', 'integer', (column) => column.notNull().references('jobs.id').onDelete('cascade'))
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
      .addColumn('id', 'integer', serial)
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

async function createCampaignTables({ schema }: Kysely<Tables>): Promise<void> {
  const ofCampaign = (column: ColumnDefinitionBuilder) =>
    column.notNull().references('campaigns.id').onDelete('cascade');
  const jobs = schema.alterTable('jobs');
  const index = (name: string, columns: string[]) => schema.createIndex(name).on('jobs').columns(columns);
  const statements = [
    schema
      .createTable('campaigns')
      .addColumn('id', 'integer', serial)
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
      .addColumn('campaign', 'integer', (column) => ofCampaign(column).primaryKey())
      .addColumn('spec', 'text', required),
    schema
      .createTable('steps')
      .addColumn('campaign', 'integer', ofCampaign)
      .addColumn('name', 'text', required)
      .addColumn('position', 'integer', required)
      .addColumn('record', 'text', required)
      .addPrimaryKeyConstraint('steps_key', ['campaign', 'name']),
    schema
      .createTable('matches')
      .addColumn('campaign', 'integer', ofCampaign)
      .addColumn('step', 'text', required)
      .addColumn('paths', 'text', required)
      .addPrimaryKeyConstraint('matches_key', ['campaign', 'step']),
    schema
      .createTable('claims')
      .addColumn('campaign', 'integer', ofCampaign)
      .addColumn('path', 'text', required)
      .addColumn('step', 'text', required)
      .addColumn('item', 'integer', required)
      .addColumn('round', 'integer', required)
      .addPrimaryKeyConstraint('claims_key', ['campaign', 'path']),
    jobs.addColumn('campaign', 'integer'),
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
      .addColumn('attempts', 'bigint', required)
      .addColumn('wall_seconds', 'double precision', required)
      .addColumn('cpu_seconds', 'double precision', required)
      .addColumn('peak_memory', 'double precision', required)
      .addColumn('bytes_fetched', 'double precision', required)
      .addColumn('bytes_sent', 'double precision', required)
      .addColumn('price', 'double precision', required)
      .addPrimaryKeyConstraint('usage_key', ['day', 'owner', 'project', 'resource']),
  ];
  for (const statement of statements) await statement.execute();
}

export const migrations: Record<string, Migration> = {
  '001-jobs': { up: createJobTables },
  '002-removals': { up: (db) => db.schema.createTable('removals').addColumn('id', 'text', primary).execute() },
  '003-campaigns': { up: createCampaignTables },
};
