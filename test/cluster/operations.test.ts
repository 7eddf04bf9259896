/** Moving, backing up and upgrading an installation on PostgreSQL. */

import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { requireCoherentMount } from '../../server/cluster/coherence.ts';
import { gridWith } from '../grid.ts';
import { noise } from '../jobs.ts';
import { bodyOf, gridAt, PATIENTLY } from '../server/grid-harness.ts';
import { databaseFor, mig, scratchFolder, serve, spawnServer, undoLastMigration } from '../server/harness.ts';
import { at, twoServers } from './harness.ts';

async function everything({ admin }) {
  const lists = ['jobs?limit=2000', 'campaigns', 'usage', 'groups', 'jobs/1'];
  return Promise.all(lists.map(async (path) => (await admin.send('GET', path)).text.replace(/"secondsLeft":\d+/, '')));
}

test('one command moves an installation from SQLite, with its jobs under way, and a backup brings it back', async () => {
  const data = join(scratchFolder(), 'data');
  const before = gridAt(await serve({ data, database: undefined }));
  const pilot = await before.addPilot();
  await before.admin.call('PUT', 'groups/physics', { members: ['admin'] });
  await before.admin.submit({ name: "it's å", outputs: [{ name: 'out' }] });
  const running = await pilot.take();
  await before.admin.submit({}, 1200);
  await before.admin.call('POST', 'jobs/2/cancel');
  await before.admin.call('POST', 'campaigns', {
    campaign: { steps: { s: { commands: ['echo {n}'], each: { n: { from: 1, to: 3 } } } } },
  });
  const stored = await everything(before);

  const url = await databaseFor(data);
  expect((await mig(['move-database', url, '--data', data])).stderr).toContain('another server is using');
  await before.close();
  await expect(serve({ data })).rejects.toThrow('mig move-database');
  expect((await mig(['move-database', url, '--data', data])).stdout).toContain('Moved 1204 jobs');
  await expect(serve({ data, database: undefined })).rejects.toThrow('name that with --database');
  await expect(serve({ database: url })).rejects.toThrow('belongs to another data folder');
  await expect(serve({ data, database: await databaseFor('unused') })).rejects.toThrow('does not hold the jobs');

  const after = gridAt(await serve({ data }));
  expect(await everything(after)).toEqual(stored);
  bodyOf(await at(after, pilot).finish(running, await pilot.stage(running, { out: 'done' })));
  expect(await after.admin.submit()).toBe('1205');

  const [backup, restored] = [join(scratchFolder(), 'backup'), join(scratchFolder(), 'data')];
  expect((await mig(['backup', backup, '--data', data, '--database', url])).stdout).toContain('1205 jobs');
  expect((await mig(['restore', backup, '--data', restored, '--database', url])).stderr).toContain('has been used');
  expect((await mig(['restore', backup, '--data', restored, '--database', await databaseFor(restored)])).status).toBe(
    0,
  );
  const again = gridAt(await serve({ data: restored }));
  expect(await everything(again)).toEqual(await everything(after));
  expect([again.read('out'), await again.admin.submit()]).toEqual(['done', '1206']);
});

test('a database that cannot be used is named without its password', async () => {
  const url = (await databaseFor('any')).replace('mig@', 'mig:secret@');
  const { status, stderr } = await mig(['serve', '--data', scratchFolder(), '--database', `${url}_absent`]);
  expect(status).toBe(1);
  expect(stderr).toMatch(/cannot use the job database postgres:\/\/127.*does not exist/);
  expect(stderr).not.toContain('secret');
});

test('a server does not change the tables under others', async () => {
  const { a, b, another } = await twoServers();
  await undoLastMigration(await databaseFor(a.data.root));
  await expect(another()).rejects.toThrow('for an upgrade stop them all first');
  await Promise.all([a.close(), b.close()]);
  expect(await (await another()).admin.submit()).toBe('1');
});

test('servers are replaced one by one under a running job, and commands find one that is there', async () => {
  const grid = await gridWith({ big: noise(8 << 20) });
  const second = await spawnServer(grid.data.root);
  const env = { MIG_PROFILE: grid.profile };
  await expect
    .poll(
      async () => (await grid.client.send('GET', '/healthz', { 'user-agent': 'mig' })).headers['mig-servers'],
      PATIENTLY,
    )
    .toContain(second.client.url);
  expect((await mig(['ls'], { env })).stdout).toContain('big');
  grid.startPilot();
  const commands = ["trap 'go=1' USR1; echo ready; until [ $go ]; do sleep 0.1; done", 'tail -c 100 big > out'];
  const id = await grid.submit(commands, { inputs: [{ from: 'big' }], outputs: [{ name: 'out' }] });
  await grid.printed(id, 'ready');

  await grid.close();
  const third = gridAt(await spawnServer(grid.data.root));
  // Each reply tells of the servers that there are now.
  await expect
    .poll(
      async () => (await second.client.send('GET', '/healthz', { 'user-agent': 'mig' })).headers['mig-servers'],
      PATIENTLY,
    )
    .toContain(third.client.url);
  expect((await mig(['signal', id, 'USR1'], { env })).stderr).toBe('');
  expect(await third.admin.ended(id)).toMatchObject({ state: 'FINISHED', attempts: 1 });
  second.child.kill('SIGTERM');
  expect((await second.ended).status).toBe(0);
  expect((await mig(['wait', id], { env })).status).toBe(0);
  expect((await third.client.get('out')).body).toEqual(noise(8 << 20).subarray(-100));
});

test('a server on a copy of the folder is refused', async () => {
  const [{ data }, copy] = [await serve(), scratchFolder()];
  cpSync(data.root, copy, { recursive: true });
  await expect(serve({ data: copy, database: await databaseFor(data.root) })).rejects.toThrow('its locks do not show');
});

test('NFS is refused where it caches attributes or keeps locks to itself', () => {
  const check = (options: string) => () =>
    requireCoherentMount(
      '/my data/mig',
      `/dev/a / ext4 rw 0 0\nh:/x /my\\040data nfs4 rw,${options} 0 0\n/dev/b /my ext4 rw 0 0\n`,
    );
  expect(check('local_lock=none')).toThrow('mount /my data with actimeo=0');
  expect(check('acregmin=0,acregmax=0,acdirmin=0,acdirmax=0,local_lock=all')).toThrow('local_lock=none');
  expect(check('acregmin=0,acregmax=0,acdirmin=0,acdirmax=0,local_lock=none')).not.toThrow();
});
