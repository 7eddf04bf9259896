/** A job as the server keeps it, and as users see it. */
import { FINAL_STATES, type JobDetail, type JobState, type JobSummary } from '../../protocol/jobs/api.ts';
import type { Statistics } from '../../protocol/jobs/pilot.ts';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import type { Waiting } from '../scheduling/queue.ts';

/** Freezing and thawing could make a history of any length. */
const MOST_EVENTS = 500;

/** The kinds of setback, each with a budget of its own. */
export type Budget = 'retries' | 'preemptions' | 'falseStarts';

export interface JobEvent {
  at: number;
  state: JobState;
  attempt?: number;
  resource?: string;
  note?: string;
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

export function asWaiting({ id, owner, requirements, course, changedAt }: Job): Waiting {
  return { id, owner, requirements, suspects: course.suspects ?? [], since: changedAt };
}

const isoTime = (time: number): string => new Date(time).toISOString();

export function summaryOf(job: Job, statistics = job.course.statistics): JobSummary {
  const { reason, exitCodes, verified, startedAt } = job.course;
  return {
    id: String(job.id),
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
    statistics,
  };
}

export function detailOf(job: Job, spec: JobSpec, statistics?: Statistics): JobDetail {
  const { exitCodes = [], history } = job.course;
  const events = history.map((event) => ({ ...event, at: isoTime(event.at) }));
  return { ...summaryOf(job, statistics), spec, exitCodes, history: events };
}
