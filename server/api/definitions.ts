/** /api/environments and /api/groups */
import { z } from 'zod';
import { Refusal } from '../errors.ts';
import { looksLikeUrl, tidyPath } from '../jobs/names.ts';
import { EVERYONE } from '../scheduling/catalog.ts';
import { check } from './json.ts';
import { type Call, type Operation, operation } from './operation.ts';
import * as schemas from './schemas.ts';

function nameOf({ subject, body }: Call<unknown, { name?: string }>): string {
  if ((body.name ?? subject) !== subject) throw new Refusal('bad-request', 'the names in the path and the body differ');
  return check(schemas.definitionName, subject, 'the name');
}

export const definitionOperations: Operation[] = [
  operation({
    id: 'listEnvironments',
    method: 'GET',
    path: '/environments',
    summary: 'List the runtime environments',
    result: z.object({ environments: z.array(schemas.environment) }),
    handle: ({ grid }) => ({ environments: grid.catalog.environments.all() }),
  }),
  operation({
    id: 'putEnvironment',
    method: 'PUT',
    path: '/environments/{name}',
    summary: 'Define or replace a runtime environment',
    forOperators: true,
    body: schemas.environment.partial({ name: true }),
    result: schemas.environment,
    async handle(call) {
      const environment = { ...call.body, name: nameOf(call) };
      for (const { from, name } of environment.inputs) {
        tidyPath(name);
        if (looksLikeUrl(from) ? /^https?:/i.test(from) : tidyPath(from).startsWith('@')) continue;
        throw new Refusal(
          'bad-request',
          `"${from}" is neither an http(s) URL nor a path in a share, such as @genomes/hg38`,
        );
      }
      await call.grid.catalog.environments.put(environment);
      return environment;
    },
  }),
  operation({
    id: 'removeEnvironment',
    method: 'DELETE',
    path: '/environments/{name}',
    summary: 'Remove a runtime environment',
    forOperators: true,
    handle: ({ grid, subject }) => grid.catalog.environments.remove(subject),
  }),
  operation({
    id: 'listGroups',
    method: 'GET',
    path: '/groups',
    summary: 'List your groups, or for an operator all of them',
    result: z.object({ groups: z.array(schemas.group) }),
    handle: ({ grid, caller: { user } }) => ({
      groups: grid.catalog.groups.all().filter(({ members }) => user.operator || members.includes(user.name)),
    }),
  }),
  operation({
    id: 'putGroup',
    method: 'PUT',
    path: '/groups/{name}',
    summary: 'Define a group, or replace its members',
    forOperators: true,
    body: schemas.group.partial({ name: true }),
    result: schemas.group,
    async handle(call) {
      const { grid, body } = call;
      const group = { name: nameOf(call), members: [...new Set(body.members)] };
      if (['ANY', EVERYONE.toUpperCase()].includes(group.name.toUpperCase())) {
        throw new Refusal('bad-request', `the name ${group.name} has a meaning of its own; choose another`);
      }
      // A member whose account has since been removed must not block other changes.
      const stranger = group.members.find((user) => !grid.callerOf(user) && !grid.catalog.isMember(user, group.name));
      if (stranger)
        throw new Refusal('bad-request', `there is no user "${stranger}"; "mig user list" shows who there is`);
      await grid.catalog.groups.put(group);
      return group;
    },
  }),
  operation({
    id: 'removeGroup',
    method: 'DELETE',
    path: '/groups/{name}',
    summary: 'Remove a group',
    forOperators: true,
    handle: ({ grid, subject }) => grid.catalog.groups.remove(subject),
  }),
];
