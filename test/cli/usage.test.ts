import { parse } from 'csv-parse/sync';
import { expect, test } from 'vitest';
import { jsonLines } from './files-harness.ts';
import { LONG, userWithPilot } from './jobs-harness.ts';

test('a priced attempt is summed up, also as CSV that holds no formula', LONG, async () => {
  const { mig, output } = await userWithPilot();
  await output('resource', 'set', 'local', '--min-price', '2.5');
  await output('submit', '--wait', '--project', '=1+1;"a"', '--max-price', '100', '--time', '1h', '--', 'true');
  const [resources, table, csv, json, wrong] = await Promise.all([
    output('resource', 'list'),
    output('usage'),
    output('usage', '--csv', '--by', 'project'),
    output('usage', '--json', '--by', 'day', '--since', '7d'),
    mig('usage', '--since', '01/02/2030'),
  ]);
  expect(resources).toContain('at the price 2.5');
  expect(table).toMatch(/^USER +PROJECT +RESOURCE .*\nadmin +=1\+1;"a" +local +1 .* 2\.5$/);
  expect(parse(csv, { columns: true })).toMatchObject([{ project: `'=1+1;"a"`, attempts: '1', price: '2.5' }]);
  expect(jsonLines(json)).toMatchObject([{ day: expect.stringMatching(/^\d{4}-/), attempts: 1 }]);
  expect(wrong).toMatchObject({ status: 1, stderr: expect.stringContaining('is not a day') });
});
