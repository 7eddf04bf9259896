import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { addUser } from '../../server/auth/users.ts';
import { noise } from '../jobs.ts';
import { expectRepeatToFinish, send, stageCommit, stateSeenBy, WITH_FAULTS } from '../server/crash-harness.ts';
import { Client, pieceOf, scratchFolder, serve, spawnServer, writeFiles } from '../server/harness.ts';
import { twoServers } from './harness.ts';

const UPLOAD = 'the-same-upload-everywhere';

test('the pieces of one upload go to both servers, and either commits it once', async () => {
  const { a, b } = await twoServers();
  const parts = Array.from({ length: 20 }, (_, seed) => noise(50_000, seed));
  await Promise.all(parts.map((part, index) => [a, b][index % 2].client.sendPiece(UPLOAD, index * part.length, part)));
  const pieces = parts.map((part, index) => pieceOf(index * part.length, part));
  expect(JSON.parse((await a.client.send('GET', `/uploads/${UPLOAD}`)).text)).toEqual({ pieces });

  const file = { path: 'whole', upload: UPLOAD, pieces, keep: 0, size: 1_000_000, ifAbsent: true };
  const replies = await Promise.all([a, b].map(({ client }) => client.commit([file], { key: 'once' })));
  expect(replies.map(({ outcome, text }) => [outcome, text])).toEqual(Array(2).fill(['200', replies[0].text]));
  expect((await b.client.get('whole')).body.equals(Buffer.concat(parts))).toBe(true);
  for (const { client } of [a, b]) expect((await client.send('GET', '/uploads')).text).toBe('{"uploads":[]}');
  expect(readdirSync(join(a.data.staging, 'admin/uploads'))).toEqual([]);
});

test('a piece that the other server has replaced or discarded is not published', async () => {
  const { a, b } = await twoServers();
  const file = { path: 'f', upload: UPLOAD, pieces: [pieceOf(0, 'old')], keep: 0, size: 3 };
  await a.client.sendPiece(UPLOAD, 0, 'old');
  await b.client.sendPiece(UPLOAD, 0, 'new');
  expect((await a.client.commit([file])).outcome).toBe('409 bad-digest');
  await b.client.send('DELETE', `/uploads/${UPLOAD}`);
  for (const offset of [10, 20, 30]) await b.client.sendPiece(UPLOAD, offset, 'abc');
  expect(JSON.parse((await a.client.send('GET', `/uploads/${UPLOAD}`)).text).pieces).toEqual(
    [10, 20, 30].map((at) => pieceOf(at, 'abc')),
  );
});

test('of two writers with one version, one wins', async () => {
  const { a, b } = await twoServers();
  writeFiles(a.home, { f: '00' });
  for (let round = 0; round < 30; round++) {
    const headers = { 'if-match': await a.client.etag('f'), 'content-range': 'bytes 0-1/*' };
    const replies = await Promise.all([a.client.put('f', 'aa', headers), b.client.put('f', 'bb', headers)]);
    expect(replies.map(({ status }) => status).sort()).toEqual([204, 412]);
    expect(a.read('f')).toBe(replies[0].status === 204 ? 'aa' : 'bb');
  }
});

test('a quota counts what both servers have written, and no upload that is over', async () => {
  const { a, b } = await twoServers();
  await addUser(a.data, { name: 'ada', quotaBytes: 100_000 });
  const [onA, onB] = [a, b].map(({ client }) => Client.fromProfile(a.data.profile('ada'), client.url));
  expect((await onB.put('small', 'x')).status).toBe(201);
  expect((await onB.commit([await onA.stageFile('big', noise(60_000))])).outcome).toBe('200');
  expect((await onA.commit([await onA.stageFile('big', noise(60_000, 1))])).outcome).toBe('200');
  expect((await onA.put('more', noise(30_000))).status).toBe(201);
  expect((await onB.put('too-much', noise(30_000))).outcome).toBe('507 quota-exceeded');
});

test('when a server is killed at any call of a commit, the other serves all old files or all new ones', async () => {
  const data = join(scratchFolder(), 'data');
  const survivor = await serve({ data });
  const states: string[] = [];
  for (let call = 1; ; call++) {
    const victim = await spawnServer(data, [], WITH_FAULTS);
    const commit = await stageCommit(victim, `kill ${call}`);
    if (await send(victim.client, commit, `kill ${call}`)) break;
    await victim.ended;
    states.push(await stateSeenBy(survivor.client));
    await expectRepeatToFinish(survivor, commit);
  }
  expect(states.join(' ')).toMatch(/^(old )+new( new)+$/);
});
