/** The job commands at a server that has no pilot, so that jobs wait. */
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { addClient, scratchFolder, serve, spawnServer } from '../server/harness.ts';
import { jsonLines } from './files-harness.ts';
import { LONG, userAt } from './jobs-harness.ts';

const idle = { commands: ['true'] };

test('jobs are frozen, thawed, explained, filtered and cancelled', LONG, async () => {
  const { queue, mig, output } = userAt(await serve());
  const [a = '', b = ''] = await queue([
    { ...idle, name: 'sweep-1' },
    { commands: ['echo \u202e\x1b[2J'], project: '\x1b[2J' },
  ]);
  expect(await output('freeze', a)).toBe(`${a}  FROZEN`);
  const [frozen, named, why, list, details] = await Promise.all([
    output('status', '-q', '--state', 'frozen,ended'),
    output('status', '--json', '--name', 'sweep-*'),
    output('why', b),
    output('status'),
    output('status', b),
  ]);
  expect(frozen).toBe(a);
  expect(jsonLines(named)).toMatchObject([{ id: a, state: 'FROZEN' }]);
  expect(why).toMatch(/^QUEUED: ./);
  for (const unsafe of ['\x1b', '\u202e']) expect(list + details).not.toContain(unsafe);

  expect(await output('thaw', a)).toBe(`${a}  QUEUED`);
  expect(await mig('cancel', '999', 'last')).toMatchObject({
    status: 1,
    stdout: `${b}  CANCELED\n`,
    stderr: expect.stringContaining('999'),
  });
});

test('a repeated key makes no duplicate, and a full queue is explained or waited for', LONG, async () => {
  const { mig, start, output } = userAt(await serve({ maxPendingPerUser: 1 }));
  const id = await output('submit', '--key', 'k', '--', 'true');
  expect(await output('submit', '--key', 'k', '--', 'true')).toBe(id);
  const patient = start('submit', '--', 'true');
  const hasty = await mig('submit', '--patience', '0.5', '--', 'true');
  expect(hasty).toMatchObject({
    status: 1,
    stdout: '',
    stderr: expect.stringMatching(/unfinished jobs.*Nothing was submitted/),
  });
  await output('cancel', id);
  expect((await patient.ended).status).toBe(0);
});

test('status pages through hundreds of jobs, and wait takes them all', LONG, async () => {
  const { queue, start, output } = userAt(await serve());
  const ids = await queue(Array(501).fill(idle));
  expect((await output('status', '-q', '--all')).split('\n')).toEqual(ids);
  const [waiter, canceller] = [start('wait', '--json', ...ids), start('cancel', '-')];
  canceller.child.stdin.end(ids.toReversed().join('\r\n'));
  expect((await canceller.ended).status).toBe(0);
  const { status, stdout } = await waiter.ended;
  expect(status).toBe(1);
  expect(new Set(jsonLines(stdout).map(({ id }) => id))).toEqual(new Set(ids));
});

test('wait, logs -f and --watch ride out a restart of the server', LONG, async () => {
  const data = join(scratchFolder(), 'data');
  const first = await spawnServer(data);
  const { queue, start, onTerminal, output } = userAt(first);
  const [id = ''] = await queue([idle]);
  const [waiter, follower] = [start('wait', id), start('logs', '-f', id)];
  const watchers = [start('status', '--watch', '--state', 'queued'), onTerminal('status', '--watch', id)];
  for (const watcher of watchers) await watcher.printed('QUEUED');

  first.child.kill('SIGKILL');
  await first.ended;
  await spawnServer(data, ['--port', new URL(first.client.url).port]);
  await output('cancel', id);
  expect(await waiter.ended).toMatchObject({ status: 1, stderr: expect.stringContaining(`job ${id} CANCELED`) });
  expect(await follower.ended).toMatchObject({ status: 0, stderr: expect.stringContaining(`job ${id} CANCELED`) });
  for (const watcher of watchers)
    expect(await watcher.ended).toMatchObject({ status: 0, stdout: expect.stringContaining('CANCELED') });
});

test('an operator manages groups, resources and environments', LONG, async () => {
  const site = await serve();
  await addClient(site.data, { name: 'alice' });
  const [{ output, mig }, alice] = [userAt(site), userAt(site, 'alice')];
  await output('group', 'add', 'physics', 'alice');
  expect(await output('group', 'add', 'Physics', 'admin')).toBe('physics has alice, admin.');

  const [added, refused] = await Promise.all([
    mig('resource', 'add', 'cluster', '--group', 'physics'),
    alice.mig('resource', 'add', 'desk'),
    output('group', 'drop', 'physics', 'admin'),
    output('env', 'add', 'apps/blast', '-e', 'A=$B', '-i', 'https://127.0.0.1/db', '--resource', 'cl*'),
  ]);
  expect(added).toMatchObject({ status: 0, stdout: expect.stringMatching(/^MIG_RESOURCE_TOKEN=.*\n$/), stderr: '' });
  expect(refused).toMatchObject({ status: 1, stdout: '', stderr: expect.stringContaining('personal') });
  await output('resource', 'pause', 'cluster');
  const lists = () => Promise.all(['resource', 'env', 'group'].map((kind) => output(kind, 'list')));
  expect(await lists()).toEqual([
    expect.stringMatching(/^cluster +physics +paused, no pilot$/m),
    expect.stringMatching(/^APPS\/BLAST +cl\* +A +db$/m),
    expect.stringMatching(/^physics +alice$/m),
  ]);

  await output('resource', 'set', 'cluster', '--everyone', '--sandbox');
  const [renewed, resources] = await Promise.all([output('resource', 'renew', 'cluster'), output('resource', 'list')]);
  expect(renewed).not.toBe(added.stdout.trimEnd());
  expect(resources).toContain('everyone (sandbox)');
  await Promise.all([
    output('resource', 'remove', 'cluster'),
    output('env', 'remove', 'apps/blast'),
    output('group', 'remove', 'physics'),
  ]);
  expect((await lists()).join()).not.toMatch(/cluster|BLAST|physics/);
});
