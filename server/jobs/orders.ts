/** Signals and peeks. An order belongs to one attempt and ends with it, so it can never reach a later one. */
import type { Peek } from '../../protocol/jobs/api.ts';
import { Refusal } from '../errors.ts';
import { limits } from '../limits.ts';
import type { Attempt } from './attempts.ts';

export type PeekAnswer = Peek | { error: string };

export class Orders {
  readonly #peeks = new Map<number, { attempt: Attempt; settle(answer: Peek | Refusal): void }>();
  #last = 0;

  signal(attempt: Attempt, signal: string): void {
    attempt.pilot.order({ kind: 'signal', number: this.#nextNumber(), attempt: attempt.id, signal });
  }

  async peek(attempt: Attempt, part: { path: string; offset: number; length: number }): Promise<Peek> {
    const number = this.#nextNumber();
    let timer: NodeJS.Timeout | undefined;
    const answer = await new Promise<Peek | Refusal>((settle) => {
      timer = setTimeout(
        () => settle(new Refusal('no-answer', "the job's pilot did not answer; try again")),
        limits.peekMs,
      );
      this.#peeks.set(number, { attempt, settle });
      attempt.pilot.order({ kind: 'peek', number, attempt: attempt.id, ...part });
    });
    clearTimeout(timer);
    this.#peeks.delete(number);
    if (answer instanceof Refusal) throw answer;
    return answer;
  }

  answer(attempt: Attempt, number: number, answer: PeekAnswer): void {
    const peek = this.#peeks.get(number);
    if (peek?.attempt === attempt) peek.settle('error' in answer ? new Refusal('not-found', answer.error) : answer);
  }

  abandon(attempt: Attempt): void {
    for (const peek of this.#peeks.values()) {
      if (peek.attempt === attempt) peek.settle(new Refusal('wrong-state', 'the job is no longer running'));
    }
  }

  close(): void {
    for (const { settle } of this.#peeks.values()) settle(new Refusal('stopping', 'the server is stopping; try again'));
  }

  /** From the clock, so that numbers go on rising after a restart. */
  #nextNumber(): number {
    this.#last = Math.max(this.#last + 1, Date.now());
    return this.#last;
  }
}
