/** The job model. Every job language is translated into it, and the API takes it as JSON. */
import { z } from 'zod';

const NO_NUL = 'must not hold a NUL character';
const text = z
  .string()
  .min(1)
  .max(8192)
  .regex(/^[^\0]*$/, NO_NUL);
const count = z.number().int().positive();
/** It is part of a key in the database. */
export const MOST_PROJECT_LETTERS = 255;
const MAX_LIST = 100_000;
/** In the language of docs/expressions.md. */
export const expressionText = text;

export const FILLABLE = ['cpus', 'memoryBytes', 'diskBytes', 'seconds'] as const;

/** What is left out is neither matched nor enforced, unless the resource states it. */
export const needsSchema = z.strictObject({
  cpus: count.default(1),
  memoryBytes: count.optional(),
  diskBytes: count.optional(),
  /** Wall-clock time. */
  seconds: count.optional(),
});

/** `+JOBID+` and `+JOBNAME+` are replaced in every string, when the job is given to a resource. */
export const jobSpecSchema = z.strictObject({
  name: z
    .string()
    .max(255)
    .regex(/^[^\p{Cc}/]*$/u, 'must not hold a slash or a control character')
    .optional(),
  project: text.max(MOST_PROJECT_LETTERS).optional(),
  /** Lines for one shell. */
  commands: z
    .array(
      z
        .string()
        .min(1)
        .max(1_000_000)
        .regex(/^[^\0]*$/, NO_NUL),
    )
    .min(1)
    .max(10_000),
  /**
   * `from` is a URL, or a file, folder or wildcard in the home. Without `name`, a home path keeps its path and a URL its
   * last part. For a wildcard, `name` is the folder that the matches go in. `literal` makes `*`, `?` and `[` ordinary.
   */
  inputs: z
    .array(
      z.strictObject({
        from: text,
        name: text.optional(),
        executable: z.boolean().optional(),
        literal: z.boolean().optional(),
      }),
    )
    .max(MAX_LIST)
    .default([]),
  /**
   * `name` is a file, folder or wildcard in the job's folder. Without `to`, it keeps its path in the home. For a
   * wildcard, `to` is the folder that the matches go in.
   */
  outputs: z
    .array(z.strictObject({ name: text, to: text.optional(), literal: z.boolean().optional() }))
    .max(MAX_LIST)
    .default([]),
  /** Fetch the inputs before the job starts. */
  copyInputs: z.boolean().default(false),
  /** In order. `$NAME` and `${NAME}` in a value are replaced by earlier variables, and nothing else is interpreted. */
  environment: z
    .array(
      z.strictObject({
        name: z.string().regex(/^[A-Za-z_]\w*$/, 'must be letters, digits and "_", and not start with a digit'),
        value: z
          .string()
          .max(100_000)
          .regex(/^[^\0]*$/, NO_NUL),
        /** Makes `$` ordinary. */
        literal: z.boolean().optional(),
      }),
    )
    .max(1000)
    .default([]),
  runtimeEnvironments: z.array(text).max(100).default([]),
  needs: needsSchema.prefault({}),
  /** These needs are raised to what the chosen resource has free. */
  fill: z.array(z.enum(FILLABLE)).default([]),
  /** As `uname -m` prints it. */
  architecture: text.optional(),
  platform: text.optional(),
  /** Wildcards for `RESOURCE` or `RESOURCE_NODE`; one must match. */
  resources: z.array(text).max(1000).default([]),
  /** In order of preference. `ANY` is all of the user's; none is the group that everyone is in. */
  groups: z.array(text).max(1000).default([]),
  /** May run on resources that are marked as less trusted. */
  sandbox: z.boolean().default(false),
  /** Extra attempts after a lost resource or an I/O fault. Without it, the server's setting. */
  retries: z.number().int().min(0).max(100).optional(),
  /** Extra attempts after a failure before the program started. */
  startRetries: z.number().int().min(0).max(100).optional(),
  /** The first line prepares the node. If it fails, no other runs, and that counts as a failure to start. */
  prologue: z.boolean().optional(),
  /** Must be true of a resource, which is `other`. */
  requirements: expressionText.optional(),
  /** Among the resources that have room, the highest is chosen. */
  rank: expressionText.optional(),
  /** Choose at random, with better odds for a higher rank. */
  fuzzyRank: z.boolean().optional(),
  /** The most that one attempt may cost. Without it, only free resources are used. */
  maxPrice: expressionText.optional(),
  /** Home files ending in .status, .stdout or .stderr, with a pattern for each line of the job's file. */
  verify: z.array(text).max(3).default([]),
  notify: z
    .array(z.union([z.strictObject({ mail: z.email() }), z.strictObject({ webhook: z.url({ protocol: /^https?$/ }) })]))
    .max(20)
    .default([]),
});

export type Needs = z.output<typeof needsSchema>;
export type JobSpec = z.output<typeof jobSpecSchema>;
export type JobSpecInput = z.input<typeof jobSpecSchema>;
