/**
 * A small range of a file that is open already is most of what jobs ask for, and a reader waits on each. This answers
 * that one case ahead of the framework. Anything else, or any doubt, goes the ordinary way.
 */
import { readSync } from 'node:fs';
import type { IncomingMessage, RequestListener, Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { refuseCrossSite } from '../auth/authenticator.ts';
import type { OpenFile } from '../files/open-files.ts';
import { targets } from '../files/paths.ts';
import { unsettledMs } from '../files/versions.ts';
import type { Services } from '../services.ts';
import type { Extent } from '../store/extents.ts';
import { identify } from './admission.ts';
import { FILE_TYPE, headersOf, smallBuffers } from './download.ts';
import { formatContentRange } from './ranges.ts';

const ONE_RANGE = /^bytes=(\d{1,15})-(\d{1,15})$/;
/** Bounds the wait of a group's first request, and the buffers that a group holds. */
const MOST_IN_GROUP = 32;

interface Asked {
  response: ServerResponse;
  range: Extent;
  began: number;
}

interface Read {
  file: OpenFile;
  buffer: Buffer;
}

function smallRangeIn({ method, url = '', headers }: IncomingMessage): Extent | undefined {
  const [, first, last] = (method === 'GET' && url.startsWith('/files/') && ONE_RANGE.exec(headers.range ?? '')) || [];
  const length = Number(last) - Number(first) + 1;
  if (!(length > 0 && length <= smallBuffers.bufferBytes) || url.includes('?')) return undefined;
  for (const name in headers) if (name.startsWith('if-') && name !== 'if-match') return undefined;
  return { offset: Number(first), length };
}

function fileFor(request: IncomingMessage, services: Services): OpenFile | undefined {
  refuseCrossSite(request);
  const { caller, attempt } = identify(request, services);
  const { path } = targets.memo(request.url ?? '');
  const place = caller.view.locate(path);
  const { files, gates } = services;
  if ((attempt && !attempt.readable.has(path)) || gates.atHome(place.root)) return undefined;
  const file = files.kept(place);
  if (!file || (request.headers['if-match'] ?? file.etag) !== file.etag) return undefined;
  return gates.atFile(file.stats) || unsettledMs(file.stats) > 0 ? undefined : file;
}

function read({ response, range }: Asked, services: Services): Read | undefined {
  const buffer = smallBuffers.take();
  try {
    const file = fileFor(response.req, services);
    if (file && readSync(file.fd, buffer, 0, range.length, range.offset) === range.length) return { file, buffer };
  } catch {
    // The ordinary way meets the same refusal, and says it properly.
  }
  smallBuffers.give(buffer);
  return undefined;
}

function send({ response, range, began }: Asked, { file, buffer }: Read, { metrics }: Services): void {
  const headers = headersOf(file);
  headers['content-type'] = FILE_TYPE;
  headers['content-range'] = formatContentRange(range, file.size);
  headers['content-length'] = range.length;
  response.writeHead(206, headers).end(buffer.subarray(0, range.length), () => smallBuffers.give(buffer));
  metrics.sentBytes += range.length;
  metrics.countRequest('GET', 206, (performance.now() - began) / 1000);
}

export function withQuickLane(ordinary: RequestListener, server: Server, services: Services): RequestListener {
  const waiting: Asked[] = [];
  let isGathering = false;

  /** All reads come first, so that one look at each file vouches for them all. */
  const answerWaiting = (): void => {
    if (waiting.length === 0) return;
    const group = waiting.splice(0);
    const reads = group.map((asked) => read(asked, services));
    const verdicts = new Map<OpenFile, boolean>();
    for (const [index, asked] of group.entries()) {
      const done = reads[index];
      if (done && !verdicts.has(done.file)) verdicts.set(done.file, done.file.isCurrent());
      if (done && verdicts.get(done.file)) send(asked, done, services);
      else ordinary(asked.response.req, asked.response);
    }
  };
  const endTurn = (): void => {
    isGathering = false;
    answerWaiting();
  };

  // Nothing that came later may overtake them: not the end of a connection, nor garbage on it, nor another request.
  const watch = (socket: Socket): Socket => socket.prependListener('end', answerWaiting);
  server.on('connection', watch).on('secureConnection', watch).prependListener('clientError', answerWaiting);

  // The first request in a turn of the event loop is answered at once, and the rest together at its end. Replies that
  // leave back to back wake a client once, and each step's code stays in the processor's cache.
  return (request, response) => {
    const range = smallRangeIn(request);
    if (!range) {
      answerWaiting();
      return ordinary(request, response);
    }
    waiting.push({ response, range, began: performance.now() });
    if (!isGathering || waiting.length === MOST_IN_GROUP) answerWaiting();
    if (!isGathering) setImmediate(endTurn);
    isGathering = true;
  };
}
