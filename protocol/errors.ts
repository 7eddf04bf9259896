/** A failure whose message is fit for the user: it names the cause and, where there is one, the next step. */
export class MigError extends Error {
  /** A stable name for the cause, such as `not-found` or `changed`. */
  readonly code: string;

  constructor(code: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system error or a MigError. */
export function codeOf(error: unknown): string | undefined {
  return (error as { code?: string } | undefined)?.code;
}

export function cancelled(): MigError {
  return new MigError('cancelled', 'interrupted');
}
