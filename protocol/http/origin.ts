import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { MigError } from '../errors.ts';
import type { Profile } from '../profile.ts';
import { formatDuration } from '../units.ts';
import type { Address } from './address.ts';
import { Connection, hasLargeBody, type Receiver, type Request } from './connection.ts';
import { Crowding } from './crowding.ts';
import { Route } from './route.ts';
import { Transient } from './transient.ts';

/** Enough to keep a long link full of small requests, and few enough to be polite. */
const MAX_CONNECTIONS = 32;
/** Kept beyond those for requests that a reader is waiting on. */
const URGENT_CONNECTIONS = 8;
/** For a reader and the first steps of read-ahead, which would otherwise wait two round trips for their own. */
const FIRST_CONNECTIONS = 4;
const DIAL_WITH_CHOICE_MS = 5000;
const WARM_UP_MS = 5000;
const LONGEST_BACKOFF_MS = 5000;
/** However long a server asks us to wait. */
const LONGEST_PAUSE_MS = 60 * 60 * 1000;
/** A shorter outage is not worth a line. */
const QUIET_OUTAGE_MS = 1000;

/** Idle connections by origin, for clients with one identity to share. They do not keep the process alive. */
export type Pools = Map<string, { route: Route; idle: Connection[] }>;

export interface Manners {
  pools?: Pools;
  /** How long a server may stay away before a request fails. */
  patienceMs: number;
  /** Hears what we are waiting for. */
  notify: (message: string) => void;
}

/** The connections to one server, or to one grid's servers, and how it has been behaving. */
export class Origin {
  requests = 0;
  private readonly name: string;
  private readonly route: Route;
  private readonly manners: Manners;
  private readonly idle: Connection[];
  private readonly crowding: Crowding;
  private readonly busy = new Set<Connection>();
  private readonly queue: (() => void)[] = [];
  private readonly takers: { take: (connection: Connection) => void; fail: (error: unknown) => void }[] = [];
  private dialing = 0;
  private stopping = Origin.newStop();
  private active = 0;
  private limit = MAX_CONNECTIONS;
  private downSince?: number;
  private lastFailureAt = 0;
  private announced = false;

  constructor(address: Address, manners: Manners, profile?: Profile) {
    this.name = address.origin;
    const pool = manners.pools?.get(address.origin) ?? { route: new Route(address, profile), idle: [] };
    manners.pools?.set(address.origin, pool);
    this.route = pool.route;
    this.idle = pool.idle;
    this.crowding = new Crowding(pool.idle);
    this.manners = manners;
  }

  private static newStop(): AbortController {
    const controller = new AbortController();
    setMaxListeners(0, controller.signal);
    return controller;
  }

  get serverInUse(): string {
    return this.route.current.address.origin;
  }

  /** In seconds, at best, once the server has answered something. */
  get roundTrip(): number | undefined {
    return this.route.current.quickestReply;
  }

  /** Whether a request that nobody is waiting on would start now. */
  get hasRoom(): boolean {
    return this.active < this.limit && this.downSince === undefined;
  }

  async send(request: Request, receiver: Receiver, urgent = false): Promise<void> {
    const { signal } = this.stopping;
    if (this.active < this.limit + (urgent ? Math.min(this.limit, URGENT_CONNECTIONS) : 0)) this.active++;
    else await new Promise<void>((start) => (urgent ? this.queue.unshift(start) : this.queue.push(start)));
    try {
      for (;;) {
        signal.throwIfAborted();
        const kept = this.takeIdle();
        const connection = kept ?? (await this.awaitConnection(request.stallMs, signal, urgent));
        const wasUsed = connection.hasServed;
        try {
          return await this.exchange(connection, request, receiver);
        } catch (error) {
          if (connection.hasStalled && hasLargeBody(request)) this.slowDown();
          // A kept connection may have been closed just as we took it.
          if (!(kept || wasUsed) || connection.heardOrStalled || !(error instanceof Transient)) {
            throw this.route.blame(connection.dialer, error);
          }
        }
      }
    } finally {
      this.active--;
      while (this.queue.length > 0 && this.active < this.limit) {
        this.active++;
        this.queue.shift()?.();
      }
    }
  }

  /** Repeats `attempt` through passing failures, until it has got nowhere for as long as our patience lasts. */
  async persist<T>(attempt: (progressed: () => void) => Promise<T>): Promise<T> {
    const { signal } = this.stopping;
    // Right after one request has given up, the next fails at once. Later on, an outage is a new one.
    if (performance.now() - this.lastFailureAt > Math.min(LONGEST_BACKOFF_MS, this.manners.patienceMs))
      this.downSince = undefined;
    let failingSince: number | undefined;
    let failures = 0;
    const progressed = (): void => {
      failingSince = undefined;
      failures = 0;
      this.recover();
    };
    for (;;) {
      try {
        const result = await attempt(progressed);
        this.recover();
        return result;
      } catch (error) {
        signal.throwIfAborted();
        if (!(error instanceof Transient)) {
          this.downSince = undefined;
          throw error;
        }
        this.lastFailureAt = performance.now();
        failingSince ??= this.lastFailureAt;
        this.downSince ??= failingSince;
        const backoff = Math.min(20 * 2 ** failures++, LONGEST_BACKOFF_MS) * (0.5 + Math.random() / 2);
        const pause = this.pause(error, Math.min(failingSince, this.downSince), backoff);
        await sleep(pause, undefined, { signal }).catch(() => signal.throwIfAborted());
      }
    }
  }

