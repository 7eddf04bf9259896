import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { SharedBlocks } from '../preload/pager/shared-blocks.ts';
import { messageOf } from '../protocol/errors.ts';
import { parseAddress } from '../protocol/http/address.ts';
import { HttpClient } from '../protocol/http/client.ts';
import { Transient } from '../protocol/http/transient.ts';
import { type Assignment, type Offer, PILOT_PROTOCOL, type Poll, type PollReply } from '../protocol/jobs/pilot.ts';
import { Attempt } from './attempt.ts';
import { GRACE_MS } from './limits.ts';
import { post } from './server-link.ts';
import type { Site } from './site.ts';

const [SHORTEST_WAIT_MS, LONGEST_WAIT_MS] = [200, 20_000];
const SERVER_PATIENCE_MS = 24 * 3600_000;
const TICK_MS = 250;
const [RECHECK_UNFIT_MS, RECHECK_FIT_MS] = [5000, 60_000];
/** The end of a lifetime is kept for sending results: a tenth of it, and no more than this. */
const LONGEST_MARGIN_MS = 5 * 60_000;
/** How long preempted jobs and the farewell get, if the server is away. */
const FAREWELL_MS = 3000;
const MOST_REMEMBERED = 10_000;

/** The last line of a pilot that has had no trouble, which its factory looks for. */
export const ORDERLY_EXIT = 'exiting in good order. Jobs taken:';

export function timeForJobs(lifetimeMs: number): number {
  return lifetimeMs - Math.min(lifetimeMs / 10, LONGEST_MARGIN_MS);
}

export interface Log {
  info(message: string): void;
  warn(message: string): void;
}

/** Pulls jobs from the server and runs them, until it is drained, idle or out of time. */
export class Pilot {
  jobsTaken = 0;
  hasBeenHeard = false;
  private readonly id = randomUUID();
  private readonly site: Site;
  private readonly log: Log;
  private readonly client: HttpClient;
  private readonly pollUrl: string;
  private readonly attempts = new Map<string, { attempt: Attempt; ended: Promise<void> }>();
  /** A reply that was under way may give an attempt or an order again. */
  private readonly seen = new Set<string | number>();
  /** When jobs must have ended. */
  private readonly lastMoment?: number;
  private blocks?: { tenant: string; shared: SharedBlocks };
  private sequence = 0;
  private obeyed: number[] = [];
  private waitMs = LONGEST_WAIT_MS;
  private advertised?: { offer: Offer; at: number };
  private idleSince = performance.now();
  private checkedAt = Number.NEGATIVE_INFINITY;
  private leaving = false;
  private isServerAway = false;
  private failure?: unknown;

  constructor(site: Site, log: Log) {
    const { server, lifetimeMs } = site.settings;
    this.site = site;
    this.log = log;
    this.pollUrl = `${server.url}/pilot/poll`;
    this.client = new HttpClient({
      profile: server,
      patienceMs: SERVER_PATIENCE_MS,
      pools: site.pools,
      notify: log.warn,
    });
    // The clock of performance.now() started with the process.
    if (lifetimeMs !== undefined) this.lastMoment = timeForJobs(lifetimeMs);
  }

  async run(): Promise<void> {
    const { site } = this;
    while (!site.draining || this.attempts.size > 0) {
      await this.checkNode();
      const now = performance.now();
      if (this.attempts.size === 0 && now - this.idleSince >= (site.settings.idleMs ?? Number.POSITIVE_INFINITY))
        this.drain('idle');
      if (this.lastMoment !== undefined && now >= this.lastMoment) this.abandon("the pilot's time ran out");
      if (this.offerHasChanged()) this.poll();
      await sleep(TICK_MS);
    }
    this.leaving = true;
    const deadline = setTimeout(() => this.client.close(), this.isServerAway ? TICK_MS : FAREWELL_MS);
    await post(this.client, this.pollUrl, { ...this.describe(), waitMs: 0, leaving: true }).then(
      () => (this.hasBeenHeard = true),
      () => {},
    );
    clearTimeout(deadline);
    await site.leave();
    if (this.failure) throw this.failure;
  }

  /** Takes no more jobs, and exits when those that it has have ended. */
  drain(why: string): void {
    if (this.site.draining) return;
    this.site.drainedAt = Date.now();
    this.log.info(`draining (${why}), with ${this.attempts.size} jobs running`);
    if (this.advertised && !this.failure) this.poll();
  }

  /** Stops the running jobs and hands them back. */
  abandon(why: string): void {
    this.drain(why);
    for (const { attempt } of this.attempts.values()) {
      attempt.preempt(why);
      // One that has ended may still be sending its results, for as long as our lifetime lasts.
      const left =
        this.lastMoment !== undefined && performance.now() >= this.lastMoment
          ? (this.site.settings.lifetimeMs ?? 0) - performance.now()
          : 0;
      setTimeout(() => attempt.revoke(), Math.max(left - FAREWELL_MS, GRACE_MS + FAREWELL_MS));
    }
  }

  /** Ends the running jobs without a word, when nobody is left to report to. */
  giveUp(why: string): void {
    this.isServerAway = true;
    this.drain(why);
    for (const { attempt } of this.attempts.values()) attempt.revoke();
  }

