/** Requirements, ranks, prices, and what attempts cost. */
import { expect, test } from 'vitest';
import { PATIENTLY, startGrid } from './grid-harness.ts';
import { writeFiles } from './harness.ts';

/** Gives the name of the resource that a job goes to, when all of these pilots are asking. */
async function chosen(admin, pilots, spec) {
  const polls = pilots.map((pilot) => pilot.poll({ waitMs: 30_000 }));
  await Promise.all(pilots.map((pilot) => pilot.as(pilot).send('GET', '/healthz')));
  await new Promise((resolve) => setTimeout(resolve, 150));
  const id = await admin.submit(spec);
  const [index, [assignment]] = await Promise.race(polls.map(async (poll, at) => [at, (await poll).assignments]));
  await pilots[index].finish(assignment);
  for (const pilot of pilots) await pilot.poll();
  return (await admin.job(id)).resource;
}

test('why names the clause that fails, and how many resources each leaves', async () => {
  const { admin, addPilot } = await startGrid();
  await (await addPilot({ capacity: { cpus: 8 }, attributes: { name: 'gpu' } }, { name: 'wide' })).poll();
  const gpu = await addPilot({ attributes: { Gpus: 2 } }, { name: 'gpu' });
  await gpu.poll();
  const id = await admin.submit({
    requirements: 'other.GlueCEStateStatus == "production" && other.gpus > 1 && Cpus >= 4',
  });
  const { clauses, resources } = JSON.parse(await admin.why(id));
  expect(clauses.map(({ alone, left }) => [alone, left])).toEqual([
    [2, 2],
    [1, 1],
    [1, 0],
  ]);
  expect(resources).toEqual([
    { name: 'gpu', unmet: ['Cpus >= 4 is false (Requirements)'] },
    { name: 'wide', unmet: ['other.gpus > 1 is undefined (Requirements)'] },
  ]);
  expect(await admin.why(await admin.submit({ requirements: 'Name == "gpu"' }))).toMatch(/"wide","unmet":\["Name/);
  await gpu.run();
  expect((await admin.offer({ rank: '1 +' })).text).toContain('rank: ');
});

test('a job goes to the highest rank, then to where its input is cached, and with a fuzzy rank anywhere', async () => {
  const { admin, addPilot, home } = await startGrid();
  writeFiles(home, { x: '', y: '' });
  const pilots = [await addPilot({}, { name: 'small' }), await addPilot({ capacity: { cpus: 4 } }, { name: 'large' })];
  const [x, y] = [{ inputs: [{ from: 'x' }] }, { inputs: [{ from: 'y' }] }];
  expect(await chosen(admin, pilots, { ...x, rank: 'other.Cpus' })).toBe('large');
  expect(await chosen(admin, pilots, { ...y, rank: '-other.Cpus' })).toBe('small');
  expect([await chosen(admin, pilots, x), await chosen(admin, pilots, y)]).toEqual(['large', 'small']);
  const seen = new Set();
  while (seen.size < 2) seen.add(await chosen(admin, pilots, { rank: '0', fuzzyRank: true }));
});

test('a job runs on a resource with a price once it offers enough, and is charged for the hours that it started', async () => {
  const { admin, addPilot, addUser } = await startGrid();
  await expect(addPilot({}, { minPrice: 'huor' })).rejects.toThrow('neither a runtime environment');
  const pilot = await addPilot({ capacity: { cpus: 2 }, environments: { BLAST: [] } }, { name: 'dear' });
  await pilot.poll();
  await admin.call('PATCH', 'resources/dear', { minPrice: '(year > 2000 ? 1.5 : 0) + 10 * BLAST' });
  const needs = { cpus: 2, seconds: 3601 };
  const why = async (spec) => admin.why(await admin.submit(spec));
  expect(await why({ needs })).toContain('costs 1.5 a CPU-hour, and the job offers nothing');
  expect(await why({ maxPrice: '100' })).toContain('states no time');
  expect(await why({ needs, maxPrice: '30', runtimeEnvironments: ['blast'] })).toContain(
    'would cost 34.5, and offers 30',
  );

  const id = await admin.submit({ needs, project: 'p', maxPrice: '4 + exec_delay' });
  const counted = {
    inputs: 0,
    inputBytes: 0,
    bytesRead: 0,
    bytesSent: 3,
    requests: 0,
    diskBytes: 0,
    bytesFetched: 5,
    cpuSeconds: 2,
  };
  await pilot.run({ ending: 'preempted', exitCodes: [], statistics: { ...counted, peakMemoryBytes: 9 } });
  await pilot.run({ statistics: { ...counted, peakMemoryBytes: 7 } });
  expect((await admin.job(id)).history.flatMap(({ cost }) => cost?.price ?? [])).toEqual([0, 1.5]);
  const sums = { attempts: 2, cpuSeconds: 4, peakMemoryBytes: 9, bytesFetched: 10, bytesSent: 6, price: 1.5 };
  expect(await admin.call('GET', 'usage')).toMatchObject({
    usage: [{ user: 'admin', project: 'p', resource: 'dear', ...sums }],
  });
  expect(await admin.call('GET', 'usage?by=&until=2001-01-01')).toEqual({ usage: [] });
  const other = await addUser('bo');
  expect(await other.call('GET', 'usage?by=day')).toEqual({ usage: [] });
  expect((await other.send('GET', 'usage?user=admin')).status).toBe(403);
});

test('a failed prologue is a failure to start, with a budget of its own', async () => {
  const { admin, addPilot } = await startGrid();
  const id = await admin.submit({ commands: ['false', 'true'], prologue: true, startRetries: 1, retries: 0 });
  const pilot = await addPilot();
  for (const _ of [1, 2]) await pilot.run({ ending: 'failed', exitCodes: [1] });
  await expect
    .poll(() => admin.job(id), PATIENTLY)
    .toMatchObject({ state: 'FAILED', attempts: 2, reason: expect.stringContaining('its prologue gave exit code 1') });
});
