import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, existsSync, linkSync, readdirSync, readFileSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { setQuota } from '../../server/auth/users.ts';
import { addClient, MiB, readReply, responseTo, serve, sha256, writeFiles } from './harness.ts';

describe('PUT', () => {
  test('makes parents, and answers with the ETag that GET then gives', async () => {
    const { client, home } = await serve();
    const content = randomBytes(3 * MiB + 17);
    const created = await client.put('a/b/c', content, { 'content-digest': `sha-256=:${sha256(content)}:` });
    expect(created.status).toBe(201);
    expect(sha256(readFileSync(join(home, 'a/b/c')))).toBe(sha256(content));
    expect(await client.etag('a/b/c')).toBe(created.etag);

    chmodSync(join(home, 'a/b/c'), 0o750);
    expect((await client.put('a/b/c', '')).status).toBe(204);
    expect(statSync(join(home, 'a/b/c'))).toMatchObject({ size: 0, mode: 0o100750 });
  });

  test.each(['application/json', 'application/x-www-form-urlencoded', 'text/plain; charset=utf-8', 'nonsense', ''])(
    'stores a body of type "%s" untouched',
    async (type) => {
      const { client } = await serve();
      expect((await client.put('f', '{ not json', { 'content-type': type })).outcome).toBe('201');
      expect((await client.get('f')).text).toBe('{ not json');
    },
  );

  test('of racing writers with one If-Match, exactly one wins', async () => {
    const { client } = await serve();
    const { etag } = await client.put('f', 'start');
    const replies = await Promise.all([...'01234567'].map((body) => client.put('f', body, { 'if-match': etag })));
    expect(replies.map(({ outcome }) => outcome).sort()).toEqual(['204', ...Array(7).fill('412 changed')]);
    expect((await client.get('f')).text).toBe(String(replies.findIndex(({ status }) => status === 204)));
  });

  test('a refused write changes nothing and leaves nothing', async () => {
    const { client, home, data } = await serve();
    const { etag } = await client.put('f', 'abcdef');
    const chunked = { 'transfer-encoding': 'chunked' };
    for (const [path, headers, outcome] of [
      ['f', { 'if-none-match': '*' }, '412 precondition-failed'],
      ['f', { 'if-match': `W/${etag}` }, '412 changed'],
      ['new', { 'if-match': '*' }, '412 changed'],
      ['f', { 'content-digest': `sha-256=:${sha256('other')}:` }, '409 bad-digest'],
      ['f', { 'content-digest': 'md5=:AAAA:' }, '400 bad-request'],
      ['f', { 'content-encoding': 'gzip' }, '400 bad-request'],
      ['f', { range: 'bytes=0-2' }, '400 bad-range'],
      ['f', { 'content-range': 'bytes 2-0/*' }, '400 bad-range'],
      ['f', { 'content-range': 'bytes 0-3/*' }, '400 bad-length'],
      ['f', { 'content-range': 'bytes 0-3/*', ...chunked }, '400 bad-length'],
      ['f', { 'content-range': 'bytes 0-1/*', ...chunked }, '400 bad-length'],
      ['f', { 'content-range': 'bytes 0-2/3' }, '409 size-mismatch'],
      ['f?offset=3', {}, '400 bad-request'],
      ['f/below', {}, '409 not-folder'],
      ['', {}, '409 is-folder'],
    ] as const) {
      expect((await client.put(path, 'XYZ', headers)).outcome, JSON.stringify(headers)).toBe(outcome);
    }
    expect(await client.get('f')).toMatchObject({ text: 'abcdef', etag });
    expect(readdirSync(home)).toEqual(['f']);
    expect(readdirSync(join(data.staging, 'admin/uploads'))).toEqual([]);
  });

  test.each([{}, { 'content-range': `bytes 0-${4 * MiB - 1}/*` }])(
    'a body cut off changes nothing: %j',
    async (headers) => {
      const { client, data } = await serve();
      const { etag } = await client.put('f', 'old');
      const staged = () => readdirSync(join(data.staging, 'admin/uploads'));
      const request = client.open('PUT', '/files/f', { ...headers, 'content-length': 4 * MiB });
      request.write(randomBytes(2 * MiB));
      await expect.poll(staged, { timeout: 30_000 }).toHaveLength(1);
      request.destroy();
      await expect.poll(staged, { timeout: 30_000 }).toHaveLength(0);
      expect(await client.get('f')).toMatchObject({ text: 'old', etag });
    },
  );

  test('asks for an announced body only if it will be taken', async () => {
    const { client } = await serve();
    const headers = { expect: '100-continue', 'content-length': 3, 'if-none-match': '*' };
    const accepted = client.open('PUT', '/files/f', headers);
    await once(accepted, 'continue');
    expect((await readReply(await responseTo(accepted.end('abc')))).outcome).toBe('201');
    const refused = client.open('PUT', '/files/f', headers);
    expect((await readReply(await responseTo(refused))).outcome).toBe('412 precondition-failed');
  });

  test('with Content-Range patches, extends and creates; truncating is apart', async () => {
    const { client } = await serve();
    expect((await client.send('OPTIONS', '/files/f')).headers['accept-put-ranges']).toBe('bytes');
    await client.put('f', 'abcdef');
    expect((await client.put('f', 'XY', { 'content-range': 'bytes 1-2/6' })).status).toBe(204);
    const { etag } = await client.put('f', 'Z', { 'content-range': 'bytes 8-8/100' });
    expect(await client.get('f')).toMatchObject({ text: 'aXYdef\0\0Z', etag });
    expect(await client.outcome('POST', 'f?truncate=2', { 'if-match': etag })).toBe('204');
    expect(await client.outcome('POST', 'f?truncate=0', { 'if-match': etag })).toBe('412 changed');
    expect(await client.outcome('POST', 'f?truncate=4')).toBe('204');
    expect((await client.get('f')).text).toBe('aX\0\0');
    expect((await client.put('new', 'Q', { 'content-range': 'bytes 2-2/*' })).status).toBe(201);
    expect((await client.get('new')).text).toBe('\0\0Q');
    expect(await client.outcome('POST', 'missing?truncate=1')).toBe('404 not-found');
    expect(await client.outcome('POST', 'f?truncate=-1')).toBe('400 bad-request');
  });

  test('patches that arrive together each get an ETag of their own', async () => {
    const { client } = await serve();
    await client.put('f', '.'.repeat(10));
    const replies = await Promise.all(
      [...'0123456789'].map((at) => client.put('f', at, { 'content-range': `bytes ${at}-${at}/*` })),
    );
    expect(new Set(replies.map(({ etag }) => etag)).size).toBe(10);
    expect((await client.get('f')).text).toBe('0123456789');
  });
});

