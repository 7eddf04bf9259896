/** Finds broken nodes. Only a job that then ran elsewhere is evidence, so bad jobs and outages get nobody banned. */

const STRIKES_FOR_BAN = 3;

export class NodeHealth {
  readonly #banMs: number;
  readonly #strikes = new Map<string, number>();
  readonly #bans = new Map<string, number>();

  constructor(banMs: number) {
    this.#banMs = banMs;
  }

  /** A job has succeeded on `node`, after it went wrong on the `suspects`. */
  noteSuccess(node: string, suspects: string[]): void {
    this.#strikes.delete(node);
    for (const suspect of suspects) {
      if (suspect === node || this.bannedUntil(suspect)) continue;
      const strikes = (this.#strikes.get(suspect) ?? 0) + 1;
      this.#strikes.set(suspect, strikes % STRIKES_FOR_BAN);
      if (strikes === STRIKES_FOR_BAN) this.#bans.set(suspect, Date.now() + this.#banMs);
    }
  }

  bannedUntil(node: string): number | undefined {
    const until = this.#bans.get(node);
    if (until === undefined || until > Date.now()) return until;
    this.#bans.delete(node);
    return undefined;
  }
}
