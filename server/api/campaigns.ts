/** /api/campaigns, and what the command line needs in order to submit and name them. */
import { z } from 'zod';
import { onCampaign, summaryInList } from '../campaigns/calls.ts';
import { type CampaignRecord, campaignId } from '../campaigns/campaign.ts';
import { findCampaign, listCampaigns, noSuchCampaign, readPlan } from '../campaigns/records.ts';
import { submitCampaign } from '../campaigns/submit.ts';
import { Refusal } from '../errors.ts';
import { noSuchJob } from '../jobs/control.ts';
import { InputLister } from '../jobs/inputs.ts';
import { hasEnded } from '../jobs/job.ts';
import { listJobs } from '../jobs/records.ts';
import { limits } from '../limits.ts';
import * as schemas from './campaign-schemas.ts';
import { departure } from './json.ts';
import { type Call, type Operation, operation } from './operation.ts';
import { byOperator, listQuery, ownerFilter, signalBody, signalNamed } from './requests.ts';
import { explanation, wait } from './schemas.ts';

/** Another's campaign does not exist, except to an operator. */
export async function campaignOf({ grid, caller: { user }, subject }: Call<unknown, unknown>): Promise<CampaignRecord> {
  const id = schemas.campaignNumber.safeParse(subject).data;
  const record = id && (grid.campaigns.live.get(id)?.record ?? (await findCampaign(grid.database.sql, id)));
  if (!record || (record.owner !== user.name && !user.operator)) throw noSuchCampaign(subject);
  return record;
}

function changeOperation(action: 'cancel' | 'freeze' | 'thaw', summary: string): Operation {
  return operation({
    id: `${action}Campaign`,
    method: 'POST',
    path: `/campaigns/{id}/${action}`,
    summary,
    result: schemas.campaignDetail,
    async handle(call) {
      const { id, owner } = await campaignOf(call);
      await onCampaign(call.grid, action, id, byOperator(call.caller, owner));
      return onCampaign(call.grid, 'describe', id);
    },
  });
}

export const campaignOperations: Operation[] = [
  operation({
    id: 'submitCampaign',
    method: 'POST',
    path: '/campaigns',
    summary: 'Queue a sweep, a collection or a workflow',
    body: schemas.uncheckedSubmission,
    describedBody: schemas.submission,
    mostBytes: limits.submissionBytes,
    result: schemas.submitted,
    handle: ({ grid, caller, body }) => submitCampaign(grid, caller, body.campaign, body.key),
  }),
  operation({
    id: 'listCampaigns',
    method: 'GET',
    path: '/campaigns',
    summary: 'List campaigns, newest first',
    query: listQuery.extend({ before: schemas.campaignNumber.optional() }),
    result: schemas.campaignList,
    async handle({ grid, caller, query: { state, user, limit, ...filter } }) {
      const owner = ownerFilter(caller, user);
      const found = await listCampaigns(grid.database.sql, { ...filter, owner, states: state, limit: limit + 1 });
      const campaigns = await Promise.all(found.slice(0, limit).map((record) => summaryInList(grid, record)));
      return { campaigns, next: found.length > limit ? campaigns.at(-1)?.id : undefined };
    },
  }),
  operation({
    id: 'getCampaign',
    method: 'GET',
    path: '/campaigns/{id}',
    summary: 'Describe a campaign, perhaps after waiting for it to end',
    query: z.strictObject({ wait }),
    result: schemas.campaignDetail,
    async handle(call) {
      const { grid, query, reply } = call;
      const { id } = await campaignOf(call);
      return grid.campaigns.changes.until(
        id,
        Math.min(query.wait, limits.waitSeconds) * 1000,
        departure(reply),
        async () => {
          const detail = await onCampaign(grid, 'describe', id);
          return [detail, hasEnded(detail.state)];
        },
      );
    },
  }),
  operation({
    id: 'explainCampaign',
    method: 'GET',
    path: '/campaigns/{id}/why',
    summary: 'Say what a campaign is waiting for',
    result: explanation,
    handle: async (call) => onCampaign(call.grid, 'explain', (await campaignOf(call)).id),
  }),
  changeOperation('cancel', 'End a campaign and its jobs'),
  changeOperation('freeze', 'Keep any more of its jobs from starting'),
  changeOperation('thaw', 'Let a frozen campaign go on'),
  operation({
    id: 'signalCampaign',
    method: 'POST',
    path: '/campaigns/{id}/signal',
    summary: 'Send a signal to its jobs that are running',
    body: signalBody,
    result: schemas.campaignDetail,
    async handle(call) {
      const { grid, body } = call;
      const signal = signalNamed(body.signal);
      const { id } = await campaignOf(call);
      const attempts = (await onCampaign(grid, 'openJobs', id)).flatMap((job) => grid.attempts.ofJob(job) ?? []);
      if (attempts.length === 0) throw new Refusal('wrong-state', `no job of campaign ${call.subject} is running`);
      await Promise.all(attempts.map((attempt) => grid.orders.signal(attempt, signal)));
      return onCampaign(grid, 'describe', id);
    },
  }),
  operation({
    id: 'resubmitCampaign',
    method: 'POST',
    path: '/campaigns/{id}/resubmit',
    summary: 'Queue a new campaign like this one, or run again what did not finish',
    body: schemas.resubmission,
    result: schemas.submitted,
    async handle(call) {
      const { grid, caller, body } = call;
      const record = await campaignOf(call);
      if (record.owner !== caller.user.name)
        throw new Refusal('forbidden', `only the owner of campaign ${call.subject} can do this`);
      if (body.failed) return onCampaign(grid, 'resume', record.id, { owner: record.owner, key: body.key });
      const { expires, ...plan } = await readPlan(grid.database.sql, record.id);
      return submitCampaign(
        grid,
        caller,
        Date.parse(expires ?? '') > Date.now() ? { ...plan, expires } : plan,
        body.key,
      );
    },
  }),
  operation({
    id: 'findLast',
    method: 'GET',
    path: '/last',
    summary: 'Name the job or campaign that you submitted last',
    result: z.object({ id: z.string() }),
    async handle({ grid: { database }, caller }) {
      const filter = { owner: caller.user.name, limit: 1 };
      const [job] = await listJobs(database.sql, { ...filter, campaign: 'none' });
      const [campaign] = await listCampaigns(database.sql, filter);
      if (campaign && campaign.submittedAt >= (job?.submittedAt ?? 0)) return { id: campaignId(campaign) };
      if (!job) throw noSuchJob('last');
      return { id: String(job.id) };
    },
  }),
  operation({
    id: 'matchWildcard',
    method: 'GET',
    path: '/matches',
    summary: 'List the paths in your home that a wildcard matches, as a sweep would',
    query: z.strictObject({ wildcard: z.string().min(1).max(limits.pathBytes) }),
    result: z.object({ paths: z.array(z.string()) }),
    handle: async ({ grid, caller, query }) => ({
      paths: await new InputLister(caller.view, grid.gates).matches(query.wildcard),
    }),
  }),
];
