import { chmodSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { batches } from '../../cli/files/batches.ts';
import type { Item } from '../../cli/files/put-plan.ts';
import { md5, noise } from '../jobs.ts';
import { MiB, writeFiles } from '../server/harness.ts';
import { holdAfter, jsonLines, snapshot, userWith } from './files-harness.ts';

const BIG = noise(48 * MiB + 3);
/** More than can be under way at once, so some parts are complete by then. */
const MOST_OF_BIG = 40 * MiB;

const actions = ({ stdout }: { stdout: string }) => new Set(jsonLines(stdout).map(({ action }) => action));

test('a tree goes there and back with its bytes, times and executable bits', async () => {
  const { mig, sh, folder, home } = await userWith();
  const tree = join(folder, 'tree');
  const many = Array.from({ length: 200 }, (_, i) => [`many/${i % 7}/${i}`, noise(i, i)]);
  const holed = Buffer.concat([noise(MiB), Buffer.alloc(5 * MiB), noise(9), Buffer.alloc(4 * MiB)]);
  writeFiles(tree, { ...Object.fromEntries(many), run: '#!', 'a\n%2F?é': 'odd', ['n'.repeat(255)]: holed });
  mkdirSync(join(tree, 'empty'));
  chmodSync(join(tree, 'run'), 0o755);
  await sh('touch -d @1000000000.123999999 tree/run');

  expect(await mig('put', '-r', 'tree/')).toMatchObject({ status: 0, stdout: '', stderr: '' });
  expect(await mig('get', '-r', 'tree', 'back')).toMatchObject({ status: 0, stdout: '', stderr: '' });
  expect(snapshot(join(home, 'tree'))).toEqual(snapshot(tree));
  expect(snapshot(join(folder, 'back'))).toEqual(snapshot(tree));
  const { mode, mtimeMs } = statSync(join(folder, 'back/run'));
  expect([mode & 0o100, Math.floor(mtimeMs)]).toEqual([0o100, 1_000_000_000_123]);
  expect(actions(await mig('put', '--json', '-r', 'tree/.', 'tree'))).toEqual(new Set(['skipped']));
  expect(actions(await mig('get', '--json', '-rT', 'tree', 'back'))).toEqual(new Set(['skipped']));
});

test('no file is replaced without --force, and a private one stays private', async () => {
  const { mig, folder, home } = await userWith({ a: 'remote', b: 'remote' });
  writeFiles(folder, { a: 'local', b: 'local' });
  chmodSync(join(folder, 'a'), 0o600);
  for (const command of ['get', 'put']) {
    expect(await mig(command, 'a')).toMatchObject({ status: 1, stderr: expect.stringContaining('--force') });
  }
  expect(actions(await mig('get', '--json', '-n', 'b'))).toEqual(new Set(['skipped']));
  await Promise.all([mig('get', '-f', 'a'), mig('put', '-f', 'b')]);
  for (const place of [folder, home]) expect(snapshot(place)).toEqual({ a: md5('remote'), b: md5('local') });
  expect(statSync(join(folder, 'a')).mode & 0o777).toBe(0o600);
});

test('what cannot be copied is named, and the rest is copied', async () => {
  const { mig, sh, folder, home } = await userWith({ 'r/ok': 'ok' });
  writeFiles(folder, { 't/ok': 'ok', 'x/same': '1', 'y/same': '2' });
  symlinkSync('.', join(folder, 't/loop'));
  symlinkSync('nowhere', join(folder, 't/dangling'));
  writeFileSync(Buffer.from(`${folder}/t/\xff`, 'latin1'), '');
  await sh('mkfifo t/pipe');
  const put = await mig('put', '--json', '-r', 't', 'x/same', 'y/same', '/proc/version', 'in/');
  const failed = jsonLines(put.stderr).map(({ error }) => error.path);
  expect(failed.sort()).toEqual(['/proc/version', 't/dangling', 't/loop', 't/pipe', 't/\ufffd', 'y/same']);
  expect([put.status, snapshot(join(home, 'in'))]).toEqual([1, { t: 'folder', 't/ok': md5('ok'), same: md5('1') }]);

  symlinkSync('nowhere', join(home, 'r/dangling'));
  expect(await mig('get', '-r', 'r')).toMatchObject({ status: 1, stderr: expect.stringContaining('r/dangling') });
  expect(snapshot(join(folder, 'r'))).toEqual({ ok: md5('ok') });
  expect((await mig('get', '-f', 'r/ok', 't/pipe')).stderr).toContain('not a regular file');
  await sh('rm -r t');
});

test('put - sends standard input', async () => {
  const { sh, folder, home } = await userWith();
  writeFiles(folder, { big: BIG });
  expect((await sh('cat big | mig put - big && mig put - empty < /dev/null')).status).toBe(0);
  expect((await sh('echo new | mig put - big')).status).toBe(1);
  expect(snapshot(home)).toEqual({ big: md5(BIG), empty: md5('') });
});

test('put resumes after Ctrl-C, and sends again what has changed since', async () => {
  const user = await userWith();
  writeFiles(user.folder, { big: BIG });
  const { held, release } = await holdAfter(user, MOST_OF_BIG);
  const { child, ended } = user.start('put', 'big');
  await held;
  child.kill('SIGINT');
  expect(await ended).toMatchObject({ status: 'SIGINT', stderr: expect.stringContaining('to resume') });
  expect(readdirSync(user.home)).toEqual([]);
  release();
  writeFileSync(join(user.folder, 'big'), 'edited', { flag: 'r+' });
  expect(jsonLines((await user.mig('put', '--json', 'big')).stdout)[0].resumedBytes).toBeGreaterThan(0);
  expect(snapshot(user.home)).toEqual(snapshot(user.folder));
});

test('put leaves out a file that changes while it is sent', async () => {
  const user = await userWith();
  writeFiles(user.folder, { big: BIG, small: 'still' });
  const { held, release } = await holdAfter(user, 4 * MiB);
  const { ended } = user.start('put', 'big', 'small', '/');
  await held;
  writeFileSync(join(user.folder, 'big'), 'edited', { flag: 'r+' });
  release();
  expect(await ended).toMatchObject({ status: 1, stderr: expect.stringContaining('"big" changed') });
  expect(readdirSync(user.home)).toEqual(['small']);
});

test.each(['nothing', 'the source', 'the partial file'])(
  'get resumes after a kill, when %s has changed',
  async (what) => {
    const user = await userWith({ big: BIG });
    const { held, release } = await holdAfter(user, 46 * MiB);
    const { child, ended } = user.start('get', '--patience', '5m', 'big');
    await held;
    const [name = ''] = readdirSync(user.folder);
    const partial = join(user.folder, name);
    const checksums = () => readFileSync(partial).subarray(BIG.length + 32);
    await expect.poll(() => checksums().length, { timeout: 60_000 }).toBeGreaterThan(0);
    child.kill('SIGKILL');
    await ended;
    release();
    expect(readdirSync(user.folder)).toEqual([expect.stringMatching(/\.partial$/)]);

    if (what === 'the source') writeFiles(user.home, { big: noise(BIG.length, 1) });
    if (what === 'the partial file') writeFileSync(partial, noise(BIG.length, 2), { flag: 'r+' });
    const [{ resumedBytes }] = jsonLines((await user.mig('get', '--json', 'big')).stdout);
    expect(resumedBytes > 0).toBe(what === 'nothing');
    expect(snapshot(user.folder)).toEqual(snapshot(user.home));
  },
);

test('a second get of the same target is refused while the first runs', async () => {
  const user = await userWith({ big: BIG });
  const { held, release } = await holdAfter(user, 4 * MiB);
  const first = user.start('get', '--patience', '5m', 'big');
  await held;
  first.child.kill('SIGSTOP');
  release();
  expect((await user.mig('get', 'big')).stderr).toContain('another mig get');
  first.child.kill('SIGCONT');
  expect((await first.ended).status).toBe(0);
  expect(snapshot(user.folder)).toEqual({ big: md5(BIG) });
});

test('a terminal gets a progress bar and a summary', async () => {
  const { onTerminal } = await userWith({ f: noise(3 * MiB) });
  expect((await onTerminal('get', 'f')).stdout).toMatch(/\] 0% .* of 3 MiB.*copied 1 file, 3 MiB/s);
});

