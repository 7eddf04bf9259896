/** What the API gives the portal beside files and jobs. Times are ISO 8601. */
import type { Finding } from './jobs/mrsl/findings.ts';

/** A request with this header is refused unless it is that user's. */
export const USER_HEADER = 'mig-user';

/** GET /api/me, and the reply to POST /api/session. */
export interface Me {
  name: string;
  operator: boolean;
  quotaBytes?: number;
}

/** The reply to POST /api/links. */
export interface Link {
  url: string;
  user: string;
  expiresAt: string;
}

/** GET /api/passes gives `{ passes }`. */
export interface PassInfo {
  id: string;
  kind: 'link' | 'session' | 'script';
  label: string;
  createdAt: string;
  expiresAt?: string;
  /** This request was made with it. */
  isCurrent: boolean;
}

/** The reply to POST /api/job-files. */
export interface JobFileReport {
  /** `file` is given for one in a table that the text names. */
  findings: (Finding & { file?: string })[];
  /** How many it makes. Absent after an error. */
  jobs?: number;
  /** Of the job or campaign, if it was submitted. */
  id?: string;
  warnings: string[];
}

/** GET /api/monitor?minutes=N. Each series has a value for each of `times`, in seconds since 1970. */
export type Monitor = Record<
  'times' | 'waiting' | 'running' | 'slots' | 'jobsEnded' | 'bytesSent' | 'bytesReceived',
  number[]
>;
