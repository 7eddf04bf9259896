import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { routeTo } from '../../experiments/link/emulator.ts';
import { describeLink, parseLink } from '../../experiments/link/links.ts';
import { inProject, md5, noise } from '../jobs.ts';
import { MiB, scratchFolder } from '../server/harness.ts';
import { newLab } from './harness.ts';

async function relayTo(serve: (socket: Socket) => void) {
  const server = createServer({ allowHalfOpen: true }, serve).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const route = await routeTo(newLab(), (server.address() as AddressInfo).port, parseLink('2Gbit,2ms'));
  return { server, route, dial: () => connect({ port: route.port, host: '127.0.0.1', allowHalfOpen: true }) };
}

test('the wire keeps its delay, rate, fairness and queue bound on a simulated clock', () => {
  const program = join(scratchFolder(), 'wire');
  execFileSync('cc', ['-Wall', '-Wextra', '-Werror', inProject('test/experiments/wire.c'), '-o', program]);
  execFileSync(program);
});

test('the relay carries and counts every byte of many connections, and passes on their ends', async () => {
  const { route, dial } = await relayTo((socket) => socket.pipe(socket));
  const sent = Array.from({ length: 8 }, (_, seed) => noise(seed * 300_001, seed));
  const echoed = await Promise.all(sent.map((bytes) => buffer(dial().end(bytes))));
  expect(echoed.map(md5)).toEqual(sent.map(md5));
  expect(await route.bytesDown()).toBe(Buffer.concat(sent).length);
});

test('a client that does not read holds up only itself, and its leaving reaches the server', async () => {
  const flood = Buffer.alloc(128 * MiB);
  const { server, route, dial } = await relayTo((socket) => {
    socket.on('error', () => {}).once('data', (wish) => socket.end(`${wish}` === 'flood' ? flood : noise(32 * MiB)));
  });
  const idler = dial();
  idler.write('flood');
  const [served] = await once(server, 'connection');
  expect(md5(await buffer(dial().end('noise')))).toBe(md5(noise(32 * MiB)));
  expect(await route.bytesDown()).toBeLessThan(flood.length);
  idler.destroy();
  await new Promise((resolve) => served.once('close', resolve));
});

test('a server that is not there closes the connection', async () => {
  const { server, dial } = await relayTo(() => {});
  await once(server.close(), 'close');
  expect(await buffer(dial())).toHaveLength(0);
});

test('links are presets, or a rate and a round trip', () => {
  expect(parseLink('wan')).toMatchObject({ bandwidth: 125e6, roundTrip: 0.02 });
  expect(describeLink(parseLink('2.5 Gbit/s, 40 ms'))).toBe('2.5 Gbit/s at 40 ms');
  for (const text of ['', 'constructor', '0Mbit,1ms', '100Mbit', '100MB,1ms'])
    expect(() => parseLink(text)).toThrow(/is not a link/);
});
