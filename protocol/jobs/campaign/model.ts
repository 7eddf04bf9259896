/**
 * Many jobs under one id. A sweep and a collection are campaigns of one step, and a workflow is one of several. Workflow
 * files hold this model, and the API takes it as JSON. docs/campaigns.md explains it.
 */
import { z } from 'zod';
import { expressionText, jobSpecSchema } from '../spec.ts';
import { MOST_JOBS, MOST_STEPS, STEP_NAME, VARIABLE_NAME } from './limits.ts';

const count = z.int().positive();
const value = z.string().max(8192);
const variable = z.string().regex(VARIABLE_NAME, 'must be letters, digits and "_", and not start with a digit');
const stepName = z.string().regex(STEP_NAME, 'must be up to 64 letters, digits, ".", "_" and "-"');

const valuesSchema = z.union([
  z.array(value).min(1).max(MOST_JOBS),
  z.strictObject({
    from: z.int(),
    to: z.int().describe('The last value, if the steps reach it'),
    step: count.default(1),
    width: count.max(20).optional().describe('Pad with zeros to so many digits'),
  }),
  z.strictObject({ files: value.min(1).describe('A wildcard in the home, matched when the step starts') }),
]);

const tableSchema = z.strictObject({
  columns: z.array(variable).min(1).max(1000),
  rows: z.array(z.array(value)).min(1).max(MOST_JOBS),
});

const flow = {
  after: z
    .array(z.union([stepName, z.strictObject({ step: stepName, on: z.enum(['success', 'failure', 'either']) })]))
    .max(MOST_STEPS)
    .default([])
    .describe('A bare name waits for that step to succeed'),
  when: expressionText.optional().describe('It runs only if this is true, once the steps that it names have ended'),
  mayFail: z.boolean().default(false).describe('Its failure stops nothing, and does not fail the campaign'),
  repeat: z.strictObject({ until: expressionText, atMost: count.max(10_000) }).optional(),
  atOnce: count.optional().describe('The most of its jobs that are queued or running'),
};

/** One job, or with `each` or `table` the pattern for many. */
export const sweepStepSchema = jobSpecSchema.extend({
  ...flow,
  each: z.record(variable, valuesSchema).optional().describe('One job for each combination of these values'),
  table: tableSchema.optional().describe('One job for each row, and for each combination of `each`'),
});

export const collectionStepSchema = z.strictObject({ ...flow, jobs: z.array(jobSpecSchema).min(1).max(MOST_JOBS) });

/** `+CAMPAIGNID+` is replaced in the strings of its jobs, as `+JOBID+` is. */
export const campaignSchema = z.strictObject({
  name: jobSpecSchema.shape.name,
  project: jobSpecSchema.shape.project.describe('For jobs that state none'),
  after: z
    .array(z.string().regex(/^c?[1-9]\d{0,14}$/, 'must be the id of a job or a campaign'))
    .max(1000)
    .default([])
    .describe('Jobs and campaigns that must have FINISHED before anything starts'),
  atOnce: flow.atOnce,
  expires: z.iso.datetime({ offset: true }).optional().describe('What has not ended by then is stopped'),
  notify: jobSpecSchema.shape.notify.describe('Told once, when all has ended'),
  steps: z.record(stepName, z.union([sweepStepSchema, collectionStepSchema])),
});

export type Values = z.output<typeof valuesSchema>;
export type Table = z.output<typeof tableSchema>;
export type SweepStep = z.output<typeof sweepStepSchema>;
export type Step = SweepStep | z.output<typeof collectionStepSchema>;
export type CampaignSpec = z.output<typeof campaignSchema>;
export type CampaignInput = z.input<typeof campaignSchema>;
