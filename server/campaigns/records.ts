/** Campaigns in the database. */
import { sql as raw, type Selectable } from 'kysely';
import { type JobState, PENDING_STATES } from '../../protocol/jobs/api.ts';
import type { CampaignSpec } from '../../protocol/jobs/campaign/model.ts';
import type { Matches } from '../../protocol/jobs/campaign/sweep.ts';
import type { Database, Sql } from '../db/database.ts';
import { type CampaignsTable, STANDING } from '../db/tables.ts';
import { Refusal } from '../errors.ts';
import { batchesOf, inBatches, type ListFilter, nameIsLike } from '../jobs/records.ts';
import { type CampaignRecord, campaignId, emptyTally, LiveCampaign, type StepRecord } from './campaign.ts';

function fromRow({
  name,
  project,
  submitted_at,
  changed_at,
  course,
  ...same
}: Selectable<CampaignsTable>): CampaignRecord {
  const times = { submittedAt: submitted_at, changedAt: changed_at };
  return { ...same, ...times, name: name ?? undefined, project: project ?? undefined, course: JSON.parse(course) };
}

function stepText({ name, after, repeats, progress, tally }: StepRecord): string {
  return JSON.stringify({ name, after, repeats, progress, tally });
}

export async function findCampaign(sql: Sql, id: number): Promise<CampaignRecord | undefined> {
  const row = await sql.selectFrom('campaigns').selectAll().where('id', '=', id).executeTakeFirst();
  return row && fromRow(row);
}

export function noSuchCampaign(id: string): Refusal {
  return new Refusal('not-found', `you have no campaign ${JSON.stringify(id)}; "mig status" lists yours`);
}

export async function requireCampaign(sql: Sql, id: number): Promise<CampaignRecord> {
  const record = await findCampaign(sql, id);
  if (!record) throw noSuchCampaign(campaignId({ id }));
  return record;
}

export async function findCampaigns(sql: Sql, ids: number[]): Promise<Map<number, CampaignRecord>> {
  const rows = await inBatches([...new Set(ids)], (some) =>
    sql.selectFrom('campaigns').selectAll().where('id', 'in', some).execute(),
  );
  return new Map(rows.map((row) => [row.id, fromRow(row)]));
}

/** Oldest first. */
export async function pendingCampaignIds(sql: Sql, owner?: string): Promise<number[]> {
  const query = sql.selectFrom('campaigns').select('id').where('state', 'in', PENDING_STATES).orderBy('id');
  return (await (owner === undefined ? query : query.where('owner', '=', owner)).execute()).map(({ id }) => id);
}

/** PostgreSQL may still be carrying out the last commit of the server that had the campaign. */
export async function awaitWriters({ engine, sql }: Database, id: number): Promise<void> {
  if (engine.kind !== 'postgres') return;
  await sql.selectFrom('campaigns').select('id').where('id', '=', id).forUpdate().execute();
  await sql.selectFrom('steps').select('position').where('campaign', '=', id).forUpdate().execute();
}

/** Newest first. */
export async function listCampaigns(sql: Sql, filter: ListFilter): Promise<CampaignRecord[]> {
  let query = sql.selectFrom('campaigns').selectAll().orderBy('id', 'desc').limit(filter.limit);
  for (const column of ['owner', 'project'] as const) {
    const value = filter[column];
    if (value !== undefined) query = query.where(column, '=', value);
  }
  if (filter.states) query = query.where('state', 'in', filter.states);
  if (filter.before !== undefined) query = query.where('id', '<', filter.before);
  if (filter.name !== undefined) query = query.where(nameIsLike(filter.name));
  return (await query.execute()).map(fromRow);
}

export async function campaignsUnchangedSince(sql: Sql, states: readonly JobState[], time: number): Promise<number[]> {
  const query = sql.selectFrom('campaigns').select('id').where('state', 'in', states).where('changed_at', '<', time);
  return (await query.execute()).map(({ id }) => id);
}

export async function readPlan(sql: Sql, campaign: number): Promise<CampaignSpec> {
  const row = await sql.selectFrom('plans').select('spec').where('campaign', '=', campaign).executeTakeFirstOrThrow();
  return JSON.parse(row.spec);
}

