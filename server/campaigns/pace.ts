const SHORTEST_WINDOW_MS = 60_000;
/** Jobs that started together end together, so the rate is taken over many of their lifetimes. */
const LIFETIMES_IN_WINDOW = 10;

/** The rate at which a campaign's jobs end, over the last one or two windows. */
export class Pace {
  #ended = 0;
  #older?: { at: number; ended: number };
  #newer?: { at: number; ended: number };

  noteStart(at: number): void {
    this.#older ??= this.#newer = { at, ended: 0 };
  }

  noteEnd(at: number, startedAt: number): void {
    this.noteStart(startedAt);
    this.#ended++;
    if (at - (this.#newer?.at ?? at) < Math.max(SHORTEST_WINDOW_MS, LIFETIMES_IN_WINDOW * (at - startedAt))) return;
    [this.#older, this.#newer] = [this.#newer, { at, ended: this.#ended }];
  }

  secondsFor(jobs: number, now = Date.now()): number | undefined {
    const since = this.#older;
    if (!since || this.#ended === since.ended) return undefined;
    return Math.ceil((jobs * (now - since.at)) / (this.#ended - since.ended) / 1000);
  }
}
