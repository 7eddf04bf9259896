/** What a pilot and the server say to each other. Every request is safe to repeat. None tells whose job it is. */
import type { Commit, FileEntry } from '../files.ts';
import type { JobSpec, Needs } from './spec.ts';

export const PILOT_PROTOCOL = 1;
/** The most of each stream that one report carries. */
export const LOG_CHUNK_BYTES = 1024 * 1024;

/** What a node allows. `mig doctor` shows the same. */
export interface Machine {
  linux: string;
  glibc: string;
  /** Its version, or 0. */
  landlock: number;
  /** Whether programs that bypass libc can read on demand. */
  listener: boolean;
}

/** What a pilot has, in all. The server works out what is free from the attempts that it has handed out. */
export interface Offer {
  node: string;
  architecture: string;
  platform?: string;
  /** `seconds` is the longest job that it takes now: one that states more, or nothing while `deadline` holds, is not given. */
  capacity: Needs;
  /** `capacity.seconds` is time that runs out, and not only a limit for each job. */
  deadline: boolean;
  /** In spite of a deadline it takes jobs that state no time, and hands back those that are not done by then. */
  takesUntimed?: boolean;
  /** The name by which the factory that started it knows it. */
  label?: string;
  jobsTaken?: number;
  /** Runtime environments that it offers itself, each with its own values for variables. */
  environments: Record<string, JobSpec['environment']>;
  /** Jobs of different users may run side by side. */
  mixUsers: boolean;
  /** Jobs are kept in by Landlock. */
  confined: boolean;
  machine?: Machine;
  /** What its owner adds for Requirements and Rank. */
  attributes?: Record<string, string | number | boolean>;
  /** Why it takes no work now: `draining`, a high load, a failed check of the node. */
  closed?: string;
}

/**
 * POST /pilot/poll, with the resource's token: claim, heartbeat and orders in one. It is held until there is something to
 * say, or for `waitMs`. A newer poll of the same pilot ends an older one with an empty reply.
 */
export interface Poll {
  protocol: number;
  /** Random, and new at each start. */
  pilot: string;
  /** Counts this pilot's polls, so that one that comes late is ignored. */
  sequence: number;
  offer: Offer;
  /** Renews these attempts' leases. Any other that the server has given this pilot is given again. */
  holding: string[];
  /** The numbers of the orders in the last reply. An order is given until it has been named here. */
  obeyed: number[];
  waitMs: number;
  /** The pilot is exiting: what it does not hold goes back to the queue at no cost. */
  leaving?: boolean;
}

export interface PollReply {
  assignments: Assignment[];
  orders: Order[];
  /** Attempts in `holding` that are no longer this pilot's: cancelled, or given to another. */
  revoked: string[];
}

export type Order = { number: number; attempt: string } & (
  | { kind: 'signal'; signal: string }
  /** Answered by POST /pilot/attempts/ID/peeks/NUMBER with a Peek, or `{ "error": "…" }`. */
  | { kind: 'peek'; path: string; offset: number; length: number }
);

/** An input, with wildcards, folders and runtime environments already expanded, and its version fixed. */
export type AssignedInput =
  | ({ name: string } & FileEntry)
  | { name: string; type: 'folder'; mtimeMs: number }
  | { name: string; type: 'url'; url: string; executable: boolean };

export interface Assignment {
  attempt: string;
  /**
   * The bearer token for /pilot/attempts/ID/…, for GET /files/PATH of these inputs, and for /uploads/…. It works for as
   * long as the attempt is the job's present one.
   */
  token: string;
  job: string;
  number: number;
  /** At 0 a `fault` fails the job, so its outputs are worth keeping. */
  retriesLeft: number;
  name?: string;
  /** The same for one user's jobs on this pilot, and meaningless anywhere else. */
  tenant: string;
  commands: string[];
  /** The job's, and then its runtime environments'. */
  environment: JobSpec['environment'];
  /** A file's `path` is its path under /files. */
  inputs: AssignedInput[];
  outputs: JobSpec['outputs'];
  copyInputs: boolean;
  needs: Needs;
}

export const FOOTPRINT_CELLS = 200;
export const MOST_FOOTPRINTS = 12;

export interface Footprint {
  name: string;
  size: number;
  bytesFetched: number;
  /** A digit for each equal part of the file: 2 if some of it was read, 1 if some was only fetched, and else 0. */
  cells: string;
}

export interface Statistics {
  inputs: number;
  inputBytes: number;
  bytesFetched: number;
  bytesRead: number;
  bytesSent: number;
  requests: number;
  /** What was on local disk for inputs when the job ended. */
  diskBytes: number;
  peakMemoryBytes?: number;
  cpuSeconds?: number;
  /** Not in lists of jobs. */
  footprints?: Footprint[];
}

/** POST /pilot/attempts/ID/progress: the job has started, and this is new. Chunks may repeat or overlap earlier ones. */
export interface Progress {
  logs: { stream: 'stdout' | 'stderr'; offset: number; base64: string }[];
  statistics?: Statistics;
}

export type Ending =
  /** The last line gave 0, and `commit` holds the outputs. */
  | 'succeeded'
  /** The job's own doing: its exit code, a missing output, a limit. */
  | 'failed'
  /** The node could not start it. It goes elsewhere at no cost. */
  | 'not-started'
  /** An I/O fault of ours. It uses one of the job's retries. */
  | 'fault'
  /** The pilot had to leave. It uses a budget of its own. */
  | 'preempted';

/**
 * POST /pilot/attempts/ID/finish, once the job's processes are gone. The files and the job's new state are published
 * together. If the commit is refused (412, 409, 507), the attempt goes on, and may finish in another way. An attempt
 * that is no longer the job's gets 410 `revoked` from every request.
 */
export interface Finish extends Progress {
  ending: Ending;
  reason?: string;
  /** One for each line that ran. */
  exitCodes: number[];
  /** On success, the declared outputs. Otherwise only paths in `keptFolder(job)`, and ignored if the job is tried again. */
  commit?: Commit;
}

/** Where a failed job's outputs go, under their names in the job's folder. */
export function keptFolder(job: string): string {
  return `job_output/${job}/files`;
}
