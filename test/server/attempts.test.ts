import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import type { ResourceKey } from '../../protocol/jobs/api.ts';
import { startScript } from '../../protocol/jobs/bootstrap.ts';
import { addShare } from '../../server/auth/shares.ts';
import { setQuota } from '../../server/auth/users.ts';
import { Database } from '../../server/db/database.ts';
import { bodyOf, gridAt, logChunk, ScriptedPilot, startGrid } from './grid-harness.ts';
import { databaseFor, scratchFolder, spawnServer, writeFiles } from './harness.ts';

const WITH_FAULTS = { NODE_OPTIONS: `--import ${new URL('faults.js', import.meta.url)}` };
const OUT = { outputs: [{ name: 'out' }] };

test.each([false, true])(
  "an attempt's token opens its inputs and its own uploads only (plain HTTP: %s)",
  async (plainHttp) => {
    const { addUser, addPilot, data } = await startGrid({ plainHttp });
    const owner = await addUser('zebulon');
    writeFiles(data.home('zebulon'), { 'd/in': 'yes', secret: 'no' });
    await owner.submit({ inputs: [{ from: 'd' }], ...OUT }, 2);
    const pilot = await addPilot({ capacity: { cpus: 2 } });
    const [assignment, other] = await pilot.takeAll(2);
    if (!assignment || !other) throw new Error('unreachable');
    writeFiles(data.home('zebulon'), { 'd/later': 'no' });
    const client = pilot.as(assignment);
    const { upload } = await owner.client.stage({ 0: 'mine' });
    const sibling = await pilot.as(other).stageFile('out', 'theirs');
    const heard = [JSON.stringify(assignment)];
    for (const [method, path, outcome] of [
      ['GET', '/files/d/in', '200'],
      ['GET', '/files/secret', '403 forbidden'],
      ['GET', '/files/d/later', '403 forbidden'],
      ['GET', '/files/d?list=tree', '403 forbidden'],
      ['GET', '/files/d/in?list=self', '403 forbidden'],
      ['PUT', '/files/out', '403 forbidden'],
      ['DELETE', '/files/d/in', '403 forbidden'],
      ['GET', '/uploads', '403 forbidden'],
      ['GET', `/uploads/${upload}`, '404 not-found'],
      ['GET', `/uploads/${sibling.upload}`, '404 not-found'],
      ['POST', '/commits', '403 forbidden'],
      ['GET', '/api/jobs', '403 forbidden'],
      ['POST', '/pilot/poll', '401 unauthenticated'],
      ['POST', `/pilot/attempts/${other.attempt}/finish`, '401 unauthenticated'],
    ] as const) {
      const reply = await client.send(method, path);
      expect([method, path, reply.outcome]).toEqual([method, path, outcome]);
      heard.push(reply.text, JSON.stringify(reply.headers));
    }
    expect((await pilot.finish(assignment, { commit: { key: 'k', files: [sibling], folders: [] } })).outcome).toBe(
      '409 bad-digest',
    );
    expect((await pilot.as(pilot).get('d/in')).outcome).toBe('401 unauthenticated');
    expect(heard.join()).not.toContain('zebulon');
    expect(other.tenant).toBe(assignment.tenant);
  },
);

test('a commit may hold the declared outputs, all of them, and nothing else', async () => {
  const { admin, addPilot, data, home } = await startGrid();
  await addShare(data, { name: 'ref', folder: scratchFolder(), users: 'all' });
  const pilot = await addPilot();
  const id = await admin.submit({
    outputs: [{ name: 'dir', to: 'a/b' }, { name: 'logs/*.txt', to: 'kept' }, { name: '*f' }],
  });
  const assignment = await pilot.take();
  const outcome = async (paths: string[], folders: string[] = [], ending: 'succeeded' | 'failed' = 'succeeded') => {
    const outputs = await pilot.stage(assignment, Object.fromEntries(paths.map((path) => [path, 'x'])), folders);
    return (await pilot.finish(assignment, { ending, ...outputs })).outcome;
  };
  for (const path of ['a/bc', 'a', 'kept', 'kept/x.csv', 'kept/sub/x.txt', 'logs/x.txt', `job_output/${id}/files/x`]) {
    expect([path, await outcome(['a/b/1', path])]).toEqual([path, '403 forbidden']);
  }
  expect(await outcome(['a/b/1'], ['elsewhere'])).toBe('403 forbidden');
  expect(await outcome(['a/b/1', '@ref/x'])).toBe('403 read-only');
  expect(await outcome(['a/b/../../x'])).toBe('400 bad-path');
  expect(await outcome(['a/b/1'], [], 'failed')).toBe('403 forbidden');
  expect(await outcome(['kept/x.txt'])).toBe('409 missing-output');
  expect(readdirSync(home)).toEqual([]);
  expect(await outcome(['a/b/1', 'kept/x.txt', 'kept/d.txt/deep', 'leaf'], ['a', 'a/b/empty'])).toBe('200');
  expect(readdirSync(join(data.staging, 'admin/uploads'))).toEqual([]);
});

