/** The bodies of /api/campaigns. */
import { z } from 'zod';
import type * as Api from '../../protocol/jobs/campaign/api.ts';
import { campaignSchema } from '../../protocol/jobs/campaign/model.ts';
import { jobSummary, key, state } from './schemas.ts';

export const campaignNumber = z
  .string()
  .regex(/^c[1-9]\d{0,14}$/, 'expected the id of a campaign, such as c12')
  .transform((id) => Number(id.slice(1)));

export const submission = z.strictObject({ key, campaign: campaignSchema });
export const uncheckedSubmission = submission.extend({ campaign: z.unknown() });
export const resubmission = z.strictObject({
  key,
  failed: z
    .boolean()
    .optional()
    .describe('Go on under the same id, and run only what did not finish and what follows it'),
});
export const submitted: z.ZodType<Api.CampaignSubmitted> = z.object({
  id: z.string(),
  jobs: z.int().describe('How many will run'),
  warnings: z.array(z.string()),
});

const counts = z
  .record(z.enum([...state.options, 'WAITING', 'SKIPPED']), z.int())
  .describe('WAITING jobs have no id yet: they enter the queue as there is room, and as their step starts');

const campaignSummary = jobSummary
  .pick({
    id: true,
    user: true,
    name: true,
    project: true,
    command: true,
    state: true,
    reason: true,
    submittedAt: true,
    endedAt: true,
  })
  .extend({
    expires: z.iso.datetime().optional(),
    total: z.int(),
    counts,
    secondsLeft: z.number().optional().describe('From the rate at which its latest jobs ended'),
  });

export const campaignDetail: z.ZodType<Api.CampaignDetail> = campaignSummary.extend({
  steps: z.array(
    z.object({
      name: z.string(),
      state: z.enum(['WAITING', 'RUNNING', 'FINISHED', 'FAILED', 'SKIPPED', 'CANCELED']),
      reason: z.string().optional(),
      after: z.array(z.string()),
      round: z.int().optional(),
      counts,
    }),
  ),
});

export const campaignList: z.ZodType<Api.CampaignList> = z.object({
  campaigns: z.array(campaignSummary),
  next: z.string().optional().describe('The `before` for the next page'),
});
