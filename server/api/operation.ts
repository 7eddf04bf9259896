/** One definition of a request gives its route, its checks and its entry in the OpenAPI description. */
import type { Readable } from 'node:stream';
import type { FastifyInstance, FastifyReply } from 'fastify';
import { z } from 'zod';
import { bearerToken, type Caller } from '../auth/authenticator.ts';
import { PASS_PREFIXES } from '../auth/passes.ts';
import { Refusal } from '../errors.ts';
import { declaredLength } from '../http/request-body.ts';
import type { Grid } from '../jobs/grid.ts';
import { limits } from '../limits.ts';
import type { Services, Site } from '../services.ts';
import { check, readJson } from './json.ts';

export interface Call<Query, Body> {
  services: Services;
  grid: Grid;
  site: Site;
  caller: Caller;
  /** The path's `{id}` or `{name}`. */
  subject: string;
  query: Query;
  body: Body;
  reply: FastifyReply;
}

export interface Operation<Query = unknown, Body = unknown, Result = unknown> {
  id: string;
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  /** Below /api. */
  path: string;
  summary: string;
  forOperators?: true;
  /** It hands out or takes away credentials, so a leaked token must not be enough. */
  notForScripts?: true;
  query?: z.ZodType<Query>;
  body?: z.ZodType<Body>;
  /** What to describe, where the handler checks more than `body` does. */
  describedBody?: z.ZodType;
  /** For bodies that may be over a mebibyte. */
  mostBytes?: number;
  /** Without it the reply is 204. */
  result?: z.ZodType<Result>;
  handle(call: Call<Query, Body>): NoInfer<Result> | Promise<NoInfer<Result>>;
}

export function operation<Query, Body, Result = void>(definition: Operation<Query, Body, Result>): Operation {
  return definition;
}

/** The result of an operation that answers with bytes rather than JSON. */
export const BYTES = z.custom<Buffer | Readable>();

/** A misspelt filter must not pass for no filter. */
const NO_QUERY = z.strictObject({});

export function addOperations(app: FastifyInstance, services: Services, operations: Operation[]): void {
  const { grid, site, homes, metrics } = services;
  for (const { method, path, forOperators, notForScripts, mostBytes, result, handle, ...schemas } of operations) {
    app.route({
      method,
      // The names of groups and environments may hold slashes.
      url: `/api${path.replace(/(?<=(?:groups|environments)\/)\{name\}/, '*').replace(/\{\w+\}/, ':subject')}`,
      handler: async (request, reply) => {
        const { caller } = request;
        if (forOperators && !caller.user.operator) throw new Refusal('forbidden', 'only an operator can do this');
        if (notForScripts && bearerToken(request.raw)?.startsWith(PASS_PREFIXES.script)) {
          throw new Refusal('forbidden', 'a token for scripts cannot manage credentials; use the portal or a profile');
        }
        if (forOperators || grid.departures.holdsUp(caller.user)) await grid.departures.settle();
        const params = request.params as { subject?: string; '*'?: string };
        const query = check<unknown>(schemas.query ?? NO_QUERY, request.query, 'the query');
        const run = async (): Promise<unknown> => {
          const body =
            schemas.body &&
            check(schemas.body, await readJson(reply, mostBytes ?? limits.apiBodyBytes, metrics), 'the body');
          reply.code(result ? 200 : 204).header('cache-control', 'no-store');
          return handle({
            services,
            grid,
            site,
            caller,
            subject: params.subject ?? params['*'] ?? '',
            query,
            body,
            reply,
          });
        };
        return mostBytes ? homes.of(caller.user.name).buffering(declaredLength(request.raw) ?? mostBytes, run) : run();
      },
    });
  }
}
