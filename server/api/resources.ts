/** /api/resources */
import { z } from 'zod';
import { messageOf } from '../../protocol/errors.ts';
import type { ResourceInfo, ResourceKey } from '../../protocol/jobs/api.ts';
import { startCommand } from '../../protocol/jobs/bootstrap.ts';
import { parseExpression } from '../../protocol/jobs/classads/syntax.ts';
import { Refusal } from '../errors.ts';
import { isKnownEnvironment } from '../jobs/check.ts';
import type { Grid } from '../jobs/grid.ts';
import { dismissPilots } from '../jobs/polls.ts';
import { limits } from '../limits.ts';
import { EVERYONE, LOCAL_RESOURCE, type Resource } from '../scheduling/catalog.ts';
import { allHosts, type Host } from '../scheduling/matching.ts';
import { environmentsIn } from '../scheduling/prices.ts';
import { type Call, type Operation, operation } from './operation.ts';
import * as schemas from './schemas.ts';

const PAUSE_INSTEAD = `to keep jobs off it, use "mig resource pause ${LOCAL_RESOURCE}"`;

type AnyCall = Call<unknown, unknown>;

function describe(grid: Grid, resource: Resource, hosts: Host[]): ResourceInfo {
  const { name, owner, groups, sandbox, minPrice, paused } = resource;
  const pilots = hosts
    .filter((host) => host.resource.name === name)
    .map(({ pilot, offer }) => {
      const bannedUntil = grid.health.bannedUntil(pilot.nodeKey);
      const draining = offer.closed === 'draining';
      return {
        node: offer.node,
        capacity: offer.capacity,
        running: pilot.attempts.size,
        draining,
        confined: offer.confined,
        machine: offer.machine,
        seenAt: new Date(pilot.seenAt).toISOString(),
        bannedUntil: bannedUntil === undefined ? undefined : new Date(bannedUntil).toISOString(),
        problem: draining ? undefined : offer.closed,
      };
    });
  return { name, owner, groups, sandbox, minPrice, paused, problems: grid.factories.problemsOf(name), pilots };
}

function isVisible({ caller: { user } }: AnyCall, { owner }: Resource): boolean {
  return owner === undefined || owner === user.name || user.operator;
}

function managedResource(call: AnyCall): Resource {
  const { grid, caller, subject } = call;
  const resource = grid.catalog.resources.find(subject);
  if (!resource || !isVisible(call, resource)) {
    throw new Refusal('not-found', `there is no resource "${subject}"; "mig resource list" shows those there are`);
  }
  if (resource.owner === undefined && !caller.user.operator) {
    throw new Refusal('forbidden', `only an operator can change the resource ${resource.name}`);
  }
  return resource;
}

function groupsToServe({ catalog }: Grid, names: string[]): string[] {
  const groups = names.map((name) => {
    const group = catalog.groupCalled(name);
    if (!group) throw new Refusal('bad-request', `there is no group "${name}"; "mig group list" shows those there are`);
    return group;
  });
  return groups.length > 0 ? [...new Set(groups)] : [EVERYONE];
}

/** A misspelt name would count as an environment that no job asks for. */
function priceFormula(grid: Grid, text: string | undefined): string | undefined {
  if (text === undefined || text.trim() === '0') return undefined;
  try {
    const unknown = environmentsIn(parseExpression(text)).find((name) => !isKnownEnvironment(grid, name));
    if (!unknown) return text;
    throw new Error(`"${unknown}" is neither a runtime environment nor one of hour, wday, yday, date, month and year`);
  } catch (error) {
    throw new Refusal('bad-request', `the price is not valid: ${messageOf(error)}`);
  }
}

async function issueKey({ grid, site }: AnyCall, resource: Omit<Resource, 'tokenDigest'>): Promise<ResourceKey> {
  const token = await grid.catalog.issueToken(resource);
  return {
    name: resource.name,
    token,
    command: startCommand(site.url, site.caPem, token),
    url: site.url,
    ca: site.caPem,
  };
}

/** Changes take turns, so that two requests cannot both be given one name, nor a change bring back an old token. */
function inTurn<C extends AnyCall, T>(handle: (call: C) => Promise<T>): (call: C) => Promise<T> {
  return (call) => call.grid.catalog.inTurn(() => handle(call));
}

