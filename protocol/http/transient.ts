/** A failure that may pass: the request is worth making again. */
export class Transient extends Error {
  /** How long the server asked us to wait. */
  readonly retryAfterMs: number;

  constructor(message: string, retryAfterMs = 0) {
    super(message);
    this.retryAfterMs = retryAfterMs;
  }
}