test('a failed job reports its own error, keeps what it made and replaces nothing; a torn upload is no success', async () => {
  const { admin, addPilot, home, read } = await startGrid();
  writeFiles(home, { out: 'old' });
  const pilot = await addPilot();
  const id = await admin.submit({ outputs: [{ name: 'out' }, { name: 'never' }] });
  const assignment = await pilot.take();
  const { commit } = await pilot.stage(assignment, { out: 'new', never: 'torn' });
  await pilot.as(assignment).send('DELETE', `/uploads/${commit?.files[1]?.upload}`);
  expect((await pilot.finish(assignment, { commit })).outcome).toBe('409 bad-digest');
  expect((await pilot.finish(assignment, { exitCodes: [3] })).outcome).toBe('400 bad-request');
  const kept = await pilot.stage(assignment, { [`job_output/${id}/files/out`]: 'half' });
  await pilot.finish(assignment, { ending: 'failed', exitCodes: [3], ...kept });
  expect(await admin.job(id)).toMatchObject({
    state: 'FAILED',
    exitCode: 3,
    reason: 'the last command gave the exit code 3',
  });
  expect([read('out'), read(`job_output/${id}/files/out`)]).toEqual(['old', 'half']);
});

test('an output that was also an input is not published over a newer version', async () => {
  const { admin, addPilot, home, read } = await startGrid();
  writeFiles(home, { out: 'v1' });
  const pilot = await addPilot();
  await admin.submit({ inputs: [{ from: 'out' }], ...OUT });
  const assignment = await pilot.take();
  const change = { ...(await pilot.as(assignment).stageFile('out', 'job')), ifMatch: await admin.client.etag('out') };
  await admin.client.put('out', 'v2');
  expect((await pilot.finish(assignment, { commit: { key: 'k', files: [change], folders: [] } })).outcome).toBe(
    '412 changed',
  );
  expect((await pilot.finish(assignment)).outcome).toBe('200');
  expect(read('out')).toBe('v2');
});

test('a full home is named as the cause, and the results are held until there is room', async () => {
  const { addUser, addPilot, data, read } = await startGrid();
  const bob = await addUser('bob', 10_000);
  writeFiles(data.home('bob'), { ballast: 'x'.repeat(9000) });
  const pilot = await addPilot();
  const id = await bob.submit(OUT, 2);
  const assignment = await pilot.take();
  const outputs = await pilot.stage(assignment, { out: 'y'.repeat(5000) });
  const refusal = await pilot.finish(assignment, outputs);
  expect(refusal.outcome).toBe('507 quota-exceeded');
  expect(refusal.text).not.toContain('bob');
  await setQuota(data, 'bob', 14_000);
  expect((await pilot.finish(assignment, outputs)).outcome).toBe('200');
  expect(await bob.job(id)).toMatchObject({ state: 'FINISHED', attempts: 1 });

  await pilot.run({ ending: 'failed', reason: 'the quota is full', logs: [logChunk('last words')] });
  expect(await bob.job('last')).toMatchObject({ state: 'FAILED', attempts: 1, reason: 'the quota is full' });
  expect(read('job_output/2/2.stdout', 'bob')).toBe('last words');
});

test('polls keep a token alive; a pilot that falls silent loses its job, its orders and its say', async () => {
  const { admin, addPilot, read } = await startGrid({ leaseMs: 1000 });
  const [sleeper, other] = [await addPilot(), await addPilot()];
  const id = await admin.submit(OUT);
  const stale = await sleeper.take();
  for (let held = 0; held < 5; held++) expect((await sleeper.poll({ waitMs: 60_000 })).revoked).toEqual([]);
  const staleOutputs = await sleeper.stage(stale, { out: 'stale' });
  await admin.call('POST', `jobs/${id}/signal`, { signal: 'kill' });

  const fresh = await other.take();
  expect(fresh.number).toBe(2);
  expect(fresh.tenant).not.toBe(stale.tenant);
  expect((await other.poll()).orders).toEqual([]);
  await other.finish(fresh, await other.stage(fresh, { out: 'fresh' }));
  for (const reply of [
    await sleeper.finish(stale, staleOutputs),
    await sleeper.print(stale, 'x'),
    await sleeper.as(stale).get('out'),
  ]) {
    expect(reply.outcome).toBe('410 revoked');
  }
  expect(await sleeper.poll()).toEqual({ assignments: [], orders: [], revoked: [stale.attempt] });
  expect(read('out')).toBe('fresh');
});

