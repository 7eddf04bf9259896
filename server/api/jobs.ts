/** /api/jobs */
import { createReadStream } from 'node:fs';
import { z } from 'zod';
import { LOG_HEADERS } from '../../protocol/jobs/api.ts';
import { Refusal } from '../errors.ts';
import { cancel, freeze, noSuchJob, runningAttempt, thaw } from '../jobs/control.ts';
import type { Grid } from '../jobs/grid.ts';
import { detailOf, hasEnded, type Job, summaryOf } from '../jobs/job.ts';
import { STREAMS, type Stream } from '../jobs/logs.ts';
import { findJob, listJobs, readSpec } from '../jobs/records.ts';
import { submit } from '../jobs/submit.ts';
import { limits } from '../limits.ts';
import { explain } from '../scheduling/explain.ts';
import { campaignNumber } from './campaign-schemas.ts';
import { campaignOf } from './campaigns.ts';
import { departure } from './json.ts';
import { BYTES, type Call, type Operation, operation } from './operation.ts';
import { byOperator, integer, listQuery, ownerFilter, signalBody, signalNamed } from './requests.ts';
import * as schemas from './schemas.ts';

const JOB_ID = /^[1-9]\d{0,14}$/;

const summarise = (grid: Grid, job: Job) => summaryOf(job, grid.attempts.ofJob(job.id)?.statistics);

/** Another's job does not exist, except to an operator. */
async function jobOf({ grid, caller: { user }, subject }: Call<unknown, unknown>): Promise<Job> {
  const { sql } = grid.database;
  let job: Job | undefined;
  if (subject === 'last') [job] = await listJobs(sql, { owner: user.name, limit: 1 });
  else if (JOB_ID.test(subject)) job = await findJob(sql, Number(subject));
  if (!job || (job.owner !== user.name && !user.operator)) throw noSuchJob(subject);
  return job;
}

/** For what shows or uses the owner's files, which are closed to operators too. */
async function ownJobOf(call: Call<unknown, unknown>): Promise<Job> {
  const job = await jobOf(call);
  if (job.owner !== call.caller.user.name)
    throw new Refusal('forbidden', `only the owner of job ${job.id} can do this`);
  return job;
}

/** The job once `isContent` with it, or when the caller's wait is over. */
async function awaited(
  { grid, query, reply }: Call<{ wait: number }, unknown>,
  job: Job,
  isContent: (job: Job) => boolean,
): Promise<Job> {
  if (query.wait === 0 || isContent(job)) return job;
  return grid.changes.until(job.id, Math.min(query.wait, limits.waitSeconds) * 1000, departure(reply), async () => {
    const present = await findJob(grid.database.sql, job.id);
    if (!present) throw noSuchJob(job.id);
    return [present, isContent(present)];
  });
}

function logOperation(stream: Stream): Operation {
  return operation({
    id: `read${stream.replace('s', 'S')}`,
    method: 'GET',
    path: `/jobs/{id}/logs/${stream}`,
    summary: `Read a job's ${stream}. ${LOG_HEADERS.attempt} names the attempt, and ${LOG_HEADERS.complete} says if it is over`,
    query: z.strictObject({
      offset: integer.nonnegative().default(0),
      tail: integer
        .positive()
        .optional()
        .describe(`Skip to so many last bytes. ${LOG_HEADERS.offset} says where they start`),
      attempt: integer.nonnegative().optional().describe('The latest, if absent'),
      wait: schemas.wait,
    }),
    result: BYTES,
    async handle(call) {
      const { grid, query, reply } = call;
      const look = ({ id, attempts, state }: Job) => {
        const attempt = query.attempt || attempts;
        const isOver = attempt < attempts || (attempt === attempts && attempt > 0 && state !== 'EXECUTING');
        return {
          attempt,
          isComplete: hasEnded(state) || (Boolean(query.attempt) && isOver),
          ...grid.logs.find(id, attempt, stream),
        };
      };
      const job = await awaited(call, await ownJobOf(call), (present) => {
        const { size, isComplete } = look(present);
        return isComplete || size > query.offset;
      });
      const { attempt, isComplete, path, size } = look(job);
      const start = Math.max(query.offset, size - (query.tail ?? size));
      reply.type('application/octet-stream').headers({
        'content-length': Math.max(0, size - start),
        [LOG_HEADERS.offset]: start,
        'x-content-type-options': 'nosniff',
        [LOG_HEADERS.attempt]: attempt,
        [LOG_HEADERS.complete]: String(isComplete),
      });
      return size > start ? createReadStream(path, { start, end: size - 1 }) : Buffer.alloc(0);
    },
  });
}

