import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readlinkSync, truncateSync, utimesSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { loadProfile } from '../../protocol/profile.ts';
import { limits } from '../../server/limits.ts';
import { MiB, responseTo, SEED, serve, sha256, writeFiles } from './harness.ts';

function descriptorsOn(path: string): number {
  return readdirSync('/proc/self/fd').filter((fd) => {
    try {
      return readlinkSync(`/proc/self/fd/${fd}`) === path;
    } catch {
      return false;
    }
  }).length;
}

test('a file is served as opaque bytes, never compressed', async () => {
  const { client, home } = await serve();
  writeFiles(home, { 'page.html': '<script>' });
  const { text, headers } = await client.get('page.html', { 'accept-encoding': 'gzip' });
  expect(text).toBe('<script>');
  expect(headers).toMatchObject({ 'content-type': 'application/octet-stream', 'x-content-type-options': 'nosniff' });
  expect(headers['content-encoding']).toBeUndefined();
  const head = await client.send('HEAD', '/files/page.html', { range: 'bytes=0-0' });
  expect(head).toMatchObject({ status: 200, text: '', headers: { 'content-length': '8', etag: headers.etag } });
  expect(await client.outcome('GET', '')).toBe('409 is-folder');
  expect(await client.outcome('GET', 'page.html/below')).toBe('404 not-found');
});

test('a file is served whole when the page cache has only parts of it', async () => {
  const { client, home } = await serve();
  const bytes = randomBytes(8 * MiB);
  writeFiles(home, { f: bytes });
  const dropFrom = 'sync f && dd if=f iflag=nocache,skip_bytes skip=2621440 count=0 status=none';
  execFileSync('sh', ['-c', dropFrom], { cwd: home });
  expect(sha256((await client.get('f', { range: 'bytes=7-' })).body)).toBe(sha256(bytes.subarray(7)));
});

test('ranges follow RFC 9110', async () => {
  const { client, home } = await serve();
  writeFiles(home, { f: '0123456789', empty: '' });
  for (const [path, range, outcome, contentRange, body] of [
    ['f', 'bytes=2-4', '206', 'bytes 2-4/10', '234'],
    ['f', 'bytes=7-', '206', 'bytes 7-9/10', '789'],
    ['f', 'bytes=8-99999999999999999999', '206', 'bytes 8-9/10', '89'],
    ['f', 'bytes=-2', '206', 'bytes 8-9/10', '89'],
    ['f', 'bytes=-99', '206', 'bytes 0-9/10', '0123456789'],
    ['f', 'Bytes=1-2, ,2-3,50-', '206', 'bytes 1-3/10', '123'],
    ['f', 'lines=1-2', '200', undefined, '0123456789'],
    ['f', 'bytes=10-', '416 range-not-satisfiable', 'bytes */10'],
    ['f', 'bytes=-0', '416 range-not-satisfiable', 'bytes */10'],
    ['empty', 'bytes=0-99', '416 range-not-satisfiable', 'bytes */0'],
    ['f', 'bytes=x', '400 bad-range'],
    ['f', `bytes=${'0-0,'.repeat(limits.rangesPerRequest + 1)}`, '400 too-many-ranges'],
  ] as const) {
    const reply = await client.get(path, { range });
    expect([reply.outcome, reply.headers['content-range']], range).toEqual([outcome, contentRange]);
    if (body) expect(reply.text).toBe(body);
  }
});

test('several ranges come as multipart/byteranges', async () => {
  const { client, home } = await serve();
  writeFiles(home, { f: '0123456789' });
  const { text, headers } = await client.get('f', { range: 'bytes=-2,0-1' });
  const boundary = headers['content-type']?.replace('multipart/byteranges; boundary=', '');
  const head = `--${boundary}\r\nContent-Type: application/octet-stream\r\nContent-Range: bytes`;
  expect(text).toBe(`${head} 8-9/10\r\n\r\n89\r\n${head} 0-1/10\r\n\r\n01\r\n--${boundary}--\r\n`);
});

test.each([false, true])('concurrent replies never share a buffer (plain HTTP: %s)', async (plainHttp) => {
  const { client, home } = await serve({ plainHttp });
  const content = randomBytes(8 * MiB);
  writeFiles(home, { f: content });
  const length = fc.oneof(fc.integer({ min: 1, max: 70_000 }), fc.integer({ min: 1, max: 4 * MiB }));
  const ranges = fc.sample(fc.tuple(fc.nat(4 * MiB), length), { seed: SEED, numRuns: 120 });
  await Promise.all(
    ranges.map(async ([offset, count]) => {
      const { body } = await client.get('f', { range: `bytes=${offset}-${offset + count - 1}` });
      expect(sha256(body)).toBe(sha256(content.subarray(offset, offset + count)));
    }),
  );
});

