/** /api/usage */
import { z } from 'zod';
import { USAGE_KEYS } from '../../protocol/jobs/campaign/api.ts';
import { sumUsage } from '../jobs/usage.ts';
import { type Operation, operation } from './operation.ts';
import { ALL_USERS, ownerFilter } from './requests.ts';
import { cost } from './schemas.ts';

const name = z.string().optional();
const day = z.iso.date().optional().describe('A day in UTC, which is included');

export const usageOperation: Operation = operation({
  id: 'sumUsage',
  method: 'GET',
  path: '/usage',
  summary: "Sum what attempts have used. Operators see everyone's",
  query: z.strictObject({
    by: z
      .string()
      .default('user,project,resource')
      .transform((list) => [...new Set(list.toLowerCase().split(',').filter(Boolean))])
      .pipe(z.array(z.enum(USAGE_KEYS)))
      .describe(`Any of ${USAGE_KEYS.join(', ')}, joined by commas`),
    since: day,
    until: day,
    user: name,
    project: name,
    resource: name,
  }),
  result: z.object({
    usage: z.array(cost.extend({ user: name, project: name, resource: name, day, attempts: z.int() })),
  }),
  async handle({ grid, caller, query: { by, user, ...filter } }) {
    const owner = ownerFilter(caller, user ?? (caller.user.operator ? ALL_USERS : undefined));
    return { usage: await sumUsage(grid.database.sql, by, { ...filter, owner }) };
  },
});
