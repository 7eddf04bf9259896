/** What the requests about jobs, campaigns and usage have in common. */
import { constants } from 'node:os';
import { z } from 'zod';
import type { Caller } from '../auth/authenticator.ts';
import { Refusal } from '../errors.ts';
import { limits } from '../limits.ts';
import { state } from './schemas.ts';

export const ALL_USERS = '*';
export const integer = z.coerce.number().int();

export const listQuery = z.strictObject({
  state: z
    .string()
    .transform((list) => list.toUpperCase().split(','))
    .pipe(z.array(state))
    .optional()
    .describe('States, joined by commas'),
  name: z.string().max(255).optional().describe('With * and ? as wildcards'),
  project: z.string().optional(),
  user: z.string().optional().describe(`For operators: another user, or ${ALL_USERS} for all`),
  limit: integer.min(1).max(limits.jobsPerPage).default(100),
});

/** Nothing means everyone. */
export function ownerFilter({ user }: Caller, wanted = user.name): string | undefined {
  if (wanted !== user.name && !user.operator)
    throw new Refusal('forbidden', "only an operator can list other users' jobs");
  return wanted === ALL_USERS ? undefined : wanted;
}

export function byOperator({ user }: Caller, owner: string): string | undefined {
  return user.name === owner ? undefined : `by the operator ${user.name}`;
}

export const signalBody = z.strictObject({ signal: z.string().describe('Such as USR1 or SIGUSR1') });

export function signalNamed(typed: string): string {
  const signal = typed.toUpperCase().replace(/^(SIG)?/, 'SIG');
  if (Object.hasOwn(constants.signals, signal)) return signal;
  throw new Refusal('bad-request', `${JSON.stringify(typed)} is not a signal; name one such as TERM or USR1`);
}
