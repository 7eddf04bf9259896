const SECOND = 1000;
const MINUTE = 60 * SECOND;
const DAY = 24 * 60 * MINUTE;

export interface MailSettings {
  /** `smtp://` or `smtps://`, perhaps with a user and password. */
  server: string;
  from: string;
  /** Those that jobs may send to; any, if absent. */
  domains?: string[];
}

/** docs/configuration.md explains each. */
export interface JobSettings {
  leaseMs: number;
  retries: number;
  preemptions: number;
  maxPending: number;
  maxPendingPerUser: number;
  expireMs: number;
  keepJobsMs: number;
  logBytes: number;
  turnMs: number;
  patienceMs: number;
  banMs: number;
  mail?: MailSettings;
  webhookHosts: string[];
}

export function withDefaults(given: Partial<JobSettings>): JobSettings {
  return {
    leaseMs: given.leaseMs ?? MINUTE,
    retries: given.retries ?? 2,
    preemptions: given.preemptions ?? 20,
    maxPending: given.maxPending ?? 5_000_000,
    maxPendingPerUser: given.maxPendingPerUser ?? 2_000_000,
    expireMs: given.expireMs ?? 30 * DAY,
    keepJobsMs: given.keepJobsMs ?? 30 * DAY,
    logBytes: given.logBytes ?? 256 * 1024 * 1024,
    turnMs: given.turnMs ?? 10 * SECOND,
    patienceMs: given.patienceMs ?? 5 * MINUTE,
    banMs: given.banMs ?? 10 * MINUTE,
    mail: given.mail,
    webhookHosts: given.webhookHosts ?? [],
  };
}
