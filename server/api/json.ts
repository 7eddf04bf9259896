import type { FastifyReply } from 'fastify';
import type { z } from 'zod';
import { Refusal } from '../errors.ts';
import { RequestBody } from '../http/request-body.ts';
import type { Metrics } from '../metrics.ts';
import { parseJson } from '../store/commits.ts';
import { firstIssue } from '../system/stored-json.ts';

export function check<T>(schema: z.ZodType<T>, value: unknown, subject: string): T {
  const parsed = schema.safeParse(value);
  if (!parsed.success) throw new Refusal('bad-request', `${subject} is not valid: ${firstIssue(parsed.error)}`);
  return parsed.data;
}

/** No body at all is read as `{}`. */
export async function readJson(reply: FastifyReply, mostBytes: number, metrics: Metrics): Promise<unknown> {
  // A body that came with the head is parsed only after the handler has been called.
  await new Promise(process.nextTick);
  const body = Buffer.concat(await new RequestBody(reply.raw, { mostBytes }, metrics).readAll());
  return body.length === 0 ? {} : parseJson(body, 'the body');
}

/** Aborts if the client leaves before it has had its reply. */
export function departure({ raw: response }: FastifyReply): AbortSignal {
  const controller = new AbortController();
  if (response.req.socket.destroyed) controller.abort();
  response.once('close', () => response.writableEnded || controller.abort());
  return controller.signal;
}
