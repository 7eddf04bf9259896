/** A campaign as the server keeps it, and as users see it. */
import { FINAL_STATES, type JobState, PENDING_STATES } from '../../protocol/jobs/api.ts';
import type {
  CampaignDetail,
  CampaignSummary,
  Counts,
  StepState,
  StepSummary,
} from '../../protocol/jobs/campaign/api.ts';
import type { CampaignSpec, Step } from '../../protocol/jobs/campaign/model.ts';
import { type Dependency, graphOf, type Node } from '../../protocol/jobs/campaign/plan.ts';
import { jobsOf, type Matches, type StepJobs } from '../../protocol/jobs/campaign/sweep.ts';
import { hasEnded, isoTime } from '../jobs/job.ts';
import { Pace } from './pace.ts';

const JOB_STATES = [...PENDING_STATES, ...FINAL_STATES];
export const UNFINISHED_ENDS = ['FAILED', 'CANCELED', 'EXPIRED'] as const;

/** How far a step has come. It is replaced whole, once it has been stored. */
export interface Progress {
  state: StepState;
  /** While the step is RUNNING, why it makes no more jobs. */
  reason?: string;
  size: number;
  /** So many of this round's jobs have been made. */
  next: number;
  round: number;
  /** Jobs that did not finish and are to be made again. */
  toRedo: number;
  /** For conditions, once it has ended. */
  exitCode?: number;
  output?: string;
}

export type Tally = Record<JobState, number>;

export interface StepRecord {
  name: string;
  after: string[];
  repeats: boolean;
  progress: Progress;
  /** What is stored of a RUNNING step may be out of date, so a restart counts again. */
  tally: Tally;
}

export interface Course {
  command: string;
  reason?: string;
  /** The jobs and campaigns that it still waits for. */
  awaited: string[];
  expiresAt?: number;
  hasStarted?: boolean;
  /** It is being stopped, and ends so once its jobs have. */
  stop?: { state: 'CANCELED' | 'EXPIRED'; reason?: string };
  /** Once it has ended. */
  counts?: Counts;
}

export interface CampaignRecord {
  id: number;
  owner: string;
  name?: string;
  project?: string;
  state: JobState;
  submittedAt: number;
  changedAt: number;
  course: Course;
}

export function emptyTally(): Tally {
  return Object.fromEntries(JOB_STATES.map((state) => [state, 0])) as Tally;
}

export function freshProgress(size: number): Progress {
  return { state: 'WAITING', size, next: 0, round: 1, toRedo: 0 };
}

export function isSettled({ state }: Progress): boolean {
  return state !== 'WAITING' && state !== 'RUNNING';
}

export function unmade({ size, next, toRedo }: Progress): number {
  return size - next + toRedo;
}

export function unfinished(tally: Tally): number {
  return UNFINISHED_ENDS.reduce((sum, state) => sum + tally[state], 0);
}

/** A step of a campaign that has not ended. */
export class LiveStep implements StepRecord {
  readonly name: string;
  readonly spec: Step;
  readonly dependencies: Dependency[];
  readonly after: string[];
  readonly repeats: boolean;
  readonly followers: LiveStep[] = [];
  /** The predecessors that were not settled when last seen. */
  awaited: LiveStep[] = [];
  /** Its jobs that have not ended. */
  readonly open = new Map<number, JobState>();
  progress: Progress;
  tally: Tally;
  jobs: StepJobs;
  /** How many of its unmade jobs count against its owner's limit. */
  charged = 0;

  constructor({ name, step, after }: Node, matches?: Matches, stored?: StepRecord) {
    this.name = name;
    this.spec = step;
    this.dependencies = after;
    this.after = after.map((dependency) => dependency.step);
    this.repeats = step.repeat !== undefined;
    this.jobs = jobsOf(step, matches);
    this.progress = stored?.progress ?? freshProgress(this.jobs.size);
    this.tally = stored?.tally ?? emptyTally();
  }
}

export class LiveCampaign {
  record: CampaignRecord;
  readonly spec: CampaignSpec;
  /** Predecessors first. */
  readonly steps = new Map<string, LiveStep>();
  readonly unsettled = new Set<LiveStep>();
  /** Steps that may be able to start or end. */
  readonly due = new Set<LiveStep>();
  /** Running steps that have jobs to make. */
  readonly hungry = new Set<LiveStep>();
  openJobs = 0;
  hasStarted = false;
  isFrozen: boolean;
  pace = new Pace();

  constructor(record: CampaignRecord, spec: CampaignSpec, matches: Map<string, Matches>, stored: StepRecord[] = []) {
    this.record = record;
    this.spec = spec;
    this.isFrozen = record.state === 'FROZEN';
    const records = new Map(stored.map((step) => [step.name, step]));
    for (const node of graphOf(spec)) {
      const step = new LiveStep(node, matches.get(node.name), records.get(node.name));
      this.steps.set(step.name, step);
      for (const name of step.after) this.step(name).followers.push(step);
    }
  }

  noteOpen(step: LiveStep, job: number, state: JobState): void {
    step.open.set(job, state);
    this.openJobs++;
  }

  step(name: string): LiveStep {
    return this.steps.get(name) as LiveStep;
  }
}

export function campaignId({ id }: Pick<CampaignRecord, 'id'>): string {
  return `c${id}`;
}

function countsOfStep({ progress, tally }: StepRecord): Counts {
  const counts = { WAITING: 0, ...tally, SKIPPED: 0 };
  counts[isSettled(progress) ? (progress.state === 'CANCELED' ? 'CANCELED' : 'SKIPPED') : 'WAITING'] +=
    unmade(progress);
  return counts;
}

export function countsOf(steps: Iterable<StepRecord>): Counts {
  const sum: Counts = { WAITING: 0, ...emptyTally(), SKIPPED: 0 };
  for (const step of steps) {
    for (const [state, count] of Object.entries(countsOfStep(step))) sum[state as keyof Counts] += count;
  }
  return sum;
}

export function summaryOfCampaign(record: CampaignRecord, live?: LiveCampaign): CampaignSummary {
  const { owner: user, name, project, state, course } = record;
  const counts = course.counts ?? countsOf(live?.steps.values() ?? []);
  const left = counts.WAITING + counts.QUEUED + counts.FROZEN + counts.EXECUTING;
  return {
    id: campaignId(record),
    user,
    name,
    project,
    command: course.command,
    state,
    reason: course.reason,
    submittedAt: isoTime(record.submittedAt),
    endedAt: hasEnded(state) ? isoTime(record.changedAt) : undefined,
    expires: course.expiresAt === undefined ? undefined : isoTime(course.expiresAt),
    total: Object.values(counts).reduce((sum, count) => sum + count),
    counts,
    secondsLeft: state === 'EXECUTING' ? live?.pace.secondsFor(left) : undefined,
  };
}

export function detailOfCampaign(
  record: CampaignRecord,
  steps: Iterable<StepRecord>,
  live?: LiveCampaign,
): CampaignDetail {
  const summaries = Array.from(steps, (step): StepSummary => {
    const { name, after, repeats, progress } = step;
    const { state, reason, round } = progress;
    return { name, state, reason, after, round: repeats ? round : undefined, counts: countsOfStep(step) };
  });
  return { ...summaryOfCampaign(record, live), steps: summaries };
}
