/** The port: opening it, and closing it without cutting replies short. */
import type { Server } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import type { FastifyInstance } from 'fastify';
import { codeOf, MigError, messageOf } from '../../protocol/errors.ts';

export async function listen(app: FastifyInstance, host: string, port: number): Promise<number> {
  try {
    await app.listen({ host, port });
    return (app.server.address() as AddressInfo).port;
  } catch (cause) {
    const advice = codeOf(cause) === 'EADDRINUSE' ? 'it is in use; choose another --port' : messageOf(cause);
    throw new MigError('cannot-listen', `cannot listen on ${host} port ${port}: ${advice}`, { cause });
  }
}

export function trackSockets(server: Server): Set<Socket> {
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => {
    sockets.add(socket);
    socket.once('close', () => sockets.delete(socket));
  });
  return sockets;
}

/** Takes no new connections, and ends each open one when its reply is out or the grace is over. */
export async function drain(app: FastifyInstance, sockets: Set<Socket>, graceMs: number): Promise<void> {
  const deadline = Date.now() + graceMs;
  const timer = setInterval(() => {
    app.server.closeIdleConnections();
    if (Date.now() >= deadline) for (const socket of sockets) socket.destroy();
  }, 20);
  await app.close();
  clearInterval(timer);
}