  /** A failure here harms nobody: a request that needs a connection dials again. */
  warmUp(): void {
    while (this.idle.length + this.dialing < FIRST_CONNECTIONS) this.dial(WARM_UP_MS, this.stopping.signal);
  }

  /** The server has asked for less load, or the link has had too much. */
  slowDown(): void {
    this.limit = Math.max(1, Math.min(this.limit, this.active) / 2);
  }

  cancel(reason: Error): void {
    this.stopping.abort(reason);
    this.stopping = Origin.newStop();
    for (const connection of [...this.busy, ...(this.manners.pools ? [] : this.idle.splice(0))])
      connection.close(reason);
  }

  private pause(failure: Transient, since: number, backoff: number): number {
    const { patienceMs, notify } = this.manners;
    const waited = performance.now() - since;
    const left = patienceMs - waited;
    if (left <= 0)
      throw new MigError(
        'unreachable',
        `gave up on ${this.name} after ${formatDuration(patienceMs)}: ${failure.message}`,
        { cause: failure },
      );
    const pause = Math.min(Math.max(backoff, failure.retryAfterMs), left, LONGEST_PAUSE_MS);
    if (!this.announced && waited + pause >= QUIET_OUTAGE_MS) {
      this.announced = true;
      notify(`waiting up to ${formatDuration(patienceMs)} for ${this.name}: ${failure.message}`);
    }
    return pause;
  }

  private recover(): void {
    if (this.announced) this.manners.notify(`${this.name} is answering again`);
    this.announced = false;
    this.downSince = undefined;
  }

  private takeIdle(): Connection | undefined {
    let connection = this.idle.pop();
    for (
      ;
      connection && !(connection.isOpen && connection.dialer === this.route.current);
      connection = this.idle.pop()
    ) {
      connection.close();
    }
    return connection;
  }

  /** Dials, and takes the first connection to be free, which may be another. */
  private awaitConnection(limitMs: number, stop: AbortSignal, urgent: boolean): Promise<Connection> {
    return new Promise((take, fail) => {
      this.takers[urgent ? 'unshift' : 'push']({ take, fail });
      if (this.dialing < this.takers.length) this.dial(limitMs, stop);
    });
  }

  private dial(limitMs: number, stop: AbortSignal): void {
    this.dialing++;
    this.open(limitMs, stop).then(
      (connection) => {
        this.dialing--;
        this.offer(connection);
      },
      (error) => {
        if (--this.dialing < this.takers.length) this.takers.pop()?.fail(error);
      },
    );
  }

  private offer(connection: Connection): void {
    const taker = this.takers.shift();
    if (taker) taker.take(connection);
    else this.idle.push(connection.rest());
  }

  private async open(limitMs: number, stop: AbortSignal): Promise<Connection> {
    const dialing = new AbortController();
    const abort = (): void => dialing.abort();
    const { current, hasChoice } = this.route;
    const timer = setTimeout(abort, hasChoice ? Math.min(limitMs, DIAL_WITH_CHOICE_MS) : limitMs);
    stop.addEventListener('abort', abort);
    try {
      return await Connection.open(current, dialing.signal);
    } catch (error) {
      throw stop.aborted ? error : this.route.blame(current, error);
    } finally {
      clearTimeout(timer);
      stop.removeEventListener('abort', abort);
    }
  }

  private async exchange(connection: Connection, request: Request, receiver: Receiver): Promise<void> {
    this.requests++;
    this.busy.add(connection);
    // Other requests, such as a pilot's poll, are meant to be silent for long.
    const answered = request.headers.range && !connection.hasServed ? this.crowding.watch() : undefined;
    try {
      let isWorthKeeping = true;
      const sentAt = performance.now();
      await connection.send(request, (head) => {
        answered?.();
        connection.dialer.noteReply((performance.now() - sentAt) / 1000);
        isWorthKeeping = this.route.hear(connection.dialer, head);
        return receiver(head);
      });
      this.limit = Math.min(MAX_CONNECTIONS, this.limit + 1 / this.limit);
      if (!isWorthKeeping || this.crowding.needsRoom) connection.close();
      if (connection.isOpen) this.offer(connection);
    } finally {
      answered?.();
      this.busy.delete(connection);
    }
  }
}
