/** Assembles the HTTP application. serve.ts owns the port and the server's life. */

import { createServer as createPlainServer, type RequestListener, type Server } from 'node:http';
import { createServer as createTlsServer, type ServerOptions as TlsOptions } from 'node:https';
import fastify, {
  type FastifyBaseLogger,
  type FastifyInstance,
  type FastifyReply,
  type FastifyRequest,
  LogController,
} from 'fastify';
import { accountOperations, addSignInRoute } from './api/account.ts';
import { campaignOperations } from './api/campaigns.ts';
import { definitionOperations } from './api/definitions.ts';
import { jobFileOperation } from './api/job-files.ts';
import { jobOperations } from './api/jobs.ts';
import { monitorOperation } from './api/monitor.ts';
import { describeApi } from './api/openapi.ts';
import { addOperations } from './api/operation.ts';
import { addPilotRoutes } from './api/pilot-routes.ts';
import { resourceOperations } from './api/resources.ts';
import { usageOperation } from './api/usage.ts';
import { userOperations } from './api/users.ts';
import { type Caller, refuseCrossSite } from './auth/authenticator.ts';
import { Refusal } from './errors.ts';
import { admit } from './http/admission.ts';
import { addBatchRoute } from './http/batch.ts';
import { replyToUnparsed, replyWithError } from './http/error-replies.ts';
import { withQuickLane } from './http/quick-lane.ts';
import { addReadRoutes } from './http/read-routes.ts';
import { addUploadRoutes } from './http/upload-routes.ts';
import { seeWorkThrough } from './http/work-under-way.ts';
import { addWriteRoutes } from './http/write-routes.ts';
import type { Attempt } from './jobs/attempts.ts';
import { limits } from './limits.ts';
import type { Metrics } from './metrics.ts';
import { addPageRoutes } from './portal/pages.ts';
import type { Services } from './services.ts';

declare module 'fastify' {
  interface FastifyRequest {
    /** Set on routes that need a user. */
    caller: Caller;
    /** Set when it is an attempt that acts for that user. */
    attempt: Attempt | undefined;
    refusal: Refusal | undefined;
  }
}

const OPERATIONS = [
  ...jobOperations,
  ...campaignOperations,
  jobFileOperation,
  usageOperation,
  monitorOperation,
  ...accountOperations,
  ...userOperations,
  ...resourceOperations,
  ...definitionOperations,
];

export interface AppOptions {
  log: FastifyBaseLogger;
  /** Absent for plain HTTP. */
  tls?: TlsOptions;
  /** Whether only this machine can reach the server, so that metrics need no credentials. */
  isLocal: boolean;
}

function createServer(listener: RequestListener, tls: TlsOptions | undefined): Server {
  const options = {
    maxHeaderSize: limits.headerBytes,
    keepAliveTimeout: limits.keepAliveMs,
    headersTimeout: limits.stallMs,
    requestTimeout: 0,
    noDelay: true,
  };
  const server = tls ? createTlsServer({ ...options, ...tls }, listener) : createPlainServer(options, listener);
  // The go-ahead is given when the body is wanted, so that a refused upload is never sent.
  return server.setTimeout(limits.stallMs).on('checkContinue', listener);
}

/** Counts every request. Logs changes and failures; successful reads and pilots' reports only at level debug. */
function observe(
  request: FastifyRequest,
  { raw: response }: FastifyReply,
  metrics: Metrics,
  log: FastifyBaseLogger,
): void {
  const start = performance.now();
  response.on('close', () => {
    const ms = performance.now() - start;
    const { method, url, refusal } = request;
    const status = response.writableEnded ? response.statusCode : 'aborted';
    metrics.countRequest(method, status, ms / 1000);
    const isRoutine = !refusal && (method === 'GET' || method === 'HEAD' || /^\/(uploads\/|pilot\/|batch$)/.test(url));
    if (isRoutine && log.level !== 'debug') return;
    const isOurFault =
      refusal !== undefined && refusal.status >= 500 && refusal.cause !== undefined && refusal.code !== 'no-database';
    const user = (request.caller as Caller | undefined)?.user.name;
    const err = isOurFault ? refusal.cause : undefined;
    log[isOurFault ? 'error' : isRoutine ? 'debug' : 'info'](
      { method, url, status, user, address: request.ip, ms: Math.round(ms), code: refusal?.code, err },
      refusal?.message ?? 'request',
    );
  });
}

export function buildApp(services: Services, { log, tls, isLocal }: AppOptions): FastifyInstance {
  const { authenticator, bandwidth, directions, metrics } = services;
  const app = fastify({
    serverFactory: (ordinary) => {
      const server = createServer((request, response) => {
        directions.addTo(request, response);
        listener(request, response);
      }, tls);
      const isAllOrdinary = log.level === 'debug' || bandwidth.sent.isCapped;
      const listener = isAllOrdinary ? ordinary : withQuickLane(ordinary, server, services);
      return server;
    },
    // Fastify's own notes on routine events repeat ours.
    loggerInstance: log.child({}, { level: log.level === 'info' ? 'warn' : log.level }),
    childLoggerFactory: (logger) => logger,
    logController: new LogController({ disableRequestLogging: true }),
    return503OnClosing: false,
    forceCloseConnections: false,
    routerOptions: { maxParamLength: limits.headerBytes },
    frameworkErrors: replyWithError,
    clientErrorHandler: replyToUnparsed,
  });
  app.decorateRequest('caller');
  app.decorateRequest('attempt');
  app.decorateRequest('refusal');
  app.setErrorHandler(replyWithError);
  app.setNotFoundHandler(({ method }) => {
    throw new Refusal(
      'not-found',
      `nothing answers ${method} at this address; files are under /files/, and jobs under /api/`,
    );
  });
  app.addHook('onRequest', (request, reply, done) => {
    observe(request, reply, metrics, log);
    // The portal's page is the same for everyone, and an invitation leads to it from somebody's mail.
    if (request.routeOptions.url !== '/') refuseCrossSite(request.raw);
    done();
  });

  addPageRoutes(app);
  app.get('/healthz', () => ({ status: 'ok' }));
  app.get('/metrics', (request, reply) => {
    if (!isLocal && !authenticator.identify(request.raw).user.operator) {
      throw new Refusal('forbidden', 'metrics are for operators; use the profile of a user added with --operator');
    }
    reply.type(metrics.registry.contentType);
    return metrics.report();
  });

  let description: object | undefined;
  app.get('/api/openapi.json', () => (description ??= describeApi(OPERATIONS, services.site.url)));

  app.register(async (withBodies) => {
    withBodies.addHook('onRequest', (request, _reply, done) => {
      // These routes read their own bodies, whatever type the client gives them, even a malformed one.
      request.headers['content-type'] = undefined;
      done();
    });
    withBodies.addContentTypeParser('*', (_request, _body, done) => done(null));
    addSignInRoute(withBodies, services);
    withBodies.register(async (forPilots) => {
      seeWorkThrough(forPilots);
      addPilotRoutes(forPilots, services);
    });
    withBodies.register(async (forUsers) => {
      forUsers.addHook('onRequest', (request) => admit(request, services));
      addReadRoutes(forUsers, services);
      seeWorkThrough(forUsers);
      addWriteRoutes(forUsers, services);
      addBatchRoute(forUsers, services);
      addUploadRoutes(forUsers, services);
      addOperations(forUsers, services, OPERATIONS);
    });
  });
  return app;
}
