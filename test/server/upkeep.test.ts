/** Backups, upgrades, renewals and the cap on bandwidth. */
import { execFileSync } from 'node:child_process';
import {
  chmodSync,
  cpSync,
  existsSync,
  mkdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { addUser } from '../../server/auth/users.ts';
import { Throttle } from '../../server/http/throttle.ts';
import { gridWith } from '../grid.ts';
import { Desk, md5, noise } from '../jobs.ts';
import { bodyOf, gridAt, startGrid } from './grid-harness.ts';
import { Client, MiB, mig, scratchFolder, serve, undoLastMigration, writeFiles } from './harness.ts';

async function backUpAndRestore(root: string): Promise<string> {
  const [backup, restored] = [join(scratchFolder(), 'backup'), join(scratchFolder(), 'data')];
  expect(await mig(['backup', backup, '--data', root])).toMatchObject({ status: 0, stderr: '' });
  expect(await mig(['restore', backup, '--data', restored])).toMatchObject({ status: 0, stderr: '' });
  return restored;
}

test('a backup that is made while jobs publish has each job with all its files, or without any', async () => {
  const grid = await startGrid();
  writeFiles(
    grid.home,
    Object.fromEntries(Array.from({ length: 300 }, (_, index) => [`m/${index}`, noise(20_000, index)])),
  );
  const pilot = await grid.addPilot();
  let isOver = false;
  const working = (async () => {
    while (!isOver) {
      const id = await grid.admin.submit({ outputs: [{ name: 'a' }, { name: 'z' }] });
      const assignment = await pilot.take();
      bodyOf(await pilot.finish(assignment, await pilot.stage(assignment, { a: id, z: id })));
    }
  })();
  await grid.admin.ended('1').catch(() => {});
  const copies = [];
  for (let round = 0; round < 3; round++) copies.push(await backUpAndRestore(grid.data.root));
  isOver = true;
  await working;
  for (const data of copies) {
    const restored = gridAt(await serve({ data }));
    const [last] = (await restored.admin.call('GET', 'jobs?state=finished')).jobs;
    expect([restored.read('a'), restored.read('z'), restored.read(`job_output/${last.id}/${last.id}.status`)]).toEqual([
      last.id,
      last.id,
      'true 0\n',
    ]);
  }
});

test('a restored folder has the holes, modes, times, links and odd names, and the old profiles work', async () => {
  const { data, home } = await serve();
  const elsewhere = scratchFolder();
  await addUser(data, { name: 'ada' });
  rmSync(data.home('ada'), { recursive: true });
  symlinkSync(elsewhere, data.home('ada'));
  writeFiles(elsewhere, { linked: 'in' });
  writeFiles(home, { 'å/run': '#!/bin/sh', sparse: 'start' });
  chmodSync(join(home, 'å/run'), 0o750);
  truncateSync(join(home, 'sparse'), 100 * 2 ** 30);
  symlinkSync('å/run', join(home, 'link'));
  mkdirSync(join(home, 'empty'));
  const oddName = (folder: string) => Buffer.concat([Buffer.from(`${folder}/`), Buffer.from([0xff])]);
  writeFileSync(oddName(home), 'odd');

  const restored = await serve({ data: await backUpAndRestore(data.root) });
  const listed = async (client) => (await client.list('', 'tree')).map(({ etag, ...rest }) => rest);
  expect(await listed(restored.client)).toEqual(await listed(Client.fromProfile(data.profile('admin'))));
  expect(statSync(join(restored.home, 'sparse')).blocks).toBeLessThan(100);
  expect([readlinkSync(join(restored.home, 'link')), readFileSync(oddName(restored.home), 'utf8')]).toEqual([
    'å/run',
    'odd',
  ]);
  expect((await Client.fromProfile(data.profile('ada'), restored.client.url).get('linked')).text).toBe('in');
});

test('nothing is overwritten by a backup or a restore, and half a backup is refused', async () => {
  const { data, home } = await serve();
  const backup = scratchFolder();
  expect((await mig(['backup', join(home, 'b'), '--data', data.root])).stderr).toContain(
    'inside what is to be backed up',
  );
  expect((await mig(['backup', backup, '--data', data.root])).status).toBe(0);
  expect((await mig(['backup', backup, '--data', data.root])).stderr).toContain('is not an empty folder');
  expect((await mig(['restore', backup, '--data', data.root])).stderr).toContain('is not an empty folder');
  rmSync(join(backup, 'backup.json'));
  expect((await mig(['restore', backup, '--data', join(scratchFolder(), 'new')])).stderr).toContain(
    'not a complete backup',
  );
});

test('a job runs on through an upgrade that changes the tables', async () => {
  const grid = await gridWith({ big: noise(8 * MiB) });
  grid.startPilot();
  const commands = ["trap 'go=1' USR1; echo ready; until [ $go ]; do sleep 0.1; done", 'md5sum < big'];
  const id = await grid.submit(commands, { inputs: [{ from: 'big' }] });
  await grid.printed(id, 'ready');
  await grid.close();
  await undoLastMigration(grid.data.jobDatabase);

  await serve({ data: grid.data.root, port: Number(new URL(grid.client.url).port) });
  await grid.jobs.signal(id, 'USR1');
  expect(await grid.result(id)).toMatchObject({
    state: 'FINISHED',
    attempts: 1,
    stdout: `ready\n${md5(noise(8 * MiB))}  -\n`,
  });
});

test('a certificate near its end gets a notice, and is renewed without ending its copies', async () => {
  const { data } = await serve();
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() - (5 * 365 - 10) * 86_400_000 });
  await addUser(data, { name: 'ada' }).finally(() => vi.useRealTimers());
  const [laptop, desktop] = [scratchFolder(), scratchFolder()];
  for (const folder of [laptop, desktop]) cpSync(data.profile('ada'), folder, { recursive: true });
  const on = (folder: string, command: string) => mig([command], { env: { MIG_PROFILE: folder } });
  expect((await on(laptop, 'ls')).stderr).toContain('mig renew');
  expect((await on(laptop, 'renew')).stdout).toContain('is good until');
  expect(await on(laptop, 'ls')).toMatchObject({ status: 0, stderr: '' });
  expect(await on(desktop, 'ls')).toMatchObject({ status: 0, stderr: expect.stringContaining('expires') });
  expect(existsSync(join(laptop, 'servers.txt'))).toBe(false);
});

