/** The bodies of the job API and the pilot protocol. They check requests, and describe both directions in OpenAPI. */

import { z } from 'zod';
import type * as Api from '../../protocol/jobs/api.ts';
import { FINAL_STATES, PENDING_STATES } from '../../protocol/jobs/api.ts';
import { type Enquiry, MOST_PLACES } from '../../protocol/jobs/factory.ts';
import {
  FOOTPRINT_CELLS,
  MOST_FOOTPRINTS,
  type Offer,
  type Poll,
  type Progress,
  type Statistics,
} from '../../protocol/jobs/pilot.ts';
import { expressionText, jobSpecSchema, needsSchema } from '../../protocol/jobs/spec.ts';
import { NAME_PATTERN } from '../auth/accounts.ts';
import { STREAMS } from '../jobs/logs.ts';
import type { UncheckedFinish } from '../jobs/reports.ts';
import { limits } from '../limits.ts';
import { listOf } from '../store/commits.ts';

const machineSchema = z.object({
  linux: z.string().max(255),
  glibc: z.string().max(255),
  landlock: z.int(),
  listener: z.boolean(),
});

export const word = z
  .string()
  .max(255)
  .regex(/^\P{Cc}*$/u, 'expected no control characters');
export const userName = z.string().regex(NAME_PATTERN, 'expected up to 64 letters, digits, ".", "_" and "-"');
export const definitionName = z
  .string()
  .regex(/^[A-Za-z0-9][\w.+/-]{0,127}$/, 'expected up to 128 letters, digits and . _ + / -');
const amount = z.number().nonnegative();
const time = z.iso.datetime();
const variables = jobSpecSchema.shape.environment.unwrap();
const strings = z.array(z.string());
export const state = z.enum([...PENDING_STATES, ...FINAL_STATES]);

const statistics: z.ZodType<Statistics> = z.object({
  inputs: amount,
  inputBytes: amount,
  bytesFetched: amount,
  bytesRead: amount,
  bytesSent: amount,
  requests: amount,
  diskBytes: amount,
  peakMemoryBytes: amount.optional(),
  cpuSeconds: amount.optional(),
  footprints: z
    .array(
      z.object({
        name: z.string().max(8192),
        size: amount,
        bytesFetched: amount,
        cells: z.string().max(FOOTPRINT_CELLS),
      }),
    )
    .max(MOST_FOOTPRINTS)
    .optional()
    .describe('Which parts of the largest inputs were read (2) or only fetched (1). Not in lists'),
});

export const cost = z.object({
  wallSeconds: amount,
  cpuSeconds: amount,
  peakMemoryBytes: amount,
  bytesFetched: amount,
  bytesSent: amount,
  price: amount,
}) satisfies z.ZodType<Api.Cost>;

export const key = word
  .min(1)
  .optional()
  .describe('Repeating a request with the same key gives the same jobs, for seven days');
export const submission = z.strictObject({ key, jobs: z.array(jobSpecSchema).min(1) });
/** The jobs are checked one at a time, between other requests. */
export const uncheckedSubmission = submission.extend({ jobs: z.array(z.unknown()).min(1) });
export const resubmission = z.strictObject({ key });
export const submitted: z.ZodType<Api.Submitted> = z.object({
  jobs: z.array(z.object({ id: z.string(), warnings: strings })),
});

export const jobSummary = z.object({
  id: z.string(),
  campaign: z.string().optional(),
  step: z.string().optional(),
  user: z.string(),
  name: z.string().optional(),
  project: z.string().optional(),
  command: z.string().describe('The first line, cut short'),
  state,
  reason: z.string().optional().describe('Why it failed, or why it is back in the queue'),
  exitCode: z.int().optional().describe('Of the last line'),
  verified: z.enum(['SUCCESS', 'FAILURE']).optional(),
  resource: z.string().optional(),
  attempts: z.int(),
  submittedAt: time,
  startedAt: time.optional(),
  endedAt: time.optional(),
  statistics: statistics.optional(),
}) satisfies z.ZodType<Api.JobSummary>;

export const jobDetail: z.ZodType<Api.JobDetail> = jobSummary.extend({
  spec: jobSpecSchema,
  exitCodes: z.array(z.int()),
  history: z.array(
    z.object({
      at: time,
      state,
      attempt: z.int().optional(),
      resource: z.string().optional(),
      note: z.string().optional(),
      cost: cost.optional(),
    }),
  ),
});

export const jobList: z.ZodType<Api.JobList> = z.object({
  jobs: z.array(jobSummary),
  next: z.string().optional().describe('The `before` for the next page'),
});