test('huge trees are cut into commits by count and by size', () => {
  const files = (count: number, size: number): Item[] => Array(count).fill({ type: 'file', from: 'f', to: 'f', size });
  expect([...batches(files(25_000, 1))].map(({ length }) => length)).toEqual([10_000, 10_000, 5000]);
  expect([...batches(files(3, 200 * 1024 * MiB))].map(({ length }) => length)).toEqual([2, 1]);
});

test.each([
  [[], 1],
  [['-n'], 0],
])('put %j keeps a file that appears during the transfer, and publishes the rest', async (options, status) => {
  const user = await userWith();
  writeFiles(user.folder, { big: noise(6 * MiB), small: 'mine' });
  const { held, release } = await holdAfter(user, 2 * MiB);
  const { ended } = user.start('put', ...options, 'big', 'small', '/');
  await held;
  writeFiles(user.home, { big: 'theirs' });
  release();
  expect(await ended).toMatchObject({ status, stderr: status ? expect.stringContaining('"big" already exists') : '' });
  expect(snapshot(user.home)).toEqual({ big: md5('theirs'), small: md5('mine') });
});

test('put says that the quota is too small for a file, and offers no resuming', async () => {
  const { mig, folder, data } = await userWith();
  writeFiles(folder, { big: noise(3_000_000), fits: noise(900_000) });
  await mig('user', 'quota', 'admin', '1M', '--data', data.root);
  const { status, stderr } = await mig('put', 'big');
  expect([status, stderr]).toEqual([1, expect.stringContaining('quota of 1 MiB is too small')]);
  expect(stderr).not.toContain('resume');
  expect((await mig('put', 'fits')).status).toBe(0);
});