test('transfers share the cap, however they are cut up', async () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => void vi.useRealTimers());
  vi.advanceTimersByTime(60_000);
  const throttle = new Throttle(MiB);
  let passed = 0;
  for (let ms = 0; ms < 1000; ms += 100) {
    while (!throttle.take(1024)) passed += 1024;
    vi.advanceTimersByTime(100);
  }
  expect(passed).toBeGreaterThan(0.45 * MiB);
  expect(passed).toBeLessThanOrEqual(0.5 * MiB);
});

test('bytes are unharmed by a cap', async () => {
  const { data, home } = await serve({ maxBandwidth: 8 * MiB });
  writeFiles(home, { f: noise(5 * MiB) });
  await new Desk({ MIG_PROFILE: data.profile('admin') }).run(['-i', 'f', '-o', 'g'], 'cat f > g');
  expect(md5(readFileSync(join(home, 'g')))).toBe(md5(noise(5 * MiB)));
});

test('folders that are nested deeper than a path can say are backed up, and a backup that lacks a file is refused', async () => {
  const { data, client } = await serve();
  const deep = Array(11).fill('n'.repeat(240)).join('/');
  for (const top of ['a', 'b']) await client.put(`${top}/${deep}/file`, top);
  await client.outcome('POST', `b?move=a/${deep}/b`);
  const backup = join(scratchFolder(), 'backup');
  const restored = join(scratchFolder(), 'data');
  // Node cannot remove them.
  onTestFinished(() => void execFileSync('rm', ['-rf', backup, data.home('admin')]));
  expect((await mig(['backup', backup, '--data', data.root])).stderr).toBe('');
  expect((await mig(['restore', backup, '--data', restored])).stderr).toBe('');
  const copy = await serve({ data: restored });
  await copy.client.outcome('POST', `a/${deep}/b?move=b`);
  expect((await copy.client.get(`b/${deep}/file`)).text).toBe('b');
  rmSync(join(backup, 'data/accounts.json'));
  expect((await mig(['restore', backup, '--data', scratchFolder()])).stderr).toContain('has been changed');
});

test('a backup does not upgrade the database, nor go into a home by way of a link', async () => {
  const { data, close } = await serve();
  await close();
  const link = join(scratchFolder(), 'link');
  symlinkSync(data.root, link);
  expect((await mig(['backup', `${link}/home/admin/b`, '--data', link])).stderr).toContain('inside what is to be');
  await undoLastMigration(data.jobDatabase);
  expect((await mig(['backup', scratchFolder(), '--data', link])).stderr).toContain('back up with that version');
});