export const resourceOperations: Operation[] = [
  operation({
    id: 'listResources',
    method: 'GET',
    path: '/resources',
    summary: 'List the resources and their pilots',
    result: z.object({ resources: z.array(schemas.resourceInfo) }),
    handle(call) {
      const { grid } = call;
      const hosts = allHosts(grid);
      const visible = grid.catalog.resources.all().filter((resource) => isVisible(call, resource));
      return { resources: visible.map((resource) => describe(grid, resource, hosts)) };
    },
  }),
  operation({
    id: 'addResource',
    method: 'POST',
    path: '/resources',
    summary: 'Add a resource. The reply holds its token, which is not shown again',
    body: schemas.newResource,
    result: schemas.resourceKey,
    handle: inTurn(async (call: Call<unknown, z.output<typeof schemas.newResource>>) => {
      const { grid, caller, body } = call;
      const { name, personal = false, groups = [], sandbox = false } = body;
      if (!personal && !caller.user.operator) {
        throw new Refusal('forbidden', 'only an operator can add a resource for others; add a personal one');
      }
      if (name.toLowerCase() === LOCAL_RESOURCE) {
        throw new Refusal('exists', `the name ${name} is kept for "mig serve --local-slots"; choose another`);
      }
      if (grid.catalog.resources.find(name)) {
        throw new Refusal(
          'exists',
          `there is already a resource ${name}; renew it for a new command, or choose another name`,
        );
      }
      const owner = personal ? caller.user.name : undefined;
      if (
        owner &&
        grid.catalog.resources.all().filter((other) => other.owner === owner).length >= limits.personalResources
      ) {
        throw new Refusal('forbidden', `you have ${limits.personalResources} personal resources; remove some`);
      }
      return issueKey(call, {
        name,
        owner,
        groups: groupsToServe(grid, groups),
        sandbox,
        minPrice: priceFormula(grid, body.minPrice),
        paused: false,
      });
    }),
  }),
  operation({
    id: 'renewResource',
    method: 'POST',
    path: '/resources/{name}/renew',
    summary: "Replace a resource's token. Its pilots are dismissed, and their jobs go back to the queue",
    result: schemas.resourceKey,
    handle: inTurn(async (call: AnyCall) => {
      const resource = managedResource(call);
      if (resource.name === LOCAL_RESOURCE)
        throw new Refusal('forbidden', `the local resource is renewed at each start; ${PAUSE_INSTEAD}`);
      if (resource.owner !== undefined && resource.owner !== call.caller.user.name) {
        throw new Refusal('forbidden', `only its owner can have the token of the personal resource ${resource.name}`);
      }
      const key = await issueKey(call, resource);
      await dismissPilots(call.grid, resource.name);
      return key;
    }),
  }),
  operation({
    id: 'changeResource',
    method: 'PATCH',
    path: '/resources/{name}',
    summary: 'Change whose jobs a resource takes and at what price, or pause it',
    body: schemas.resourceChange,
    result: schemas.resourceInfo,
    handle: inTurn(async (call: Call<unknown, z.output<typeof schemas.resourceChange>>) => {
      const { grid, body } = call;
      const resource = { ...managedResource(call), ...body };
      if (body.groups) resource.groups = groupsToServe(grid, body.groups);
      if (body.minPrice) resource.minPrice = priceFormula(grid, body.minPrice);
      await grid.catalog.resources.put(resource);
      return describe(grid, resource, allHosts(grid));
    }),
  }),
  operation({
    id: 'removeResource',
    method: 'DELETE',
    path: '/resources/{name}',
    summary: 'Remove a resource. Its jobs go back to the queue',
    handle: inTurn(async (call: AnyCall) => {
      const { name } = managedResource(call);
      if (name === LOCAL_RESOURCE && call.grid.hasLocalPilot) {
        throw new Refusal(
          'forbidden',
          `the local resource stays while the server runs with --local-slots; ${PAUSE_INSTEAD}`,
        );
      }
      await call.grid.catalog.resources.remove(name);
      await dismissPilots(call.grid, name);
    }),
  }),
];