  private async checkNode(): Promise<void> {
    const { site } = this;
    if (performance.now() - this.checkedAt < (site.problem ? RECHECK_UNFIT_MS : RECHECK_FIT_MS)) return;
    const before = site.problem;
    await site.check();
    this.checkedAt = performance.now();
    if (site.problem && site.problem !== before) this.log.warn(`taking no jobs: ${site.problem}`);
  }

  private offer(): Offer {
    const busyCpus = [...this.attempts.values()].reduce((sum, { attempt }) => sum + attempt.assignment.needs.cpus, 0);
    const offer = this.site.offer(busyCpus, this.lastMoment && (this.lastMoment - performance.now()) / 1000);
    return { ...offer, jobsTaken: this.jobsTaken };
  }

  private offerHasChanged(): boolean {
    if (this.failure) return false;
    return !this.advertised || this.advertised.offer.closed !== this.offer().closed;
  }

  private describe(): Poll {
    const offer = this.offer();
    this.advertised = { offer, at: performance.now() };
    // Time that runs out must not be offered for long.
    const waitMs = Math.round(
      Math.min(this.waitMs, offer.deadline ? 1000 + (offer.capacity.seconds ?? 0) * 10 : this.waitMs),
    );
    const { id: pilot, obeyed } = this;
    return {
      protocol: PILOT_PROTOCOL,
      pilot,
      sequence: ++this.sequence,
      offer,
      holding: [...this.attempts.keys()],
      obeyed,
      waitMs,
    };
  }

  /** Starts a chain of polls, which ends when a newer one takes over. */
  private poll(): void {
    let latest = this.sequence;
    const ask = async (progressed: () => void): Promise<PollReply | undefined> => {
      if (latest !== this.sequence || this.leaving) return undefined;
      const poll = this.describe();
      const began = performance.now();
      latest = poll.sequence;
      try {
        const reply = await post<PollReply>(this.client, this.pollUrl, poll, poll.waitMs + LONGEST_WAIT_MS);
        [this.isServerAway, this.hasBeenHeard] = [false, true];
        if (performance.now() - began >= this.waitMs) this.waitMs = Math.min(LONGEST_WAIT_MS, this.waitMs * 1.02);
        return reply;
      } catch (error) {
        // A proxy that cuts idle connections is no outage. Ask for a shorter wait than it allows.
        const held = performance.now() - began;
        if (error instanceof Transient && held > SHORTEST_WAIT_MS && held < poll.waitMs) {
          this.waitMs = Math.max(SHORTEST_WAIT_MS, held / 2);
          progressed();
        } else this.isServerAway = true;
        throw error;
      }
    };
    const chain = async (): Promise<void> => {
      const origin = this.client.origin(parseAddress(this.pollUrl));
      for (let reply = await origin.persist(ask); reply; reply = await origin.persist(ask)) {
        if (!this.follow(reply)) await sleep(TICK_MS);
      }
    };
    chain().catch((error) => {
      if (this.leaving) return;
      this.failure = error;
      this.giveUp(messageOf(error));
    });
  }

  /** False if the server only gave again what we are done with, so that asking at once would spin. */
  private follow({ assignments, orders, revoked }: PollReply): boolean {
    for (const id of revoked) this.attempts.get(id)?.attempt.revoke();
    const fresh = this.leaving
      ? []
      : assignments.filter(({ attempt }) => !this.seen.has(attempt) && !this.attempts.has(attempt));
    for (const assignment of fresh) this.take(assignment);
    this.obeyed = orders.map(({ number }) => number);
    for (const order of orders.filter(({ number }) => !this.seen.has(number))) {
      this.remember(order.number);
      this.attempts
        .get(order.attempt)
        ?.attempt.obey(order)
        .catch(() => {}); // whoever asked gets no answer, and is told so
    }
    return fresh.length > 0 || assignments.length === 0;
  }

  private remember(subject: string | number): void {
    this.seen.add(subject);
    if (this.seen.size > MOST_REMEMBERED) this.seen.delete(this.seen.values().next().value as string);
  }

  private take(assignment: Assignment): void {
    const { attempt: id, job, tenant } = assignment;
    this.remember(id);
    this.jobsTaken++;
    const attempt = new Attempt(assignment, this.site);
    // Revoked jobs must be gone before their cores are used again, and one user's files before another's job starts.
    const inTheWay = [...this.attempts.values()].filter(
      ({ attempt: other }) => other.isRevoked || (other.assignment.tenant !== tenant && !this.site.settings.mixUsers),
    );
    const work = async (): Promise<void> => {
      if (inTheWay.length > 0) await Promise.all(inTheWay.map(({ ended }) => ended));
      if (this.blocks?.tenant !== tenant)
        this.blocks = { tenant, shared: new SharedBlocks(this.site.settings.cacheBytes) };
      const verdict = await attempt.run(this.blocks.shared);
      this.log.info(`job ${job}: ${verdict?.ending ?? 'revoked'}`);
      if (verdict?.ending === 'not-started') this.checkedAt = Number.NEGATIVE_INFINITY;
    };
    const ended = work()
      .catch((error) => this.log.warn(`job ${job} could not be reported: ${messageOf(error)}`))
      .then(() => {
        this.attempts.delete(id);
        this.idleSince = performance.now();
      });
    this.attempts.set(id, { attempt, ended });
  }
}
