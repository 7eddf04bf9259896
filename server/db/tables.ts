/** The tables as the last migration leaves them. Times are milliseconds since 1970; `Json` columns hold text. */
import type { Generated } from 'kysely';
import type { JobState } from '../../protocol/jobs/api.ts';

type Json = string;

export interface JobsTable {
  id: Generated<number>;
  owner: string;
  name: string | null;
  project: string | null;
  command: string;
  /** Equal text for jobs that any pilot would treat alike. */
  requirements: Json;
  state: JobState;
  attempts: number;
  resource: string | null;
  submitted_at: number;
  /** When it came into its present state. */
  changed_at: number;
  course: Json;
  /** Its place in a campaign, if it has one. */
  campaign: number | null;
  step: string | null;
  item: number | null;
  standing: Generated<number>;
}

/** What a job is to its campaign. It only moves on to a higher one. */
export const STANDING = { counted: 0, earlierRound: 1, toRedo: 2, replaced: 3 } as const;

export interface CampaignsTable
  extends Pick<JobsTable, 'id' | 'owner' | 'name' | 'project' | 'state' | 'submitted_at' | 'changed_at' | 'course'> {}

export interface Tables {
  jobs: JobsTable;
  campaigns: CampaignsTable;
  plans: { campaign: number; spec: Json };
  steps: { campaign: number; name: string; position: number; record: Json };
  /** What a step's wildcards matched when it started. */
  matches: { campaign: number; step: string; paths: Json };
  /** Which job last published each path, which is kept as its digest. */
  claims: { campaign: number; path: string; step: string; item: number; round: number };
  /** Sums over the attempts that ended on one day. Each server process has rows of its own, and waits for no other's. */
  usage: Record<'day' | 'owner' | 'project' | 'resource', string> &
    Record<
      'seat' | 'attempts' | 'wall_seconds' | 'cpu_seconds' | 'peak_memory' | 'bytes_fetched' | 'bytes_sent' | 'price',
      number
    >;
  /** Apart from the jobs, since a spec can be large and never changes. */
  specs: { job: number; spec: Json };
  /** `assignment` is kept until there is an `ending`. */
  attempts: {
    id: string;
    job: number;
    resource: string;
    pilot: string;
    node: string;
    assignment: Json | null;
    ending: string | null;
  };
  submissions: { owner: string; key: string; digest: string; reply: Json; at: number };
  notices: { id: Generated<number>; target: Json; summary: Json; tries: number; due_at: number };
  resources: { name: string; definition: Json };
  environments: { name: string; definition: Json };
  groups: { name: string; definition: Json };
  /** Those among the accounts that have been cleared up after. */
  removals: { id: string };
  secrets: { name: string; value: string };
}
