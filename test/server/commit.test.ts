import { randomBytes, randomUUID } from 'node:crypto';
import { linkSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { FileChange } from '../../protocol/files.ts';
import { limits } from '../../server/limits.ts';
import { addClient, type Client, MiB, pieceOf, SEED, serve, sha256, writeFiles } from './harness.ts';

async function piecesOf(client: Client, upload: string): Promise<unknown> {
  const reply = await client.send('GET', `/uploads/${upload}`);
  return reply.status === 200 ? JSON.parse(reply.text).pieces : reply.outcome;
}

test('publishes new files, patches and folders together', async () => {
  const { client, home, data } = await serve();
  writeFiles(home, { db: 'abcdefgh' });
  const inode = statSync(join(home, 'db')).ino;
  const reply = await client.commit(
    [
      { ...(await client.stageFile('out/run.sh', 'echo')), executable: true, mtimeMs: 1_234_567_890_123 },
      { path: 'db', keep: 6, size: 10, ifMatch: await client.etag('db'), ...(await client.stage({ 1: 'X', 8: 'Y' })) },
      { path: 'empty', keep: 0, size: 0, pieces: [], mtimeMs: -86_400_000 },
    ],
    { folders: ['bare/folder'] },
  );
  const paths = ['out/run.sh', 'db', 'empty'];
  expect(JSON.parse(reply.text).files).toEqual(
    await Promise.all(paths.map(async (path) => ({ path, etag: await client.etag(path) }))),
  );
  expect(paths.map((path) => readFileSync(join(home, path), 'utf8'))).toEqual(['echo', 'aXcdef\0\0Y\0', '']);
  expect(statSync(join(home, 'db')).ino).toBe(inode);
  expect(await client.list('out/run.sh', 'self')).toMatchObject([{ executable: true, mtimeMs: 1_234_567_890_123 }]);
  expect(await client.list('empty', 'self')).toMatchObject([{ executable: false, mtimeMs: -86_400_000 }]);
  expect(statSync(join(home, 'bare/folder')).isDirectory()).toBe(true);
  expect(readdirSync(join(data.staging, 'admin/uploads'))).toEqual([]);
});

test('whatever was staged, the file is the kept bytes, zeros and the pieces named', async () => {
  const { client, home } = await serve({ plainHttp: true });
  const SPACE = 20_000;
  const write = fc.record({
    offset: fc.nat(SPACE - 5000),
    length: fc.integer({ min: 1, max: 5000 }),
    fill: fc.integer({ min: 1, max: 200 }),
  });
  const scenario = fc.record({
    writes: fc.array(write, { maxLength: 6 }),
    cuts: fc.array(fc.tuple(fc.nat(SPACE), fc.boolean()), { maxLength: 8 }),
    size: fc.nat(SPACE),
    keep: fc.oneof(fc.constant(0), fc.nat(SPACE / 2)),
  });
  const property = fc.asyncProperty(scenario, async ({ writes, cuts, size, keep: wanted }) => {
    writeFiles(home, { f: Buffer.alloc(SPACE / 2, 255) });
    const upload = randomUUID();
    const staged = Buffer.alloc(SPACE);
    for (const { offset, length, fill } of writes) {
      await client.sendPiece(
        upload,
        offset,
        staged.fill(fill, offset, offset + length).subarray(offset, offset + length),
      );
    }
    const keep = Math.min(wanted, size);
    const expected = Buffer.alloc(size).fill(255, 0, keep);
    const edges = [...cuts.map(([at]) => at), ...writes.flatMap(({ offset, length }) => [offset, offset + length])];
    const points = [...new Set(edges)].filter((at) => at <= size).sort((a, b) => a - b);
    const pieces = points.flatMap((from, index) => {
      const bytes = staged.subarray(from, points[index + 1] ?? from);
      if (bytes.length === 0 || bytes.includes(0) || cuts[index]?.[1]) return [];
      bytes.copy(expected, from);
      return pieceOf(from, bytes);
    });
    const reply = await client.commit([{ path: 'f', upload, pieces, keep, size, ifMatch: await client.etag('f') }]);
    expect(reply.outcome).toBe('200');
    expect(sha256(readFileSync(join(home, 'f')))).toBe(sha256(expected));
  });
  await fc.assert(property, { seed: SEED, numRuns: 60 });
});

test('one bad change stops them all, and the uploads can be used again', async () => {
  const { client, home } = await serve();
  writeFiles(home, { old: 'old', 'folder/x': '' });
  linkSync(join(home, 'old'), join(home, 'twin'));
  const ifMatch = await client.etag('old');
  const good = await client.stageFile('new/good', 'good');
  const other = await client.stageFile('other', 'abcd');
  const cases: [Partial<FileChange> & { ifmatch?: string }, string][] = [
    [{ path: 'old', ifMatch: '"stale"' }, '412 changed'],
    [{ path: 'gone', keep: 1, ifMatch }, '412 changed'],
    [{ pieces: [pieceOf(0, 'abcX')] }, '409 bad-digest'],
    [{ pieces: [pieceOf(4, '\0')], size: 5 }, '409 bad-digest'],
    [{ upload: randomUUID() }, '409 bad-digest'],
    [{ path: 'old', ifAbsent: true }, '412 precondition-failed'],
    [{ path: 'old', ifAbsent: true, ifMatch }, '400 bad-request'],
    [{ path: 'folder' }, '409 is-folder'],
    [{ path: 'old/below' }, '409 not-folder'],
    [{ path: 'old', keep: 4, ifMatch }, '409 size-mismatch'],
    [{ path: 'old', keep: 1 }, '400 bad-request'],
    [{ path: '/new//good' }, '400 bad-request'],
    [{ path: 'new' }, '400 bad-request'],
    [{ path: 'new/good/below' }, '400 bad-request'],
    [{ upload: good.upload }, '400 bad-request'],
    [{ size: 3 }, '400 bad-request'],
    [{ pieces: [pieceOf(0, 'abc'), pieceOf(2, 'cd')] }, '400 bad-request'],
    [{ ifmatch: 'misspelt' }, '400 bad-request'],
    [{ path: '../escape' }, '400 bad-path'],
  ];
  for (const [change, outcome] of cases) {
    expect((await client.commit([good, { ...other, ...change }])).outcome, JSON.stringify(change)).toBe(outcome);
  }
  expect(readdirSync(home).sort()).toEqual(['folder', 'old', 'twin']);
  expect(await client.etag('old')).toBe(ifMatch);
  expect((await client.commit([good, other])).outcome).toBe('200');
  expect((await client.get('other')).text).toBe('abcd');
});

test('repeating a key is harmless: at once, after other writes, and after a restart', async () => {
  const first = await serve();
  const files = [await first.client.stageFile('f', 'committed')];
  const replies = await Promise.all([1, 2, 3].map(() => first.client.commit(files, { key: 'k' })));
  await first.client.put('f', 'later');
  await first.close();

  const { client } = await serve({ data: first.data.root });
  replies.push(await client.commit(files, { key: 'k' }));
  expect(replies.map(({ status, text }) => [status, text])).toEqual(Array(4).fill([200, replies[0]?.text]));
  expect((await client.get('f')).text).toBe('later');
  expect((await client.commit([], { key: 'k' })).outcome).toBe('409 key-reused');
});

test('an upload resumes after a restart with only the pieces that are still intact', async () => {
  const first = await serve();
  const { upload } = await first.client.stage({ 0: 'aaaa', 4: 'bbbb', 8: 'cccc', 12: 'dddd' });
  await first.client.sendPiece(upload, 5, 'X');
  expect((await first.client.sendPiece(upload, 0, 'evil', sha256('else'))).outcome).toBe('409 bad-digest');
  const intact = [pieceOf(0, 'aaaa'), pieceOf(5, 'X'), pieceOf(8, 'cccc'), pieceOf(12, 'dddd')];
  expect(await piecesOf(first.client, upload)).toEqual(intact);
  await first.close();

  // As after a power failure: bytes lost, and the log's last line torn.
  const staged = join(first.data.staging, 'admin/uploads', upload);
  writeFileSync(staged, 'aaaabXbb\0\0\0\0dd');
  writeFileSync(`${staged}.pieces`, '\n{"offset":16,"len', { flag: 'a' });
  const { client } = await serve({ data: first.data.root });
  const file = { path: 'f', upload, keep: 0, size: 16, pieces: intact };
  expect((await client.commit([file])).outcome).toBe('409 bad-digest');
  expect(await piecesOf(client, upload)).toEqual(intact.slice(0, 2));
  await client.sendPiece(upload, 8, 'ccccdddd');
  expect((await client.commit([file])).outcome).toBe('200');
  expect((await client.get('f')).text).toBe('aaaa\0X\0\0ccccdddd');
  expect(await piecesOf(client, upload)).toBe('404 not-found');
});

test('uploads belong to one user, and can be listed and deleted', async () => {
  const { client, data } = await serve();
  const alice = await addClient(data, { name: 'alice' });
  const file = await client.stageFile('f', 'secret');
  const upload = file.upload as string;
  expect(await piecesOf(alice, upload)).toBe('404 not-found');
  expect((await alice.commit([file])).outcome).toBe('409 bad-digest');
  await alice.send('DELETE', `/uploads/${upload}`);
  expect(JSON.parse((await client.send('GET', '/uploads')).text).uploads).toMatchObject([{ id: upload, bytes: 6 }]);
  expect((await client.send('DELETE', `/uploads/${upload}`)).status).toBe(204);
  expect(readdirSync(join(data.staging, 'admin/uploads'))).toEqual([]);
});

test('abandoned uploads are collected', async () => {
  const { client, data } = await serve({ keepUploadsMs: 100 });
  const { upload } = await client.stage({ 0: 'abandoned' });
  await expect.poll(() => readdirSync(join(data.staging, 'admin/uploads')), { timeout: 30_000 }).toEqual([]);
  await expect.poll(() => piecesOf(client, upload), { timeout: 30_000 }).toBe('404 not-found');
});

test('what is over a limit or malformed is refused by name', async () => {
  const { client } = await serve();
  const post = async (body: string) => (await client.send('POST', '/commits', {}, body)).outcome;
  expect((await client.sendPiece(randomUUID(), 0, Buffer.alloc(limits.pieceBytes + 1))).outcome).toBe('413 too-large');
  expect((await client.sendPiece('..%2F..%2Fjournal.json', 0, 'x')).outcome).toBe('400 bad-request');
  const undigested = await client.send('PUT', `/uploads/${randomUUID()}`, { 'content-range': 'bytes 0-0/*' }, 'x');
  expect(undigested.outcome).toBe('400 bad-request');
  expect(await post(JSON.stringify({ key: 'k', files: Array(limits.filesPerCommit + 1).fill(0) }))).toBe(
    '413 too-large',
  );
  expect(await post('['.repeat(3_000_000))).toBe('413 too-large');
  for (const body of ['', 'null', '{"key":"k"}', '{"key":"k","files":[7]}'])
    expect(await post(body)).toBe('400 bad-request');
});

test('patching a 100 GB file touches only the pieces', async () => {
  const { client, home } = await serve();
  const size = 100e9;
  writeFiles(home, { huge: 'head' });
  truncateSync(join(home, 'huge'), size);
  const { ino } = statSync(join(home, 'huge'));
  const page = randomBytes(4096);
  const staged = await client.stage({ 8192: page, [size - 4096]: page });
  expect(
    (await client.commit([{ path: 'huge', keep: size, size, ifMatch: await client.etag('huge'), ...staged }])).status,
  ).toBe(200);
  expect((await client.get('huge', { range: 'bytes=-4096' })).body).toEqual(page);
  expect((await client.get('huge', { range: 'bytes=0-3' })).text).toBe('head');
  expect(statSync(join(home, 'huge'))).toMatchObject({ ino, size });
  expect(statSync(join(home, 'huge')).blocks * 512).toBeLessThan(MiB);
});

test('one commit takes hundreds of files', async () => {
  const { client, home } = await serve({ plainHttp: true });
  const paths = Array.from({ length: 500 }, (_, index) => `many/${index % 50}/${index}`);
  const reply = await client.commit(await Promise.all(paths.map((path) => client.stageFile(path, path))));
  expect(JSON.parse(reply.text).files).toHaveLength(paths.length);
  expect(paths.map((path) => readFileSync(join(home, path), 'utf8'))).toEqual(paths);
});

test('readers see each commit whole, or are cut off', async () => {
  const { client } = await serve({ plainHttp: true });
  const size = 3 * MiB;
  let { etag } = await client.put('patched', Buffer.alloc(size, 0));
  await client.put('replaced', '0');
  let isWriting = true;
  const seen = new Set<number>();
  const read = async (): Promise<void> => {
    while (isWriting) {
      const reply = await client.get('patched').catch(() => undefined);
      if (reply?.status !== 200) continue;
      const version = reply.body[0] as number;
      expect(reply.body.equals(Buffer.alloc(size, version))).toBe(true);
      expect(Number((await client.get('replaced')).text)).toBeGreaterThanOrEqual(version);
      seen.add(version);
    }
  };
  const write = async (): Promise<void> => {
    for (let version = 1; version <= 8; version++) {
      const patch = {
        path: 'patched',
        keep: size,
        size,
        ifMatch: etag,
        ...(await client.stage({ 0: Buffer.alloc(size, version) })),
      };
      const reply = await client.commit([patch, await client.stageFile('replaced', String(version))]);
      etag = JSON.parse(reply.text).files[0].etag;
      await expect.poll(() => seen.has(version), { timeout: 30_000, interval: 5 }).toBe(true);
    }
  };
  await Promise.all([read(), read(), write().finally(() => (isWriting = false))]);
});

test('a change to a file with hard links reaches only the named path, and keeps holes and permissions', async () => {
  const { data } = await serve();
  const client = await addClient(data, { name: 'bob', quotaBytes: MiB });
  const at = (name: string): string => join(data.home('bob'), name);
  writeFileSync(at('snapshot'), 'abcd', { mode: 0o640 });
  const names = ['one', 'two', 'ranged', 'cut'];
  for (const name of names) linkSync(at('snapshot'), at(name));
  const patch = { keep: 3, size: 4, ifMatch: await client.etag('one') };
  const reply = await client.commit([
    { path: 'one', ...patch, ...(await client.stage({ 0: '1' })) },
    { path: 'two', ...patch, ...(await client.stage({ 3: '2' })) },
  ]);
  expect(JSON.parse(reply.text).files[1].etag).toBe(await client.etag('two'));
  expect((await client.put('ranged', 'R', { 'content-range': 'bytes 1-1/*' })).outcome).toBe('204');
  expect(await client.outcome('POST', 'cut?truncate=2')).toBe('204');
  const contents = ['snapshot', ...names].map((name) => readFileSync(at(name), 'utf8'));
  expect(contents).toEqual(['abcd', '1bc\0', 'abc2', 'aRcd', 'ab']);
  expect(statSync(at('one')).mode).toBe(statSync(at('snapshot')).mode);

  await client.put('sparse', 'far', { 'content-range': `bytes ${8 * MiB}-${8 * MiB + 2}/*` });
  linkSync(at('sparse'), at('sparse twin'));
  expect((await client.put('sparse', 'N', { 'content-range': 'bytes 0-0/*' })).outcome).toBe('204');
  expect(readFileSync(at('sparse'), 'latin1').replace(/\0+/, ' ')).toBe('N far');
  expect(statSync(at('sparse')).blocks * 512).toBeLessThan(MiB);
  expect(readdirSync(join(data.staging, 'bob/uploads'))).toEqual([]);
});
