/** What /api/campaigns and /api/usage give. */
import type { Cost, JobState } from '../api.ts';

export function isCampaignId(id: string): boolean {
  return /^c\d+$/.test(id);
}

/** Jobs by state. `WAITING` ones have no id yet: they enter the queue as there is room and as their step's turn comes. */
export type Counts = Record<JobState | 'WAITING' | 'SKIPPED', number>;

export type StepState = 'WAITING' | 'RUNNING' | 'FINISHED' | 'FAILED' | 'SKIPPED' | 'CANCELED';

export interface StepSummary {
  name: string;
  state: StepState;
  reason?: string;
  /** The steps that it waits for. */
  after: string[];
  /** Of a step that repeats. */
  round?: number;
  counts: Counts;
}

/** Its state is QUEUED until one of its jobs has started, and then EXECUTING until all have ended. */
export interface CampaignSummary {
  /** `c` and a number. */
  id: string;
  user: string;
  name?: string;
  project?: string;
  /** The first line of its first step, cut short. */
  command: string;
  state: JobState;
  reason?: string;
  submittedAt: string;
  endedAt?: string;
  expires?: string;
  /** A wildcard whose step has not started counts as one job. */
  total: number;
  counts: Counts;
  /** From the rate at which its latest jobs ended. */
  secondsLeft?: number;
}

/**
 * GET /api/campaigns/ID. With `?wait=SECONDS` the reply is held until it has ended or that time has passed. POST
 * /api/campaigns/ID/cancel|freeze|thaw gives the same.
 */
export interface CampaignDetail extends CampaignSummary {
  steps: StepSummary[];
}

/** GET /api/campaigns?state=A,B&name=WILDCARD&project=&user=&limit=&before=ID, newest first. */
export interface CampaignList {
  campaigns: CampaignSummary[];
  next?: string;
}

/** The reply to POST /api/campaigns `{ key, campaign }` and to POST /api/campaigns/ID/resubmit `{ key, failed }`. */
export interface CampaignSubmitted {
  id: string;
  /** How many will run. */
  jobs: number;
  warnings: string[];
}

export const USAGE_KEYS = ['user', 'project', 'resource', 'day'] as const;
export type UsageKey = (typeof USAGE_KEYS)[number];

/** GET /api/usage?by=KEY,KEY&since=DAY&until=DAY&user=&project=&resource= gives `{ usage }`. Days are YYYY-MM-DD in UTC. */
export interface UsageRow extends Partial<Record<UsageKey, string>>, Cost {
  attempts: number;
}
