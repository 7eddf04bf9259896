/** Each step of a job on another server than the one before. */
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Campaigns } from '../../server/campaigns/campaigns.ts';
import { noise } from '../jobs.ts';
import { bodyOf, PATIENTLY } from '../server/grid-harness.ts';
import { writeFiles } from '../server/harness.ts';
import { at, twoServers } from './harness.ts';

test('a job is submitted, claimed, read for, followed and finished through different servers', async () => {
  const { a, b } = await twoServers();
  writeFiles(a.home, { input: 'bytes' });
  const pilot = at(b, await a.addPilot());
  const taken = pilot.take();
  const id = await a.admin.submit({ inputs: [{ from: 'input' }], outputs: [{ name: 'out' }] });
  const assignment = await taken;

  expect((await at(a, pilot).as(assignment).get('input')).text).toBe('bytes');
  expect(await pilot.poll()).toEqual({ assignments: [], orders: [], revoked: [] });
  const followed = b.admin.send('GET', `jobs/${id}/logs/stdout?wait=60`);
  await pilot.print(assignment, 'hello');
  expect((await followed).text).toBe('hello');

  const [ended, staged] = [a.admin.ended(id), await pilot.stage(assignment, { out: 'result' })];
  bodyOf(await at(b, pilot).finish(assignment, staged));
  expect((await ended).state).toBe('FINISHED');
  expect(a.read('out')).toBe('result');
  expect((await at(a, pilot).finish(assignment, staged)).outcome).toBe('200');
  expect((await pilot.as(assignment).get('input')).outcome).toBe('410 revoked');
});

test('pilots on both servers get each job once', async () => {
  const { a, b } = await twoServers();
  const pilots = await Promise.all([a, b, a, b].map((server) => server.addPilot({ capacity: { cpus: 3 } })));
  const given: string[] = [];
  const working = pilots.map(async (pilot) => {
    while (given.length < 300) {
      const { assignments } = await pilot.poll({ waitMs: 200 });
      given.push(...assignments.map(({ job }) => job));
      await Promise.all(assignments.map(async (assignment) => bodyOf(await pilot.finish(assignment))));
    }
  });
  await Promise.all([a.admin.submit({}, 150), b.admin.submit({}, 150), ...working]);
  expect(new Set(given).size).toBe(given.length);
  expect(await b.admin.call('GET', 'usage?by=user')).toMatchObject({ usage: [{ attempts: 300 }] });
});

test('signals, peeks and a cancellation reach a pilot that asks the other server', async () => {
  const { a, b } = await twoServers();
  const pilot = await b.addPilot();
  const id = await b.admin.submit();
  const assignment = await pilot.take();
  await a.admin.call('POST', `jobs/${id}/signal`, { signal: 'usr1' });
  const [signal] = (await pilot.poll({ waitMs: 60_000 })).orders;
  expect(signal).toMatchObject({ signal: 'SIGUSR1' });

  const peeked = a.admin.call('GET', `jobs/${id}/peek?path=big`);
  const [peek] = (await pilot.poll({ waitMs: 60_000, obeyed: [signal.number] })).orders;
  const answer = { size: 1e6, base64: Buffer.alloc(1e6, 'å').toString('base64') };
  await pilot.report(assignment, `peeks/${peek.number}`, answer);
  expect(await peeked).toEqual(answer);

  const polled = pilot.poll({ waitMs: 60_000, obeyed: [peek.number] });
  await a.admin.call('POST', `jobs/${id}/cancel`);
  expect((await polled).revoked).toEqual([assignment.attempt]);
});

test('a lease that is renewed at one server holds at the other, and ends when that server is gone', async () => {
  const { a, b } = await twoServers({ leaseMs: 3000 });
  const pilot = await a.addPilot();
  const id = await a.admin.submit();
  await pilot.take();
  for (const end = Date.now() + 5000; Date.now() < end; await sleep(100)) await pilot.poll();
  expect(await b.admin.job(id)).toMatchObject({ state: 'EXECUTING', attempts: 1 });
  expect((await b.admin.call('GET', 'resources')).resources[0].pilots).toHaveLength(1);
  await a.close();
  await b.admin.reaches(id, 'QUEUED');
});

test('a key, a limit and a revoked token hold on both', async () => {
  const { a, b } = await twoServers({ maxPendingPerUser: 2 });
  const submission = { key: 'the same key', jobs: [{ commands: ['true'] }, { commands: ['true'] }] };
  const [first, second] = await Promise.all([a, b].map(({ admin }) => admin.call('POST', 'jobs', submission)));
  expect(first).toEqual(second);
  await Promise.all([a, b].map(({ admin }) => admin.call('POST', 'jobs/1/thaw')));
  await Promise.all([a, b].map(({ admin }) => admin.call('POST', 'jobs/2/thaw')));
  for (const { admin } of [a, b]) expect((await admin.offer()).outcome).toBe('429 queue-full');

  const pilot = at(b, await a.addPilot({}, { name: 'node' }));
  await pilot.take();
  await a.admin.call('POST', 'resources/node/renew');
  expect((await pilot.sendPoll()).outcome).toBe('401 unauthenticated');
  await b.admin.reaches('1', 'QUEUED');
});

