import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { parseAddress } from '../../protocol/http/address.ts';
import { RemoteFile } from '../../protocol/remote-file.ts';
import { noise } from '../jobs.ts';
import { type Behaviour, FILE, listen, type Manner, mock, read, reader, sendFile, verify } from './mocks.ts';

const [MONDAY, TUESDAY] = ['Mon, 07 Jun 2004 10:00:00 GMT', 'Tue, 08 Jun 2004 10:00:00 GMT'];
const OTHER = noise(FILE.length, 1);

/** A file whose server answers the first request in one manner, and then in another. */
async function openThen(first: Manner, later: Manner | Behaviour, patienceMs = 60_000) {
  const server = await mock((request, reply, nth) =>
    nth > 1 && typeof later === 'function'
      ? later(request, reply, nth - 1)
      : sendFile(request, reply, nth > 1 ? (later as Manner) : first),
  );
  const client = reader({ patienceMs });
  return { ...server, ...client, file: await client.open(server.url) };
}

describe('ranges', () => {
  test('a 200 is not taken for the range', async () => {
    const { file } = await openThen({}, { ignoreRange: true });
    expect((await read(file, 100, 1000)).equals(FILE.subarray(100, 1100))).toBe(true);
  });

  test('nor is it when a read is resumed', async () => {
    const { file } = await openThen({}, (request, reply, nth) =>
      sendFile(request, reply, nth === 1 ? { upTo: 70_000 } : { ignoreRange: true }),
    );
    await verify(file);
  });

  test('a distant range is not reached by reading past all before it', async () => {
    const { url } = await mock((_, reply) => reply.writeHead(200, { 'content-length': 1e9 }).write('x'));
    const file = new RemoteFile(reader({ patienceMs: 0 }).client, parseAddress(url), { size: 1e9 });
    await expect(read(file, 9e8, 1)).rejects.toThrow('it ignored the Range header');
  });

  test.each([
    [{ 'content-range': 'bytes 101-1100/500000' }, /other bytes than were asked for/],
    [{ 'content-range': undefined }, /no valid Content-Range/],
    [{ 'content-range': 'bytes 100-1100/500000' }, /no valid Content-Range/],
    [{ 'content-range': ['bytes 0-999/500000', 'bytes 100-1099/500000'] }, /no valid Content-Range/],
    [{ 'content-encoding': 'br' }, /Content-Encoding "br"/],
    [{ 'content-encoding': ['gzip', 'identity'] }, /Content-Encoding "gzip, identity"/],
    [{ 'transfer-encoding': ['gzip', 'chunked'], 'content-length': undefined }, /length cannot be told/],
  ])('a reply with %j gives no byte', async (headers, complaint) => {
    const { file } = await openThen({}, { headers } as Manner);
    await expect(file.read(100, 1000, () => expect.unreachable())).rejects.toThrow(complaint);
  });

  test('large replies leave their connection fit for the next request', async () => {
    const { file, seen } = await openThen({}, {});
    for (let i = 0; i < 10; i++) await read(file, 0, 100_000);
    expect(new Set(seen.map(({ socket }) => socket)).size).toBe(1);
  });
});

describe('versions', () => {
  const tagged = (etag?: string, date?: string): Manner => ({ headers: { etag, 'last-modified': date } });

  test.each<[string, Manner, Manner]>([
    ['the strong tag', {}, { content: OTHER }],
    ['the weak tag', tagged('W/"a"'), tagged('W/"b"')],
    ['the unquoted tag', tagged('a'), tagged('b')],
    ['the top bit in a tag', tagged('"\xe1"'), tagged('"a"')],
    ['the date beside a weak tag', tagged('W/"a"', MONDAY), tagged('W/"a"', TUESDAY)],
    ['the date alone', tagged(undefined, MONDAY), tagged(undefined, TUESDAY)],
    ['the size alone', tagged(), { ...tagged(), content: FILE.subarray(1) }],
    ['the size, to before the range', tagged(), { content: FILE.subarray(0, 10) }],
  ])('a change of %s is noticed before any byte is used', async (_, first, later) => {
    const { file, url } = await openThen(first, later);
    await expect(file.read(100, 1000, () => expect.unreachable())).rejects.toMatchObject({
      code: 'changed',
      message: `${url} changed on the server while it was being read`,
    });
  });

  test.each(['W/"a"', 'a', undefined])('"a" coming back as %s is no change', async (etag) => {
    await verify((await openThen(tagged('"a"'), tagged(etag))).file);
  });

  test('after a 412, the tag itself decides', async () => {
    const strict =
      (etag?: string): Behaviour =>
      (request, reply) =>
        request.headers['if-match'] ? reply.writeHead(412).end() : sendFile(request, reply, tagged(etag));
    await verify((await openThen(tagged('"a"'), strict('W/"a"'))).file);
    for (const etag of ['"b"', undefined]) {
      await expect(read((await openThen(tagged('"a"'), strict(etag))).file)).rejects.toMatchObject({ code: 'changed' });
    }
  });

  test('a read is not resumed in another version', async () => {
    const { file } = await openThen({}, (request, reply, nth) =>
      sendFile(request, reply, nth === 1 ? { upTo: 70_000 } : { content: OTHER }),
    );
    await expect(read(file)).rejects.toMatchObject({ code: 'changed' });
  });

  test('a removed file is said to be removed', async () => {
    const { file } = await openThen({}, (_, reply) => reply.writeHead(404).end());
    await expect(read(file)).rejects.toThrow(/was removed \(404\)/);
  });
});

