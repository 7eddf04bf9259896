import { join } from 'node:path';
import fc from 'fast-check';
import picomatch from 'picomatch';
import { expect, onTestFinished, test } from 'vitest';
import type { ResourceInfo, Submitted } from '../../protocol/jobs/api.ts';
import type { Assignment, Offer } from '../../protocol/jobs/pilot.ts';
import type { JobSpecInput } from '../../protocol/jobs/spec.ts';
import { nameMatcher } from '../../protocol/jobs/wildcard.ts';
import { addShare } from '../../server/auth/shares.ts';
import { DataFolder } from '../../server/data-folder.ts';
import { startServer } from '../../server/serve.ts';
import { bodyOf, gridAt, PATIENTLY, ScriptedPilot, startGrid, type User } from './grid-harness.ts';
import { Client, SEED, scratchFolder, serve, writeFiles } from './harness.ts';

const GiB = 1024 ** 3;

async function pilotsOf(user: User, name: string): Promise<ResourceInfo['pilots']> {
  const { resources } = await user.call<{ resources: ResourceInfo[] }>('GET', 'resources');
  return resources.find((resource) => resource.name === name)?.pilots ?? [];
}

test('every stated need is matched, and one that is unmet is named at submission and on asking', async () => {
  const { admin, addPilot } = await startGrid();
  await admin.call('PUT', 'environments/BLAST', {});
  const capacity = { cpus: 2, memoryBytes: GiB, diskBytes: GiB, seconds: 61 };
  const pilot = await addPilot({ capacity }, { name: 'lab' });
  await pilot.poll();
  const cases: [Partial<JobSpecInput>, string, Partial<Offer>][] = [
    [{ needs: { cpus: 64 } }, 'needs 64 CPUs, and it has 2', { capacity: { cpus: 64 } }],
    [{ needs: { memoryBytes: 2 * GiB } }, '2 GiB of memory', { capacity: { cpus: 1, memoryBytes: 2 * GiB } }],
    [{ needs: { diskBytes: 2 * GiB } }, '2 GiB of disk', { capacity: { cpus: 1, diskBytes: 2 * GiB } }],
    [{ needs: { seconds: 3600 } }, 'needs 1h', { capacity: { cpus: 1 } }],
    [{ architecture: 'aarch64' }, 'architecture aarch64', { architecture: 'aarch64' }],
    [{ platform: 'one-click' }, 'platform one-click', { platform: 'ONE-CLICK' }],
    [{ resources: ['x', 'lab_gpu[0-9]'] }, 'name does not match', { node: 'gpu7' }],
    [{ runtimeEnvironments: ['blast'] }, 'environment blast', { environments: { Blast: [] } }],
  ];
  for (const [spec, cause, remedy] of cases) {
    const [{ id, warnings } = { id: '', warnings: [] }] = bodyOf<Submitted>(await admin.offer(spec)).jobs;
    expect(warnings.join()).toContain(cause);
    await pilot.expectNoWork();
    expect(await admin.why(id)).toContain(cause);
    const [assignment] = (await pilot.poll({ offer: { ...pilot.offer, ...remedy } })).assignments;
    expect(assignment?.job).toBe(id);
    await pilot.finish(assignment as Assignment);
    await pilot.poll();
  }
  expect(bodyOf<Submitted>(await admin.offer()).jobs[0]?.warnings).toEqual([]);
});

test('a pilot with a deadline gets only jobs that leave time for their upload; a draining one gets none', async () => {
  const { admin, addPilot } = await startGrid();
  const pilot = await addPilot({ capacity: { cpus: 4, seconds: 61 }, deadline: true, closed: 'draining' });
  const untimed = await admin.submit();
  await admin.submit({ needs: { seconds: 60 } });
  const short = await admin.submit({ needs: { seconds: 30 } });
  await pilot.expectNoWork();
  pilot.offer.closed = undefined;
  expect((await pilot.take()).job).toBe(short);
  await pilot.expectNoWork();
  expect(await admin.why(untimed)).toContain('states no time');
});

test('the best fit goes first, jobs share what a pilot has, and filling takes the rest', async () => {
  const { admin, addPilot } = await startGrid();
  const pilot = await addPilot({ capacity: { cpus: 8, memoryBytes: 4 * GiB } });
  await admin.submit({ fill: ['cpus', 'memoryBytes'] });
  const large = await admin.submit({ needs: { cpus: 3, memoryBytes: 3 * GiB } }, 2);
  expect((await pilot.takeAll(2)).map(({ job, needs }) => [job, needs])).toEqual([
    [large, { cpus: 3, memoryBytes: 3 * GiB }],
    ['1', { cpus: 5, memoryBytes: GiB }],
  ]);
  expect(await admin.why('3')).toContain('it is busy, with 0 CPUs free');
});

