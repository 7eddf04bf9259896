import type { FastifyInstance, RouteHandlerMethod } from 'fastify';
import { limits } from '../limits.ts';

/**
 * Writes outlast their connections and may keep a client waiting for long. For the routes added after this, silence
 * is no stall while the server works, and the server does not close until the work has ended.
 */
export function seeWorkThrough(app: FastifyInstance): void {
  const underWay = new Set<Promise<unknown>>();
  app.addHook('onRoute', (route) => {
    const handle = route.handler;
    const handler: RouteHandlerMethod = async (request, reply) => {
      const { socket } = request;
      socket.setTimeout(0);
      const work = Promise.resolve(handle.call(app, request, reply));
      underWay.add(work);
      try {
        return await work;
      } finally {
        underWay.delete(work);
        socket.setTimeout(limits.stallMs);
      }
    };
    route.handler = handler;
  });
  app.addHook('onClose', () => Promise.allSettled(underWay));
}
