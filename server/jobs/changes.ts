/** Lets requests wait for news of a job. */
export class Changes {
  readonly #waiters = new Map<number, Set<() => void>>();
  #isClosed = false;

  announce(job: number): void {
    for (const wake of this.#waiters.get(job) ?? []) wake();
  }

  announceAll(): void {
    for (const job of this.#waiters.keys()) this.announce(job);
  }

  /** Looks again after each change, until `look` is content or the wait is over. Gives what it saw last. */
  async until<T>(
    job: number,
    waitMs: number,
    left: AbortSignal,
    look: () => Promise<[seen: T, isContent: boolean]>,
  ): Promise<T> {
    if (waitMs === 0) return (await look())[0];
    let isOver = false;
    let resume = (): void => {};
    const wake = (): void => resume();
    const giveUp = (): void => {
      isOver = true;
      wake();
    };
    const timer = setTimeout(giveUp, waitMs);
    left.addEventListener('abort', giveUp);
    const waiters = this.#waiters.get(job) ?? new Set();
    this.#waiters.set(job, waiters.add(wake));
    try {
      for (;;) {
        // Armed before the look, so that a change during it is not missed.
        const changed = new Promise<void>((resolve) => (resume = resolve));
        const [seen, isContent] = await look();
        if (isContent || isOver || this.#isClosed) return seen;
        await changed;
      }
    } finally {
      clearTimeout(timer);
      waiters.delete(wake);
      if (waiters.size === 0) this.#waiters.delete(job);
    }
  }

  /** Ends all waits, present and future. */
  close(): void {
    this.#isClosed = true;
    this.announceAll();
  }
}
