/** What a workflow file may hold, for editors: the model, and the short forms that the reader takes. */
import { z } from 'zod';
import { campaignSchema, collectionStepSchema, sweepStepSchema } from '../campaign/model.ts';
import { jobSpecSchema, needsSchema } from '../spec.ts';

const scalar = z.union([z.string(), z.number(), z.boolean()]).meta({ id: 'text', description: 'Kept as it is typed' });
const amount = z.union([z.string(), z.number().positive()]);
const oneOrMany = (item: z.ZodType) => z.union([item, z.array(item)]).optional();

const job = jobSpecSchema.shape;
const step = sweepStepSchema.shape;
const variable = job.environment.unwrap().element.extend({ value: scalar });
const notify = oneOrMany(z.union([z.string(), job.notify.unwrap().element]).meta({ id: 'recipient' }));
const [, range, wildcard] = step.each.unwrap().valueType.options;

/** An id makes it a definition, which the schema holds once. */
const defined = <Schema extends z.ZodType>(id: string, schema: Schema, description?: string) =>
  schema.meta({ id, ...(description && { description }) }).optional();

const jobFields = {
  ...job,
  name: scalar.optional(),
  project: scalar.optional(),
  commands: z.union([scalar, z.array(scalar).min(1)]).describe('Lines for one shell'),
  inputs: defined(
    'inputs',
    oneOrMany(z.union([z.string(), job.inputs.unwrap().element])).unwrap(),
    'Text is read as by -i',
  ),
  outputs: defined(
    'outputs',
    oneOrMany(z.union([z.string(), job.outputs.unwrap().element])).unwrap(),
    'Text is read as by -o',
  ),
  send: oneOrMany(z.string()).describe('Local files, as by --send, from the folder of this file'),
  environment: defined(
    'environment',
    z.union([z.record(z.string(), scalar), z.string(), z.array(z.union([z.string(), variable]))]),
  ),
  needs: defined(
    'needs',
    needsSchema.extend({
      memoryBytes: amount.optional(),
      diskBytes: amount.optional(),
      seconds: amount.optional(),
      memory: amount.optional().describe('Such as 4G; a bare number is MB'),
      disk: amount.optional().describe('Such as 50G; a bare number is GB'),
      time: amount.optional().describe('Such as 90m or 1:30:00; a bare number is seconds'),
    }),
  ),
  runtimeEnvironments: oneOrMany(z.string()),
  fill: oneOrMany(job.fill.unwrap().element),
  resources: oneOrMany(z.string()),
  groups: oneOrMany(z.string()),
  verify: oneOrMany(z.string()),
  requirements: scalar.optional(),
  rank: scalar.optional(),
  maxPrice: scalar.optional(),
  notify,
};

const flowFields = {
  ...collectionStepSchema.omit({ jobs: true }).shape,
  after: defined(
    'after',
    oneOrMany(z.union([scalar, step.after.unwrap().element.options[1]])).unwrap(),
    step.after.description,
  ),
};

const values = z.union([scalar, z.array(scalar).min(1), range, wildcard]);
const columns = oneOrMany(z.string());
const sweepFields = {
  ...jobFields,
  ...flowFields,
  each: defined('each', z.record(z.string(), values), 'One job for each combination. Text is read as by --each'),
  table: defined(
    'table',
    z.union([
      z.string(),
      z.strictObject({ file: z.string(), columns }),
      z.strictObject({ columns: columns.unwrap(), rows: z.array(z.array(scalar)).min(1) }),
    ]),
    'One job for each row: of a CSV, TSV or BED file beside this one, or as given here',
  ),
};
const jobs = z
  .array(z.union([scalar, z.strictObject(jobFields)]))
  .min(1)
  .meta({ id: 'jobs' });

const campaignFields = {
  $schema: z.string().optional(),
  name: scalar.optional(),
  project: scalar.optional(),
  after: oneOrMany(z.union([z.string(), z.int()])).describe(campaignSchema.shape.after.description ?? ''),
  atOnce: campaignSchema.shape.atOnce,
  expires: z.string().optional().describe('What has not ended by then is stopped: 12h, or 2030-01-31 18:00'),
  notify,
};

const stepSchema = z.union([scalar, z.strictObject(sweepFields), z.strictObject({ ...flowFields, jobs })]);

export const workflowSchema = z
  .union([
    z.strictObject({ ...campaignFields, steps: z.record(campaignSchema.shape.steps.keyType, stepSchema) }),
    z.strictObject({ ...sweepFields, ...campaignFields }),
    z.strictObject({ ...campaignFields, jobs }),
  ])
  .meta({ title: 'MiG workflow', description: 'A campaign of steps, or one step or job by itself' });

export function jsonSchema(): object {
  const schema = z.toJSONSchema(workflowSchema, { io: 'input' });
  for (const form of schema.anyOf ?? []) form.patternProperties = { '^x-': { description: 'Holds anchors' } };
  return schema;
}