export async function hasSecondStep(sql: Sql, campaign: number): Promise<boolean> {
  return (await sql.selectFrom('steps').select('name').where('campaign', '=', campaign).limit(2).execute()).length > 1;
}

export async function readSteps(sql: Sql, campaign: number): Promise<StepRecord[]> {
  const query = sql.selectFrom('steps').select('record').where('campaign', '=', campaign).orderBy('position');
  return (await query.execute()).map(({ record }) => JSON.parse(record));
}

export async function loadCampaign(sql: Sql, record: CampaignRecord): Promise<LiveCampaign> {
  const { id } = record;
  const rows = await sql.selectFrom('matches').select(['step', 'paths']).where('campaign', '=', id).execute();
  const matches = new Map<string, Matches>(rows.map(({ step, paths }) => [step, JSON.parse(paths)]));
  const campaign = new LiveCampaign(record, await readPlan(sql, id), matches, await readSteps(sql, id));
  // One statement, so that the counts and the open jobs are of one instant.
  const openId = raw<number | null>`case when state in (${raw.join(PENDING_STATES.map(raw.lit))}) then id end`;
  const tallies = await sql
    .selectFrom('jobs')
    .select(({ fn }) => ['step', 'state', openId.as('open'), fn.countAll<number>().as('count')])
    .where('campaign', '=', id)
    .where(raw<number>`standing + 0`, '=', STANDING.counted)
    .groupBy(['step', 'state', openId])
    .execute();
  for (const step of campaign.steps.values()) step.tally = emptyTally();
  for (const { step: name, state, open, count } of tallies) {
    const step = campaign.step(name as string);
    step.tally[state] += count;
    if (open !== null) campaign.noteOpen(step, open, state);
  }
  return campaign;
}

/** Gives it its id. */
export async function insertCampaign(sql: Sql, campaign: LiveCampaign): Promise<void> {
  const { owner, name = null, project = null, state, submittedAt, course } = campaign.record;
  const row = {
    owner,
    name,
    project,
    state,
    submitted_at: submittedAt,
    changed_at: submittedAt,
    course: JSON.stringify(course),
  };
  const { id } = await sql.insertInto('campaigns').values(row).returning('id').executeTakeFirstOrThrow();
  campaign.record.id = id;
  await sql
    .insertInto('plans')
    .values({ campaign: id, spec: JSON.stringify(campaign.spec) })
    .execute();
  const steps = [...campaign.steps.values()].map((step, position) => ({
    campaign: id,
    name: step.name,
    position,
    record: stepText(step),
  }));
  for (const batch of batchesOf(steps)) await sql.insertInto('steps').values(batch).execute();
}

export async function updateCampaign(sql: Sql, { id, state, changedAt, course }: CampaignRecord): Promise<void> {
  const changes = { state, changed_at: changedAt, course: JSON.stringify(course) };
  await sql.updateTable('campaigns').set(changes).where('id', '=', id).execute();
}

export async function updateStep(sql: Sql, campaign: number, step: StepRecord): Promise<void> {
  const query = sql.updateTable('steps').set({ record: stepText(step) });
  await query.where('campaign', '=', campaign).where('name', '=', step.name).execute();
}

export async function putMatches(sql: Sql, campaign: number, step: string, matches: Matches): Promise<void> {
  const row = { campaign, step, paths: JSON.stringify(matches) };
  await sql
    .insertInto('matches')
    .values(row)
    .onConflict((conflict) => conflict.columns(['campaign', 'step']).doUpdateSet(row))
    .execute();
}

/** Takes these steps' jobs out of their tallies. */
export async function setAside(sql: Sql, campaign: number, steps: string[], standing: number): Promise<void> {
  for (const batch of batchesOf(steps)) {
    const query = sql.updateTable('jobs').set({ standing }).where('campaign', '=', campaign);
    await query.where('step', 'in', batch).where('standing', '<', standing).execute();
    if (standing === STANDING.replaced)
      await sql.deleteFrom('claims').where('campaign', '=', campaign).where('step', 'in', batch).execute();
  }
}