function changeOperation(
  action: string,
  summary: string,
  change: (grid: Grid, id: number, note?: string) => Promise<Job>,
): Operation {
  return operation({
    id: `${action}Job`,
    method: 'POST',
    path: `/jobs/{id}/${action}`,
    summary,
    result: schemas.jobSummary,
    async handle(call) {
      const { id, owner } = await jobOf(call);
      return summaryOf(await change(call.grid, id, byOperator(call.caller, owner)));
    },
  });
}

export const jobOperations: Operation[] = [
  operation({
    id: 'submitJobs',
    method: 'POST',
    path: '/jobs',
    summary: 'Queue all of these jobs, or none',
    body: schemas.uncheckedSubmission,
    describedBody: schemas.submission,
    mostBytes: limits.submissionBytes,
    result: schemas.submitted,
    handle: ({ grid, caller, body }) => submit(grid, caller, body.jobs, body.key),
  }),
  operation({
    id: 'listJobs',
    method: 'GET',
    path: '/jobs',
    summary: 'List jobs, newest first',
    query: listQuery.extend({
      resource: z.string().optional(),
      campaign: z
        .union([z.literal('none'), campaignNumber])
        .optional()
        .describe("Leaves out a campaign's jobs that have been run again"),
      step: z.string().optional(),
      before: integer.positive().optional(),
    }),
    result: schemas.jobList,
    async handle(call) {
      const { grid, caller } = call;
      const { state, user, limit, ...filter } = call.query;
      // A campaign's jobs are all its owner's, and its own index finds them.
      if (typeof filter.campaign === 'number') await campaignOf({ ...call, subject: `c${filter.campaign}` });
      const owner = typeof filter.campaign === 'number' ? undefined : ownerFilter(caller, user);
      const found = await listJobs(grid.database.sql, { ...filter, owner, states: state, limit: limit + 1 });
      const jobs = found.slice(0, limit).map((job) => summarise(grid, job));
      return { jobs, next: found.length > limit ? jobs.at(-1)?.id : undefined };
    },
  }),
  operation({
    id: 'getJob',
    method: 'GET',
    path: '/jobs/{id}',
    summary: 'Describe a job, perhaps after waiting for it to end',
    query: z.strictObject({ wait: schemas.wait }),
    result: schemas.jobDetail,
    async handle(call) {
      const { database, attempts } = call.grid;
      const job = await awaited(call, await jobOf(call), ({ state }) => hasEnded(state));
      return detailOf(job, await readSpec(database.sql, job.id), attempts.ofJob(job.id)?.statistics);
    },
  }),
  operation({
    id: 'explainJob',
    method: 'GET',
    path: '/jobs/{id}/why',
    summary: 'Say why a job is waiting',
    result: schemas.explanation,
    handle: async (call) => explain(call.grid, await jobOf(call)),
  }),
  ...STREAMS.map(logOperation),
  operation({
    id: 'peekIntoJob',
    method: 'GET',
    path: '/jobs/{id}/peek',
    summary: 'Read part of a file in a running job, or list a folder there',
    query: z.strictObject({
      path: z.string().max(limits.pathBytes).default('.'),
      offset: integer.default(0).describe('A negative one counts from the end'),
      length: integer.min(0).max(limits.peekBytes).default(limits.peekBytes),
    }),
    result: schemas.peek,
    handle: async (call) => call.grid.orders.peek(await runningAttempt(call.grid, await ownJobOf(call)), call.query),
  }),
  changeOperation('cancel', 'End a job that has not ended', cancel),
  changeOperation('freeze', 'Keep a queued job from starting', freeze),
  changeOperation('thaw', 'Put a frozen job back in the queue', thaw),
  operation({
    id: 'signalJob',
    method: 'POST',
    path: '/jobs/{id}/signal',
    summary: "Send a signal to a running job's processes",
    body: signalBody,
    result: schemas.jobSummary,
    async handle(call) {
      const { grid, body } = call;
      const signal = signalNamed(body.signal);
      const job = await jobOf(call);
      await grid.orders.signal(await runningAttempt(grid, job), signal);
      return summarise(grid, job);
    },
  }),
  operation({
    id: 'resubmitJob',
    method: 'POST',
    path: '/jobs/{id}/resubmit',
    summary: 'Queue a new job like this one',
    body: schemas.resubmission,
    result: schemas.submitted,
    async handle(call) {
      const { grid, caller, body } = call;
      return submit(grid, caller, [await readSpec(grid.database.sql, (await ownJobOf(call)).id)], body.key);
    },
  }),
];
