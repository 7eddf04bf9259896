/** GET and HEAD of a file. Every chunk is checked against the file's version between reading and sending it. */
import { randomUUID } from 'node:crypto';
import { read, readSync } from 'node:fs';
import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { setImmediate } from 'node:timers/promises';
import { promisify } from 'node:util';
import { Refusal } from '../errors.ts';
import { isNotModified, requireUnchanged } from '../files/conditions.ts';
import type { Gates } from '../files/gates.ts';
import type { OpenFile, OpenFiles } from '../files/open-files.ts';
import { quoted } from '../files/paths.ts';
import { settle, unsettledMs } from '../files/versions.ts';
import type { Place } from '../files/view.ts';
import type { Metrics } from '../metrics.ts';
import { chunksOf, type Extent } from '../store/extents.ts';
import { readCached } from '../system/linux.ts';
import { formatContentRange, parseRange } from './ranges.ts';
import { BufferPool, write } from './streaming.ts';
import type { Throttle } from './throttle.ts';

const readAsync = promisify(read);

/** A reply that fits is read on the main thread: from the page cache that is quicker than a trip to the thread pool. */
export const smallBuffers = new BufferPool(64 * 1024, 64);
const bulkBuffers = new BufferPool(1024 * 1024, 32);

const FIRST_CHUNK_BYTES = 128 * 1024;

/** How often to start again on a file that changes before the first byte is out. */
const ATTEMPTS = 20;

export const FILE_TYPE = 'application/octet-stream';
export const RANGED_PUT_HEADER = 'accept-put-ranges';

/** Text to send as it is, or bytes of the file. */
type Part = string | Extent;

interface Reply {
  status: number;
  headers: OutgoingHttpHeaders;
  parts: Part[];
}

export function headersOf(file: OpenFile): OutgoingHttpHeaders {
  return {
    etag: file.etag,
    'last-modified': file.lastModified,
    'cache-control': 'private, no-cache, no-transform',
    'accept-ranges': 'bytes',
    [RANGED_PUT_HEADER]: 'bytes',
    'x-content-type-options': 'nosniff',
    'cross-origin-resource-policy': 'same-origin',
    'content-security-policy': 'sandbox',
  };
}

function planReply(response: ServerResponse, file: OpenFile, path: string): Reply {
  const { method, headers: asked } = response.req;
  const headers = headersOf(file);
  requireUnchanged(asked, file, path);
  if (isNotModified(asked, file)) return { status: 304, headers, parts: [] };

  // A date in If-Range never matches: it cannot tell two versions of one second apart.
  const isRanged = method === 'GET' && (asked['if-range'] ?? file.etag) === file.etag;
  const ranges = isRanged && asked.range !== undefined ? parseRange(asked.range, file.size) : undefined;
  headers['content-type'] = FILE_TYPE;
  if (!ranges) {
    headers['content-length'] = file.size;
    return { status: 200, headers, parts: method === 'GET' && file.size > 0 ? [{ offset: 0, length: file.size }] : [] };
  }
  const [first] = ranges;
  if (!first) {
    response.setHeader('content-range', `bytes */${file.size}`).setHeader('etag', file.etag);
    throw new Refusal('range-not-satisfiable', `${quoted(path)} has ${file.size} bytes, none of them in that range`);
  }
  if (ranges.length === 1) {
    headers['content-range'] = formatContentRange(first, file.size);
    headers['content-length'] = first.length;
    return { status: 206, headers, parts: ranges };
  }
  const boundary = randomUUID();
  const parts = ranges.flatMap((range): Part[] => [
    `--${boundary}\r\nContent-Type: ${FILE_TYPE}\r\nContent-Range: ${formatContentRange(range, file.size)}\r\n\r\n`,
    range,
    '\r\n',
  ]);
  parts.push(`--${boundary}--\r\n`);
  headers['content-type'] = `multipart/byteranges; boundary=${boundary}`;
  headers['content-length'] = parts.reduce((sum: number, part) => sum + part.length, 0);
  return { status: 206, headers, parts };
}

