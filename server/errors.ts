import { codeOf, MigError } from '../protocol/errors.ts';

/** Every error that the server answers with, and its HTTP status. docs/protocol.md explains each. */
export const statusOfCode = {
  'bad-request': 400,
  'bad-path': 400,
  'bad-job': 400,
  'bad-range': 400,
  'bad-length': 400,
  'too-many-ranges': 400,
  'listing-too-large': 400,
  unauthenticated: 401,
  forbidden: 403,
  'cross-site': 403,
  'read-only': 403,
  unavailable: 403,
  'not-found': 404,
  'request-timeout': 408,
  exists: 409,
  'is-folder': 409,
  'not-folder': 409,
  'not-empty': 409,
  'size-mismatch': 409,
  'bad-digest': 409,
  'key-reused': 409,
  'upload-busy': 409,
  'too-many-uploads': 409,
  'wrong-state': 409,
  'missing-output': 409,
  'log-gap': 409,
  revoked: 410,
  changed: 412,
  'precondition-failed': 412,
  'too-large': 413,
  'path-too-long': 414,
  'range-not-satisfiable': 416,
  'queue-full': 429,
  'headers-too-large': 431,
  internal: 500,
  changing: 503,
  'publish-pending': 503,
  stopping: 503,
  'no-database': 503,
  'no-answer': 504,
  'quota-exceeded': 507,
  'disk-full': 507,
} as const;

export type ErrorCode = keyof typeof statusOfCode;

/** An error that is sent to the client as it is. */
export class Refusal extends MigError {
  readonly status: number;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(code, message, options);
    this.status = statusOfCode[code];
  }

  toJSON(): { error: { code: string; message: string } } {
    return { error: { code: this.code, message: this.message } };
  }
}

export function diskFull(cause?: unknown): Refusal {
  return new Refusal('disk-full', "the server's disk is full; delete files or tell its operator", { cause });
}

export function noDatabase(cause?: unknown): Refusal {
  return new Refusal('no-database', 'the server cannot reach its database; try again', { cause });
}

/** Words any failure for the client. A system error's own message stays in the log, since it holds server paths. */
export function refusalFor(cause: unknown, subject = 'the path'): Refusal {
  if (cause instanceof Refusal) return cause;
  const refuse = (code: ErrorCode, message: string): Refusal => new Refusal(code, message, { cause });
  switch (codeOf(cause)) {
    case 'ENOENT':
      return refuse('not-found', `${subject} does not exist; list its folder to see what does`);
    case 'ENOTDIR':
      return refuse('not-found', `${subject} does not exist: a part of its path is a file, not a folder`);
    case 'ENOTEMPTY':
      return refuse('not-empty', `${subject} is a folder that is not empty; delete it recursively`);
    case 'ELOOP':
      return refuse('unavailable', `${subject} is a loop of symbolic links`);
    case 'EACCES':
    case 'EPERM':
    case 'EROFS':
      return refuse('unavailable', `the server has no permission for ${subject}; ask its operator`);
    case 'EXDEV':
      return refuse('unavailable', `${subject} cannot be moved to another file system; copy and delete it`);
    case 'ENAMETOOLONG':
      return refuse('path-too-long', `${subject} is too long for the server's file system; use shorter names`);
    case 'EFBIG':
      return refuse('too-large', `${subject} would be larger than the server's file system allows`);
    case 'ENOSPC':
    case 'EDQUOT':
      return diskFull(cause);
    default:
      return refuse('internal', 'the server failed unexpectedly; its log has the cause');
  }
}

/** Whether trying again would fail in the same way, for a reason that the user can mend. */
export function isUsersFault(error: unknown): error is MigError {
  return error instanceof MigError && !(error instanceof Refusal && error.status >= 500);
}
