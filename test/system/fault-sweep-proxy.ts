/** Stands between `mig run` and a server, and spoils chosen requests. */
import { once } from 'node:events';
import { createServer, type IncomingMessage, request, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { responseTo } from '../server/harness.ts';

export const WAYS = ['refuse', 'cut request', 'cut reply', '503', 'lose reply', 'hang up early'] as const;
export type Way = (typeof WAYS)[number];

export class FaultyProxy {
  upstream = '';
  requests = 0;
  /** Says what becomes of the Nth request, counting from 1. */
  decide: (nth: number) => Way | undefined = () => undefined;
  private readonly underWay = new Set<Promise<unknown>>();
  private readonly server = createServer((incoming, reply) => {
    const relaying = this.relay(incoming, reply, this.decide(++this.requests))
      .catch(() => incoming.socket.destroy())
      .finally(() => this.underWay.delete(relaying));
    this.underWay.add(relaying);
  });

  async listen(): Promise<string> {
    await once(this.server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void this.server.close().closeAllConnections());
    return `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
  }

  /** Waits until the server has answered all that it was sent. */
  async drain(): Promise<void> {
    this.server.closeAllConnections();
    await Promise.all(this.underWay);
  }

  private async relay(incoming: IncomingMessage, reply: ServerResponse, way?: Way): Promise<unknown> {
    const { socket, method, headers, url: path } = incoming;
    if (way === 'refuse') return socket.resetAndDestroy();
    const body = await buffer(incoming);
    if (way === '503') return reply.writeHead(503).end();

    const onward = request(this.upstream, { method, path, headers }).on('error', () => {});
    if (way === 'cut request') {
      if (body.length > 0) await new Promise((sent) => onward.on('close', sent).write(firstHalf(body), sent));
      onward.destroy();
      return socket.destroy();
    }
    // The client then repeats a request that the server is still working on.
    if (way === 'hang up early') onward.on('finish', () => socket.destroy());
    const response = await responseTo(onward.end(body));
    const content = await buffer(response);
    if (way === 'lose reply' || way === 'hang up early') return socket.destroy();
    if (way === 'cut reply' && content.length === 0) return socket.end(`HTTP/1.1 ${response.statusCode} OK\r\nda`);
    reply.writeHead(response.statusCode as number, response.headers);
    return way === 'cut reply' ? reply.write(firstHalf(content), () => socket.destroy()) : reply.end(content);
  }
}

const firstHalf = (bytes: Buffer): Buffer => bytes.subarray(0, bytes.length >> 1);
