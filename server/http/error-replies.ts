import { STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { codeOf, messageOf } from '../../protocol/errors.ts';
import { Refusal, refusalFor } from '../errors.ts';
import { badEncoding } from '../files/paths.ts';
import { limits } from '../limits.ts';

const QUEUE_RETRY_SECONDS = 5;

function refusalForRequest(error: unknown): Refusal {
  const code = codeOf(error);
  if (code === 'FST_ERR_BAD_URL') return badEncoding();
  const isClientFault = code?.startsWith('FST_') && ((error as { statusCode?: number }).statusCode ?? 500) < 500;
  return isClientFault ? new Refusal('bad-request', messageOf(error)) : refusalFor(error);
}

export function replyWithError(error: unknown, request: FastifyRequest, reply: FastifyReply): void {
  const refusal = refusalForRequest(error);
  request.refusal = refusal;
  if (reply.raw.headersSent) {
    // A body that ends short of its length is the only way left to say that it is no good.
    reply.hijack();
    if (!reply.raw.writableEnded) reply.raw.destroy();
    return;
  }
  // Closing on unread bytes would reset the connection, and the client might never see why.
  request.raw.resume();
  if (refusal.status === 401 && !(request.socket instanceof TLSSocket)) reply.header('www-authenticate', 'Bearer');
  if (refusal.status === 503) reply.header('retry-after', 1);
  if (refusal.status === 429) reply.header('retry-after', QUEUE_RETRY_SECONDS);
  reply.code(refusal.status).headers({ 'cache-control': 'no-store', 'x-content-type-options': 'nosniff' });
  reply.send(refusal.toJSON());
}

/** Nothing for a fault below HTTP, such as a failed handshake. */
function refusalForUnparsed(code = ''): Refusal | undefined {
  switch (code) {
    case 'HPE_HEADER_OVERFLOW':
      return new Refusal('headers-too-large', `the URL and headers are over the limit of ${limits.headerBytes} bytes`);
    case 'ERR_HTTP_REQUEST_TIMEOUT':
      return new Refusal('request-timeout', 'the headers took too long to arrive; send the request again');
    default:
      if (!code.startsWith('HPE_')) return undefined;
      return new Refusal('bad-request', `the request is not well-formed HTTP/1.1 (${code})`);
  }
}

/** For what Node's parser refuses before there is a request. */
export function replyToUnparsed(error: Error, socket: Socket): void {
  // Written into a reply under way, the refusal would pass for bytes of a file.
  const isReplying = (socket as { _httpMessage?: { headersSent: boolean } })._httpMessage?.headersSent;
  const refusal = refusalForUnparsed(codeOf(error));
  if (refusal && socket.writable && !isReplying) {
    const body = JSON.stringify(refusal);
    socket.end(
      `HTTP/1.1 ${refusal.status} ${STATUS_CODES[refusal.status]}\r\nConnection: close\r\n` +
        `Content-Type: application/json\r\nContent-Length: ${body.length}\r\n\r\n${body}`,
      () => socket.destroy(),
    );
  } else if (!refusal || !socket.writableEnded) {
    socket.destroy();
  }
}
