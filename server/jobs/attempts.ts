/** The attempts that are running, and the tokens that stand for them. */
import { createHmac, hash, randomUUID, timingSafeEqual } from 'node:crypto';
import type { Assignment, Statistics } from '../../protocol/jobs/pilot.ts';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import { Refusal } from '../errors.ts';
import type { Claim, Pilot } from '../scheduling/pilot.ts';
import type { Job } from './job.ts';

export const ATTEMPT_TOKEN_PREFIX = 'miga_';

export function revoked(): Refusal {
  return new Refusal('revoked', 'this attempt is over: the job was cancelled, has ended, or has been given to another');
}

export class Attempt {
  readonly id: string;
  readonly job: Job;
  /** With its placeholders filled. */
  readonly spec: JobSpec;
  readonly assignment: Assignment;
  readonly pilot: Pilot;
  readonly claim: Claim;
  /** The paths under /files that its token opens. */
  readonly readable: ReadonlySet<string>;
  readonly uploads = new Set<string>();
  statistics?: Statistics;
  /** The pilot has shown that it has the assignment. */
  isReceived = false;
  /** A poll has listed it, so a later one that does not has dropped it. */
  wasHeld = false;
  /** It comes from before a restart or a break in the news, and what became of it is not known. */
  isRestored = false;
  /** A commit of it may have been published, which decides how it ends. */
  mayHaveCommitted = false;
  isBeingTakenBack = false;

  constructor(job: Job, spec: JobSpec, assignment: Assignment, pilot: Pilot, claim: Claim) {
    this.id = assignment.attempt;
    this.job = job;
    this.spec = spec;
    this.assignment = assignment;
    this.pilot = pilot;
    this.claim = claim;
    this.readable = new Set(assignment.inputs.flatMap((input) => (input.type === 'file' ? input.path : [])));
  }

  get commitKey(): string {
    return `attempt ${this.id}`;
  }

  /** The id among the owner's uploads for one that the pilot names. It can name none but its own. */
  uploadFor(id: string): string {
    const own = `${this.id}${hash('sha256', id, 'base64url')}`;
    this.uploads.add(own);
    return own;
  }
}

export class Attempts {
  readonly #secret: string;
  readonly #byToken = new Map<string, Attempt>();
  readonly #byJob = new Map<number, Attempt>();

  constructor(secret: string) {
    this.#secret = secret;
  }

  get size(): number {
    return this.#byJob.size;
  }

  /** It starts with the time, so that new rows lie together. */
  newId(): string {
    return Date.now().toString(16) + randomUUID().slice(-9);
  }

  /** Derived, so that it can be sent again after a restart without being stored. */
  tokenFor(id: string): string {
    return `${ATTEMPT_TOKEN_PREFIX}${id}_${this.#sign('token', id)}`;
  }

  /** The attempt that a token was made for, whether or not it is over. */
  idIn(token: string): string | undefined {
    const [, id = ''] = token.split('_');
    return timingSafeEqual(hash('sha256', token, 'buffer'), hash('sha256', this.tokenFor(id), 'buffer'))
      ? id
      : undefined;
  }

  /** For other secrets that all servers must agree on. */
  derive(purpose: string): string {
    return this.#sign('derived', purpose);
  }

  all(): Attempt[] {
    return [...this.#byJob.values()];
  }

  tenantFor(owner: string, pilot: Pilot): string {
    if (pilot.tenant?.owner !== owner)
      pilot.tenant = { owner, alias: this.#sign('tenant', owner, pilot.resource, pilot.id).slice(0, 32) };
    return pilot.tenant.alias;
  }

  withToken(token: string): Attempt | undefined {
    return this.#byToken.get(token);
  }

  ofJob(id: number): Attempt | undefined {
    return this.#byJob.get(id);
  }

  isLive(attempt: Attempt): boolean {
    return this.#byJob.get(attempt.job.id) === attempt;
  }

  add(attempt: Attempt): void {
    this.#byToken.set(attempt.assignment.token, attempt);
    this.#byJob.set(attempt.job.id, attempt);
    attempt.pilot.attempts.set(attempt.id, attempt);
  }

  remove(attempt: Attempt): void {
    this.#byToken.delete(attempt.assignment.token);
    this.#byJob.delete(attempt.job.id);
  }

  #sign(...parts: string[]): string {
    return createHmac('sha256', this.#secret).update(JSON.stringify(parts)).digest('hex');
  }
}