test('a job goes to the pilot that it ranks highest, whichever server that one asks', async () => {
  const { a, b } = await twoServers();
  const [slow, fast] = [await a.addPilot({ attributes: { Speed: 1 } }), await b.addPilot({ attributes: { Speed: 9 } })];
  slow.poll({ waitMs: 60_000 }).catch(() => {});
  const taken = fast.take();
  const pilots = async () => (await a.admin.call('GET', 'resources')).resources.flatMap(({ pilots }) => pilots);
  await expect.poll(pilots, PATIENTLY).toHaveLength(2);
  const id = await a.admin.submit({ rank: 'other.Speed' });
  expect((await taken).job).toBe(id);
});

test('a campaign is steered from any server, and goes on when its own has left', async () => {
  const { a, b, another } = await twoServers();
  const steps = {
    sweep: { commands: ['echo {n}'], each: { n: { from: 1, to: 6 } }, atOnce: 2, outputs: [{ name: '*.txt' }] },
    last: { commands: ['true'], after: ['sweep'] },
  };
  const { id } = await a.admin.call('POST', 'campaigns', { campaign: { steps } });
  const follower = await b.admin.call('POST', 'campaigns', {
    campaign: { steps: { only: { commands: ['true'] } }, after: [id] },
  });
  const pilot = await b.addPilot();
  const first = await pilot.take();
  bodyOf(await pilot.finish(first, await pilot.stage(first, { 'same.txt': '1' })));
  const second = await pilot.take();
  expect((await pilot.finish(second, await pilot.stage(second, { 'same.txt': '2' }))).outcome).toBe('409 exists');
  bodyOf(await pilot.finish(second, { ending: 'failed', exitCodes: [1] }));

  expect(await b.admin.call('POST', `campaigns/${id}/freeze`)).toMatchObject({ state: 'FROZEN' });
  await pilot.expectNoWork();
  await a.close();
  expect((await b.admin.call('GET', `campaigns/${id}`)).counts).toMatchObject({
    FINISHED: 1,
    FAILED: 1,
    WAITING: 3 + 2 - (await frozen(b, id)),
  });

  const c = await another();
  await c.admin.call('POST', `campaigns/${id}/thaw`);
  await c.admin.call('POST', `campaigns/${id}/resubmit`, { failed: true });
  const commands = [];
  for (let count = 0; count < 7; count++) commands.push((await at(count % 2 ? b : c, pilot).run()).commands[0]);
  expect(commands.sort()).toEqual(['echo 2', 'echo 3', 'echo 4', 'echo 5', 'echo 6', 'true', 'true']);
  expect(await c.admin.call('GET', `campaigns/${follower.id}?wait=60`)).toMatchObject({ state: 'FINISHED' });
  expect((await c.admin.call('GET', 'campaigns')).campaigns[1]).toMatchObject({
    state: 'FINISHED',
    counts: { FINISHED: 7 },
  });
});

async function frozen({ admin }, id: string): Promise<number> {
  return (await admin.call('GET', `jobs?campaign=${id}&state=frozen`)).jobs.length;
}

test('a campaign that ran to its end while its submitter was stalled is not run again', async () => {
  const { a, b } = await twoServers();
  const { begin } = Campaigns.prototype;
  const stall = vi.spyOn(Campaigns.prototype, 'begin').mockImplementationOnce(async function (campaign) {
    const pilot = await b.addPilot();
    await b.admin.call('GET', 'campaigns/c1');
    await pilot.run();
    await b.admin.call('GET', 'campaigns/c1?wait=60');
    return begin.call(this, campaign);
  });
  onTestFinished(() => stall.mockRestore());
  await a.admin.call('POST', 'campaigns', { campaign: { steps: { only: { commands: ['true'] } } } });
  expect((await a.admin.call('GET', 'jobs')).jobs).toMatchObject([{ state: 'FINISHED' }]);
});

test('the longest project and output path fit the keys of the database', async () => {
  const { a } = await twoServers();
  const letters = (count: number, seed: number) => noise(count, seed).toString('base64url').slice(0, count);
  expect((await a.admin.offer({ project: letters(256, 0) })).outcome).toBe('400 bad-job');
  const path = Array.from({ length: 12 }, (_, seed) => letters(250, seed)).join('/');
  const only = { commands: ['true'], project: '語'.repeat(255), outputs: [{ name: `${path}/*` }] };
  await a.admin.call('POST', 'campaigns', { campaign: { steps: { only } } });
  const pilot = await a.addPilot();
  const assignment = await pilot.take();
  expect((await pilot.finish(assignment, await pilot.stage(assignment, { [`${path}/f`]: 'x' }))).outcome).toBe('200');
});
