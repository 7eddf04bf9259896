/** Signing in, and a user's own credentials. */
import type { FastifyInstance } from 'fastify';
import { z } from 'zod';
import type { Link, Me, PassInfo } from '../../protocol/portal.ts';
import { credentialKey, editAccounts, type User } from '../auth/accounts.ts';
import { Authority } from '../auth/authority.ts';
import { findLink, isLive, isPass, issuePass, passId, redeemLink, revokePass, SESSION_MS } from '../auth/passes.ts';
import { type PortableProfile, portableProfileSchema, provideProfile, storedProfile } from '../auth/profiles.ts';
import { sessionCookie } from '../auth/session-cookie.ts';
import { findUser } from '../auth/users.ts';
import { Refusal } from '../errors.ts';
import { isoTime } from '../jobs/job.ts';
import { limits } from '../limits.ts';
import type { Services } from '../services.ts';
import { check, readJson } from './json.ts';
import { type Operation, operation } from './operation.ts';
import { userName, word } from './schemas.ts';

const DAY_MS = 86_400_000;
const [OWN_LINK_MS, INVITATION_MS] = [3_600_000, 7 * DAY_MS];
const SIGN_IN_BYTES = 4096;

const signIn = z.strictObject({ user: userName, link: word, label: word.default('A browser') });
const time = z.iso.datetime();
export const me = z.object({
  name: z.string(),
  operator: z.boolean(),
  quotaBytes: z.int().optional(),
}) satisfies z.ZodType<Me>;
const passInfo: z.ZodType<PassInfo> = z.object({
  id: z.string(),
  kind: z.enum(['link', 'session', 'script']),
  label: z.string(),
  createdAt: time,
  expiresAt: time.optional(),
  isCurrent: z.boolean(),
});

export function describeUser({ name, operator, quotaBytes }: User): Me {
  return { name, operator, quotaBytes };
}

export function addSignInRoute(app: FastifyInstance, { accounts, data, metrics }: Services): void {
  app.post('/session', async (request, reply) => {
    const { user: name, link, label } = check(signIn, await readJson(reply, SIGN_IN_BYTES, metrics), 'the body');
    // A stranger must not get as far as the lock on the accounts.
    findLink(accounts.current(), name, link);
    const { user, secret } = await redeemLink(data, name, link, label);
    reply.headers({ 'set-cookie': sessionCookie(request.raw, secret, SESSION_MS), 'cache-control': 'no-store' });
    return describeUser(user);
  });
}

export const accountOperations: Operation[] = [
  operation({
    id: 'getMe',
    method: 'GET',
    path: '/me',
    summary: 'Say who you are',
    result: me,
    handle: ({ caller }) => describeUser(caller.user),
  }),
  operation({
    id: 'makeLink',
    method: 'POST',
    path: '/links',
    summary: 'Make a link that signs a browser in, once',
    notForScripts: true,
    body: z.strictObject({ user: userName.optional().describe('For operators: whom to invite') }),
    result: z.object({ url: z.string(), user: z.string(), expiresAt: time }) satisfies z.ZodType<Link>,
    async handle({ services, site, grid, caller: { user: maker }, body: { user = maker.name } }) {
      const isOwn = user === maker.name;
      if (!isOwn && !maker.operator) throw new Refusal('forbidden', 'only an operator can invite another user');
      if (!services.authenticator.callerNamed(user))
        throw new Refusal('not-found', `there is no user "${user}"; add them first`);
      const label = isOwn ? 'Your own link' : `An invitation from ${maker.name}`;
      const { secret, pass } = await issuePass(services.data, user, 'link', label, isOwn ? OWN_LINK_MS : INVITATION_MS);
      if (!isOwn) grid.log.info({ user: maker.name, invited: user }, 'invitation');
      // After the #, it reaches no log and no other site.
      return { url: `${site.url}/#/enter?user=${user}&link=${secret}`, user, expiresAt: isoTime(pass.expiresAt ?? 0) };
    },
  }),
  operation({
    id: 'listPasses',
    method: 'GET',
    path: '/passes',
    summary: 'List your tokens, sessions and unused links',
    result: z.object({ passes: z.array(passInfo) }),
    handle({ services, caller, reply }) {
      const current = services.authenticator.keyOf(reply.request.raw);
      const passes = caller.user.credentials.filter(isPass).filter(isLive);
      return {
        passes: passes.map((pass) => ({
          id: passId(pass),
          kind: pass.type,
          label: pass.label,
          createdAt: isoTime(pass.createdAt),
          expiresAt: pass.expiresAt === undefined ? undefined : isoTime(pass.expiresAt),
          isCurrent: credentialKey(pass) === current,
        })),
      };
    },
  }),
  operation({
    id: 'makeToken',
    method: 'POST',
    path: '/passes',
    summary: 'Make a bearer token for a script. It is not shown again',
    notForScripts: true,
    body: z.strictObject({
      label: word.min(1),
      days: z.int().min(1).max(3650).optional().describe('Until it is revoked, if absent'),
    }),
    result: z.object({ id: z.string(), token: z.string() }),
    async handle({ services, caller, body: { label, days } }) {
      const { secret, pass } = await issuePass(services.data, caller.user.name, 'script', label, days && days * DAY_MS);
      return { id: passId(pass), token: secret };
    },
  }),
  operation({
    id: 'revokePass',
    method: 'DELETE',
    path: '/passes/{name}',
    summary: 'Revoke one of your tokens, sessions or links, by its id',
    notForScripts: true,
    handle: ({ services, caller, subject }) => revokePass(services.data, caller.user.name, subject),
  }),
  operation({
    id: 'getProfile',
    method: 'POST',
    path: '/profile',
    summary: 'Get your profile, for "mig login". One is made if the server keeps none',
    notForScripts: true,
    body: z.strictObject({
      fresh: z.boolean().optional().describe('With a new certificate. Earlier ones last until they expire'),
    }),
    result: portableProfileSchema,
    handle: ({ services: { data }, site, caller: { user }, body }) =>
      editAccounts(data, async (accounts) => {
        if (
          body.fresh &&
          user.credentials.filter(({ type }) => type === 'certificate').length >= limits.passesOfOneKind
        ) {
          throw new Refusal(
            'forbidden',
            `you have ${limits.passesOfOneKind} certificates; ask the operator to run "mig user renew"`,
          );
        }
        await provideProfile(data, await Authority.load(data), findUser(accounts, user.name), site.url, body.fresh);
        return storedProfile(data, user.name) as PortableProfile;
      }),
  }),
];
