import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync, renameSync, utimesSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { Desk, md5, noise } from '../jobs.ts';
import { certificateFor, listen, siteProxy } from '../protocol/mocks.ts';
import { MiB, scratchFolder, writeFiles } from '../server/harness.ts';

const BIG = noise(8 * MiB);
const SUM = `${md5(BIG)}  big\n`;

const configuration = (folder: string, port: number, tlsPort: number): string => `
daemon off;
master_process off;
pid ${folder}/pid;
events {}
http {
  access_log ${folder}/access.log;
  ${['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${folder}/${kind};`).join(' ')}
  limit_req_zone $server_port zone=polite:1m rate=20r/s;
  server {
    listen 127.0.0.1:${port};
    listen 127.0.0.1:${tlsPort} ssl;
    ssl_certificate ${folder}/cert.pem;
    ssl_certificate_key ${folder}/key.pem;
    root ${folder}/www;
    location /no-ranges/ { alias ${folder}/www/; max_ranges 0; }
    location /no-etag/ { alias ${folder}/www/; etag off; }
    location /gzip/ { alias ${folder}/www/; gzip on; gzip_types *; }
    location /gzip-always/ { alias ${folder}/www/; gzip_static always; }
    location /chunked/ { alias ${folder}/www/; ssi on; ssi_types *; }
    location /unframed/ { alias ${folder}/www/; ssi on; ssi_types *; chunked_transfer_encoding off; }
    location /short-lived/ { alias ${folder}/www/; keepalive_requests 2; keepalive_timeout 1ms; }
    location /throttled/ { alias ${folder}/www/; limit_req zone=polite; limit_req_status 429; }
    location /private/ { alias ${folder}/www/; auth_basic private; auth_basic_user_file ${folder}/users; }
    location /moved/ { rewrite ^/moved(.*) $1 redirect; }
    location /signed/ {
      alias ${folder}/www/;
      secure_link $arg_sig;
      secure_link_md5 "$uri secret";
      if ($secure_link = "") { return 403; }
    }
  }
}`;

async function freePorts(): Promise<[number, number]> {
  const [first, second] = [createServer(), createServer()];
  const ports: [number, number] = [await listen(first), await listen(second)];
  await Promise.all([first, second].map((server) => once(server.close(), 'close')));
  return ports;
}

async function nginx() {
  const folders = [...(process.env.PATH ?? '').split(':'), '/usr/sbin'];
  const program = folders.map((folder) => join(folder, 'nginx')).find((path) => existsSync(path));
  if (!program) throw new Error('these tests need nginx: install the package "nginx"');
  const folder = scratchFolder();
  const [port, tlsPort] = await freePorts();
  const { cert, key, ca } = await certificateFor('127.0.0.1');
  writeFiles(folder, {
    'nginx.conf': configuration(folder, port, tlsPort),
    'cert.pem': cert,
    'key.pem': key,
    'ca.pem': ca,
    users: 'me:{PLAIN}p@ss\n',
    'www/big': BIG,
    'www/empty': '',
    'www/packed.gz': gzipSync(BIG.subarray(0, MiB)),
  });
  utimesSync(join(folder, 'www/big'), 1e9, 1e9);

  const start = async (): Promise<() => Promise<unknown>> => {
    const child = spawn(program, ['-c', join(folder, 'nginx.conf'), '-e', join(folder, 'error.log')], {
      stdio: ['ignore', 'ignore', 'inherit'],
    });
    const ended = once(child, 'exit');
    const kill = (): Promise<unknown> => {
      child.kill('SIGKILL');
      return ended;
    };
    onTestFinished(async () => void (await kill()));
    await expect.poll(() => once(connect(port, '127.0.0.1').end(), 'connect'), { timeout: 30_000 }).toBeDefined();
    return kill;
  };
  const desk = new Desk({ NODE_EXTRA_CA_CERTS: join(folder, 'ca.pem') });
  return {
    folder,
    desk,
    start,
    kill: await start(),
    url: `http://127.0.0.1:${port}`,
    tlsUrl: `https://127.0.0.1:${tlsPort}`,
  };
}

