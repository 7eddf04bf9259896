import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { need } from '../../experiments/lab/processes.ts';
import { Bench } from '../experiments/harness.ts';
import { noise } from '../jobs.ts';
import { MiB, serve, writeFiles } from '../server/harness.ts';

async function rowsOf(bench: Bench, result: string, ...args: string[]) {
  const { status, stdout, stderr } = await bench.mig('experiment', ...args);
  expect(status, stdout + stderr).toBe(0);
  expect(stdout).not.toContain('Not measured');
  expect(bench.leftovers()).toEqual([]);
  return JSON.parse(bench.result(`${result}.json`)).rows;
}

test('the four experiments run in every set-up', async () => {
  need('curl');
  const bench = new Bench();
  const rows = await rowsOf(bench, 'read-speed', '--quick', '--size', '8M');
  expect(rows).toMatchObject(
    ['byte', 'checksum', 'balanced', 'btree'].flatMap((experiment) =>
      ['local', 'copy', 'remote', 'pilot'].map((setup) => ({ experiment, setup })),
    ),
  );
  expect(rows.slice(5, 8)).toMatchObject(Array(3).fill({ bytesMoved: 8 * MiB }));
  expect(bench.result('read-speed.svg')).toContain('link: 1 Gbit/s at 20 ms');
});

test('a look-up moves little of a B+ tree that is too large to be worth fetching whole', async () => {
  need('curl');
  const rows = await rowsOf(new Bench(), 'read-speed', '--quick', '--size', '512M', '--only', 'btree');
  expect(rows.map(({ setup }) => setup)).toEqual(['local', 'copy', 'remote', 'pilot']);
  for (const { bytesMoved } of rows.slice(2)) expect(bytesMoved).toBeLessThan(MiB);
});

test('they run against a server that is already there', async () => {
  need('curl');
  const { data, home } = await serve();
  const options = ['--quick', '--size', '1M', '--only', 'balanced', '--server', data.profile('admin')];
  expect(await rowsOf(new Bench(), 'read-speed', ...options)).toHaveLength(4);
  expect(existsSync(`${home}/mig-experiments`)).toBe(true);
});

test("a user's command is measured, unless its output varies", async () => {
  need('curl');
  const bench = new Bench();
  writeFiles(bench.folder, { 'a "b" [1]': noise(MiB), 'more/c': 'c' });
  const options = ['--quick', '--link', 'loopback', '-i', 'a "b" [1]', '-i', 'more', '--'];
  const rows = await rowsOf(bench, 'command', ...options, 'cat', 'a "b" [1]', 'more/c');
  expect(rows.slice(1)).toMatchObject(Array(2).fill({ bytesMoved: MiB + 1 }));
  expect((await bench.mig('experiment', ...options, 'pwd')).stderr).toContain('the answers differ');
});

test('the real programs, the job pipeline and the server are measured', async () => {
  for (const program of ['curl', 'sqlite3', 'samtools', 'h5import', 'h5dump', 'zip', 'unzip', 'wrk']) need(program);
  const only = ['sqlite', 'samtools', 'hdf5', 'unzip', 'tar', 'jobs', 'server', 'control', 'cost', 'cap'];
  const options = ['--only', only.join(), '--scale', '0.01', '--repeats', '1', '--no-peers'];
  const rows: { id: string; median: number }[] = await rowsOf(new Bench(), 'targets', 'targets', ...options);
  for (const wanted of only) expect(rows.find(({ id }) => id.startsWith(wanted))?.median).toBeGreaterThan(0);
});

test('the peers give the same answer', async () => {
  for (const program of ['nginx', 'rclone', 'fusermount3', 'xrootd', 'unshare', 'nsenter', 'ip']) need(program);
  const options = ['--only', 'chase4', '--scale', '0.01', '--repeats', '1'];
  const [, moved] = await rowsOf(new Bench(), 'targets', 'targets', ...options);
  for (const peer of ['rclone', 'rclone-full', 'xrootd']) expect(moved[peer]).toBeGreaterThan(4 * 4096);
});
