/**
 * Signals and peeks. An order belongs to one attempt and ends with it, so it can never reach a later one. All servers
 * hear of it, since the pilot may ask any of them next.
 */
import { randomInt } from 'node:crypto';
import type { Peek } from '../../protocol/jobs/api.ts';
import type { Order } from '../../protocol/jobs/pilot.ts';
import type { Peers, Topic } from '../cluster/peers.ts';
import { Refusal } from '../errors.ts';
import { limits } from '../limits.ts';
import type { Attempt } from './attempts.ts';
import type { Grid } from './grid.ts';

export type PeekAnswer = Peek | { error: string };

const ORDER: Topic<Order> = 'order';
const PEEKED: Topic<{ attempt: string; number: number; answer: PeekAnswer }> = 'peeked';

const newNumber = (): number => randomInt(2 ** 47);

export class Orders {
  readonly #peers: Peers;
  readonly #peeks = new Map<number, { attempt: Attempt; settle(answer: Peek | Refusal): void }>();

  constructor(grid: Grid) {
    this.#peers = grid.peers;
    grid.peers.on(ORDER, async (order) =>
      (await grid.replica.attemptWith(grid.attempts.tokenFor(order.attempt)))?.pilot.order(order),
    );
    grid.peers.on(PEEKED, ({ attempt, number, answer }) => this.#settle(attempt, number, answer));
  }

  signal(attempt: Attempt, signal: string): Promise<void> {
    this.#give(attempt, { kind: 'signal', number: newNumber(), attempt: attempt.id, signal });
    return this.#peers.sent();
  }

  async peek(attempt: Attempt, part: { path: string; offset: number; length: number }): Promise<Peek> {
    const number = newNumber();
    let timer: NodeJS.Timeout | undefined;
    const answer = await new Promise<Peek | Refusal>((settle) => {
      timer = setTimeout(
        () => settle(new Refusal('no-answer', "the job's pilot did not answer; try again")),
        limits.peekMs,
      );
      this.#peeks.set(number, { attempt, settle });
      this.#give(attempt, { kind: 'peek', number, attempt: attempt.id, ...part });
    });
    clearTimeout(timer);
    this.#peeks.delete(number);
    if (answer instanceof Refusal) throw answer;
    return answer;
  }

  answer({ id }: Attempt, number: number, answer: PeekAnswer): void {
    if (this.#peeks.has(number)) this.#settle(id, number, answer);
    else this.#peers.tell(PEEKED, { attempt: id, number, answer });
  }

  abandon(attempt: Attempt): void {
    for (const peek of this.#peeks.values()) {
      if (peek.attempt === attempt) peek.settle(new Refusal('wrong-state', 'the job is no longer running'));
    }
  }

  close(): void {
    for (const { settle } of this.#peeks.values()) settle(new Refusal('stopping', 'the server is stopping; try again'));
  }

  #give({ pilot }: Attempt, order: Order): void {
    pilot.order(order);
    this.#peers.tell(ORDER, order);
  }

  #settle(attempt: string, number: number, answer: PeekAnswer): void {
    const peek = this.#peeks.get(number);
    if (peek?.attempt.id === attempt) peek.settle('error' in answer ? new Refusal('not-found', answer.error) : answer);
  }
}
