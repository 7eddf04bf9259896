import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { addResource, gridWith, jobClient } from '../grid.ts';
import { addClient, scratchFolder } from '../server/harness.ts';

const SOON = { timeout: 60_000 };
const pilotsOf = async (jobs) => (await jobs.resources()).flatMap(({ pilots }) => pilots);

test('it fills all its slots', async () => {
  const { startPilot, submit, printed } = await gridWith();
  startPilot(['--slots', '3']);
  for (const id of await Promise.all([1, 2, 3].map(() => submit('echo ready; sleep 1000')))) await printed(id, 'ready');
});

test('at SIGTERM it finishes its job, takes no other, and leaves nothing', async () => {
  const { startPilot, submit, printed, result, jobs } = await gridWith();
  const pilot = startPilot();
  const first = await submit('echo ready; sleep 1000; true');
  await printed(first, 'ready');
  pilot.child.kill('SIGTERM');
  await expect.poll(() => pilotsOf(jobs), SOON).toMatchObject([{ draining: true }]);
  const second = await submit('true');
  await jobs.signal(first, 'SIGUSR1');
  expect(await result(first)).toMatchObject({ state: 'FINISHED', attempts: 1 });
  expect(await pilot.exited).toBe(0);
  expect(await jobs.job(second)).toMatchObject({ state: 'QUEUED', attempts: 0 });
  expect(readdirSync(pilot.scratch)).toEqual([]);
});

test("at a second SIGTERM it hands its job back, at no cost to the job's retries", async () => {
  const { startPilot, submit, printed, jobs } = await gridWith();
  const pilot = startPilot();
  const id = await submit('echo ready; sleep 1000', { retries: 0 });
  await printed(id, 'ready');
  pilot.child.kill('SIGTERM');
  await expect.poll(() => pilot.log, SOON).toContain('draining');
  pilot.child.kill('SIGTERM');
  expect(await pilot.exited).toBe(0);
  expect((await jobs.job(id)).state).toBe('QUEUED');
});

test('it leaves when it is idle', async () => {
  const { startPilot, submit, jobs } = await gridWith();
  const id = await submit('true');
  expect(await startPilot(['--idle', '2s']).exited).toBe(0);
  expect((await jobs.job(id)).state).toBe('FINISHED');
});

test('with a lifetime it takes only jobs that fit', async () => {
  const { startPilot, submit, run, jobs } = await gridWith();
  const [tooLong, unstated] = [await submit('true', { needs: { seconds: 590 } }), await submit('true')];
  startPilot(['--lifetime', '10m']);
  expect((await run('true', { needs: { seconds: 60 } })).state).toBe('FINISHED');
  for (const id of [tooLong, unstated]) expect((await jobs.job(id)).state).toBe('QUEUED');
});

test('at the end of its lifetime it exits', async () => {
  const { startPilot } = await gridWith();
  const pilot = startPilot(['--lifetime', '2s']);
  expect(await pilot.exited).toBe(0);
  expect(pilot.log).toContain('time ran out');
});

test('an unfit node says why and takes nothing, and a fit one gets the work', async () => {
  const { startPilot, run, jobs, profile } = await gridWith();
  const file = join(scratchFolder(), 'file');
  writeFileSync(file, '');
  startPilot(['--scratch', join(file, 'scratch')]);
  await expect
    .poll(() => pilotsOf(jobs), SOON)
    .toMatchObject([{ problem: expect.stringContaining('cannot run jobs in') }]);
  (await addResource(jobs, profile, 'fit'))();
  for (const job of await Promise.all([1, 2, 3, 4, 5, 6].map(() => run('true'))))
    expect(job).toMatchObject({ resource: 'fit', attempts: 1 });
});

test('it offers runtime environments with its own values', async () => {
  const { startPilot, run, jobs } = await gridWith();
  await jobs.putEnvironment({ name: 'TOOL', variables: [{ name: 'A', value: 'server' }], inputs: [], offeredBy: [] });
  startPilot(['--offer', 'tool:B=$A and site']);
  expect((await run('echo $B', { runtimeEnvironments: ['TOOL'] })).stdout).toBe('server and site\n');
});

test("one user's files are gone before another's job starts", async () => {
  const { startPilot, submit, data, result } = await gridWith();
  await addClient(data, { name: 'other' });
  const other = jobClient(data.profile('other'));
  const look = 'ls "$MIG_JOBDIR/../.." | grep -vc lock';
  const first = await submit(['touch $(seq 2000)', look]);
  const [{ id }] = await other.submit({ key: 'the-only-submission', jobs: [{ commands: [look] }] });
  startPilot(['--no-confine']);
  expect((await result(first)).stdout).toBe('1\n');
  await other.ended(id);
  expect((await other.log(id, 'stdout', { offset: 0 }, false)).bytes.toString()).toBe('1\n');
});

test('a pilot whose resource is removed stops, and says so', async () => {
  const { startPilot, jobs } = await gridWith();
  const pilot = startPilot();
  await expect.poll(() => pilotsOf(jobs), SOON).toHaveLength(1);
  await jobs.remove('resources', 'node');
  expect(await pilot.exited).toBe(1);
  expect(pilot.log).toMatch(/token/);
});
