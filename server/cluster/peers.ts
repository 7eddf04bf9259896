/**
 * Talk between the server processes of one grid. News may be lost, so none of it is the truth: it says what to read
 * again. Whenever some may have been lost, `onDoubt` is called.
 */
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import { type ErrorCode, noDatabase, Refusal, refusalFor } from '../errors.ts';
import { SharedRuns } from '../system/shared-runs.ts';

const ASK_AGAIN_MS = 200;
const KEEP_ANSWERS_MS = 10_000;

/** Carries text to every other process, in order. */
export interface Channel {
  readonly isConnected: boolean;
  /** `rejoined` is called after a break. */
  open(hear: (text: string) => void, rejoined: () => void): Promise<void>;
  send(text: string): Promise<void>;
  /** Whether others seem to be listening, apart from what the data folder's locks say. */
  hasCompany?(): Promise<boolean>;
  close(): Promise<void>;
}

/** A name that carries the types of its messages. */
export type Topic<Body, Answer = never> = string & { body?: Body; answer?: Answer };

/** What a process answers to a question that is another's to answer. */
export const NOT_MINE = Symbol('not mine');

type Outcome = { value?: unknown; refusal?: { code: ErrorCode; message: string } };

const QUESTION: Topic<{ id: string; topic: string; body: unknown }> = 'question';
const ANSWER: Topic<Outcome & { id: string }> = 'answer';
const DOUBT: Topic<null> = 'doubt';

/** Without a channel, there is nobody to hear. */
export class Peers {
  readonly id = randomUUID();
  readonly #channel?: Channel;
  readonly #log: Logger;
  readonly #listeners = new Map<string, ((body: never, from: string) => unknown)[]>();
  readonly #answerers = new Map<string, (body: never) => unknown>();
  readonly #askers = new Map<string, (outcome: Outcome, from: string) => void>();
  /** So that a repeated question is worked on once. */
  readonly #outcomes = new LRUCache<string, Promise<Outcome | undefined>>({ ttl: KEEP_ANSWERS_MS, ttlAutopurge: true });
  readonly #outbox = new SharedRuns<[string, unknown]>(async (messages) =>
    this.#channel?.send(JSON.stringify({ from: this.id, messages })),
  );
  #lastSent: Promise<void> = Promise.resolve();
  #owesDoubt = false;

  constructor(log: Logger, channel?: Channel) {
    this.#log = log;
    this.#channel = channel;
    this.on(QUESTION, (question) => this.#reply(question));
    this.on(ANSWER, (answer, from) => this.#askers.get(answer.id)?.(answer, from));
  }

  get isShared(): boolean {
    return this.#channel !== undefined;
  }

  get isConnected(): boolean {
    return this.#channel?.isConnected ?? true;
  }

  async open(): Promise<void> {
    await this.#channel?.open(
      (text) => this.#hear(text),
      () => this.doubt(),
    );
  }

  tell<Body>(topic: Topic<Body>, body: Body): void {
    if (!this.#channel) return;
    if (this.#owesDoubt && topic !== DOUBT) {
      this.#owesDoubt = false;
      this.tell(DOUBT, null);
    }
    const sent = this.#outbox.join([topic, body]);
    if (sent !== this.#lastSent) sent.catch(() => (this.#owesDoubt = true));
    this.#lastSent = sent;
  }

  /** Waits until what has just been told is out. */
  sent(): Promise<void> {
    return this.#lastSent.catch((cause) => Promise.reject(noDatabase(cause)));
  }

  on<Body>(topic: Topic<Body>, listener: (body: Body, from: string) => unknown): void {
    this.#listeners.set(topic, [...(this.#listeners.get(topic) ?? []), listener]);
  }

  /** Something may have been stored that nobody has been told of. */
  doubt(): void {
    this.tell(DOUBT, null);
    this.doubtHere();
  }

  doubtHere(): void {
    this.#deliver(DOUBT, null, this.id);
  }

  onDoubt(listener: () => void): void {
    this.on(DOUBT, listener);
  }

  answer<Body, Answer>(
    topic: Topic<Body, Answer>,
    answerer: (body: Body) => Answer | Promise<Answer | typeof NOT_MINE> | typeof NOT_MINE,
  ): void {
    this.#answerers.set(topic, answerer);
  }

  /** Asks again and again until `isOver`, which sees the answers so far by who gave them. A refusal is thrown. */
  async ask<Body, Answer>(
    topic: Topic<Body, Answer>,
    body: Body,
    isOver: (answers: ReadonlyMap<string, Answer>) => boolean,
  ): Promise<Answer[]> {
    const [id, answers, over] = [randomUUID(), new Map<string, Answer>(), new AbortController()];
    let refused: Outcome['refusal'];
    this.#askers.set(id, ({ value, refusal }, from) => {
      refused ??= refusal;
      answers.set(from, value as Answer);
      if (refused || isOver(answers)) over.abort();
    });
    for (let pause = ASK_AGAIN_MS; !over.signal.aborted && !isOver(answers); pause = Math.min(2 * pause, 1000)) {
      this.tell(QUESTION, { id, topic, body });
      await sleep(pause, undefined, { signal: over.signal }).catch(() => {});
    }
    this.#askers.delete(id);
    if (refused) throw new Refusal(refused.code, refused.message);
    return [...answers.values()];
  }

  async close(): Promise<void> {
    await this.#lastSent.catch(() => {});
    await this.#channel?.close();
  }

  #hear(text: string): void {
    const { from, messages } = JSON.parse(text) as { from: string; messages: [string, unknown][] };
    if (from !== this.id) for (const [topic, body] of messages) this.#deliver(topic, body, from);
  }

  #deliver(topic: string, body: unknown, from: string): void {
    for (const listener of this.#listeners.get(topic) ?? []) {
      new Promise((resolve) => resolve(listener(body as never, from))).catch((err) =>
        this.#log.warn({ err, topic }, "cannot take in another server's news"),
      );
    }
  }

  async #reply({ id, topic, body }: NonNullable<(typeof QUESTION)['body']>): Promise<void> {
    const work = async (): Promise<Outcome | undefined> => {
      try {
        const answerer = this.#answerers.get(topic);
        const value = answerer ? await answerer(body as never) : NOT_MINE;
        return value === NOT_MINE ? undefined : { value };
      } catch (err) {
        if (!(err instanceof Refusal)) this.#log.error({ err, topic }, 'cannot answer another server');
        return { refusal: refusalFor(err).toJSON().error as Outcome['refusal'] };
      }
    };
    const underWay = this.#outcomes.get(id) ?? work();
    this.#outcomes.set(id, underWay);
    const outcome = await underWay;
    if (outcome) this.tell(ANSWER, { id, ...outcome });
    else this.#outcomes.delete(id);
  }
}