test("one user's long queue does not hold up another's jobs", async () => {
  const { admin, addUser, addPilot } = await startGrid();
  await admin.submit({ name: 'a' }, 5000);
  await (await addUser('bob')).submit({ name: 'b' }, 5);
  const single = await addPilot();
  let order = '';
  for (let run = 0; run < 4; run++) order += (await single.run()).name;
  expect(order).toBe('abab');
  const mixed = await (await addPilot({ capacity: { cpus: 4 }, mixUsers: true })).takeAll(4);
  expect(mixed.map(({ name }) => name).sort()).toEqual(['a', 'a', 'b', 'b']);
});

/** Keeps a pilot of two slots from ever being empty by its own doing, until it is given the job that `submit` adds. */
async function churnUntil(pilot: ScriptedPilot, submit: () => Promise<string>): Promise<void> {
  const running = await pilot.takeAll(2);
  const wanted = await submit();
  for (;;) {
    await pilot.finish(running.shift() as Assignment);
    running.push(...(await pilot.poll()).assignments);
    if (running.some(({ job }) => job === wanted)) break;
  }
  expect(running.map(({ job }) => job)).toEqual([wanted]);
}

test('a pilot that serves one user at a time is turned over for another', async () => {
  const { admin, addUser, addPilot } = await startGrid({ turnMs: 300 });
  const bob = await addUser('bob');
  await admin.submit({}, 2000);
  await churnUntil(await addPilot({ capacity: { cpus: 2 } }), () => bob.submit());
  expect((await admin.job('2000')).state).toBe('QUEUED');
});

test('a pilot is emptied for a large job that small ones keep passing', async () => {
  const { admin, addPilot } = await startGrid({ patienceMs: 300 });
  await admin.submit({}, 2000);
  const pilot = await addPilot({ capacity: { cpus: 2 } });
  await churnUntil(pilot, () => admin.submit({ needs: { cpus: 2 } }));
  expect((await admin.job('2000')).state).toBe('QUEUED');
});

test('groups, sandboxes, personal resources and pauses decide whose jobs a resource takes', async () => {
  const { admin, addUser, addPilot } = await startGrid();
  const bob = await addUser('bob');
  await admin.call('PUT', 'groups/bio/genes', { members: ['bob'] });
  expect((await bob.send('PUT', 'groups/mine', { members: [] })).outcome).toBe('403 forbidden');
  expect((await bob.send('POST', 'resources', { name: 'shared' })).outcome).toBe('403 forbidden');
  expect((await admin.offer({ groups: ['bio/genes'] })).outcome).toBe('400 bad-job');
  const bio = await addPilot({}, { name: 'bio', groups: ['bio/genes'] });
  const sandbox = await addPilot({}, { sandbox: true });
  const laptop = await addPilot({}, { name: 'laptop', personal: true }, bob);
  expect((await admin.send('POST', 'resources', { name: 'BIO' })).outcome).toBe('409 exists');
  expect((await bob.send('DELETE', 'resources/bio')).outcome).toBe('403 forbidden');

  const plain = await admin.submit();
  for (const pilot of [bio, sandbox, laptop]) await pilot.expectNoWork();
  expect(await admin.why(plain)).not.toContain('laptop');
  for (const [user, spec, pilot] of [
    [bob, { groups: ['ANY'] }, bio],
    [admin, { sandbox: true }, sandbox],
    [bob, {}, laptop],
  ] as const) {
    const id = await user.submit(spec);
    expect((await pilot.run()).job).toBe(id);
  }

  await bob.call('PATCH', 'resources/laptop', { paused: true });
  await bob.submit({ groups: ['bio/genes', 'generic'] });
  await admin.call('PUT', 'groups/bio/genes', { members: [] });
  for (const pilot of [bio, laptop]) await pilot.expectNoWork();
  await bob.call('PATCH', 'resources/laptop', { paused: false });
  await laptop.take();
});

test('among idle pilots, a job goes to the group that it names first', async () => {
  const { admin, addPilot } = await startGrid();
  await admin.call('PUT', 'groups/fast', { members: ['admin'] });
  const common = await addPilot({}, { name: 'common' });
  const fast = await addPilot({ capacity: { cpus: 8 } }, { name: 'fast', groups: ['fast'] });
  common.poll({ waitMs: 60_000 }).catch(() => {});
  const taken = fast.take();
  for (const name of ['common', 'fast']) await expect.poll(() => pilotsOf(admin, name), PATIENTLY).toHaveLength(1);
  const id = await admin.submit({ groups: ['fast', 'Generic'] });
  expect((await taken).job).toBe(id);
});

