/** The server as curl and OpenSSL see it, and on file systems that only root can make. */
import { execFile, execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { chmodSync, chownSync, mkdirSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import koffi from 'koffi';
import { expect, onTestFinished, test } from 'vitest';
import { MiB, mig, scratchFolder, serve, sha256, writeFiles } from '../server/harness.ts';

async function run(command: string, ...args: string[]): Promise<string> {
  return (await promisify(execFile)(command, args)).stdout;
}

function requireRoot(): void {
  if (process.geteuid?.() !== 0) throw new Error('this test needs root');
}

function mountMemory(folder: string, size: string): void {
  requireRoot();
  mkdirSync(folder, { recursive: true });
  execFileSync('mount', ['-t', 'tmpfs', '-o', `size=${size}`, 'tmpfs', folder]);
  onTestFinished(() => void execFileSync('umount', ['--lazy', folder]));
}

test('curl uploads, patches and reads with a PKCS#12 export', async () => {
  const { client, data } = await serve();
  const folder = scratchFolder();
  const bundle = join(folder, 'admin.p12');
  const password = (await mig(['user', 'export', 'admin', bundle, '--data', data.root])).stdout
    .replace('Password: ', '')
    .trim();
  const ca = join(data.profile('admin'), 'ca.pem');
  const curl = (...args: string[]) =>
    run(
      'curl',
      '-sS',
      '--fail-with-body',
      '--noproxy',
      '*',
      '--cacert',
      ca,
      '--cert-type',
      'P12',
      '--cert',
      `${bundle}:${password}`,
      ...args,
      `${client.url}/files/f`,
    );
  writeFiles(folder, { source: Buffer.alloc(2 * MiB, 'a') });
  await curl('-T', join(folder, 'source'));
  await curl('-X', 'PUT', '-H', 'Content-Range: bytes 1-2/*', '--data-binary', 'XY');
  expect(await curl('-r', '0-3')).toBe('aXYa');
  await expect(run('openssl', 'pkcs12', '-in', bundle, '-passin', 'pass:wrong', '-noout')).rejects.toThrow(
    /invalid password/i,
  );
  const cert = join(data.profile('admin'), 'cert.pem');
  expect(await run('openssl', 'verify', '-x509_strict', '-purpose', 'sslclient', '-CAfile', ca, cert)).toContain('OK');
});

test('a full disk gives 507 before anything changes', async () => {
  const root = join(scratchFolder(), 'small');
  mountMemory(root, '32m');
  const { client, data } = await serve({ data: root });
  const { etag } = await client.put('f', 'old');
  expect((await client.put('f', Buffer.alloc(40 * MiB, 1), { 'transfer-encoding': 'chunked' })).outcome).toBe(
    '507 disk-full',
  );
  expect(readdirSync(join(data.staging, 'admin/uploads'))).toEqual([]);

  const part = Buffer.alloc(6 * MiB, 1);
  const patch = {
    path: 'f',
    keep: 3,
    size: 12 * MiB,
    ifMatch: etag,
    ...(await client.stage({ 0: part, [6 * MiB]: part })),
  };
  expect((await client.commit([patch])).outcome).toBe('507 disk-full');
  expect(await client.get('f')).toMatchObject({ text: 'old', etag });
  execFileSync('mount', ['-o', 'remount,size=64m', root]);
  expect((await client.commit([patch])).outcome).toBe('200');
});

test('a home on a file system of its own takes commits', async () => {
  const { client, home, data } = await serve();
  mountMemory(home, '64m');
  const content = randomBytes(MiB);
  expect((await client.put('d/put', content)).status).toBe(201);
  expect((await client.commit([{ ...(await client.stageFile('d/run', content)), executable: true }])).status).toBe(200);
  expect(readdirSync(join(home, 'd')).map((name) => sha256(readFileSync(join(home, 'd', name))))).toEqual(
    Array(2).fill(sha256(content)),
  );
  expect(statSync(join(home, 'd/run')).mode & 0o100).toBe(0o100);
  expect(readdirSync(join(data.staging, 'admin/uploads'))).toEqual([]);
});

test('what an unprivileged server may not touch is named, and stops a commit beforehand', async () => {
  requireRoot();
  const NOBODY = 65534;
  const folder = scratchFolder();
  chownSync(folder, NOBODY, NOBODY);
  // Node cannot change the real id, which access(2) goes by, and keep a way back.
  const setresuid = koffi.load('libc.so.6').func('int setresuid(uint32_t, uint32_t, uint32_t)');
  expect(setresuid(NOBODY, NOBODY, 0)).toBe(0);
  onTestFinished(() => void setresuid(0, 0, 0));
  const { client, home } = await serve({ data: join(folder, 'data') });
  writeFiles(home, { 'closed/f': '', 'fixed/f': 'old' });
  chmodSync(join(home, 'closed'), 0);
  chmodSync(join(home, 'fixed/f'), 0o444);
  chmodSync(join(home, 'fixed'), 0o555);
  expect((await client.list('', 'tree'))[1]).toEqual({
    path: 'closed',
    type: 'unavailable',
    reason: 'the server has no permission to read it',
  });
  const good = await client.stageFile('good', 'x');
  const patch = { path: 'fixed/f', keep: 1, size: 1, pieces: [], ifMatch: await client.etag('fixed/f') };
  for (const bad of [patch, await client.stageFile('fixed/new', 'x')]) {
    expect((await client.commit([good, bad])).outcome).toBe('403 unavailable');
  }
  expect(await client.outcome('GET', 'good')).toBe('404 not-found');
});
