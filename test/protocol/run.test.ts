/** Each kind of outcome, as the user and the program see it. */
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { expect, onTestFinished, test } from 'vitest';
import { Desk, md5, noise } from '../jobs.ts';
import { writeFiles } from '../server/harness.ts';
import { type Behaviour, certificateFor, FILE, mock, sendFile, siteProxy } from './mocks.ts';

const SUM = `${md5(FILE)}  file\n`;
const afterFirst =
  (later: Behaviour): Behaviour =>
  (request, reply, nth) =>
    nth === 1 ? sendFile(request, reply) : later(request, reply, nth);

test.each<[string, Behaviour, string, RegExp]>([
  [
    'a change',
    (request, reply) => sendFile(request, reply, { content: noise(FILE.length, 1) }),
    'Stale file handle',
    /mig: .*\/file changed on the server/,
  ],
  ['an outage', (_, reply) => reply.writeHead(503).end(), 'Input/output error', /mig: .*gave up on .* it answered 503/],
  ['an expired link', (_, reply) => reply.writeHead(403).end(), 'Input/output error', /mig: .*\/file answered 403/],
])('%s fails the run, though the program ignores the error', async (_, later, seenByProgram, cause) => {
  const { url } = await mock(afterFirst(later));
  const desk = new Desk();
  const { status, stdout, stderr } = await desk.run(
    ['-i', `${url}?sig=secret`, '--patience', '0.2'],
    'md5sum file 2>&1 || true',
  );
  expect([status, stdout]).toEqual([125, `md5sum: file: ${seenByProgram}\n`]);
  expect(stderr).toMatch(cause);
  expect(stderr).not.toContain('secret');
  expect(desk.leftovers()).toEqual([]);
});

test('an outage within the patience costs only time, and is announced', async () => {
  const { url, origin } = await mock((request, reply, nth) =>
    nth === 2 ? reply.writeHead(503, { 'retry-after': 1 }).end() : sendFile(request, reply),
  );
  const { status, stdout, stderr } = await new Desk().run(['-i', url, '--patience', '90'], 'md5sum file');
  expect([status, stdout]).toEqual([0, SUM]);
  expect(stderr).toBe(`mig: waiting up to 90s for ${origin}: it answered 503\nmig: ${origin} is answering again\n`);
});

test('a server that serves one kept connection at a time is read without giving up on any request', async () => {
  const content = noise(8_000_000);
  const { url } = await mock((request, reply) => sendFile(request, reply, { content }));
  const { hostname, port } = new URL(url);
  let worker = Promise.resolve();
  const front = createServer({ pauseOnConnect: true }, (client) => {
    worker = worker.then(() => pipeline(client, connect(Number(port), hostname), client).catch(() => {}));
  });
  await once(front.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void front.close());
  const input = `http://127.0.0.1:${front.address().port}/file`;
  const ending = await new Desk().run(['-i', input, '--patience', '40'], 'md5sum file');
  expect(ending).toMatchObject({ status: 0, stdout: `${md5(content)}  file\n`, stderr: '' });
});

test('a server without ranges costs a download, which must fit --disk', async () => {
  const { url } = await mock((request, reply) => sendFile(request, reply, { ignoreRange: true }));
  const desk = new Desk();
  expect(await desk.run(['-i', url], 'md5sum file')).toMatchObject({
    status: 0,
    stdout: SUM,
    stderr: `mig: ${url} cannot be read in ranges, so it is downloaded first\n`,
  });
  expect(await desk.run(['-i', url, '--disk', '100K'], 'md5sum file')).toMatchObject({
    status: 125,
    stdout: '',
    stderr: expect.stringContaining('--disk leaves 100 KiB'),
  });
  expect(desk.leftovers()).toEqual([]);
});

test('a file that fits neither the cache nor the disk can be read again and again', async () => {
  const { url } = await mock();
  const { stdout, stats } = await new Desk().run(
    ['-i', url, '--cache', '256K', '--disk', '64K'],
    'md5sum file file file',
  );
  expect(stdout).toBe(SUM.repeat(3));
  expect(stats.diskBytes).toBeLessThanOrEqual(64 * 1024);
});

test('a file without a strong ETag is read, with a warning', async () => {
  const { url } = await mock((request, reply) => sendFile(request, reply, { headers: { etag: undefined } }));
  expect(await new Desk().run(['-i', url], 'md5sum file')).toMatchObject({
    status: 0,
    stdout: SUM,
    stderr: expect.stringContaining('has no strong ETag, so only a change of its size would be noticed'),
  });
});

test.each([false, true])(
  'a private source is read through a proxy (with TLS: %s), and its secrets stay ours',
  async (secure) => {
    const tls = await certificateFor('127.0.0.1');
    const proxy = await siteProxy({ tls: secure ? tls : undefined });
    const { url } = await mock(
      (request, reply) =>
        request.headers.authorization === 'Bearer hush1' && request.headers['x-key'] === 'hush2'
          ? sendFile(request, reply)
          : reply.writeHead(401).end(),
      tls,
    );
    const desk = new Desk({ https_proxy: proxy.origin });
    writeFiles(desk.root, { 'ca.pem': tls.ca, headers: 'Authorization: Bearer hush1\n' });
    desk.env.NODE_EXTRA_CA_CERTS = join(desk.root, 'ca.pem');
    const ending = await desk.run(
      ['-i', `${url}?sig=hush3`, '-H', '@../headers', '-H', 'X-Key: hush2'],
      'md5sum file; env | grep hush || true; grep -rs -D skip hush "$TMPDIR" || true',
    );
    expect(ending).toMatchObject({ status: 0, stdout: SUM });
    expect(JSON.stringify(ending)).not.toMatch(/hush\d/);
    expect(proxy.seen[0]?.method).toBe('CONNECT');
  },
);

test('a server that is not ours is never sent a fragment in place of a file', async () => {
  const { url, origin, seen } = await mock((request, reply) =>
    request.method === 'POST' ? reply.writeHead(405).end() : reply.writeHead(201).end(),
  );
  const desk = new Desk();
  expect((await desk.run(['-o', `out=${url}`], 'echo x >out')).stderr).toContain('outputs go to your home');
  writeFiles(desk.root, { 'profile.json': JSON.stringify({ url: origin, token: 't' }) });
  const { status, stderr } = await desk.run(['-o', 'out'], 'echo kept >out');
  expect([status, stderr]).toEqual([125, expect.stringMatching(/not published: .* answered 405/)]);
  expect(seen.filter(({ method, url }) => method === 'PUT' && !url?.startsWith('/uploads/'))).toEqual([]);
  expect([readdirSync(desk.folder), readFileSync(join(desk.folder, 'out'), 'utf8')]).toEqual([['out'], 'kept\n']);
});

test.each([
  ['PUT', /the outputs were not published: gave up/],
  ['POST', /^mig: gave up .* either all of the files were published or none$/m],
])('when no %s is answered, the run says what is known of its outputs', async (lost, said) => {
  const { origin } = await mock((request, reply) =>
    request.method === lost ? request.socket.destroy() : reply.writeHead(204).end(),
  );
  const desk = new Desk();
  writeFiles(desk.root, { 'profile.json': JSON.stringify({ url: origin, token: 't' }) });
  const { status, stderr } = await desk.run(['-o', 'out', '--patience', '0.1'], 'echo kept >out');
  expect([status, stderr, desk.leftovers()]).toEqual([125, expect.stringMatching(said), ['out']]);
});
