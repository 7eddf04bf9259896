/**
 * A small range of a file that is open already is most of what jobs ask for, and a reader waits on each. This answers
 * that one case ahead of the framework. Anything else, or any doubt, goes the ordinary way.
 */
import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { refuseCrossSite } from '../auth/authenticator.ts';
import { targets } from '../files/paths.ts';
import { unsettledMs } from '../files/versions.ts';
import type { Services } from '../services.ts';
import { identify } from './admission.ts';
import { FILE_TYPE, headersOf, smallBuffers } from './download.ts';
import { formatContentRange } from './ranges.ts';

const ONE_RANGE = /^bytes=(\d{1,15})-(\d{1,15})$/;

function answer(request: IncomingMessage, response: ServerResponse, services: Services): boolean {
  const { method, url = '', headers } = request;
  const [, first, last] = (method === 'GET' && url.startsWith('/files/') && ONE_RANGE.exec(headers.range ?? '')) || [];
  const range = { offset: Number(first), length: Number(last) - Number(first) + 1 };
  if (!(range.length > 0 && range.length <= smallBuffers.bufferBytes) || url.includes('?')) return false;
  for (const name in headers) if (name.startsWith('if-') && name !== 'if-match') return false;

  const began = performance.now();
  refuseCrossSite(request);
  const { caller, attempt } = identify(request, services);
  const { path } = targets.memo(url);
  const place = caller.view.locate(path);
  const { files, gates, metrics } = services;
  if ((attempt && !attempt.readable.has(path)) || gates.atHome(place.root)) return false;

  const buffer = smallBuffers.take();
  const into = buffer.subarray(0, range.length);
  const file = files.readKept(place, ({ etag, stats }) => {
    const isPlain = (headers['if-match'] ?? etag) === etag && !gates.atFile(stats) && unsettledMs(stats) === 0;
    return isPlain ? { into, offset: range.offset } : undefined;
  });
  if (!file) {
    smallBuffers.give(buffer);
    return false;
  }
  const reply = headersOf(file);
  reply['content-type'] = FILE_TYPE;
  reply['content-range'] = formatContentRange(range, file.size);
  reply['content-length'] = range.length;
  response.writeHead(206, reply).end(into, () => smallBuffers.give(buffer));
  metrics.sentBytes += range.length;
  metrics.countRequest('GET', 206, (performance.now() - began) / 1000);
  return true;
}

export function withQuickLane(ordinary: RequestListener, services: Services): RequestListener {
  return (request, response) => {
    try {
      if (answer(request, response, services)) return;
    } catch {
      // The ordinary way meets the same refusal, and says it properly.
    }
    if (!response.headersSent) ordinary(request, response);
  };
}