test("a runtime environment gives its files and variables, and the pilot's own values come last", async () => {
  const { admin, addPilot, data } = await startGrid();
  const folder = scratchFolder();
  writeFiles(folder, { 'hg38/a.fa': 'ACGT' });
  await addShare(data, { name: 'genomes', folder, users: 'all' });
  const variable = (value: string) => [{ name: 'REF', value }];
  const definition = {
    variables: variable('defined'),
    inputs: [{ from: '@genomes/hg38', name: 'ref' }],
    offeredBy: ['lab*'],
  };
  await admin.call('PUT', 'environments/APPS%2FBWA-0.7', definition);
  expect((await admin.send('PUT', 'environments/X', { inputs: [{ from: 'home/file', name: 'x' }] })).outcome).toBe(
    '400 bad-request',
  );
  await admin.submit({ environment: variable('job'), runtimeEnvironments: ['apps/bwa-0.7'] }, 2);
  await (await addPilot()).expectNoWork();

  const lab = await addPilot({}, { name: 'lab1' });
  const assignment = await lab.take();
  expect(assignment.inputs).toMatchObject([{ name: 'ref' }, { name: 'ref/a.fa', path: '@genomes/hg38/a.fa' }]);
  expect((await lab.as(assignment).get('@genomes/hg38/a.fa')).text).toBe('ACGT');
  const { environment } = await (await addPilot({ environments: { 'APPS/BWA-0.7': variable('own') } })).take();
  expect(environment.map(({ value }) => value)).toEqual(['job', 'defined', 'own']);
});

test("an unconfined local resource takes only operators' jobs; any other takes everyone's", async () => {
  const root = join(scratchFolder(), 'data');
  const { close, localResource } = await startServer({
    data: root,
    port: 0,
    localSlots: 1,
    logLevel: 'silent',
    graceMs: 0,
  });
  onTestFinished(close);
  const data = DataFolder.open(root);
  const grid = gridAt({ data, home: data.home('admin'), client: Client.fromProfile(data.profile('admin')) });
  const local = new ScriptedPilot(grid, localResource?.token ?? '', { confined: false });
  const bob = await grid.addUser('bob');
  await bob.submit();
  await local.expectNoWork();
  expect(await bob.why('last')).toContain("only operators' jobs");
  const own = await grid.admin.submit();
  expect((await local.take()).job).toBe(own);
  await (await grid.addPilot({ confined: false })).take();
});

test('a broken node costs no job anything, and rests for a while once its jobs have run elsewhere', async () => {
  const { admin, addPilot } = await startGrid({ banMs: 2000 });
  const broken = await addPilot({}, { name: 'broken' });
  const healthy = await addPilot();
  await healthy.poll();
  for (let job = 0; job < 3; job++) {
    const id = await admin.submit({ retries: 0 });
    await broken.run({ ending: 'not-started', exitCodes: [], reason: 'scratch is read-only' });
    await broken.expectNoWork();
    expect((await healthy.run()).job).toBe(id);
  }
  const [{ bannedUntil = '' } = {}] = await pilotsOf(admin, 'broken');
  await admin.submit();
  await broken.take();
  expect(Date.parse((await admin.job('last')).startedAt ?? '')).toBeGreaterThanOrEqual(Date.parse(bannedUntil));
});

test('bad jobs and an outage get no node banned', async () => {
  const { admin, addPilot } = await startGrid();
  const pilot = await addPilot({}, { name: 'lab' });
  for (let job = 0; job < 5; job++) {
    await admin.submit({}, 2);
    await pilot.run({ ending: 'failed', exitCodes: [1] });
    await pilot.run({ ending: 'fault' });
    await pilot.run();
  }
  expect((await pilotsOf(admin, 'lab')).map(({ bannedUntil }) => bannedUntil)).toEqual([undefined]);
});

test('wildcards agree with a glob library, and stay quick where its regular expressions would not', () => {
  const parts = fc.constantFrom('a', 'b', '1', '*', '?', '[ab]', '[^a]', '[0-9]', '[[:digit:]]', '[[:alpha:]_]');
  const pattern = fc.array(parts, { minLength: 1, maxLength: 6 }).map((chosen) => chosen.join(''));
  const name = fc.string({ unit: fc.constantFrom('a', 'b', 'c', '1'), minLength: 1, maxLength: 6 });
  const agrees = fc.property(
    pattern,
    name,
    (glob, text) => nameMatcher(glob)(text) === picomatch.isMatch(text, glob, { posix: true }),
  );
  fc.assert(agrees, { seed: SEED, numRuns: 5000 });
  expect(nameMatcher(`${'*a'.repeat(100)}b`)('a'.repeat(255))).toBe(false);
});

test.each([0, 1])('with %i local slots, a submission warns of no pilot unless one is starting', async (localSlots) => {
  const { client } = await serve({ localSlots });
  const body = JSON.stringify({ jobs: [{ commands: ['true'] }] });
  const reply = await client.send('POST', '/api/jobs', { 'content-type': 'application/json' }, body);
  expect(JSON.parse(reply.text).jobs[0].warnings).toEqual(localSlots ? [] : [expect.stringContaining('no pilot')]);
});
