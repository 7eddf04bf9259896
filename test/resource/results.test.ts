import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { setQuota } from '../../server/auth/users.ts';
import { gridWith } from '../grid.ts';
import { BEYOND_EARLY_BYTES, noise } from '../jobs.ts';
import { MiB } from '../server/harness.ts';

const SOON = { timeout: 60_000 };
const MAKE = 'head -c 600000 /dev/urandom > out';

async function withFullHome(options: string[]) {
  const grid = await gridWith({ ballast: noise(MiB), db: 'abcdef' });
  await setQuota(grid.data, 'admin', MiB + 100_000);
  grid.startPilot(options);
  return grid;
}

test('outputs wait for room in a full home', async () => {
  const { submit, result, jobs, home, read } = await withFullHome([]);
  const id = await submit([MAKE, 'printf X 1<> db'], {
    inputs: [{ from: 'db' }],
    outputs: [{ name: 'out' }, { name: 'db' }],
  });
  const stderr = async () => (await jobs.log(id, 'stderr', { offset: 0 }, false)).bytes.toString();
  await expect.poll(stderr, SOON).toContain('for room in the home');
  rmSync(join(home, 'ballast'));
  expect(await result(id)).toMatchObject({
    state: 'FINISHED',
    attempts: 1,
    stderr: expect.stringMatching(/^mig: .*\n$/),
  });
  expect([existsSync(join(home, 'out')), read('db')]).toEqual([true, 'Xbcdef']);
});

test('a home that stays full fails the job with one reason', async () => {
  const { run } = await withFullHome(['--wait-for-room', '1s']);
  const { state, reason } = await run(MAKE, { outputs: [{ name: 'out' }] });
  expect([state, reason?.match(/no room|your quota/g)]).toEqual(['FAILED', ['no room', 'your quota']]);
});

test.each([
  [1, 'FINISHED', false],
  [0, 'FAILED', true],
])('with %i retries, a job with a fault is %s, and has kept outputs: %s', async (retries, state, isKept) => {
  const { startPilot, submit, printed, result, home, jobs } = await gridWith({ file: BEYOND_EARLY_BYTES });
  startPilot();
  const lines = ['[ "$(stat -c %s file)" = 5 ] || { echo ready; sleep 1000; }', 'cat file > out; true'];
  const id = await submit(lines, { inputs: [{ from: 'file' }], outputs: [{ name: 'out' }], retries });
  await printed(id, 'ready');
  writeFileSync(join(home, 'file'), 'newer');
  await jobs.signal(id, 'SIGUSR1');
  expect([(await result(id)).state, existsSync(join(home, `job_output/${id}/files`))]).toEqual([state, isKept]);
});

test('draining hands back only a job that was hit around the signal', async () => {
  const { startPilot, submit, printed, jobs } = await gridWith();
  const pilot = startPilot();
  const early = await submit(['(exit 143)', 'sleep 2.5; echo ready; sleep 1000; true']);
  const hit = await submit(['echo ready; sleep 1000', 'true']);
  for (const id of [early, hit]) await printed(id, 'ready');
  pilot.child.kill('SIGTERM');
  await expect.poll(() => pilot.log, SOON).toContain('draining');
  await jobs.signal(early, 'SIGUSR1');
  await jobs.signal(hit, 'SIGTERM');
  await pilot.exited;
  expect([(await jobs.job(early)).state, (await jobs.job(hit)).state]).toEqual(['FINISHED', 'QUEUED']);
});

test('the disk limit counts writes into inputs, and unlinked files', async () => {
  const { startPilot, run } = await gridWith({ file: noise(4 * MiB) });
  startPilot();
  const rest = { needs: { diskBytes: MiB }, inputs: [{ from: 'file' }] };
  expect((await run('md5sum file; md5sum file', rest)).state).toBe('FINISHED');
  for (const line of [
    'head -c 3000000 /dev/zero >> file',
    'exec 5> gone; rm gone; head -c 3000000 /dev/zero >&5; sleep 1000',
  ]) {
    expect((await run(line, rest)).reason).toMatch(/of disk/);
  }
});

test('a peek out of the folder is refused, and KILL ends the whole job', async () => {
  const { startPilot, submit, printed, result, jobs } = await gridWith();
  startPilot();
  const id = await submit(['sh -c "echo ready; sleep 1000"', 'echo never']);
  await printed(id, 'ready');
  await expect(jobs.peek(id, { path: '../x', offset: 0, length: 9 })).rejects.toThrow(/\.\.\/x/);
  await jobs.signal(id, 'SIGKILL');
  expect(await result(id)).toMatchObject({ stdout: 'ready\n', reason: 'command 1 gave exit code 137' });
});
