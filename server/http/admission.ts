/** Who may use the routes for files: a user, or within narrow bounds an attempt at one of their jobs. */
import type { IncomingMessage } from 'node:http';
import type { FastifyRequest } from 'fastify';
import { USER_HEADER } from '../../protocol/portal.ts';
import type { Caller } from '../auth/authenticator.ts';
import { bearerToken } from '../auth/authenticator.ts';
import { Refusal } from '../errors.ts';
import type { Attempt } from '../jobs/attempts.ts';
import { ATTEMPT_TOKEN_PREFIX, revoked } from '../jobs/attempts.ts';
import type { Services } from '../services.ts';

declare module 'fastify' {
  interface FastifyContextConfig {
    /** The handler looks at `request.attempt`, and keeps to what that may reach. */
    admitsAttempts?: boolean;
  }
}

export const FOR_ATTEMPTS_TOO = { config: { admitsAttempts: true } };

export function beyondAttempt(): Refusal {
  return new Refusal('forbidden', "an attempt's token reads its job's inputs and stages its outputs, and nothing else");
}

/** Who is asking, and if it is an attempt that acts for a user, which. */
export function identify(
  request: IncomingMessage,
  { authenticator, grid }: Services,
): { caller: Caller; attempt?: Attempt } {
  const token = bearerToken(request);
  if (!token?.startsWith(ATTEMPT_TOKEN_PREFIX)) {
    const caller = authenticator.identify(request);
    const expected = request.headers[USER_HEADER];
    if (expected && expected !== caller.user.name)
      throw new Refusal('unauthenticated', 'another user has signed in; reload the page');
    return { caller };
  }
  const attempt = grid.attempts.withToken(token);
  const caller = attempt && grid.callerOf(attempt.job.owner);
  if (!attempt || !caller) throw revoked();
  attempt.isReceived = true;
  return { caller, attempt };
}

export async function admit(request: FastifyRequest, services: Services): Promise<void> {
  const token = bearerToken(request.raw);
  if (token?.startsWith(ATTEMPT_TOKEN_PREFIX)) await services.grid.replica.attemptWith(token);
  const { caller, attempt } = identify(request.raw, services);
  if (attempt && !request.routeOptions.config.admitsAttempts) throw beyondAttempt();
  request.attempt = attempt;
  request.caller = caller;
}
