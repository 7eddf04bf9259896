/** What the JSON API under /api gives users and operators. Times are ISO 8601. */
import type { Machine, Statistics } from './pilot.ts';
import type { JobSpec, JobSpecInput, Needs } from './spec.ts';

export const PENDING_STATES = ['QUEUED', 'FROZEN', 'EXECUTING'] as const;
export const FINAL_STATES = ['FINISHED', 'FAILED', 'CANCELED', 'EXPIRED'] as const;
export type JobState = (typeof PENDING_STATES)[number] | (typeof FINAL_STATES)[number];

/** POST /api/jobs. All are queued or none. Repeating a `key` gives the same ids. */
export interface Submission {
  key?: string;
  jobs: JobSpecInput[];
}

export interface Submitted {
  jobs: { id: string; warnings: string[] }[];
}

/** What an attempt used. */
export interface Cost {
  wallSeconds: number;
  cpuSeconds: number;
  /** In a sum, the largest. */
  peakMemoryBytes: number;
  bytesFetched: number;
  bytesSent: number;
  price: number;
}

export interface JobSummary {
  id: string;
  campaign?: string;
  step?: string;
  user: string;
  name?: string;
  project?: string;
  /** The first line, cut short. */
  command: string;
  state: JobState;
  /** Why it failed, or why it is back in the queue. */
  reason?: string;
  /** Of the last line. */
  exitCode?: number;
  verified?: 'SUCCESS' | 'FAILURE';
  resource?: string;
  attempts: number;
  submittedAt: string;
  startedAt?: string;
  endedAt?: string;
  statistics?: Statistics;
}

/** GET /api/jobs/ID. With `?wait=SECONDS` the reply is held until the job has ended or that time has passed. */
export interface JobDetail extends JobSummary {
  spec: JobSpec;
  exitCodes: number[];
  history: { at: string; state: JobState; attempt?: number; resource?: string; note?: string; cost?: Cost }[];
}

/** GET /api/jobs?state=A,B&name=WILDCARD&project=&resource=&user=&campaign=&step=&limit=&before=ID, newest first. */
export interface JobList {
  jobs: JobSummary[];
  /** The `before` for the next page. */
  next?: string;
}

/** GET /api/jobs/ID/why and GET /api/campaigns/ID/why */
export interface Explanation {
  state: JobState;
  summary: string;
  resources: { name: string; unmet: string[] }[];
  /** Of its Requirements: of how many connected resources each is true, and how many are left after it and those before. */
  clauses?: { text: string; alone: number; left: number }[];
}

/** GET /api/jobs/ID/logs/stdout|stderr?offset=&tail=&attempt=&wait=SECONDS gives bytes, with these headers. */
export const LOG_HEADERS = { attempt: 'mig-attempt', offset: 'mig-offset', complete: 'mig-log-complete' } as const;

/** GET /api/jobs/ID/peek?path=&offset=&length= gives this. A negative offset counts from the end. */
export type Peek = { size: number; base64: string } | { entries: string[] };

/** POST /api/resources. Others than operators can add only personal ones. */
export interface NewResource {
  name: string;
  personal?: boolean;
  groups?: string[];
  sandbox?: boolean;
  /** A formula for the price of a started CPU-hour. */
  minPrice?: string;
}

/** The reply to that, and to POST /api/resources/NAME/renew. */
export interface ResourceKey {
  name: string;
  token: string;
  command: string;
  url: string;
  ca?: string;
}

/** GET /api/resources gives `{ resources }`. PATCH /api/resources/NAME takes `groups`, `sandbox`, `minPrice` and `paused`. */
export interface ResourceInfo {
  name: string;
  /** Of a personal one. */
  owner?: string;
  groups: string[];
  sandbox: boolean;
  minPrice?: string;
  paused: boolean;
  /** Why its factory cannot start pilots. */
  problems: string[];
  pilots: {
    node: string;
    capacity: Needs;
    running: number;
    draining: boolean;
    confined: boolean;
    machine?: Machine;
    seenAt: string;
    bannedUntil?: string;
    problem?: string;
  }[];
}

/** PUT and DELETE /api/environments/NAME; GET /api/environments gives `{ environments }`. */
export interface RuntimeEnvironment {
  name: string;
  description?: string;
  variables: JobSpec['environment'];
  /** `from` is a URL or a path in a share, such as `@genomes/hg38`. */
  inputs: { from: string; name: string }[];
  /** Wildcards for the resources that offer it. A pilot can also offer it itself. */
  offeredBy: string[];
}

/** PUT and DELETE /api/groups/NAME; GET /api/groups gives `{ groups }`. */
export interface Group {
  name: string;
  members: string[];
}
