import { readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { BLOCK_BYTES } from '../../preload/layout.ts';
import type { Probed } from '../../preload/workspace/probe.ts';
import { md5, noise } from '../jobs.ts';
import { type Behaviour, FILE, type Manner, mock, rawMock, read, reader, sendFile, verify } from './mocks.ts';

const serving =
  (manner: Manner): Behaviour =>
  (request, reply) =>
    sendFile(request, reply, manner);

async function contentOf({ download, firstBlock, remote }: Probed): Promise<Buffer> {
  if (download) return readFileSync(download);
  const first = firstBlock ?? Buffer.alloc(0);
  return Buffer.concat([first, await read(remote, first.length)]);
}

const CHUNKED = { 'content-length': undefined };
const SERVERS: Record<string, (content: Buffer) => Behaviour> = {
  'serves ranges': (content) => serving({ content }),
  'serves ranges in chunks': (content) => serving({ content, headers: CHUNKED }),
  'ignores Range': (content) => serving({ content, ignoreRange: true }),
  'ignores Range and sends chunks': (content) => serving({ content, ignoreRange: true, headers: CHUNKED }),
  'refuses Range with a bare 416': (content) => (request, reply) =>
    request.headers.range ? reply.writeHead(416).end() : reply.end(content),
  'refuses Range with 501': (content) => (request, reply) =>
    request.headers.range ? reply.writeHead(501).end() : reply.end(content),
  'honours Range without saying so': (content) => (request, reply) =>
    reply.end(request.headers.range ? content.subarray(0, BLOCK_BYTES) : content),
  'does not tell the size': (content) => (request, reply) =>
    request.headers.range ? reply.writeHead(206, { 'content-range': 'bytes 0-0/*' }).end('x') : reply.end(content),
  'caps ranges': (content) => (request, reply) => {
    const start = Number(/\d+/.exec(request.headers.range ?? '0'));
    if (request.headers.range) request.headers.range = `bytes=${start}-${start + 9999}`;
    sendFile(request, reply, { content });
  },
  'widens ranges': (content) => (request, reply) => {
    const end = Number(/\d+$/.exec(request.headers.range ?? '0'));
    if (request.headers.range) request.headers.range = `bytes=0-${end + 50_000}`;
    sendFile(request, reply, { content });
  },
};

test.each(Object.entries(SERVERS))('a file of any size arrives whole from a server that %s', async (_, behaviour) => {
  for (const size of [0, 1, BLOCK_BYTES - 1, BLOCK_BYTES, BLOCK_BYTES + 1, 200_000]) {
    const content = noise(size);
    const probed = await reader().look((await mock(behaviour(content))).url);
    expect(probed.remote.version.size).toBe(size);
    expect(md5(await contentOf(probed))).toBe(md5(content));
  }
});

test('one GET gives the size and the first block, so HEAD is never needed', async () => {
  const { url, seen } = await mock();
  const { firstBlock, download } = await reader().look(url);
  expect([md5(firstBlock ?? ''), download]).toEqual([md5(FILE.subarray(0, BLOCK_BYTES)), undefined]);
  expect(seen.map(({ method, headers }) => [method, headers['accept-encoding']])).toEqual([['GET', 'identity']]);
});

test('a compressed reply is refused', async () => {
  const { url } = await mock(serving({ content: gzipSync(FILE), headers: { 'content-encoding': 'gzip' } }));
  await expect(reader().look(url)).rejects.toThrow(`${url} came with Content-Encoding "gzip"`);
});

test.each([{}, CHUNKED])('a download that is cut short starts again (%j)', async (headers) => {
  const { url } = await mock((request, reply, nth) =>
    sendFile(request, reply, { ignoreRange: true, headers, upTo: nth < 3 ? 300_000 : undefined }),
  );
  const { look, notices, disk } = reader();
  expect(md5(await contentOf(await look(url)))).toBe(md5(FILE));
  expect(notices.filter((line) => line.includes('downloaded first'))).toHaveLength(1);
  expect(disk.used).toBe(FILE.length);
});

test('a download that was begun is dropped when ranges work after all', async () => {
  const { url } = await mock((request, reply, nth) =>
    sendFile(request, reply, nth === 1 ? { ignoreRange: true, upTo: 300_000 } : {}),
  );
  const { open, disk, folder } = reader();
  await verify(await open(url));
  expect([disk.used, readdirSync(folder)]).toEqual([0, []]);
});

test('a body that only a closed connection ends is believed when two downloads agree', async () => {
  const url = await rawMock((nth) => `HTTP/1.0 200 OK\r\n\r\n${nth <= 2 ? 'cut' : 'cut no longer'}`);
  expect(String(await contentOf(await reader().look(url)))).toBe('cut no longer');
  const erratic = await rawMock((nth) => `HTTP/1.0 200 OK\r\n\r\n${'x'.repeat(nth)}`);
  await expect(reader().look(erratic)).rejects.toThrow(
    /does not state its length, and downloads of it gave 2, 3, 4, 5/,
  );
});

test('a damaged chunk size is not the end of the file', async () => {
  const url = await rawMock(
    (nth) =>
      `HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nab\r\n${nth === 1 ? 'zz' : '2\r\ncd\r\n0'}\r\n\r\n`,
  );
  expect(String(await contentOf(await reader().look(url)))).toBe('abcd');
});

test.each([{}, CHUNKED])('downloads share the disk limit (%j)', async (headers) => {
  const { url } = await mock(serving({ ignoreRange: true, headers }));
  const { look, disk } = reader({ diskBytes: FILE.length * 1.5 });
  await expect(Promise.all([look(url), look(url)])).rejects.toThrow(/Downloading it needs .* but --disk leaves/);
  expect(disk.used).toBeLessThanOrEqual(FILE.length * 1.5);
});

test('a full disk fails a download by name', async () => {
  const { url } = await mock(serving({ ignoreRange: true }));
  const { look, folder } = reader();
  symlinkSync('/dev/full', join(folder, '0'));
  await expect(look(url)).rejects.toThrow(`the download of ${url} cannot be stored: ENOSPC`);
});

test.each([undefined, `"3e8-${FILE.length.toString(16)}"`])(
  'a file that was changed this very second is looked at again, if its tag (%s) cannot tell',
  async (etag) => {
    const date = new Date(1_000_000).toUTCString();
    const { url } = await mock((request, reply, nth) =>
      sendFile(request, reply, {
        content: nth === 1 ? noise(FILE.length, 1) : FILE,
        headers: { etag, date, 'last-modified': date },
      }),
    );
    expect(md5(await contentOf(await reader().look(url)))).toBe(md5(FILE));
  },
);

test.each([401, 403, 404, 410, 451])('status %i is reported as it is, and not remembered', async (status) => {
  const { url } = await mock((request, reply, nth) =>
    nth === 1 ? reply.writeHead(status).end() : sendFile(request, reply),
  );
  const { open } = reader();
  await expect(open(`${url}?key=secret`)).rejects.toThrow(`${url} answered ${status}`);
  await verify(await open(url));
});

test("another server's explanation is not repeated", async () => {
  const { url } = await mock((request, reply) =>
    reply.writeHead(403).end(JSON.stringify({ error: { code: 'changed', message: `no access to ${request.url}` } })),
  );
  await expect(reader().open(`${url}?key=secret`)).rejects.toMatchObject({
    code: 'http-403',
    message: expect.not.stringContaining('secret'),
  });
});
