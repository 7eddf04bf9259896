/** The 52x are Cloudflare's ways of saying that the server behind it is away. */
export const PASSING_STATUSES = new Set([408, 425, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524]);

/** A failure that may pass: the request is worth making again. */
export class Transient extends Error {
  /** How long the server asked us to wait. */
  readonly retryAfterMs: number;
  /** Of the server's reply, if there was one. */
  readonly status?: number;

  constructor(message: string, retryAfterMs = 0, status?: number) {
    super(message);
    this.retryAfterMs = retryAfterMs;
    this.status = status;
  }
}

/** The status of the last reply, where `error` is a client giving up on a server that did answer. */
export function lastStatusOf(error: unknown): number | undefined {
  return error instanceof Error && error.cause instanceof Transient ? error.cause.status : undefined;
}