test('mkdir makes parents and can be repeated', async () => {
  const { client, home } = await serve();
  writeFiles(home, { f: '' });
  for (const path of ['a/b/c', 'a/b/c', '']) expect(await client.outcome('POST', `${path}?mkdir`)).toBe('204');
  expect(statSync(join(home, 'a/b/c')).isDirectory()).toBe(true);
  expect(await client.outcome('POST', 'f?mkdir')).toBe('409 not-folder');
  expect(await client.outcome('POST', 'a')).toBe('400 bad-request');
});

test('move replaces only a file, and only when told to', async () => {
  const { client, home } = await serve();
  writeFiles(home, { one: '1', two: '2', 'd/inner': '3' });
  linkSync(join(home, 'd/inner'), join(home, 'twin'));
  for (const [path, outcome] of [
    ['one?move=two', '409 exists'],
    ['one?move=two&overwrite=false', '409 exists'],
    ['one?move=d&overwrite', '409 exists'],
    ['d?move=two&overwrite', '409 exists'],
    ['d?move=d/sub', '400 bad-path'],
    ['one?move=one&overwrite', '400 bad-path'],
    ['none?move=x', '404 not-found'],
    ['?move=x', '400 bad-path'],
    ['one?move=two&overwrite', '204'],
    ['twin?move=d/inner&overwrite', '204'],
    [`d?move=${encodeURIComponent('x/a+b &é=')}`, '204'],
  ] as const) {
    expect(await client.outcome('POST', path), path).toBe(outcome);
  }
  expect(readdirSync(home, { recursive: true }).sort()).toEqual(['two', 'x', 'x/a+b &é=', 'x/a+b &é=/inner']);
  expect((await client.get('two')).text).toBe('1');
});

test('delete takes a full folder only recursively, and a link but not its target', async () => {
  const { client, home } = await serve();
  writeFiles(home, { 'd/e/f': '1', 'kept/file': '2' });
  symlinkSync('kept', join(home, 'link'));
  symlinkSync('../kept', join(home, 'd/link'));
  for (const [path, outcome] of [
    ['d', '409 not-empty'],
    ['d?recursve', '400 bad-request'],
    ['?recursive', '400 bad-path'],
    ['kept/file/below', '404 not-found'],
    ['link?recursive', '204'],
    ['d?recursive', '204'],
    ['d', '404 not-found'],
  ] as const) {
    expect(await client.outcome('DELETE', path), path).toBe(outcome);
  }
  expect(await client.outcome('DELETE', 'kept/file', { 'if-match': '"other"' })).toBe('412 changed');
  expect(readdirSync(home, { recursive: true })).toEqual(['kept', 'kept/file']);
});

test('a quota bounds the home and the staging, and follows deletes and the operator', async () => {
  const { data } = await serve();
  const alice = await addClient(data, { name: 'alice', quotaBytes: MiB });
  const part = Buffer.alloc(0.75 * MiB, 1);
  expect((await alice.put('a', part)).outcome).toBe('201');
  expect((await alice.put('a', part)).outcome).toBe('204');
  expect((await alice.put('a', 'x', { 'content-range': 'bytes 0-0/*' })).outcome).toBe('204');
  expect((await alice.put('b', part)).outcome).toBe('507 quota-exceeded');
  expect((await alice.put('b', part, { 'transfer-encoding': 'chunked' })).outcome).toBe('507 quota-exceeded');
  const tail = { 'content-range': `bytes ${part.length}-${2 * part.length - 1}/*` };
  expect((await alice.put('a', part, tail)).outcome).toBe('507 quota-exceeded');

  const staged = await alice.stageFile('b', part);
  await expect(alice.stageFile('c', part)).rejects.toThrow('quota-exceeded');
  expect((await alice.commit([staged])).outcome).toBe('507 quota-exceeded');
  expect(existsSync(join(data.home('alice'), 'b'))).toBe(false);
  await alice.outcome('DELETE', 'a');
  expect((await alice.commit([staged])).outcome).toBe('200');

  await setQuota(data, 'alice', undefined);
  expect((await alice.put('c', part)).outcome).toBe('201');
});

test('a body larger than the disk is refused before it is sent', async () => {
  const { client } = await serve();
  const request = client.open('PUT', '/files/f', { expect: '100-continue', 'content-length': 2 ** 52 });
  expect((await readReply(await responseTo(request))).outcome).toBe('507 disk-full');
});
