/** POST /batch: many small ranges in one reply, for a job that reads small files or records one after another. */
import { readSync } from 'node:fs';
import type { FastifyInstance } from 'fastify';
import { z } from 'zod';
import { BATCH_BYTES, BATCH_FILES, BATCH_HEADER } from '../../protocol/files.ts';
import { Refusal } from '../errors.ts';
import { parsePath } from '../files/paths.ts';
import type { Place } from '../files/view.ts';
import { limits } from '../limits.ts';
import type { Services } from '../services.ts';
import { beyondAttempt, FOR_ATTEMPTS_TOO } from './admission.ts';
import { RequestBody } from './request-body.ts';

const batchSchema = z
  .array(
    z.strictObject({
      path: z.string(),
      etag: z.string(),
      offset: z.int().nonnegative().default(0),
      length: z.int().positive(),
    }),
  )
  .max(BATCH_FILES);

function parseBatch(body: Buffer): z.output<typeof batchSchema> {
  try {
    const wanted = batchSchema.parse(JSON.parse(body.toString()));
    if (wanted.reduce((sum, { length }) => sum + length, 0) <= BATCH_BYTES) return wanted;
  } catch {}
  throw new Refusal(
    'bad-request',
    `a batch is a JSON list of up to ${BATCH_FILES} {path, etag, offset, length}, for ${BATCH_BYTES} bytes at most`,
  );
}

/** False for any trouble at all. A GET will then wait for the file, or say what is wrong. */
function readRange({ files, gates }: Services, place: Place, etag: string, offset: number, into: Buffer): boolean {
  if (gates.atHome(place.root)) return false;
  try {
    const file = files.open(place, offset > 0 ? 'again' : 'once');
    try {
      if (file.etag !== etag || gates.atFile(file.stats)) return false;
      return readSync(file.fd, into, 0, into.length, offset) === into.length && file.isUnchanged();
    } finally {
      file.release();
    }
  } catch {
    return false;
  }
}

export function addBatchRoute(app: FastifyInstance, services: Services): void {
  app.post('/batch', FOR_ATTEMPTS_TOO, async ({ caller, attempt }, reply) => {
    const body = new RequestBody(reply.raw, { mostBytes: BATCH_FILES * 2 * limits.pathBytes }, services.metrics);
    const wanted = parseBatch(Buffer.concat(await body.readAll())).map((item) => ({
      ...item,
      path: parsePath(item.path),
    }));
    if (attempt && !wanted.every(({ path }) => attempt.readable.has(path))) throw beyondAttempt();

    const bytes = Buffer.allocUnsafe(wanted.reduce((sum, { length }) => sum + length, 0));
    let filled = 0;
    for (const { path, etag, offset, length } of wanted) {
      if (!readRange(services, caller.view.locate(path), etag, offset, bytes.subarray(filled, filled + length))) break;
      filled += length;
    }
    await services.bandwidth.sent.take(filled);
    services.metrics.sentBytes += filled;
    reply.headers({
      'content-type': 'application/octet-stream',
      'x-content-type-options': 'nosniff',
      [BATCH_HEADER]: '1',
    });
    return bytes.subarray(0, filled);
  });
}
