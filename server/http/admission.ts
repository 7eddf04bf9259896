/** Who may use the routes for files: a user, or within narrow bounds an attempt at one of their jobs. */
import type { FastifyRequest } from 'fastify';
import { bearerToken } from '../auth/authenticator.ts';
import { Refusal } from '../errors.ts';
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

export function admit(request: FastifyRequest, { authenticator, grid }: Services): void {
  const token = bearerToken(request.raw);
  if (!token?.startsWith(ATTEMPT_TOKEN_PREFIX)) {
    request.caller = authenticator.identify(request.raw);
    return;
  }
  const attempt = grid.attempts.withToken(token);
  const owner = attempt && grid.callerOf(attempt.job.owner);
  if (!attempt || !owner) throw revoked();
  if (!request.routeOptions.config.admitsAttempts) throw beyondAttempt();
  attempt.isReceived = true;
  request.attempt = attempt;
  request.caller = owner;
}
