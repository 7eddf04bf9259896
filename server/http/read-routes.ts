import type { ServerResponse } from 'node:http';
import type { FastifyInstance } from 'fastify';
import { Refusal, refusalFor } from '../errors.ts';
import type { Gates } from '../files/gates.ts';
import { LEVELS, Listing } from '../files/listing.ts';
import { type HomePath, targets } from '../files/paths.ts';
import type { View } from '../files/view.ts';
import type { Services } from '../services.ts';
import { beyondAttempt, FOR_ATTEMPTS_TOO } from './admission.ts';
import { Downloads, RANGED_PUT_HEADER } from './download.ts';
import { write } from './streaming.ts';

export const FILE_URLS = ['/files', '/files/*'];

const LISTING_HEADERS = {
  'content-type': 'application/x-ndjson',
  'cache-control': 'no-store',
  'x-content-type-options': 'nosniff',
  'cross-origin-resource-policy': 'same-origin',
};

async function sendListing(
  response: ServerResponse,
  view: View,
  gates: Gates,
  path: HomePath,
  scope: string,
): Promise<void> {
  if (!Object.hasOwn(LEVELS, scope)) throw new Refusal('bad-request', 'list must be self, children or tree');
  const listing = new Listing(view, gates, async (entries) => {
    if (!response.headersSent) response.writeHead(200, LISTING_HEADERS);
    const lines = entries.map((entry) => `${JSON.stringify(entry)}\n`).join('');
    if (!(await write(response, lines))) throw new Refusal('bad-request', 'the client left during the listing');
  });
  try {
    await listing.run(path, response.req.method === 'HEAD' ? 0 : LEVELS[scope as keyof typeof LEVELS]);
    response.end('{"end":true}\n');
  } catch (error) {
    if (response.headersSent) response.end(`${JSON.stringify(refusalFor(error))}\n`);
    throw error;
  }
}

export function addReadRoutes(app: FastifyInstance, { files, gates, metrics, bandwidth }: Services): void {
  const downloads = new Downloads(files, gates, metrics, bandwidth.sent);
  for (const url of FILE_URLS) {
    app.route({
      method: ['GET', 'HEAD'],
      url,
      ...FOR_ATTEMPTS_TOO,
      handler: async (request, reply) => {
        const { path, query } = targets.memo(request.url);
        const { view } = request.caller;
        const scope = query.get('list');
        const { attempt } = request;
        if (attempt && (scope !== undefined || !attempt.readable.has(path))) throw beyondAttempt();
        if (scope === undefined) await downloads.send(reply.raw, view.locate(path));
        else await sendListing(reply.raw, view, gates, path, scope);
        reply.hijack();
      },
    });
    app.options(url, (_request, reply) => {
      reply
        .code(204)
        .headers({
          allow: 'GET, HEAD, PUT, POST, DELETE, OPTIONS',
          'accept-ranges': 'bytes',
          [RANGED_PUT_HEADER]: 'bytes',
        })
        .send();
    });
  }
}
