/** Staging pieces under /uploads, and publishing them through /commits. */
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { Refusal } from '../errors.ts';
import { limits } from '../limits.ts';
import type { Services } from '../services.ts';
import { parseCommit } from '../store/commits.ts';
import type { Home } from '../store/home.ts';
import { UPLOAD_ID, UPLOAD_ID_RULE } from '../store/uploads.ts';
import { FOR_ATTEMPTS_TOO } from './admission.ts';
import { parseContentRange } from './ranges.ts';
import { declaredLength, parseContentDigest, RequestBody } from './request-body.ts';

function uploadId(request: FastifyRequest): string {
  const { id } = request.params as { id: string };
  if (!UPLOAD_ID.test(id)) throw new Refusal('bad-request', UPLOAD_ID_RULE);
  return request.attempt?.uploadFor(id) ?? id;
}

export function addUploadRoutes(app: FastifyInstance, { homes, metrics, bandwidth }: Services): void {
  const homeOf = (request: FastifyRequest): Home => homes.of(request.caller.user.name);

  app.put('/uploads/:id', FOR_ATTEMPTS_TOO, async (request, reply) => {
    const id = uploadId(request);
    const { offset, length } = parseContentRange(request.headers['content-range']);
    const sha256 = parseContentDigest(request.headers['content-digest']);
    if (!sha256) throw new Refusal('bad-request', 'a piece needs the header Content-Digest: sha-256=:BASE64:');
    const body = new RequestBody(
      reply.raw,
      { length, mostBytes: limits.pieceBytes, sha256, throttle: bandwidth.received },
      metrics,
    );
    const home = homeOf(request);
    await home.buffering(length, async () => {
      await home.uploads.storePiece(
        id,
        { offset, length, sha256 },
        await body.readAll(),
        request.caller.user.quotaBytes,
      );
    });
    reply.code(204);
  });

  app.get('/uploads', async (request) => {
    const uploads = await homeOf(request).uploads.list();
    return { uploads: uploads.map(({ id, bytes, touchedAt }) => ({ id, bytes, touchedMs: Math.floor(touchedAt) })) };
  });

  app.get('/uploads/:id', FOR_ATTEMPTS_TOO, async (request) => {
    const [id, { uploads }] = [uploadId(request), homeOf(request)];
    const pieces = await uploads.using([id], async () => uploads.findOpen(id)?.intactPieces());
    if (!pieces) throw new Refusal('not-found', `upload ${id} is unknown, committed or expired; send its pieces anew`);
    return { pieces };
  });

  app.delete('/uploads/:id', FOR_ATTEMPTS_TOO, async (request, reply) => {
    const [id, { uploads }] = [uploadId(request), homeOf(request)];
    await uploads.using([id], () => uploads.remove([uploads.findOpen(id) ?? []].flat()));
    reply.code(204);
  });

  app.post('/commits', async (request, reply) => {
    const { user, view } = request.caller;
    const home = homeOf(request);
    const sha256 = parseContentDigest(request.headers['content-digest']);
    const body = new RequestBody(reply.raw, { mostBytes: limits.commitBytes, sha256 }, metrics);
    const length = declaredLength(request.raw) ?? limits.commitBytes;
    const commit = await home.buffering(length, async () => parseCommit(Buffer.concat(await body.readAll()), view));
    return { files: await home.commit(commit, user.quotaBytes) };
  });
}
