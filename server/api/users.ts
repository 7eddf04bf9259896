/** /api/users: what `mig user` does on the server's machine. */
import { z } from 'zod';
import { codeOf, messageOf } from '../../protocol/errors.ts';
import { editAccounts } from '../auth/accounts.ts';
import { addUser, findUser, removeUser, renewUser } from '../auth/users.ts';
import { Refusal } from '../errors.ts';
import { describeUser, me } from './account.ts';
import { type Call, type Operation, operation } from './operation.ts';
import { userName } from './schemas.ts';

const GUARDED = { forOperators: true, notForScripts: true } as const;

const settings = z.strictObject({
  operator: z.boolean().optional(),
  quotaBytes: z.int().nonnegative().nullable().optional().describe('null for no quota'),
});

function asRefusal(error: unknown): never {
  const code = codeOf(error);
  throw code === 'exists' || code === 'not-found' ? new Refusal(code, messageOf(error)) : error;
}

/** So that some operator is always left. */
function anotherUser({ caller, subject }: Call<unknown, unknown>): string {
  if (subject === caller.user.name) throw new Refusal('forbidden', 'you would lock yourself out; ask another operator');
  return subject;
}

export const userOperations: Operation[] = [
  operation({
    id: 'listUsers',
    method: 'GET',
    path: '/users',
    summary: 'List the users',
    forOperators: true,
    result: z.object({ users: z.array(me) }),
    handle: ({ services }) => ({ users: services.accounts.current().users.map(describeUser) }),
  }),
  operation({
    id: 'addUser',
    method: 'POST',
    path: '/users',
    summary: 'Add a user, who can then be invited',
    ...GUARDED,
    body: settings.extend({ name: userName }),
    result: z.object({ hadHome: z.boolean().describe('They get the files of an earlier user of that name') }),
    handle: ({ services, body }) =>
      addUser(services.data, { ...body, quotaBytes: body.quotaBytes ?? undefined }).catch(asRefusal),
  }),
  operation({
    id: 'changeUser',
    method: 'PATCH',
    path: '/users/{name}',
    summary: "Change a user's quota or role",
    ...GUARDED,
    body: settings,
    handle(call) {
      const { operator, quotaBytes } = call.body;
      const name = operator === false ? anotherUser(call) : call.subject;
      return editAccounts(call.services.data, (accounts) => {
        const user = findUser(accounts, name);
        user.operator = operator ?? user.operator;
        if (quotaBytes !== undefined) user.quotaBytes = quotaBytes ?? undefined;
      }).catch(asRefusal);
    },
  }),
  operation({
    id: 'renewUser',
    method: 'POST',
    path: '/users/{name}/renew',
    summary: "Revoke all of a user's certificates, tokens, sessions and links",
    ...GUARDED,
    handle: (call) => renewUser(call.services.data, anotherUser(call)).catch(asRefusal),
  }),
  operation({
    id: 'removeUser',
    method: 'DELETE',
    path: '/users/{name}',
    summary: 'Remove a user and end their jobs. Their files stay on disk',
    ...GUARDED,
    handle: (call) => removeUser(call.services.data, anotherUser(call)).catch(asRefusal),
  }),
];