test('conditions follow RFC 9110', async () => {
  const { client, home } = await serve();
  writeFiles(home, { f: 'abc' });
  const { etag, headers } = await client.get('f');
  const date = headers['last-modified'] as string;
  const longAgo = new Date(0).toUTCString();
  const range = 'bytes=0-0';
  for (const [conditions, outcome] of [
    [{ 'if-match': `"x", ${etag}` }, '200'],
    [{ 'if-match': '*' }, '200'],
    [{ 'if-match': '"x"', range: 'bytes=9-' }, '412 changed'],
    [{ 'if-match': `W/${etag}` }, '412 changed'],
    [{ 'if-unmodified-since': longAgo }, '412 changed'],
    [{ 'if-unmodified-since': longAgo, 'if-match': etag }, '200'],
    [{ 'if-unmodified-since': 'not a date' }, '200'],
    [{ 'if-none-match': `W/${etag}` }, '304'],
    [{ 'if-none-match': '"x"', 'if-modified-since': date }, '200'],
    [{ 'if-modified-since': date }, '304'],
    [{ 'if-modified-since': longAgo }, '200'],
    [{ range, 'if-range': etag }, '206'],
    [{ range, 'if-range': '"x"' }, '200'],
    [{ range, 'if-range': date }, '200'],
  ] as const) {
    expect(await client.outcome('GET', 'f', conditions), JSON.stringify(conditions)).toBe(outcome);
  }
});

test('each change outside mig gives a new ETag, though size and mtime stay', async () => {
  const { client, home } = await serve();
  const etags = new Set<string>();
  for (let version = 10; version < 40; version++) {
    writeFiles(home, { f: String(version) });
    utimesSync(join(home, 'f'), 1, 1);
    const { text, etag } = await client.get('f');
    expect(text).toBe(String(version));
    etags.add(etag);
  }
  expect(etags.size).toBe(30);
});

test('a download is cut off, with no byte of the new version, when its file changes', async () => {
  const { client, home } = await serve();
  writeFiles(home, { f: Buffer.alloc(48 * MiB, 'a') });
  const response = await responseTo(client.open('GET', '/files/f').end());
  writeFileSync(join(home, 'f'), Buffer.alloc(48 * MiB, 'b'), { flag: 'r+' });
  const readToEnd = async (): Promise<void> => {
    for await (const chunk of response) expect(chunk.includes('b')).toBe(false);
  };
  await expect(readToEnd()).rejects.toThrow('aborted');
});

test('1,000 aborted downloads leak no descriptor', async () => {
  const { client, home, data } = await serve({ plainHttp: true });
  const path = join(home, 'big');
  writeFiles(home, { big: '' });
  truncateSync(path, 1e10);
  const abort = async (): Promise<void> => {
    for (let count = 0; count < 100; count++) (await responseTo(client.open('GET', '/files/big').end())).destroy();
  };
  await Promise.all(Array.from({ length: 10 }, abort));

  // Replies queued behind another on one connection end differently inside Node.
  const { token } = loadProfile(data.profile('admin'));
  const socket = connect(Number(new URL(client.url).port), '127.0.0.1');
  socket.write(`GET /files/big HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer ${token}\r\n\r\n`.repeat(5));
  await once(socket, 'readable');
  expect(descriptorsOn(path)).toBeGreaterThan(0);
  socket.destroy();
  await expect.poll(() => descriptorsOn(path), { timeout: 30_000 }).toBe(0);
});

test('oversized and malformed requests get a JSON error', async () => {
  const { client } = await serve({ plainHttp: true });
  expect(await client.outcome('GET', 'f', { padding: 'x'.repeat(limits.headerBytes) })).toBe('431 headers-too-large');
  expect((await client.send('PATCH', '/files/f')).outcome).toBe('404 not-found');
  const socket = connect(Number(new URL(client.url).port), '127.0.0.1').end('not http\r\n\r\n');
  expect((await buffer(socket)).toString()).toMatch(/^HTTP\/1.1 400 .*"code":"bad-request"/s);
});
