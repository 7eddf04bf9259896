import { z } from 'zod';
import type { Monitor } from '../../protocol/portal.ts';
import { KEPT_MINUTES } from '../portal/history.ts';
import { type Operation, operation } from './operation.ts';
import { integer } from './requests.ts';

const series = z.array(z.number());

export const monitorOperation: Operation = operation({
  id: 'getMonitor',
  method: 'GET',
  path: '/monitor',
  summary: "The whole grid's queue and traffic over time, since the server started",
  query: z.strictObject({ minutes: integer.min(1).max(KEPT_MINUTES).default(60) }),
  result: z.object({
    times: series.describe('Seconds since 1970'),
    waiting: series,
    running: series,
    slots: series,
    jobsEnded: series.describe('A minute'),
    bytesSent: series.describe('A second'),
    bytesReceived: series.describe('A second'),
  }) satisfies z.ZodType<Monitor>,
  handle: ({ services, query }) => services.history.since(query.minutes),
});
