import { once } from 'node:events';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Client, mig, readReply, responseTo, scratchFolder, serve, spawnServer, writeFiles } from './harness.ts';

function failure(cause: string): object {
  return { status: 1, stderr: expect.stringContaining(cause) };
}

test('mig serve prints its URL, logs JSON, keeps its folder to itself, and finishes requests on SIGTERM', async () => {
  const data = join(scratchFolder(), 'data');
  const { client, banner, child, ended, home } = await spawnServer(data);
  expect(banner).toBe(`Serving at ${client.url}`);
  expect(await mig(['serve', '--data', data, '--port', '0'])).toMatchObject(failure('another server is using'));
  expect(await mig(['serve', '--data', `${data}2`, '--port', new URL(client.url).port])).toMatchObject(
    failure('in use'),
  );
  expect(await mig(['serve', '--data', data, '--port', '99999'])).toMatchObject(failure('--port takes'));
  writeFiles(home, { read: 'x' });
  await client.get('read', { range: 'bytes=0-0' });

  const upload = client.open('PUT', '/files/late', { 'content-length': 4, expect: '100-continue' });
  await once(upload, 'continue');
  child.kill('SIGTERM');
  await expect.poll(() => client.get('none').catch(({ code }) => code), { timeout: 30_000 }).toBe('ECONNREFUSED');
  expect((await readReply(await responseTo(upload.end('late')))).status).toBe(201);
  const { status, log } = await ended;
  expect(status).toBe(0);
  const lines = log
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(lines).toContainEqual(
    expect.objectContaining({ method: 'PUT', url: '/files/late', user: 'admin', status: 201 }),
  );
  expect(log).not.toContain('/files/read');
});

test('a user is added, logs in elsewhere, reads a share, and is removed', async () => {
  const { data } = await serve();
  const folder = scratchFolder();
  const env = { MIG_DATA: data.root, MIG_PROFILE: '', XDG_CONFIG_HOME: join(folder, 'config') };
  const run = (...args: string[]) => mig(args, { env });
  const file = join(folder, 'alice.migprofile');
  expect(await run('user', 'add', 'alice', '--quota', '1K', '--out', file)).toMatchObject({ status: 0 });
  expect(statSync(file).mode & 0o777).toBe(0o600);
  writeFileSync(file, `\uFEFF\r\n${readFileSync(file, 'utf8').replaceAll('\n', '\r\n')}\r\n`);
  expect(await run('login', file)).toMatchObject({ status: 0 });
  const alice = Client.fromProfile(join(folder, 'config/mig/profile'));

  expect((await alice.put('f', 'x'.repeat(2000))).outcome).toBe('507 quota-exceeded');
  await run('user', 'quota', 'alice', '2K');
  expect((await alice.put('f', 'x'.repeat(2000))).outcome).toBe('201');
  expect(JSON.parse((await run('user', 'list', '--json')).stdout)[1]).toMatchObject({
    name: 'alice',
    usedBytes: 2000,
    quotaBytes: 2048,
  });

  writeFiles(folder, { 'shared/f': 'shared' });
  await run('share', 'add', 'lab', join(folder, 'shared'), '--user', 'alice');
  expect((await alice.get('@lab/f')).text).toBe('shared');

  const { stdout: input } = await run('user', 'export', 'admin', '-');
  expect(await mig(['login', '-'], { env, input })).toMatchObject(failure('add --force'));
  await run('user', 'remove', 'alice');
  expect(await alice.outcome('GET', 'f')).toBe('401 unauthenticated');
  expect((await run('share', 'list')).stdout).toMatch(/@lab +\S+ +nobody/);
});

test('mistakes are refused with their cause', async () => {
  const { data } = await serve();
  const folder = scratchFolder();
  const profile = JSON.parse(readFileSync(join(data.profile('admin'), 'admin.migprofile'), 'utf8'));
  writeFiles(folder, {
    newer: JSON.stringify({ ...profile, version: 2 }),
    damaged: JSON.stringify({ ...profile, key: 'x' }),
  });
  const env = { MIG_DATA: data.root, MIG_PROFILE: join(folder, 'profile') };
  const mistakes: [string[], string][] = [
    [['user', 'add', '../up'], 'cannot be a name'],
    [['user', 'add', 'admin'], 'already exists'],
    [['user', 'list', '--data', folder], "not a server's data folder"],
    [['share', 'add', 'x', folder], 'say who may read'],
    [['share', 'add', 'x', folder, '--user', 'nobody'], 'there is no user'],
    [['share', 'add', 'x', join(data.root, '..'), '--all'], "the server's keys"],
    [['login', join(folder, 'newer')], 'format version 2'],
    [['login', join(folder, 'damaged')], 'missing or damaged'],
  ];
  await Promise.all(
    mistakes.map(async ([args, cause]) => expect(await mig(args, { env })).toMatchObject(failure(cause))),
  );
});

test('mig login says what it expected of a file that is not a profile', async () => {
  const env = { MIG_PROFILE: join(scratchFolder(), 'profile') };
  for (const input of ['hello', 'null', '{}']) {
    expect(await mig(['login', '-'], { env, input })).toMatchObject(failure('is not a profile; expected'));
  }
});
