import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { md5, noise } from '../jobs.ts';
import { MiB } from '../server/harness.ts';
import { jsonLines, snapshot, userWith } from './files-harness.ts';

const errorCodes = ({ stderr }: { stderr: string }) => jsonLines(stderr).flatMap(({ error }) => error?.code ?? []);

test('ls and stat describe files, and go on after a missing one', async () => {
  const { mig } = await userWith({ 'd/b': 'four', 'd/a/x': '', 'd/a.txt': '' });
  expect((await mig('ls', '-r', 'd')).stdout).toBe('a/\na/x\na.txt\nb\n');
  const long = await mig('ls', '-l', 'gone', 'd/b');
  expect(long).toMatchObject({ status: 1, stderr: expect.stringContaining('"gone" does not exist') });
  expect(long.stdout).toMatch(/^- +4 B {2}\d{4}-\d\d-\d\d \d\d:\d\d {2}d\/b\n$/);
  const stat = await mig('stat', '--json', 'd/b', 'd/b/', '/');
  expect(jsonLines(stat.stdout)).toMatchObject([
    { path: 'd/b', size: 4 },
    { path: '', type: 'folder' },
  ]);
  expect(errorCodes(stat)).toEqual(['not-folder']);
});

test('odd names are exact in JSON, and never reach a terminal raw', async () => {
  const names = ['\x1b[2J', 'a\nb', 'c\x9b\x7f', 'd\u202e', 'e ', 'f%20?#+é'];
  const { mig } = await userWith(Object.fromEntries(names.map((name) => [name, ''])));
  const [json, plain, failed] = await Promise.all([mig('ls', '--json'), mig('ls'), mig('put', 'c\x9b\x1b')]);
  expect(jsonLines(json.stdout).map(({ path }) => path)).toEqual(names);
  expect(plain.stdout.match(/\n/g)).toHaveLength(names.length);
  expect(json.stdout + plain.stdout + failed.stderr).toMatch(/^[ -~é\n]+$/);
});

test('cat gives ranges and whole files in order, and is quiet on a closed pipe', async () => {
  const big = noise(21 * MiB + 5);
  const { mig, sh } = await userWith({ big, digits: '0123456789', empty: '' });
  expect(md5((await mig('cat', '--range', '7-', 'big')).bytes)).toBe(md5(big.subarray(7)));
  const ranges = await sh('for r in 2-4 8+1K -3 20-; do mig cat --range $r digits empty; echo; done');
  expect(ranges.stdout).toBe('234\n89\n789\n\n');
  expect(await sh('mig cat big | head -c 1 | wc -c')).toMatchObject({ stdout: '1\n', stderr: '' });
  expect(await sh('mig cat big > /dev/full')).toMatchObject({ status: 1, stderr: expect.stringContaining('no space') });
  expect(errorCodes(await mig('cat', '--json', '--range', '5-2', 'digits'))).toEqual(['usage']);
});

test('cat and get read URLs without a profile, whether or not their server knows ranges', async () => {
  const bytes = noise(5 * MiB + 1);
  const server = createServer(({ url, headers }, reply) => {
    const [first = 0, last = 0] = headers.range?.match(/\d+/g)?.map(Number) ?? [];
    if (url?.startsWith('/whole')) return void reply.end(bytes);
    reply.writeHead(206, { etag: '"1"', 'content-range': `bytes ${first}-${last}/${bytes.length}` });
    reply.end(bytes.subarray(first, last + 1));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const { mig, desk, folder } = await userWith();
  desk.env.MIG_PROFILE = desk.root;
  const got = await mig('get', '--json', `${url}/whole`, `${url}/a%20b?key=secret`, `${url}/..%2Fout?key=secret`, '.');
  expect(errorCodes(got)).toEqual(['usage']);
  expect(got.stdout + got.stderr).not.toContain('secret');
  expect(snapshot(folder)).toEqual({ whole: md5(bytes), 'a b': md5(bytes) });
  expect((await mig('cat', '--range', '-9', `${url}/ranged`)).bytes).toEqual(bytes.subarray(-9));
  expect(readdirSync(desk.temporary)).toEqual([]);
});

test('mv renames, moves into folders, and replaces only when forced', async () => {
  const { mig, home } = await userWith({ a: 'a', b: 'b', c: 'c', 'd/a': 'other' });
  expect(errorCodes(await mig('mv', '--json', 'a', 'b'))).toEqual(['exists']);
  expect(errorCodes(await mig('mv', '--json', 'a', 'b', 'typo'))).toEqual(['not-found']);
  expect((await mig('mv', '-f', 'c', 'b')).status).toBe(0);
  expect(errorCodes(await mig('mv', '--json', '-f', 'a', 'd/a', 'b', 'new/'))).toEqual(['exists']);
  expect(snapshot(home)).toEqual({
    d: 'folder',
    'd/a': md5('other'),
    new: 'folder',
    'new/a': md5('a'),
    'new/b': md5('c'),
  });
});

test('rm spares the home under any spelling, and full folders without -r', async () => {
  const { mig, home } = await userWith({ 'd/x': 'x', f: 'f' });
  expect((await mig('mkdir', 'e/empty', 'd')).status).toBe(0);
  const before = snapshot(home);
  const refused = await mig('rm', '--json', '-rf', '/', '', '.', '~', 'd/..', '..', 'd/.', 'f/');
  expect(errorCodes(refused)).toEqual([...Array(7).fill('bad-path'), 'not-folder']);
  expect(snapshot(home)).toEqual(before);
  expect(errorCodes(await mig('rm', '--json', 'd', 'gone', 'e/empty'))).toEqual(['not-empty', 'not-found']);
  expect((await mig('rm', '-rf', 'd', 'gone', 'e')).status).toBe(0);
  expect(readdirSync(home)).toEqual(['f']);
  expect(readFileSync(join(home, 'f'), 'utf8')).toBe('f');
});

test('a server that is down is one error, and usage errors are JSON too', async () => {
  const { mig, close } = await userWith();
  await close();
  const down = await mig('ls', '--json', '--patience', '0.1', 'a', 'b');
  expect([down.status, errorCodes(down)]).toEqual([1, ['unreachable']]);
  expect(down.stderr).toContain('--patience');
  expect(errorCodes(await mig('rm', '--json'))).toEqual(['usage']);
});
