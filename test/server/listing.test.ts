import { chmodSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import type { Entry } from '../../protocol/files.ts';
import { addShare, removeShare } from '../../server/auth/shares.ts';
import { LocalGates } from '../../server/files/gates.ts';
import { LEVELS, Listing } from '../../server/files/listing.ts';
import { parsePath } from '../../server/files/paths.ts';
import { View } from '../../server/files/view.ts';
import { limits } from '../../server/limits.ts';
import { addClient, scratchFolder, serve, writeFiles } from './harness.ts';

function summary(entries: Entry[]): string[] {
  return entries.map((entry) => `${entry.path}: ${entry.type === 'unavailable' ? entry.reason : entry.type}`);
}

test('lists a path, its children or its tree, parents first', async () => {
  const { client, home } = await serve();
  writeFiles(home, { 'd/a\nb': '1', 'd/sub/run': '22' });
  chmodSync(join(home, 'd/sub/run'), 0o755);
  expect(summary(await client.list('d', 'self'))).toEqual([': folder']);
  expect(summary(await client.list('d/', 'children'))).toEqual([': folder', 'a\nb: file', 'sub: folder']);
  const tree = await client.list('', 'tree');
  expect(tree.map(({ path }) => path)).toEqual(['', 'd', 'd/a\nb', 'd/sub', 'd/sub/run']);
  const attributes = { type: 'file', size: 2, executable: true, etag: await client.etag('d/sub/run') };
  expect(tree.at(-1)).toMatchObject(attributes);
  expect(await client.list('d/sub/run', 'tree')).toMatchObject([{ path: '', ...attributes }]);
  expect(await client.outcome('GET', 'none?list=self')).toBe('404 not-found');
  expect(await client.outcome('GET', 'd?list=constructor')).toBe('400 bad-request');
});

test('follows links inside the home, and names whatever it does not serve', async () => {
  const { client, home } = await serve();
  writeFiles(home, { 'real/f': '1', 'd/\uFFFD': '' });
  const links = { dangling: 'nothing', file: '../real/f', folder: '../real', loop: 'loop', out: '../../..', up: '..' };
  for (const [name, target] of Object.entries(links)) symlinkSync(target, join(home, 'd', name));
  symlinkSync('../d', join(home, 'real/back'));
  writeFileSync(Buffer.from(`${home}/d/x\xff`, 'latin1'), '');
  const socket = createServer().listen(join(home, 'd/socket'));
  onTestFinished(() => void socket.close());
  expect(summary(await client.list('d', 'tree'))).toEqual([
    ': folder',
    'dangling: a symbolic link or share whose target does not exist',
    'file: file',
    'folder: folder',
    'folder/back: a symbolic link to a folder that contains it',
    'folder/f: file',
    'loop: a loop of symbolic links',
    'out: a symbolic link that leads out of its home or share',
    'socket: a device, pipe or socket',
    'up: a symbolic link to a folder that contains it',
    'x\uFFFD: its name is not UTF-8',
    '\uFFFD: file',
  ]);
  expect(await client.outcome('GET', 'd/socket')).toBe('403 unavailable');
});

test('what lies deeper than a client can ask is named as such', async () => {
  const { client, home } = await serve();
  mkdirSync(join(home, 'd/'.repeat(limits.pathDepth + 2)), { recursive: true });
  const entries = await client.list('', 'tree');
  expect(entries).toHaveLength(limits.pathDepth + 2);
  expect(entries.at(-1)).toMatchObject({ type: 'unavailable', reason: 'its path is over the limit' });
});

test('a long listing is complete, and one over the limit fails', async () => {
  const { client, home } = await serve();
  const names = Array.from({ length: 1498 }, (_, index) => `d/${index}`);
  writeFiles(home, Object.fromEntries(names.map((name) => [name, ''])));
  expect((await client.list('', 'tree')).map(({ path }) => path).sort()).toEqual(['', 'd', ...names].sort());
  const bounded = new Listing(new View(home, []), new LocalGates(), async () => {}, 1000);
  await expect(bounded.run(parsePath(''), LEVELS.tree)).rejects.toMatchObject({ code: 'listing-too-large' });
});

test('a share is read-only, confined, and seen only by its users while it lasts', async () => {
  const { client: admin, data } = await serve();
  const outside = scratchFolder();
  writeFiles(outside, { 'genomes/hg38': 'ACGT', 'genomes-private/key': 'secret' });
  symlinkSync('../genomes-private/key', join(outside, 'genomes/leak'));
  const alice = await addClient(data, { name: 'alice' });
  await addShare(data, { name: 'ref', folder: join(outside, 'genomes'), users: ['alice'] });

  expect((await alice.list('', 'tree')).map(({ path }) => path)).toEqual(['', '@ref', '@ref/hg38', '@ref/leak']);
  expect((await alice.get('@ref/hg38')).text).toBe('ACGT');
  expect(await alice.outcome('GET', '@ref/leak')).toBe('403 unavailable');
  expect(await admin.outcome('GET', '@ref/hg38')).toBe('404 not-found');
  await alice.put('mine', 'x');
  for (const [method, path] of [
    ['PUT', '@ref/hg38'],
    ['DELETE', '@ref?recursive'],
    ['POST', '@ref/new?mkdir'],
    ['POST', '@ref/hg38?truncate=0'],
    ['POST', '@ref/hg38?move=taken'],
    ['POST', 'mine?move=/@ref/given'],
  ] as const) {
    expect(await alice.outcome(method, path), path).toBe('403 read-only');
  }
  expect((await alice.commit([await alice.stageFile('@ref/hg38', 'x')])).outcome).toBe('403 read-only');
  await removeShare(data, 'ref');
  expect(await alice.outcome('GET', '@ref/hg38')).toBe('404 not-found');
});