describe('failures that pass', () => {
  test.each([{}, { 'content-length': undefined }])('cut bodies are resumed where they ended (%j)', async (headers) => {
    const { file, seen } = await openThen({}, { upTo: 200_000, headers });
    await verify(file, 0);
    expect(seen.at(-1)?.headers.range).toBe('bytes=400000-499999');
  });

  test.each([408, 429, 500, 502, 503, 504, 522])('status %i is tried again', async (status) => {
    const { file } = await openThen({}, (request, reply, nth) =>
      nth < 3 ? reply.writeHead(status).end('<html>') : sendFile(request, reply),
    );
    await verify(file);
  });

  test('Retry-After is obeyed, and the wait is announced', async () => {
    const { file, notices, origin } = await openThen({}, (request, reply, nth) =>
      nth === 1 ? reply.writeHead(429, { 'retry-after': 1 }).end() : sendFile(request, reply),
    );
    await verify(file);
    expect(notices).toEqual([`waiting up to 1m for ${origin}: it answered 429`, `${origin} is answering again`]);
  });

  test('a server that takes two requests at a time gets through them all', async () => {
    let active = 0;
    const { file } = await openThen({}, async (request, reply) => {
      if (active >= 2) return reply.writeHead(429).end();
      active++;
      await sleep(2);
      active--;
      return sendFile(request, reply);
    });
    await Promise.all(Array.from({ length: 40 }, (_, index) => verify(file, 499_000 + index)));
  });

  test('silence in the middle of a body is not waited out', async () => {
    const stallOnce: Behaviour = (request, reply, nth) =>
      sendFile(request, reply, nth === 1 ? { upTo: 70_000, after: 'stall' } : {});
    await verify((await openThen({}, stallOnce, 4000)).file);
  });

  test('a kept connection that closes as it is reused takes no patience', async () => {
    const closeOnce: Behaviour = (request, reply, nth) =>
      nth === 1 ? request.socket.destroy() : sendFile(request, reply);
    await verify((await openThen({}, closeOnce, 0)).file);
  });

  test('bytes beyond a reply do not pass for the next one', async () => {
    const { file } = await openThen({}, (request, reply, nth) => {
      const reply206 = `HTTP/1.1 206 \r\ncontent-length: 1\r\ncontent-range: bytes 0-0/${FILE.length}\r\n\r\n`;
      return nth === 1 ? request.socket.write(`${reply206}x${reply206}`) : sendFile(request, reply);
    });
    await read(file, 0, 1);
    await verify(file, 0);
  });

  test('a server may go away and come back', async () => {
    const { file, server, port, notices } = await openThen({}, {});
    server.close().closeAllConnections();
    await once(server, 'close');
    const reading = verify(file);
    await expect.poll(() => notices[0], { timeout: 60_000 }).toMatch(/^waiting up to 1m for .*: connection refused/);
    await listen(server, port);
    await reading;
  });
});

describe('patience', () => {
  test.each<[string, Behaviour]>([
    ['it answered 503', (_, reply) => reply.writeHead(503, { 'retry-after': '99999999999' }).end()],
    ['the server went silent', () => {}],
    ['the reply is not valid HTTP', ({ socket }) => socket.end('SSH-2.0\r\n')],
    ['the reply was cut short', (request, reply) => sendFile(request, reply, { upTo: 0 })],
  ])('runs out with the cause: %s', async (cause, behaviour) => {
    const { file, origin } = await openThen({}, behaviour, 100);
    await expect(read(file)).rejects.toThrow(`gave up on ${origin} after 100ms: ${cause}`);
  });

  test('starts afresh for an outage that comes long after another', async () => {
    let failures = Number.POSITIVE_INFINITY;
    const flaky: Behaviour = (request, reply) =>
      failures-- > 0 ? reply.writeHead(503).end() : sendFile(request, reply);
    const { file } = await openThen({}, flaky, 100);
    await expect(read(file)).rejects.toThrow('gave up');
    await sleep(150);
    failures = 1;
    await verify(file);
  });

  test('ends when the client is closed', async () => {
    const { file, client, server } = await openThen({}, () => {});
    const reading = read(file);
    await once(server, 'request');
    client.close();
    await expect(reading).rejects.toMatchObject({ code: 'cancelled' });
  });
});
