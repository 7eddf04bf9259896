import { setImmediate } from 'node:timers/promises';

/** Work such as a flush, of which one run serves all who asked before it began. It begins after this turn of the event loop. */
export class SharedRuns<Item = never> {
  readonly #work: (items: Item[]) => Promise<void>;
  #items: Item[] = [];
  #present: Promise<unknown> = Promise.resolve();
  #next?: Promise<void>;

  constructor(work: (items: Item[]) => Promise<void>) {
    this.#work = work;
  }

  join(...items: Item[]): Promise<void> {
    this.#items.push(...items);
    this.#next ??= this.#present
      .then(() => setImmediate())
      .then(() => {
        const run = this.#work(this.#items);
        [this.#items, this.#next, this.#present] = [[], undefined, run.catch(() => {})];
        return run;
      });
    return this.#next;
  }
}
