/** Requests that are pipelined in one write reach the server in one turn of its event loop, and so share a group. */
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs, { rmSync, writeFileSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { connect } from 'node:net';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { connect as connectTls } from 'node:tls';
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { loadProfile } from '../../protocol/profile.ts';
import { addUser } from '../../server/auth/users.ts';
import { MiB, SEED, serve, sha256, writeFiles } from './harness.ts';

async function siteWith(files) {
  const { client, home, data } = await serve({ plainHttp: true });
  writeFiles(home, files);
  for (const name in files) await client.get(name, { range: 'bytes=0-0' }); // so that it is open already
  const tokenOf = (user) => loadProfile(data.profile(user)).token;
  const admin = tokenOf('admin');
  const get = (name, offset, length, { token = admin, more = '' } = {}) =>
    `GET /files/${name} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer ${token}\r\n` +
    `Range: bytes=${offset}-${offset + length - 1}\r\n${more}\r\n`;
  const dial = () => connect(Number(new URL(client.url).port), '127.0.0.1');
  const together = async (requests) => {
    const socket = dial();
    socket.write(`${requests.join('').slice(0, -2)}Connection: close\r\n\r\n`);
    return repliesIn(await buffer(socket));
  };
  return { client, home, data, tokenOf, get, dial, together };
}

function repliesIn(bytes) {
  const replies = [];
  for (let at = 0; at < bytes.length; ) {
    const start = bytes.indexOf('\r\n\r\n', at) + 4;
    const head = bytes.toString('latin1', at, start);
    at = start + Number(/content-length: (\d+)/i.exec(head)?.[1] ?? 0);
    replies.push({ status: Number(head.slice(9, 12)), body: bytes.subarray(start, at) });
  }
  return replies;
}

test('small ranges that arrive together each get their own bytes', async () => {
  const files = { a: randomBytes(MiB), b: randomBytes(MiB), c: randomBytes(MiB) };
  const { get, together } = await siteWith(files);
  const range = fc.tuple(fc.constantFrom('a', 'b', 'c'), fc.nat(MiB - 1), fc.integer({ min: 1, max: 70_000 }));
  await fc.assert(
    fc.asyncProperty(fc.array(range, { minLength: 1, maxLength: 100, size: 'max' }), async (ranges) => {
      const replies = await together(ranges.map((asked) => get(...asked)));
      expect(replies.map(({ body }) => sha256(body))).toEqual(
        ranges.map(([name, offset, length]) => sha256(files[name].subarray(offset, offset + length))),
      );
    }),
    { seed: SEED, numRuns: 10 },
  );
});

test('each request of a group is judged by itself', async () => {
  const { home, data, tokenOf, get, together } = await siteWith({ same: 'same', changed: 'old', gone: 'gone' });
  await addUser(data, { name: 'other' });
  writeFiles(home, { changed: 'new' });
  rmSync(join(home, 'gone'));
  const replies = await together([
    get('same', 0, 4),
    get('same', 1, 2),
    get('same', 0, 4, { token: 'wrong' }),
    get('same', 0, 4, { token: tokenOf('other') }),
    get('same', 0, 4, { more: 'If-Match: "x"\r\n' }),
    get('same', 0, 4, { more: 'Mig-User: other\r\n' }),
    get('same', 9, 4),
    get('changed', 0, 3),
    get('gone', 0, 4),
    get('same', 2, 9),
  ]);
  const outcomes = replies.map(({ status, body }) => (status === 206 ? body.toString() : status));
  expect(outcomes).toEqual(['same', 'am', 401, 404, 412, 401, 416, 'new', 404, 'me']);
});

test('a file that changes between the reads of a group gives no byte under its old ETag', async () => {
  const { client, home, get, together } = await siteWith({ f: 'old' });
  const more = `If-Match: ${await client.etag('f')}\r\n`;
  const { readSync } = fs;
  let reads = 0;
  const spy = vi.spyOn(fs, 'readSync').mockImplementation((fd, into, at, length, offset) => {
    if (length === 3 && ++reads === 3) writeFileSync(join(home, 'f'), 'new', { flag: 'r+' });
    return readSync(fd, into, at, length, offset);
  });
  syncBuiltinESMExports();
  onTestFinished(() => {
    spy.mockRestore();
    syncBuiltinESMExports();
  });
  const replies = await together(Array(4).fill(get('f', 0, 3, { more })));
  expect(replies.map(({ status }) => status)).toEqual([206, 412, 412, 412]);
  expect(replies[0].body.toString()).toBe('old');
});

test('a client that has finished sending is answered, and one that vanishes harms no other', async () => {
  const { get, dial } = await siteWith({ f: 'abc' });
  const requests = get('f', 0, 3).repeat(5);
  const [leaver, stayer] = [dial(), dial()];
  await Promise.all([once(leaver, 'connect'), once(stayer, 'connect')]);
  leaver.write(requests + get('missing', 0, 3));
  leaver.resetAndDestroy();
  const replies = repliesIn(await buffer(stayer.end(requests)));
  expect(replies.map(({ body }) => body.toString())).toEqual(Array(5).fill('abc'));
});

test('over TLS, clients that end as they ask are all answered', async () => {
  const { client, home, data } = await serve();
  writeFiles(home, { f: 'abc' });
  const { identity } = loadProfile(data.profile('admin'));
  const port = Number(new URL(client.url).port);
  const sockets = Array.from({ length: 5 }, () => connectTls({ host: '127.0.0.1', port, ...identity }));
  await Promise.all(sockets.map((socket) => once(socket, 'session')));
  await client.get('f');
  const request = 'GET /files/f HTTP/1.1\r\nHost: x\r\nRange: bytes=0-2\r\n\r\n';
  const received = await Promise.all(sockets.map((socket) => buffer(socket.end(request))));
  expect(received.flatMap(repliesIn).map(({ body }) => body.toString())).toEqual(Array(5).fill('abc'));
});

test('a deletion does not overtake the reads before it', async () => {
  const { get, together } = await siteWith({ f: 'abc' });
  const read = get('f', 0, 3);
  const replies = await together([read, read, read, read.replace('GET', 'DELETE')]);
  expect(replies.map(({ status }) => status)).toEqual([206, 206, 206, 204]);
});

test('garbage is not answered in the place of the read before it', async () => {
  const { client, get, dial } = await siteWith({ f: 'abc' });
  const sockets = Array.from({ length: 5 }, dial);
  await Promise.all(sockets.map((socket) => once(socket, 'connect')));
  await client.get('f'); // by now all are accepted
  for (const socket of sockets) socket.write(`${get('f', 0, 3)}not http\r\n\r\n`);
  const received = await Promise.all(sockets.map((socket) => buffer(socket)));
  expect(received.map((bytes) => repliesIn(bytes)[0].status)).toEqual(Array(5).fill(206));
});
