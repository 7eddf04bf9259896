/** /pilot: what resources and attempts may ask. */
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { START_SCRIPT_PATH, startScript } from '../../protocol/jobs/bootstrap.ts';
import { PILOT_PROTOCOL } from '../../protocol/jobs/pilot.ts';
import { bearerToken } from '../auth/authenticator.ts';
import { Refusal } from '../errors.ts';
import { declaredLength } from '../http/request-body.ts';
import { type Attempt, revoked } from '../jobs/attempts.ts';
import type { Grid } from '../jobs/grid.ts';
import { poll } from '../jobs/polls.ts';
import { reportFinish, reportProgress, requireFinished } from '../jobs/reports.ts';
import { limits } from '../limits.ts';
import { installScript, pilotFile } from '../pilot-files.ts';
import type { Resource } from '../scheduling/catalog.ts';
import type { Services } from '../services.ts';
import { check, departure, readJson } from './json.ts';
import * as schemas from './schemas.ts';

function resourceOf(grid: Grid, request: FastifyRequest): Resource {
  const resource = grid.catalog.resourceWith(bearerToken(request.raw) ?? '');
  if (resource && (resource.owner === undefined || grid.callerOf(resource.owner))) return resource;
  throw new Refusal(
    'unauthenticated',
    'no resource has this token; get a new command with "mig resource renew NAME", or for a factory add --key-file',
  );
}

/** The attempt's id, and the attempt itself unless it is over. */
async function attemptOf(
  { attempts, replica }: Grid,
  request: FastifyRequest,
): Promise<{ id: string; attempt?: Attempt }> {
  const { id } = request.params as { id: string };
  const token = bearerToken(request.raw) ?? '';
  const attempt = await replica.attemptWith(token);
  if ((attempt?.id ?? attempts.idIn(token)) === id) return { id, attempt };
  throw new Refusal('unauthenticated', "this is not the attempt's token");
}

export function addPilotRoutes(app: FastifyInstance, { grid, site, homes, metrics }: Services): void {
  /** Reports share the bound on memory that the owner's other bodies have. */
  const readReport = (attempt: Attempt, reply: FastifyReply): Promise<unknown> =>
    homes
      .of(attempt.job.owner)
      .buffering(declaredLength(reply.request.raw) ?? limits.reportBytes, () =>
        readJson(reply, limits.reportBytes, metrics),
      );

  app.get(START_SCRIPT_PATH, () => startScript(site.url, site.caPem));

  app.get('/pilot/install.sh', (request) => {
    resourceOf(grid, request);
    return installScript();
  });

  app.get('/pilot/files/:name', async (request, reply) => {
    resourceOf(grid, request);
    const path = await pilotFile((request.params as { name: string }).name);
    if (!path) throw new Refusal('not-found', 'the pilot has no such file');
    reply.type('application/octet-stream').header('content-length', (await stat(path)).size);
    return createReadStream(path, { highWaterMark: 1024 * 1024 });
  });

  app.post('/pilot/poll', async (request, reply) => {
    resourceOf(grid, request);
    const body = await readJson(reply, limits.apiBodyBytes, metrics);
    if ((body as { protocol?: unknown } | null)?.protocol !== PILOT_PROTOCOL) {
      throw new Refusal(
        'bad-request',
        `this server speaks pilot protocol ${PILOT_PROTOCOL}; run the start command again`,
      );
    }
    // The token may have been revoked while the body was on its way.
    return poll(grid, resourceOf(grid, request), check(schemas.poll, body, 'the poll'), departure(reply));
  });

  app.post('/pilot/demand', async (request, reply) => {
    const resource = resourceOf(grid, request);
    const body = await readJson(reply, limits.enquiryBytes, metrics);
    return grid.factories.answer(resource, check(schemas.enquiry, body, 'the enquiry'));
  });

  app.post('/pilot/attempts/:id/progress', async (request, reply) => {
    const { attempt } = await attemptOf(grid, request);
    if (!attempt) throw revoked();
    await reportProgress(grid, attempt, check(schemas.progress, await readReport(attempt, reply), 'the report'));
    return {};
  });

  app.post('/pilot/attempts/:id/finish', async (request, reply) => {
    const { id, attempt } = await attemptOf(grid, request);
    if (attempt)
      await reportFinish(grid, attempt, check(schemas.finish, await readReport(attempt, reply), 'the report'));
    else await requireFinished(grid, id);
    return {};
  });

  app.post('/pilot/attempts/:id/peeks/:number', async (request, reply) => {
    const { attempt } = await attemptOf(grid, request);
    if (!attempt) throw revoked();
    const answer = check(schemas.peekAnswer, await readReport(attempt, reply), 'the answer');
    grid.orders.answer(attempt, Number((request.params as { number: string }).number), answer);
    return {};
  });
}
