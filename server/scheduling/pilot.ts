/** The server's picture of one running pilot, and the poll that it holds open. */
import type { Offer, Order, Poll, PollReply } from '../../protocol/jobs/pilot.ts';
import type { Needs } from '../../protocol/jobs/spec.ts';
import type { Attempt } from '../jobs/attempts.ts';
import { CachedInputs } from './cached-inputs.ts';
import type { Line } from './queue.ts';

/** News that a pilot has been sent already waits this long, so that one that is slow to act does not poll in a spin. */
const REMINDER_MS = 200;

/** A part of a pilot that is set aside for a job, from the match to the end of the attempt. */
export interface Claim {
  owner: string;
  needs: Needs;
}

export function nothingToSay(): PollReply {
  return { assignments: [], orders: [], revoked: [] };
}

export class Pilot {
  readonly resource: string;
  readonly id: string;
  /** Absent from a restart of the server until its next poll. */
  offer?: Offer;
  node: string;
  seenAt = Date.now();
  sequence = Number.NEGATIVE_INFINITY;
  isLeaving = false;
  /** Absent while it asks another server. */
  lastPollHere?: Poll;
  reservedFor?: Line;
  /** Its latest user, and the name by which it knows them. */
  tenant?: { owner: string; alias: string };
  readonly cache = new CachedInputs();
  readonly claims = new Set<Claim>();
  readonly attempts = new Map<string, Attempt>();
  /** What it held at its last poll, less what it has finished since. */
  #holding = new Set<string>();
  #finished = new Set<string>();
  #orders: Order[] = [];
  #told = new Set<string | number>();
  #held?: { resolve(reply: PollReply): void; timer?: NodeJS.Timeout; dueAt: number; wantedAt: number };

  constructor(resource: string, id: string, node: string) {
    this.resource = resource;
    this.id = id;
    this.node = node;
  }

  /** Outlasts the pilot's process. */
  get nodeKey(): string {
    return `${this.resource}/${this.node}`;
  }

  /** While a revoked job's processes may live on, nobody knows what is free. */
  get isAsking(): boolean {
    return this.#held !== undefined && this.#revoked().length === 0;
  }

  get isPreparing(): boolean {
    return this.claims.size > this.attempts.size;
  }

  /** Whether this server has seen all that led up to the poll, and so knows the pilot's attempts. */
  isKnownAt({ sequence, holding }: Poll): boolean {
    return (
      this.lastPollHere?.sequence === sequence - 1 &&
      holding.every((id) => this.attempts.has(id) || this.#finished.has(id))
    );
  }

  /** Takes in a poll, and holds it until `answer`. */
  receive(poll: Poll): Promise<PollReply> {
    this.#note(poll);
    this.lastPollHere = poll;
    return new Promise((resolve) => {
      this.#held = { resolve, dueAt: Number.POSITIVE_INFINITY, wantedAt: performance.now() + poll.waitMs };
    });
  }

  noteElsewhere(poll: Poll): void {
    this.#note(poll);
    this.lastPollHere = undefined;
  }

  holds(attempt: Attempt): boolean {
    return this.#holding.has(attempt.id);
  }

  /** `isOwnDoing` if the pilot itself reported the end, and so needs no telling. */
  drop({ id }: Attempt, isOwnDoing: boolean): void {
    this.attempts.delete(id);
    this.#orders = this.#orders.filter(({ attempt }) => attempt !== id);
    if (isOwnDoing) {
      this.#holding.delete(id);
      this.#finished.add(id);
    }
    this.tell();
  }

  order(order: Order): void {
    this.#orders.push(order);
    this.tell();
  }

  /** Sets when the held poll is answered. However short its wait, it stays for assignments that are being prepared. */
  tell(withinMs = 0): void {
    if (this.#held && !this.isPreparing) this.answerWithin(Math.max(0, this.#held.wantedAt - performance.now()));
    const subjects = subjectsOf(this.#news());
    if (subjects.length === 0) return;
    this.answerWithin(subjects.every((subject) => this.#told.has(subject)) ? REMINDER_MS : withinMs);
  }

  answerWithin(delayMs: number): void {
    const held = this.#held;
    const dueAt = performance.now() + delayMs;
    if (!held || dueAt >= held.dueAt) return;
    clearTimeout(held.timer);
    held.dueAt = dueAt;
    if (delayMs === 0) this.#answer();
    else held.timer = setTimeout(() => this.#answer(), delayMs);
  }

  hangUp(reply = nothingToSay()): void {
    clearTimeout(this.#held?.timer);
    this.#held?.resolve(reply);
    this.#held = undefined;
  }

  #note({ sequence, offer, holding, obeyed, leaving = false }: Poll): void {
    this.hangUp();
    Object.assign(this, { sequence, offer, node: offer.node, isLeaving: leaving, seenAt: Date.now() });
    this.#finished = new Set(holding.filter((id) => this.#finished.has(id)));
    this.#holding = new Set(holding.filter((id) => !this.#finished.has(id)));
    const done = new Set(obeyed);
    this.#orders = this.#orders.filter(({ number }) => !done.has(number));
    for (const attempt of this.attempts.values()) if (this.holds(attempt)) attempt.isReceived = attempt.wasHeld = true;
  }

  #answer(): void {
    const reply = this.#news();
    this.#told = new Set(subjectsOf(reply));
    this.hangUp(reply);
  }

  #news(): PollReply {
    const unheard = [...this.attempts.values()].filter(({ isReceived }) => !isReceived && !this.isLeaving);
    return {
      assignments: unheard.map(({ assignment }) => assignment),
      orders: [...this.#orders],
      revoked: this.#revoked(),
    };
  }

  #revoked(): string[] {
    return [...this.#holding].filter((id) => !this.attempts.has(id));
  }
}

function subjectsOf({ assignments, orders, revoked }: PollReply): (string | number)[] {
  return [...assignments.map(({ token }) => token), ...orders.map(({ number }) => number), ...revoked];
}
