import pLimit from 'p-limit';
import { MigError } from '../../protocol/errors.ts';
import { FINAL_STATES, PENDING_STATES } from '../../protocol/jobs/api.ts';
import { type CampaignDetail, isCampaignId } from '../../protocol/jobs/campaign/api.ts';
import type { JobFilter } from '../../protocol/jobs/client.ts';
import { counted } from '../files/text.ts';
import { watchCampaign } from './follow-campaign.ts';
import { checkStep, isCampaign, latest, lookUp, rowOf } from './listing.ts';
import { detailRows, LIST_HEADINGS } from './render.ts';
import { campaignRows, stepRows } from './render-campaign.ts';
import { type JobSession, pinned, pinnedIds } from './session.ts';
import { watch } from './watch.ts';

const DEFAULT_LIMIT = 50;
const REQUESTS_AT_ONCE = 8;
const FAILURES_SHOWN = 5;
/** The listing has the newest first, so the first failures are sought among so many. */
const FAILURES_SOUGHT = 500;

interface StatusOptions extends Omit<JobFilter, 'state'> {
  state?: string[];
  limit?: string;
  all?: boolean;
  watch?: boolean;
  ids?: boolean;
}

const STATES = new Map<string, readonly string[]>([
  ...[...PENDING_STATES, ...FINAL_STATES].map((state) => [state, [state]] as const),
  ['PENDING', PENDING_STATES],
  ['ENDED', FINAL_STATES],
  ['RUNNING', ['EXECUTING']],
  ['CANCELLED', ['CANCELED']],
]);

function statesNamed(typed: string): readonly string[] {
  const states = STATES.get(typed.trim().toUpperCase());
  if (states) return states;
  const known = [...PENDING_STATES, ...FINAL_STATES].join(', ').toLowerCase();
  throw new MigError('usage', `"${typed}" is not a state. They are ${known}; or write pending or ended`);
}

function filterOf({ state, name, project, resource, user, campaign, step }: StatusOptions): JobFilter {
  if (step && !campaign) throw new MigError('usage', '--step goes with --campaign ID');
  return {
    state: state && [...new Set(state.join().split(',').flatMap(statesNamed))].join(),
    name,
    project,
    resource,
    user,
    campaign,
    step,
  };
}

function limitOf({ all, limit }: StatusOptions): number {
  if (limit === undefined) return all ? Number.POSITIVE_INFINITY : DEFAULT_LIMIT;
  if (!/^[1-9]\d*$/.test(limit)) throw new MigError('usage', '--limit takes a number above 0; --all lists every job');
  return Number(limit);
}

async function describeCampaign(session: JobSession, campaign: CampaignDetail): Promise<void> {
  const filter = { campaign: campaign.id, state: 'FAILED' };
  const failed = campaign.counts.FAILED > 0 ? (await session.api.jobs(filter, FAILURES_SOUGHT)).jobs : [];
  const failures = failed.reverse().slice(0, FAILURES_SHOWN);
  session.print([{ ...campaign, failures }], () => campaignRows(campaign, failures));
  if (campaign.steps.length > 1) session.print([], () => stepRows(campaign));
}

function printIds(session: JobSession, listed: { id: string }[]): void {
  session.print([], () => listed.map(({ id }) => [id]));
}

async function describe(session: JobSession, ids: string[], options: StatusOptions): Promise<void> {
  const [only = '', ...others] = ids;
  if (options.watch && isCampaignId(only) && others.length === 0) return watchCampaign(session, only);
  const tried = await pLimit(REQUESTS_AT_ONCE).map(ids, (id) => session.files.attempt(id, () => lookUp(session, id)));
  const found = tried.filter((one) => one !== undefined);
  if (options.watch) return watch(session, found);
  if (options.ids) return printIds(session, found);
  for (const [index, one] of found.entries()) {
    if (index > 0) session.print([], () => [['']]);
    if (isCampaign(one)) await describeCampaign(session, one);
    else session.print([one], () => detailRows(one));
  }
}

/** A mistyped id or step would otherwise give an empty list. */
async function campaignNamed(session: JobSession, typed: string, step?: string): Promise<CampaignDetail> {
  const id = await pinned(session, typed);
  if (!isCampaignId(id)) throw new MigError('usage', `--campaign takes an id such as c12, and ${id} is none`);
  const campaign = await session.api.campaign(id);
  checkStep(campaign, step);
  return campaign;
}

export async function status(session: JobSession, operands: string[], options: StatusOptions): Promise<void> {
  const filter = filterOf(options);
  if (operands.length > 0) {
    if (Object.values(filter).some(Boolean)) {
      throw new MigError('usage', "give job ids or filters, not both. A campaign's jobs are listed by --campaign ID");
    }
    return describe(session, await pinnedIds(session, operands), options);
  }
  const campaign = filter.campaign ? await campaignNamed(session, filter.campaign, filter.step) : undefined;
  const list = () => latest(session, { ...filter, campaign: campaign?.id }, limitOf(options));
  const { listed, more } = await list();
  // The latest ends up next to the prompt.
  listed.reverse();
  // With its campaign among them, the watch outlasts the gaps between steps.
  if (options.watch)
    return watch(session, campaign ? [campaign, ...listed] : listed, async () => (await list()).listed);
  if (options.ids) printIds(session, listed);
  else session.print(listed, () => [LIST_HEADINGS, ...listed.map(rowOf)]);
  if (more && !options.limit) session.notify(`these are the latest ${DEFAULT_LIMIT}; --all lists every job`);
}

export async function why(session: JobSession, [typed = '']: string[]): Promise<void> {
  const id = await pinned(session, typed);
  const explanation = await (isCampaignId(id) ? session.api.whyCampaign(id) : session.api.why(id));
  const { state, summary, resources, clauses = [] } = explanation;
  session.print([explanation], () => [[`${state}: ${summary}`]]);
  session.print([], () => resources.map(({ name, unmet }) => [`  ${name}`, unmet.join('; ') || 'fits']));
  if (clauses.length === 0) return;
  session.print([], () => [
    ['  TRUE OF', 'LEFT', 'REQUIREMENT'],
    ...clauses.map(({ text, alone, left }) => [`  ${counted(alone, 'resource')}`, String(left), text]),
  ]);
}
