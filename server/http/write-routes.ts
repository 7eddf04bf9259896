/** PUT, POST and DELETE under /files. */
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { Refusal } from '../errors.ts';
import { type HomePath, parsePath, parseTarget, quoted } from '../files/paths.ts';
import type { Services } from '../services.ts';
import { type Extent, endOf } from '../store/extents.ts';
import type { Home, Published } from '../store/home.ts';
import type { Change } from '../store/plan.ts';
import { parseContentRange } from './ranges.ts';
import { FILE_URLS } from './read-routes.ts';
import { declaredLength, parseContentDigest, RequestBody } from './request-body.ts';

const WRITE_BATCH_BYTES = 1024 * 1024;

interface Write {
  request: FastifyRequest;
  reply: FastifyReply;
  home: Home;
  path: HomePath;
  query: ReadonlyMap<string, string>;
}

/** A misspelt option must not turn one write into another. */
function allowOnly(query: ReadonlyMap<string, string>, ...allowed: string[]): void {
  const unknown = [...query.keys()].find((name) => !allowed.includes(name));
  if (unknown !== undefined) throw new Refusal('bad-request', `this request takes no parameter "${unknown}"`);
}

function flag(query: ReadonlyMap<string, string>, name: string): boolean {
  const value = query.get(name) ?? 'false';
  if (['', 'true', '1'].includes(value)) return true;
  if (['false', '0'].includes(value)) return false;
  throw new Refusal('bad-request', `${name} takes no value, or true or false`);
}

async function publishOne({ request, reply, home }: Write, change: Change): Promise<void> {
  const [{ etag, isNew }] = (await home.publish({
    changes: [change],
    quotaBytes: request.caller.user.quotaBytes,
  })) as [Published];
  reply.code(isNew ? 201 : 204).header('etag', etag);
}

/** A total is a claim about the file, never an order to resize it. */
function rangeInPlace(range: Extent & { total?: number }, path: HomePath): Change['inPlace'] {
  const resize = (presentSize: number): { keep: number; size: number } => {
    if (range.total === undefined || presentSize <= range.total) {
      return { keep: presentSize, size: Math.max(presentSize, endOf(range)) };
    }
    throw new Refusal(
      'size-mismatch',
      `${quoted(path)} has ${presentSize} bytes, more than the total in Content-Range; truncate it first, or send "*"`,
    );
  };
  return { extents: [range], resize };
}

async function put(write: Write, { metrics, bandwidth }: Services): Promise<void> {
  const { request, reply, home, path } = write;
  const { headers } = request;
  const { quotaBytes } = request.caller.user;
  allowOnly(write.query);
  if (headers.range !== undefined) {
    throw new Refusal(
      'bad-range',
      'a PUT names its bytes in Content-Range; with Range it would replace the whole file',
    );
  }
  const range = headers['content-range'] === undefined ? undefined : parseContentRange(headers['content-range']);
  const sha256 = parseContentDigest(headers['content-digest']);
  const body = new RequestBody(reply.raw, { length: range?.length, sha256, throttle: bandwidth.received }, metrics);
  await home.precheck(path, headers, range?.length ?? declaredLength(request.raw) ?? 0, quotaBytes);

  const upload = home.uploads.createPrivate();
  try {
    const start = range?.offset ?? 0;
    let end = start;
    for await (const { chunks, length } of body.batches(WRITE_BATCH_BYTES)) {
      await home.uploads.storeBytes(upload, { offset: end, length }, chunks, quotaBytes);
      end += length;
    }
    // Bytes stored in order into a new file leave it exact, but an empty body has yet to make one.
    if (end === 0) await upload.seal([], 0);
    await publishOne(write, { path, conditions: headers, upload, inPlace: range && rangeInPlace(range, path) });
  } finally {
    await home.uploads.release([upload]);
  }
}

async function post(write: Write): Promise<void> {
  const { request, home, path, query } = write;
  const conditions = request.headers;
  const length = query.get('truncate');
  const destination = query.get('move');
  if (length !== undefined) {
    allowOnly(query, 'truncate');
    if (!/^\d{1,15}$/.test(length))
      throw new Refusal('bad-request', 'truncate takes a size in bytes, as in truncate=0');
    const size = Number(length);
    const resize = (presentSize: number) => ({ keep: Math.min(presentSize, size), size });
    await publishOne(write, { path, conditions, inPlace: { extents: [], resize } });
  } else if (destination !== undefined) {
    allowOnly(query, 'move', 'overwrite');
    const to = request.caller.view.requireWritable(parsePath(destination));
    await home.move({ from: path, to, conditions, overwrite: flag(query, 'overwrite') });
  } else if (flag(query, 'mkdir')) {
    allowOnly(query, 'mkdir');
    await home.publish({ changes: [], folders: [path] });
  } else {
    throw new Refusal('bad-request', 'POST needs ?mkdir, ?move=DEST or ?truncate=SIZE; to write a file, use PUT');
  }
}

function remove({ request, home, path, query }: Write): Promise<void> {
  allowOnly(query, 'recursive');
  return home.delete({ path, conditions: request.headers, recursive: flag(query, 'recursive') });
}

export function addWriteRoutes(app: FastifyInstance, services: Services): void {
  const handlers = { PUT: (write: Write) => put(write, services), POST: post, DELETE: remove };
  for (const [method, handle] of Object.entries(handlers)) {
    const handler = async (request: FastifyRequest, reply: FastifyReply): Promise<void> => {
      const { user, view } = request.caller;
      const { path, query } = parseTarget(request.url);
      reply.code(204);
      await handle({ request, reply, home: services.homes.of(user.name), path: view.requireWritable(path), query });
    };
    for (const url of FILE_URLS) app.route({ method, url, handler });
  }
}
