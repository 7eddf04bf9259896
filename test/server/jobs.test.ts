import { existsSync, mkdirSync, readdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import type { JobList, Submitted } from '../../protocol/jobs/api.ts';
import type { JobSpecInput } from '../../protocol/jobs/spec.ts';
import { addShare } from '../../server/auth/shares.ts';
import { removeUser } from '../../server/auth/users.ts';
import { bodyOf, logChunk, PATIENTLY, startGrid } from './grid-harness.ts';
import { scratchFolder, writeFiles } from './harness.ts';

test('a job goes from a submission through a waiting pilot to results in the home', async () => {
  const { admin, addPilot, home, read } = await startGrid();
  writeFiles(home, { 'data/in.txt': 'input' });
  const pilot = await addPilot();
  const taken = pilot.take();
  const id = await admin.submit({
    name: 'a$&b',
    commands: ['false', 'echo +JOBID+ +JOBNAME+'],
    inputs: [{ from: '/data//in.txt', name: 'in' }],
    outputs: [{ name: 'out', to: 'results/+JOBID+/' }],
  });
  const assignment = await taken;
  expect(assignment).toMatchObject({
    job: id,
    number: 1,
    commands: ['false', `echo ${id} a$&b`],
    inputs: [{ type: 'file', name: 'in', path: 'data/in.txt', size: 5, etag: await admin.client.etag('data/in.txt') }],
    outputs: [{ name: 'out', to: `results/${id}/out` }],
  });
  expect((await pilot.as(assignment).get('data/in.txt')).text).toBe('input');
  await pilot.print(assignment, 'hel');

  const ended = admin.ended(id);
  const logs = [logChunk('ello\n', 1), logChunk('oops', 0, 'stderr')];
  await pilot.finish(assignment, {
    exitCodes: [1, 0],
    logs,
    ...(await pilot.stage(assignment, { [`results/${id}/out`]: 'made' })),
  });
  expect(await ended).toMatchObject({ state: 'FINISHED', exitCode: 0, exitCodes: [1, 0], attempts: 1, user: 'admin' });
  expect((await ended).history.map(({ state }) => state)).toEqual(['QUEUED', 'EXECUTING', 'FINISHED']);
  expect(read(`results/${id}/out`)).toBe('made');
  expect(['stdout', 'stderr', 'status'].map((kind) => read(`job_output/${id}/${id}.${kind}`))).toEqual([
    'hello\n',
    'oops',
    `false 1\necho ${id} a$&b 0\n`,
  ]);
});

test('folders, wildcards and URLs become a list of files', async () => {
  const { admin, addPilot, home } = await startGrid();
  writeFiles(home, { 'd/a.txt': '', 'd/.b.txt': '', 'd/c.csv': '', 'd/sub/e.txt': '', 'odd[1]': '' });
  const pilot = await addPilot();
  const namesFor = async (...inputs: NonNullable<JobSpecInput['inputs']>): Promise<string> => {
    await admin.submit({ inputs });
    return (await pilot.run()).inputs
      .map(({ name }) => name)
      .sort()
      .join(' ');
  };
  expect(await namesFor({ from: 'd', name: 'x' })).toBe('x x/.b.txt x/a.txt x/c.csv x/sub x/sub/e.txt');
  expect(await namesFor({ from: 'd/*.txt' }, { from: 'd/a.txt' })).toBe('d/a.txt');
  expect(await namesFor({ from: 'd/**/*.txt', name: '.' })).toBe('a.txt sub/e.txt');
  expect(await namesFor({ from: 'd/[!ac]*', name: 'x' })).toBe('x/sub x/sub/e.txt');
  expect(await namesFor({ from: 'odd[1]', literal: true }, { from: 'd/c.csv', name: 'x/' })).toBe('odd[1] x/c.csv');
  expect(await namesFor({ from: 'http://127.0.0.1:1/x/a%20b.fa?v=*' })).toBe('a b.fa');
});

test('a job that cannot work is refused with its cause, and takes the rest of its submission with it', async () => {
  const { admin, home, data } = await startGrid();
  writeFiles(home, { a: '', b: '', 'linked/x': '' });
  symlinkSync(scratchFolder(), join(home, 'linked/out'));
  await addShare(data, { name: 'ref', folder: scratchFolder(), users: 'all' });
  const cases: [object, string][] = [
    [{ commands: [] }, 'commands'],
    [{ input: [] }, 'input'],
    [{ inputs: [{ from: 'absent' }] }, 'does not exist'],
    [{ inputs: [{ from: '*.bam' }] }, 'nothing in the home matches'],
    [{ inputs: [{ from: '../bob/a' }] }, 'leads out'],
    [{ inputs: [{ from: 'a', name: '../a' }] }, 'leads out'],
    [{ inputs: [{ from: 'a', name: 'x'.repeat(256) }] }, 'over the limit'],
    [{ inputs: [{ from: 'linked' }] }, 'cannot be read'],
    [{ inputs: [{ from: 'ftp://127.0.0.1/a' }] }, 'not an http'],
    [{ inputs: [{ from: 'a' }, { from: 'b', name: 'a' }] }, 'would both be'],
    [{ inputs: [{ from: 'b', name: 'a/b' }, { from: 'a' }] }, 'needs it as a folder'],
    [{ outputs: [{ name: 'x' }, { name: 'y', to: 'x' }] }, 'both go to'],
    [{ outputs: [{ name: '.' }] }, 'whole home'],
    [{ name: '..', outputs: [{ name: 'x', to: '+JOBNAME+/x' }] }, 'leads out'],
    [{ outputs: [{ name: 'x', to: '@ref/x' }] }, 'read-only share'],
    [{ outputs: [{ name: 'x', to: 'https://127.0.0.1/x' }] }, 'is a URL'],
    [{ runtimeEnvironments: ['BLAST'] }, 'no runtime environment'],
    [{ groups: ['bio'] }, 'no group'],
    [{ verify: ['a'] }, 'must end in'],
    [{ verify: ['a.stdout'] }, 'does not exist'],
    [{ notify: [{ mail: 'a@example.org' }] }, 'sends no mail'],
    [{ notify: [{ webhook: 'http://127.0.0.1:1/' }] }, 'may not call'],
  ];
  for (const [spec, cause] of cases) {
    const reply = await admin.send('POST', 'jobs', { jobs: [{ commands: ['true'] }, { commands: ['true'], ...spec }] });
    expect([reply.outcome, reply.text]).toEqual(['400 bad-job', expect.stringMatching(`job 2 of 2: .*${cause}`)]);
  }
  expect((await admin.client.send('POST', '/api/jobs', {}, '{"jobs":')).outcome).toBe('400 bad-request');
  expect(await admin.call('GET', 'jobs')).toEqual({ jobs: [] });
});

test('an input that vanishes while the job waits fails the job by name', async () => {
  const { admin, addPilot, home, read } = await startGrid();
  writeFiles(home, { gone: '' });
  const id = await admin.submit({ inputs: [{ from: 'gone' }] });
  const next = await admin.submit();
  rmSync(join(home, 'gone'));
  expect((await (await addPilot()).take()).job).toBe(next);
  expect(await admin.ended(id)).toMatchObject({
    state: 'FAILED',
    reason: expect.stringContaining('"gone" does not exist'),
  });
  expect(read(`job_output/${id}/${id}.status`)).toBe('');
});

test('a submission, a claim and a finish can each be repeated', async () => {
  const { admin, addPilot, read } = await startGrid({ maxPending: 1 });
  const submission = { key: 'k', jobs: [{ commands: ['true'], outputs: [{ name: 'out' }] }] };
  const replies = await Promise.all([1, 2, 3].map(() => admin.call<Submitted>('POST', 'jobs', submission)));
  expect(replies.map(({ jobs }) => jobs[0]?.id)).toEqual(['1', '1', '1']);
  expect((await admin.send('POST', 'jobs', { key: 'k', jobs: [{ commands: ['other'] }] })).outcome).toBe(
    '409 key-reused',
  );

  const pilot = await addPilot();
  const assignment = await pilot.take();
  pilot.holding.clear();
  expect(await pilot.take()).toEqual(assignment);

  const outputs = await pilot.stage(assignment, { out: 'first' });
  const finishes = await Promise.all([1, 2].map(() => pilot.finish(assignment, outputs)));
  expect(finishes.map(({ outcome }) => outcome)).toEqual(['200', '200']);
  await admin.client.put('out', 'edited');
  expect((await pilot.finish(assignment, outputs)).outcome).toBe('200');
  expect(read('out')).toBe('edited');
  expect((await pilot.poll({ holding: [] })).revoked).toEqual([]);
});

test('a full queue answers 429 with Retry-After, and has room again when a job ends', async () => {
  const { admin, addUser } = await startGrid({ maxPending: 3, maxPendingPerUser: 2 });
  const bob = await addUser('bob');
  expect((await admin.offer({}, 3)).outcome).toBe('413 too-large');
  const id = await admin.submit({}, 2);
  expect(await admin.offer()).toMatchObject({ outcome: '429 queue-full', headers: { 'retry-after': '5' } });
  await bob.submit();
  expect((await bob.offer()).outcome).toBe('429 queue-full');
  await admin.call('POST', `jobs/${id}/cancel`);
  expect((await bob.offer()).outcome).toBe('200');
});

test('jobs are frozen, thawed, cancelled and resubmitted', async () => {
  const { admin, addPilot, read } = await startGrid();
  const pilot = await addPilot();
  const id = await admin.submit({ commands: ['echo +JOBID+'] });
  for (const _ of [1, 2]) expect(await admin.call('POST', 'jobs/last/freeze')).toMatchObject({ id, state: 'FROZEN' });
  await pilot.expectNoWork();
  await admin.call('POST', `jobs/${id}/thaw`);
  const assignment = await pilot.take();
  expect((await admin.send('POST', `jobs/${id}/freeze`)).outcome).toBe('409 wrong-state');

  await pilot.print(assignment, 'so far');
  expect(await admin.call('POST', `jobs/${id}/cancel`)).toMatchObject({ state: 'CANCELED' });
  expect(read(`job_output/${id}/${id}.stdout`)).toBe('so far');
  expect((await pilot.finish(assignment)).outcome).toBe('410 revoked');

  const [again] = (await admin.call<Submitted>('POST', `jobs/${id}/resubmit`)).jobs;
  // The slot is not free until the pilot has let go of the cancelled job.
  expect(await pilot.poll()).toMatchObject({ assignments: [], revoked: [assignment.attempt] });
  pilot.holding.clear();
  expect((await pilot.run()).commands).toEqual([`echo ${again?.id}`]);
  expect((await admin.send('POST', 'jobs/last/cancel')).outcome).toBe('409 wrong-state');
});

test('lists are filtered and paged, and show nobody the jobs of another but an operator', async () => {
  const { admin, addUser } = await startGrid();
  const bob = await addUser('bob');
  for (const name of ['a_1', 'ab1', "A'%"]) await bob.submit({ name, project: name[0] });
  const secret = await admin.submit();
  await bob.call('POST', 'jobs/2/cancel');
  const ids = async (query: string, user = bob) =>
    (await user.call<JobList>('GET', `jobs?${query}`)).jobs.map(({ id }) => id).join();
  const queries = ['', 'name=a_*', 'name=a?1', "name=*'%25", 'project=A', 'state=canceled,FAILED', 'before=3&limit=1'];
  expect(await Promise.all(queries.map((query) => ids(query)))).toEqual(['3,2,1', '1', '2,1', '3', '3', '2', '2']);
  expect(await bob.call('GET', 'jobs?limit=2')).toMatchObject({ next: '2' });
  expect([await ids('', admin), await ids('user=bob', admin), await ids('user=*', admin)]).toEqual([
    '4',
    '3,2,1',
    '4,3,2,1',
  ]);
  for (const [method, path, outcome] of [
    ['GET', 'jobs?sate=QUEUED', '400 bad-request'],
    ['GET', 'jobs?user=admin', '403 forbidden'],
    ['GET', `jobs/${secret}`, '404 not-found'],
    ['POST', `jobs/${secret}/cancel`, '404 not-found'],
    ['GET', 'jobs/1e0', '404 not-found'],
  ] as const) {
    expect((await bob.send(method, path)).outcome).toBe(outcome);
  }
  expect((await admin.send('GET', 'jobs/1/logs/stdout')).outcome).toBe('403 forbidden');
  expect(await admin.call('POST', 'jobs/1/cancel')).toMatchObject({ reason: 'by the operator admin' });
});

test('logs can be followed, are kept for each attempt, and are cut at the limit with a mark', async () => {
  const { admin, addPilot, read } = await startGrid({ logBytes: 10 });
  const pilot = await addPilot();
  const id = await admin.submit();
  const log = async (query: string): Promise<unknown[]> => {
    const { text, headers } = await admin.send('GET', `jobs/${id}/logs/stdout?${query}`);
    return [text, headers['mig-attempt'], headers['mig-log-complete']];
  };
  const followed = log('attempt=1&wait=30');
  const first = await pilot.take();
  await pilot.print(first, 'one');
  expect(await followed).toEqual(['one', '1', 'false']);
  expect((await pilot.print(first, 'late', 4)).outcome).toBe('409 log-gap');
  await pilot.finish(first, { ending: 'fault', logs: [logChunk('!', 3)] });
  await pilot.run({ ending: 'failed', reason: 'out of\ntime', logs: [logChunk('0123456789abc'), logChunk('def', 13)] });

  expect(await log('attempt=1&offset=2')).toEqual(['e!', '1', 'true']);
  expect(await log('')).toEqual([read(`job_output/${id}/${id}.stdout`), '2', 'true']);
  expect(read(`job_output/${id}/${id}.stdout`)).toMatch(/^0123456789\n\[mig: stdout was cut here.*\]\n$/);
  expect((await admin.job(id)).reason).toMatch(/^out of time; stdout was cut/);
});

test('following the logs of a job that ends without running comes to an end', async () => {
  const { admin } = await startGrid();
  const id = await admin.submit();
  const followed = admin.send('GET', `jobs/${id}/logs/stdout?attempt=1&wait=30`);
  await admin.call('POST', `jobs/${id}/cancel`);
  expect(await followed).toMatchObject({ status: 200, headers: { 'mig-log-complete': 'true' } });
});

test('results are not led out of the home by links, and the job still ends', async () => {
  const { admin, addPilot, home } = await startGrid();
  const pilot = await addPilot();
  const outside = scratchFolder();
  writeFiles(outside, { victim: '' });
  symlinkSync(outside, join(home, 'job_output'));
  await admin.submit({}, 2);
  await pilot.run();
  rmSync(join(home, 'job_output'));
  mkdirSync(join(home, 'job_output/2'), { recursive: true });
  symlinkSync(join(outside, 'planted'), join(home, 'job_output/2/2.stdout'));
  await pilot.run({ logs: [logChunk('text')] });
  for (const id of ['1', '2']) {
    expect(await admin.job(id)).toMatchObject({
      state: 'FINISHED',
      reason: expect.stringContaining('could not be written'),
    });
  }
  expect(readdirSync(outside)).toEqual(['victim']);
});

test('streams are verified line by line, and a pattern that never ends is stopped', async () => {
  const { admin, addPilot, home } = await startGrid();
  const pilot = await addPilot({ capacity: { cpus: 5 } });
  const patterns = { good: '\uFEFFa+!\r\n\\d+$\r\n', wrong: 'a\n2', short: 'a', broken: '(\n', slow: '(a+)+$\n.' };
  writeFiles(home, { 'v.status': 'true 0\n' });
  for (const [name, text] of Object.entries(patterns)) {
    writeFiles(home, { [`${name}.stdout`]: text });
    await admin.submit({ name, verify: ['v.status', `${name}.stdout`] });
  }
  const logs = [logChunk(`${'a'.repeat(60)}!\n42\n`)];
  await Promise.all((await pilot.takeAll(5)).map((assignment) => pilot.finish(assignment, { logs })));
  const { jobs } = await admin.call<JobList>('GET', 'jobs?state=FINISHED');
  expect(jobs.reverse().map(({ verified, reason }) => `${verified} ${reason}`)).toEqual([
    'SUCCESS undefined',
    expect.stringMatching(/FAILURE.*line 2 does not match/),
    expect.stringMatching(/FAILURE.*has 1 lines, and the job gave 2/),
    expect.stringMatching(/FAILURE.*Invalid regular expression/),
    expect.stringMatching(/FAILURE.*took over 2 s/),
  ]);
});

test('old jobs expire from the queue, and are later forgotten with their logs but not their results', async () => {
  const { admin, addPilot, data, read } = await startGrid({ expireMs: 300, keepJobsMs: 1000, leaseMs: 3000 });
  const pilot = await addPilot();
  await pilot.poll();
  const taken = pilot.take();
  const ran = await admin.submit();
  bodyOf(await pilot.finish(await taken, { logs: [logChunk('kept')] }));
  const stuck = await admin.submit();
  expect(await admin.ended(stuck)).toMatchObject({ state: 'EXPIRED' });
  await expect.poll(() => admin.call('GET', 'jobs'), PATIENTLY).toEqual({ jobs: [] });
  expect(existsSync(join(data.jobLogs, `0/${ran}.1.stdout`))).toBe(false);
  expect(read(`job_output/${ran}/${ran}.stdout`)).toBe('kept');
  expect(await admin.submit()).toBe('3');
});

test('the jobs of a removed user end, and their attempts lose all access', async () => {
  const { admin, addUser, addPilot, data } = await startGrid();
  await (await addUser('bob')).submit({}, 2);
  const pilot = await addPilot();
  const assignment = await pilot.take();
  await removeUser(data, 'bob');
  expect((await pilot.as(assignment).sendPiece('u'.repeat(16), 0, 'x')).outcome).toBe('410 revoked');
  await admin.reaches('1', 'CANCELED');
  pilot.holding.clear();
  await pilot.poll({ waitMs: 0 });
  await admin.reaches('2', 'FAILED');
});