test('each kind of setback has a budget of its own', async () => {
  const { admin, addPilot } = await startGrid({ preemptions: 2 });
  const pilot = await addPilot();
  const after = async (retries: number, ...endings: ('fault' | 'preempted' | 'not-started')[]): Promise<string> => {
    const id = await admin.submit({ retries });
    for (const ending of endings) await pilot.run({ ending, exitCodes: [] });
    const { state, reason } = await admin.job(id);
    await admin.send('POST', `jobs/${id}/cancel`);
    return `${state}: ${reason}`;
  };
  expect(await after(0, 'not-started', 'not-started', 'preempted', 'preempted')).toMatch(/^QUEUED/);
  expect(await after(5, 'preempted', 'preempted', 'preempted')).toMatch(/^FAILED.*interrupted too often/);
  expect(await after(1, 'fault', 'fault')).toMatch(/^FAILED.*no retries are left/);
});

test('a lost job uses a retry, unless its pilot never had it or hands it back', async () => {
  const { admin, addPilot } = await startGrid({ leaseMs: 1000 });
  const id = await admin.submit({ retries: 0 });
  await (await addPilot()).take();
  const leaver = await addPilot();
  await leaver.take();
  await leaver.poll({ holding: [], leaving: true });
  expect((await admin.job(id)).state).toBe('QUEUED');
  const last = await addPilot();
  await last.print(await last.take(), 'started');
  expect(await admin.ended(id)).toMatchObject({
    state: 'FAILED',
    attempts: 3,
    reason: expect.stringMatching(/was lost; no retries/),
  });
});

test('a newer poll ends an older one, and a late one is ignored', async () => {
  const { admin, addPilot } = await startGrid();
  const pilot = await addPilot();
  const older = pilot.poll({ waitMs: 60_000 });
  await admin.call('GET', 'resources');
  await pilot.poll();
  expect((await older).assignments).toEqual([]);
  await admin.submit();
  expect((await pilot.poll({ sequence: 1 })).assignments).toEqual([]);
  expect((await pilot.sendPoll({ protocol: 0 })).text).toContain('run the start command again');
  await pilot.take();
});

test('signals and peeks reach the pilot until it has carried them out', async () => {
  const { admin, addPilot } = await startGrid();
  const pilot = await addPilot();
  const id = await admin.submit();
  expect((await admin.send('GET', `jobs/${id}/peek?path=x`)).outcome).toBe('409 wrong-state');
  const assignment = await pilot.take();
  expect((await admin.send('POST', `jobs/${id}/signal`, { signal: 'BOGUS' })).outcome).toBe('400 bad-request');
  await admin.call('POST', `jobs/${id}/signal`, { signal: 'usr1' });
  const { orders } = await pilot.poll();
  expect(orders).toMatchObject([{ kind: 'signal', signal: 'SIGUSR1', attempt: assignment.attempt }]);
  expect((await pilot.poll()).orders).toEqual(orders);

  let lastOrder = orders[0]?.number;
  for (const [answer, outcome] of [
    [{ size: 1, base64: 'eA==' }, '200'],
    [{ error: 'no x' }, '404 not-found'],
  ] as const) {
    const peeked = admin.send('GET', `jobs/${id}/peek?path=x&offset=-5&length=5`);
    const [order] = (await pilot.poll({ obeyed: [lastOrder], waitMs: 60_000 })).orders;
    expect(order).toMatchObject({ kind: 'peek', path: 'x', offset: -5, length: 5 });
    lastOrder = order?.number;
    await pilot.report(assignment, `peeks/${lastOrder}`, answer);
    expect((await peeked).outcome).toBe(outcome);
  }
});

test("a resource's token fetches the pilot; renewing or removing it returns its jobs at no cost", async () => {
  const site = await startGrid();
  const { admin, addPilot, read } = site;
  const pilot = await addPilot({}, { name: 'lab' });
  const stranger = pilot.as({ token: 'migr_wrong' });
  expect((await stranger.send('GET', '/pilot/start.sh')).text).toBe(
    startScript(admin.client.url, read('../../ca/cert.pem')),
  );
  for (const path of ['install.sh', 'files/pilot.tar']) {
    expect((await stranger.send('GET', `/pilot/${path}`)).outcome).toBe('401 unauthenticated');
    expect((await pilot.as(pilot).send('GET', `/pilot/${path}`)).outcome).toBe('200');
  }
  expect((await pilot.as(pilot).send('GET', '/pilot/files/..%2Fpackage.json')).outcome).toBe('404 not-found');
  const database = await Database.open((await databaseFor(site.data.root)) ?? site.data.jobDatabase);
  const stored = JSON.stringify(await database.sql.selectFrom('resources').selectAll().execute());
  await database.close();
  expect([stored.includes('lab'), stored.includes(pilot.token)]).toEqual([true, false]);

  const id = await admin.submit({ retries: 0 });
  await pilot.take();
  const { token, command } = await admin.call<ResourceKey>('POST', 'resources/lab/renew');
  expect(command).toContain(token);
  expect((await pilot.sendPoll()).outcome).toBe('401 unauthenticated');
  await new ScriptedPilot(site, token).take();
  await admin.call('DELETE', 'resources/lab');
  expect(await admin.job(id)).toMatchObject({ state: 'QUEUED', attempts: 2 });
});