export const explanation: z.ZodType<Api.Explanation> = z.object({
  state,
  summary: z.string(),
  resources: z.array(z.object({ name: z.string(), unmet: strings })),
  clauses: z
    .array(z.object({ text: z.string(), alone: z.int(), left: z.int() }))
    .optional()
    .describe('Of its Requirements: of how many connected resources each is true, and how many are left after it'),
});

export const peek: z.ZodType<Api.Peek> = z.union([
  z.object({ size: amount, base64: z.string() }),
  z.object({ entries: strings }),
]);

const groupNames = z.array(definitionName).max(1000);
export const newResource = z.strictObject({
  name: userName,
  personal: z.boolean().optional().describe('It runs only your own jobs. Others than operators can add no other kind'),
  groups: groupNames.optional(),
  sandbox: z.boolean().optional(),
  minPrice: expressionText.optional().describe('A formula for the price of a started CPU-hour'),
}) satisfies z.ZodType<Api.NewResource>;
export const resourceChange = newResource
  .pick({ groups: true, sandbox: true, minPrice: true })
  .extend({ paused: z.boolean().optional() });
export const resourceKey: z.ZodType<Api.ResourceKey> = z.object({
  name: z.string(),
  token: z.string(),
  command: z.string(),
  url: z.string(),
  ca: z.string().optional(),
});

export const resourceInfo: z.ZodType<Api.ResourceInfo> = z.object({
  name: z.string(),
  owner: z.string().optional(),
  groups: strings,
  sandbox: z.boolean(),
  minPrice: z.string().optional(),
  paused: z.boolean(),
  problems: strings.describe('Why its factory cannot start pilots'),
  pilots: z.array(
    z.object({
      node: z.string(),
      capacity: needsSchema,
      running: z.int(),
      draining: z.boolean(),
      confined: z.boolean(),
      machine: machineSchema.optional(),
      seenAt: time,
      bannedUntil: time.optional(),
      problem: z.string().optional(),
    }),
  ),
});

const path = z.string().min(1).max(8192);
export const environment = z.strictObject({
  name: definitionName,
  description: z.string().max(8192).optional(),
  variables: variables.default([]),
  inputs: z
    .array(z.strictObject({ from: path, name: path }))
    .max(1000)
    .default([]),
  offeredBy: z.array(word).max(1000).default([]),
}) satisfies z.ZodType<Api.RuntimeEnvironment>;

export const group = z.strictObject({
  name: definitionName,
  members: z.array(userName),
}) satisfies z.ZodType<Api.Group>;

// A pilot's messages may have fields that we do not know, so that it can be newer than the server.
const offer: z.ZodType<Offer> = z.object({
  node: word,
  architecture: word,
  platform: word.optional(),
  capacity: z.object({
    cpus: amount,
    memoryBytes: amount.optional(),
    diskBytes: amount.optional(),
    seconds: z.number().optional(),
  }),
  deadline: z.boolean(),
  takesUntimed: z.boolean().optional(),
  label: word.optional(),
  jobsTaken: z.int().optional(),
  environments: z.record(word, variables),
  mixUsers: z.boolean(),
  confined: z.boolean(),
  machine: machineSchema.optional(),
  attributes: z.record(word, z.union([word, z.number(), z.boolean()])).optional(),
  closed: z.string().max(8192).optional(),
});

export const enquiry: z.ZodType<Enquiry> = z.object({
  places: z.array(z.object({ name: z.string().max(1000), offer, problem: z.string().optional() })).max(MOST_PLACES),
});

export const poll: z.ZodType<Poll> = z.object({
  protocol: z.int(),
  pilot: word.min(1),
  sequence: z.int(),
  offer,
  holding: listOf(word),
  obeyed: listOf(z.int()),
  waitMs: amount,
  leaving: z.boolean().optional(),
});

/** Node's decoder skips what is not base64, which would shift every later byte. */
const base64 = z
  .string()
  .refine((text) => text.length % 4 === 0 && !/[^A-Za-z0-9+/=]|=[^=]/.test(text), 'expected base64');

export const progress = z.object({
  logs: listOf(z.object({ stream: z.enum(STREAMS), offset: z.int().nonnegative(), base64 })),
  statistics: statistics.optional(),
}) satisfies z.ZodType<Progress>;

export const finish: z.ZodType<UncheckedFinish> = progress.extend({
  ending: z.enum(['succeeded', 'failed', 'not-started', 'fault', 'preempted']),
  reason: z.string().optional(),
  exitCodes: listOf(z.int()),
  commit: z.unknown().optional(),
});

export const peekAnswer = z.union([z.object({ error: z.string().max(8192) }), peek]);

export const wait = z.coerce
  .number()
  .nonnegative()
  .default(0)
  .describe(`Seconds for which the reply may be held; more than ${limits.waitSeconds} counts as that`);