test('a small read fetches little, and an empty file is empty', async () => {
  const { desk, url } = await nginx();
  const { stdout, stats } = await desk.run(
    ['-i', `${url}/big`, '-i', `${url}/empty`],
    'tail -c 100 big | md5sum; wc -c empty',
  );
  expect(stdout).toBe(`${md5(BIG.subarray(-100))}  -\n0 empty\n`);
  expect(stats.bytesFetched).toBeLessThan(MiB);
});

test.each([
  ['gzip/big', /^$/],
  ['moved/big', /^$/],
  ['short-lived/big', /^$/],
  [`signed/big?sig=${createHash('md5').update('/signed/big secret').digest('base64url')}`, /^$/],
  ['no-etag/big', /only a change of its size or date/],
  ['no-ranges/big', /downloaded first/],
  ['chunked/big', /downloaded first/],
  ['unframed/big', /downloaded first/],
])('/%s is read right, with and without TLS', async (path, notice) => {
  const { desk, url, tlsUrl } = await nginx();
  for (const origin of [url, tlsUrl]) {
    const { status, stdout, stderr } = await desk.run(['-i', `${origin}/${path}`], 'md5sum big');
    expect([status, stdout, stderr]).toEqual([0, SUM, expect.stringMatching(notice)]);
  }
});

test('throttling costs only time', async () => {
  const { desk, url, folder } = await nginx();
  expect(await desk.run(['-i', `${url}/throttled/big`], 'md5sum big')).toMatchObject({ status: 0, stdout: SUM });
  expect(readFileSync(join(folder, 'access.log'), 'utf8')).toContain('" 429 ');
});

test('a password opens a private file, through a tunnel', async () => {
  const { desk, tlsUrl } = await nginx();
  desk.env.https_proxy = (await siteProxy()).origin;
  const as = (login: string) => desk.run(['-i', `${tlsUrl.replace('//', `//${login}@`)}/private/big`], 'md5sum big');
  expect(await as('me:p%40ss')).toMatchObject({ status: 0, stdout: SUM });
  expect(await as('me:wrong')).toMatchObject({
    status: 125,
    stderr: expect.stringContaining(`${tlsUrl}/private/big answered 401`),
  });
});

test('compression that cannot be declined is refused', async () => {
  const { desk, url } = await nginx();
  const { status, stderr } = await desk.run(['-i', `${url}/gzip-always/packed`], 'cat packed');
  expect([status, stderr]).toEqual([125, expect.stringContaining('Content-Encoding "gzip"')]);
});

test('a new file that is replaced at once by one of the same size is stale', async () => {
  const { desk, url, folder } = await nginx();
  writeFiles(folder, { 'www/big': BIG });
  const { child, printed, ended } = desk.start(['-i', `${url}/big`], 'echo ready; read go; md5sum big 2>&1 || true');
  await printed('ready');
  writeFiles(folder, { next: noise(BIG.length, 1) });
  renameSync(join(folder, 'next'), join(folder, 'www/big'));
  child.stdin.end('\n');
  expect(await ended).toMatchObject({ status: 125, stdout: 'ready\nmd5sum: big: Stale file handle\n' });
});

test('a job outlives a restart of the server', async () => {
  const { desk, tlsUrl, kill, start } = await nginx();
  const { child, printed, ended } = desk.start(['-i', `${tlsUrl}/big`], 'echo ready; read go; md5sum big');
  await printed('ready');
  await kill();
  child.stdin.end('\n');
  await once(child.stderr, 'readable');
  await start();
  expect(await ended).toMatchObject({
    status: 0,
    stdout: `ready\n${SUM}`,
    stderr: expect.stringContaining(`waiting up to 5m for ${tlsUrl}: connection refused`),
  });
});