/** A reader often waits for a range's first bytes, which should not wait until a whole chunk is read and encrypted. */
function* quickFirst({ offset, length }: Extent, most: number): Generator<Extent> {
  const first = Math.min(length, most, FIRST_CHUNK_BYTES);
  yield { offset, length: first };
  yield* chunksOf({ offset: offset + first, length: length - first }, most);
}

/** What the page cache has is read on this thread, whose core then still holds the bytes when it sends them. */
async function readChunk(fd: number, into: Buffer, offset: number): Promise<number> {
  await setImmediate(); // or a quick client would have the server to itself
  const cached = readCached(fd, into, offset);
  if (cached === into.length) return cached;
  return cached + (await readAsync(fd, into, cached, into.length - cached, offset + cached)).bytesRead;
}

export class Downloads {
  readonly #files: OpenFiles;
  readonly #gates: Gates;
  readonly #metrics: Metrics;
  readonly #throttle: Throttle;

  constructor(files: OpenFiles, gates: Gates, metrics: Metrics, throttle: Throttle) {
    this.#throttle = throttle;
    this.#files = files;
    this.#gates = gates;
    this.#metrics = metrics;
  }

  async send(response: ServerResponse, place: Place): Promise<void> {
    for (let attempt = 0; attempt < ATTEMPTS && !response.headersSent; attempt++) {
      for (let gate = this.#gates.atHome(place.root); gate; gate = this.#gates.atHome(place.root)) await gate;
      const file = this.#files.open(place);
      try {
        const wait = this.#gates.atFile(file.stats) ?? (unsettledMs(file.stats) > 0 ? settle([file.stats]) : undefined);
        if (wait) {
          await wait;
          continue;
        }
        const reply = planReply(response, file, place.path);
        const [only] = reply.parts;
        if (only === undefined) {
          response.writeHead(reply.status, reply.headers).end();
          return;
        }
        const isSmall = typeof only !== 'string' && only.length <= smallBuffers.bufferBytes && !this.#throttle.isCapped;
        if (isSmall ? this.#sendSmall(response, file, reply, only) : await this.#sendBulk(response, file, reply))
          return;
      } finally {
        file.release();
      }
    }
    throw new Refusal('changing', `${quoted(place.path)} is being written to; try again when its writer has finished`);
  }

  /** False if the file has changed. */
  #sendSmall(response: ServerResponse, file: OpenFile, reply: Reply, { offset, length }: Extent): boolean {
    const buffer = smallBuffers.take();
    if (readSync(file.fd, buffer, 0, length, offset) !== length || !file.isUnchanged()) return false;
    response.writeHead(reply.status, reply.headers).end(buffer.subarray(0, length), () => smallBuffers.give(buffer));
    this.#metrics.sentBytes += length;
    return true;
  }

  /** Reads into one buffer while the other is sent. False if the file has changed. */
  async #sendBulk(response: ServerResponse, file: OpenFile, reply: Reply): Promise<boolean> {
    let filling = bulkBuffers.take();
    let draining = bulkBuffers.take();
    let drained = Promise.resolve(true);
    let text = '';
    for (const part of reply.parts) {
      if (typeof part === 'string') {
        text += part;
        continue;
      }
      for (const { offset, length } of quickFirst(part, Math.min(bulkBuffers.bufferBytes, this.#throttle.chunkBytes))) {
        const bytesRead = await readChunk(file.fd, filling.subarray(0, length), offset);
        if (bytesRead !== length || !file.isUnchanged()) return false;
        if (!(await drained)) return true;
        if (this.#throttle.isCapped) await this.#throttle.take(length);
        if (!response.headersSent) response.writeHead(reply.status, reply.headers);
        if (text) response.write(text);
        text = '';
        drained = write(response, filling.subarray(0, length));
        this.#metrics.sentBytes += length;
        [filling, draining] = [draining, filling];
      }
    }
    response.end(text);
    bulkBuffers.give(filling);
    if (await drained) bulkBuffers.give(draining);
    return true;
  }
}