test('after kill -9 the queue is whole, and a pilot carries on with its job', async () => {
  const data = join(scratchFolder(), 'data');
  const before = gridAt(await spawnServer(data));
  writeFiles(before.home, { in: 'input' });
  const pilot = await before.addPilot();
  await before.admin.submit({ inputs: [{ from: 'in' }], ...OUT }, 3);
  await before.admin.call('POST', 'jobs/2/freeze');
  const assignment = await pilot.take();
  await pilot.print(assignment, 'before ');
  const outputs = await pilot.stage(assignment, { out: 'made' });
  before.child.kill('SIGKILL');
  await before.ended;

  const after = gridAt(await spawnServer(data));
  pilot.site = after;
  expect(await pilot.poll()).toEqual({ assignments: [], orders: [], revoked: [] });
  expect((await pilot.as(assignment).get('in')).text).toBe('input');
  bodyOf(await pilot.finish(assignment, { ...outputs, logs: [logChunk('after', 7)] }));
  expect([after.read('out'), after.read('job_output/1/1.stdout')]).toEqual(['made', 'before after']);
  expect((await pilot.take()).job).toBe('3');

  const held = pilot.sendPoll({ waitMs: 60_000 }).catch(() => {});
  after.child.kill('SIGTERM');
  expect((await after.ended).status).toBe(0);
  await held;
});

test('whichever call of a finish kills the server, the outputs and the state change together and once', async () => {
  const data = join(scratchFolder(), 'data');
  let grid = gridAt(await spawnServer(data, [], WITH_FAULTS));
  const pilot = await grid.addPilot();
  const seen = new Set<string>();
  for (let call = 1; ; call += 2) {
    const paths = [`${call}/a`, `${call}/b`];
    const id = await grid.admin.submit({ outputs: paths.map((name) => ({ name })) });
    const assignment = await pilot.take();
    const report = {
      ...(await pilot.stage(assignment, { [`${call}/a`]: 'A', [`${call}/b`]: 'B' })),
      logs: [logChunk('log')],
    };
    if (await pilot.finish(assignment, report, { 'x-fault': `kill ${call}` }).catch(() => undefined)) break;
    await grid.ended;
    grid = gridAt(await spawnServer(data, [], WITH_FAULTS));
    pilot.site = grid;

    const { state } = await grid.admin.job(id);
    const present = [...paths, `job_output/${id}/${id}.status`].map((path) => existsSync(join(grid.home, path)));
    expect([state, ...present]).toEqual(
      state === 'FINISHED' ? [state, true, true, true] : ['EXECUTING', false, false, false],
    );
    seen.add(state);
    if (state === 'FINISHED') await grid.client.put(`${call}/a`, 'edited');
    bodyOf(await pilot.finish(assignment, report));
    expect(grid.read(`${call}/a`)).toBe(state === 'FINISHED' ? 'edited' : 'A');
    expect(grid.read(`job_output/${id}/${id}.stdout`)).toBe('log');
    expect(await grid.admin.job(id)).toMatchObject({ state: 'FINISHED', attempts: 1 });
  }
  expect([...seen]).toEqual(['EXECUTING', 'FINISHED']);
}, 120_000);

test('a job whose commit was accepted but interrupted cannot be cancelled into leaving outputs behind', async () => {
  const grid = gridAt(await spawnServer(join(scratchFolder(), 'data'), [], WITH_FAULTS));
  const pilot = await grid.addPilot();
  const seen = new Set<string>();
  for (let call = 1; ; call++) {
    const id = await grid.admin.submit({ outputs: [{ name: `out${call}` }] });
    const assignment = await pilot.take();
    const outputs = await pilot.stage(assignment, { [`out${call}`]: 'x' });
    if ((await pilot.finish(assignment, outputs, { 'x-fault': `fail ${call}` })).status === 200) break;
    await grid.admin.send('POST', `jobs/${id}/cancel`);
    seen.add(`${(await grid.admin.job(id)).state} ${existsSync(join(grid.home, `out${call}`))}`);
    pilot.holding.clear();
  }
  expect([...seen]).toEqual(['CANCELED false', 'FINISHED true']);
});
