/** A job as the server keeps it, and as users see it. */
import { type Cost, FINAL_STATES, type JobDetail, type JobState, type JobSummary } from '../../protocol/jobs/api.ts';
import type { Statistics } from '../../protocol/jobs/pilot.ts';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import { inputKeysOf } from '../scheduling/cached-inputs.ts';
import type { Waiting } from '../scheduling/queue.ts';
import { oneLine } from './names.ts';

/** Freezing and thawing could make a history of any length. */
const MOST_EVENTS = 500;
const COMMAND_LETTERS = 200;

/** The kinds of setback, each with a budget of its own. */
export type Budget = 'retries' | 'preemptions' | 'falseStarts';

export interface JobEvent {
  at: number;
  state: JobState;
  attempt?: number;
  resource?: string;
  note?: string;
  cost?: Cost;
}

/** What has happened to a job, beyond what queries select by. */
export interface Course {
  history: JobEvent[];
  reason?: string;
  startedAt?: number;
  exitCodes?: number[];
  verified?: JobSummary['verified'];
  statistics?: Statistics;
  spent?: Partial<Record<Budget, number>>;
  /** Nodes where it has gone wrong through no fault of its own. */
  suspects?: string[];
  inputKeys?: number[];
  /** After a mishap, when it may be tried again. */
  restsUntil?: number;
  /** The latest attempt's price for a CPU-hour, and the most that it can cost. */
  rate?: number;
  quote?: number;
}

export interface Job {
  id: number;
  owner: string;
  name?: string;
  project?: string;
  command: string;
  requirements: string;
  state: JobState;
  attempts: number;
  resource?: string;
  submittedAt: number;
  changedAt: number;
  course: Course;
  place?: { campaign: number; step: string; item: number };
}

export function firstLineOf({ commands, prologue }: JobSpec): string {
  return oneLine(commands[prologue ? 1 : 0] ?? '', COMMAND_LETTERS);
}

export function queuedJob(owner: string, spec: JobSpec, requirements: string): Omit<Job, 'id'> {
  const { name, project } = spec;
  const [state, at] = ['QUEUED' as const, Date.now()];
  const course = { history: [{ at, state }], inputKeys: inputKeysOf(spec) };
  const command = firstLineOf(spec);
  return { owner, name, project, command, requirements, state, attempts: 0, submittedAt: at, changedAt: at, course };
}

export function hasEnded(state: JobState): boolean {
  return (FINAL_STATES as readonly JobState[]).includes(state);
}

/** The job after an event. Its note becomes the job's reason. */
export function after(job: Job, event: Omit<JobEvent, 'at'>, changes: Partial<Course> = {}): Job {
  const at = Date.now();
  const history = [...job.course.history, { at, ...event }].slice(-MOST_EVENTS);
  return {
    ...job,
    state: event.state,
    changedAt: at,
    course: { ...job.course, ...changes, reason: event.note, history },
  };
}

export function asWaiting({ id, owner, requirements, course, changedAt, submittedAt }: Job): Waiting {
  const { suspects, inputKeys } = course;
  return { id, owner, requirements, suspects, since: changedAt, submittedAt, inputKeys };
}

export const isoTime = (time: number): string => new Date(time).toISOString();

export function summaryOf(job: Job, statistics = job.course.statistics): JobSummary {
  const { reason, exitCodes, verified, startedAt } = job.course;
  return {
    id: String(job.id),
    campaign: job.place && `c${job.place.campaign}`,
    step: job.place?.step,
    user: job.owner,
    name: job.name?.replaceAll('+JOBID+', String(job.id)),
    project: job.project,
    command: job.command,
    state: job.state,
    reason,
    exitCode: exitCodes?.at(-1),
    verified,
    resource: job.resource,
    attempts: job.attempts,
    submittedAt: isoTime(job.submittedAt),
    startedAt: startedAt === undefined ? undefined : isoTime(startedAt),
    endedAt: hasEnded(job.state) ? isoTime(job.changedAt) : undefined,
    statistics: statistics?.footprints ? { ...statistics, footprints: undefined } : statistics,
  };
}

export function detailOf(job: Job, spec: JobSpec, statistics = job.course.statistics): JobDetail {
  const { exitCodes = [], history } = job.course;
  const events = history.map((event) => ({ ...event, at: isoTime(event.at) }));
  return { ...summaryOf(job, statistics), statistics, spec, exitCodes, history: events };
}
