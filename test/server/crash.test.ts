import { linkSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { expectRepeatToFinish, send, stageCommit, stateSeenBy, WITH_FAULTS } from './crash-harness.ts';
import { scratchFolder, serve, spawnServer, writeFiles } from './harness.ts';

test('after kill -9 at any call of a commit, a restart serves all old files or all new ones', async () => {
  const data = join(scratchFolder(), 'data');
  const states: string[] = [];
  const onDisk = new Set<string>();
  let server = await spawnServer(data, [], WITH_FAULTS);
  for (let call = 1; ; call++) {
    const commit = await stageCommit(server, `kill ${call}`);
    if (await send(server.client, commit, `kill ${call}`)) break;
    expect((await server.ended).status).toBe('SIGKILL');
    onDisk.add(readFileSync(join(server.home, 'patched'), 'utf8'));
    server = await spawnServer(data, [], WITH_FAULTS);
    states.push(await stateSeenBy(server.client));
    await expectRepeatToFinish(server, commit);
  }
  expect(states.join(' ')).toMatch(/^(old )+new( new)+$/);
  expect(onDisk, 'some kills must have torn the file').toContain('0A2345\0\0\0\0\0\0');
});

test('when any call of a commit fails, no mixture is served and a repeat finishes it', async () => {
  const server = await spawnServer(join(scratchFolder(), 'data'), [], WITH_FAULTS);
  const results = new Set<string>();
  for (let call = 1; ; call++) {
    const commit = await stageCommit(server, `fail ${call}`);
    const reply = await send(server.client, commit, `fail ${call}`);
    if (reply?.status === 200) break;
    results.add(`${reply?.outcome}: ${await stateSeenBy(server.client)}`);
    await expectRepeatToFinish(server, commit);
  }
  expect([...results]).toEqual(['500 internal: old', '503 publish-pending: withheld', '503 publish-pending: new']);
});

test('a commit that cannot be rolled forward holds back its home until it can', async () => {
  const first = await serve();
  await first.client.put('other', 'x');
  await first.close();
  const staging = join(first.data.staging, 'admin');
  const step = {
    type: 'patch',
    path: 'f',
    file: 'f',
    upload: 'u',
    keep: 3,
    size: 3,
    extents: [{ offset: 0, length: 1 }],
  };
  writeFiles(staging, { 'uploads/u': 'N' });
  writeFileSync(join(staging, 'journal.json'), JSON.stringify({ version: 1, folders: [], steps: [step] }));

  const { client, home } = await serve({ data: first.data.root });
  expect((await client.put('other', 'y')).outcome).toBe('503 publish-pending');
  writeFiles(home, { restored: 'old' });
  renameSync(join(home, 'restored'), join(home, 'f'));
  expect((await client.put('other', 'y')).outcome).toBe('204');
  expect((await client.get('f')).text).toBe('Nld');
});

test('after kill -9 at any call of a commit to a file with hard links, its other name is untouched', async () => {
  const data = join(scratchFolder(), 'data');
  const states: string[] = [];
  let server = await spawnServer(data, [], WITH_FAULTS);
  for (let call = 1; ; call++) {
    const [path, twin] = [`file${call}`, `twin${call}`];
    writeFiles(server.home, { [path]: 'old' });
    linkSync(join(server.home, path), join(server.home, twin));
    const patch = { path, keep: 3, size: 3, ifMatch: await server.client.etag(path) };
    const commit = { key: path, folders: [], files: [{ ...patch, ...(await server.client.stage({ 0: 'N' })) }] };
    if (await send(server.client, commit, `kill ${call}`)) break;
    await server.ended;
    server = await spawnServer(data, [], WITH_FAULTS);
    states.push((await server.client.get(path)).text);
    expect((await send(server.client, commit))?.outcome).toBe('200');
    expect([path, twin].map((name) => readFileSync(join(server.home, name), 'utf8'))).toEqual(['Nld', 'old']);
    expect(readdirSync(join(server.data.staging, 'admin/uploads'))).toEqual([]);
  }
  expect(states.join(' ')).toMatch(/^(old )+Nld( Nld)*$/);
});
