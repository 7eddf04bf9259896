/** Measures the emulator against its settings, with bare TCP. */
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Lab } from '../lab/lab.ts';
import { now } from '../lab/processes.ts';
import { format, threeDigits, type Unit } from '../report/format.ts';
import type { Findings } from '../report/report.ts';
import { median } from '../report/statistics.ts';
import { routeTo } from './emulator.ts';
import { describeLink, type Link } from './links.ts';

const [PINGS, FLOWS, FLOW_SECONDS] = [9, 4, 1];
/** The loopback underneath and our own timers add a little to every wait. */
const [TOLERANCE, SLACK_SECONDS] = [0.05, 0.001];
/** As in wire.h: the shared queue, and a turn for each flow. */
const QUEUEING_SECONDS = 0.002 + FLOWS * 0.0005;
const FILLER = Buffer.alloc(1024 * 1024);

interface Reading {
  quantity: string;
  unit: Unit;
  expected: number;
  measured: number;
  /** More than expected, that is still as it should be. */
  slack?: number;
}

function flood(socket: Socket): void {
  const write = (): unknown => socket.write(FILLER, (error) => error || write());
  write();
}

/** Both ends of connections across one link. */
class Probe {
  private readonly server = createServer({ noDelay: true });
  private readonly sockets: Socket[] = [];
  private port = 0;

  async open(lab: Lab, link: Link): Promise<void> {
    await once(this.server.listen(0, '127.0.0.1'), 'listening');
    ({ port: this.port } = await routeTo(lab, (this.server.address() as AddressInfo).port, link));
  }

  async pair(): Promise<[client: Socket, server: Socket]> {
    const client = connect({ port: this.port, host: '127.0.0.1', noDelay: true });
    const [[server]] = await Promise.all([once(this.server, 'connection'), once(client, 'connect')]);
    for (const socket of [client, server]) this.sockets.push(socket.on('error', () => {}));
    return [client, server];
  }

  hangUp(): void {
    for (const socket of this.sockets.splice(0)) socket.destroy();
  }

  close(): void {
    this.hangUp();
    this.server.close();
  }
}

async function ping([client, server]: [Socket, Socket], signal: AbortSignal): Promise<void> {
  server.once('data', (bytes) => server.write(bytes));
  client.write('.');
  await once(client, 'data', { signal });
}

async function medianSeconds(work: () => Promise<unknown>): Promise<number> {
  const times: number[] = [];
  while (times.length < PINGS) {
    const began = now();
    await work();
    times.push(now() - began);
  }
  return median(times);
}

/** Starts flows, and gives each one's rate once all are under way. They go on until the probe hangs up. */
async function rates(probe: Probe, count: number, way: 'down' | 'up', signal: AbortSignal): Promise<number[]> {
  const receivers: Socket[] = [];
  while (receivers.length < count) {
    const [client, server] = await probe.pair();
    flood(way === 'down' ? server : client);
    const receiver = way === 'down' ? client : server;
    await once(receiver.resume(), 'data', { signal });
    receivers.push(receiver);
  }
  const [began, before] = [now(), receivers.map(({ bytesRead }) => bytesRead)];
  await sleep(FLOW_SECONDS * 1000, undefined, { signal });
  return receivers.map(({ bytesRead }, index) => (bytesRead - (before[index] ?? 0)) / (now() - began));
}

async function* readings(probe: Probe, { roundTrip, bandwidth }: Link, signal: AbortSignal): AsyncGenerator<Reading> {
  const wait = (quantity: string, expected: number, measured: number, slack = SLACK_SECONDS): Reading => {
    return { quantity, unit: 'seconds', expected, measured, slack };
  };
  const rate = (quantity: string, expected: number, measured = 0): Reading => {
    return { quantity, unit: 'bytes a second', expected, measured };
  };
  yield wait(
    'new connection and reply',
    2 * roundTrip,
    await medianSeconds(async () => ping(await probe.pair(), signal)),
  );
  const kept = await probe.pair();
  yield wait('round trip', roundTrip, await medianSeconds(() => ping(kept, signal)));

  const shares = await rates(probe, FLOWS, 'down', signal);
  const total = shares.reduce((sum, share) => sum + share);
  yield rate(`${FLOWS} connections together`, bandwidth, total);
  yield rate('the slowest of them', bandwidth / FLOWS, Math.min(...shares));
  const loaded = await medianSeconds(() => ping(kept, signal));
  yield wait('round trip beside them', roundTrip, loaded, SLACK_SECONDS + QUEUEING_SECONDS);
  for (const way of ['down', 'up'] as const) {
    probe.hangUp();
    await sleep(2000 * roundTrip + 100, undefined, { signal });
    yield rate(`one connection, ${way}`, bandwidth, (await rates(probe, 1, way, signal))[0]);
  }
}

export async function checkLinks(lab: Lab, links: Link[]): Promise<Findings> {
  const rows: (Reading & { link: string; verdict: string })[] = [];
  for (const link of links) {
    lab.progress(`checking ${describeLink(link)}`);
    const probe = new Probe();
    try {
      await probe.open(lab, link);
      for await (const reading of readings(probe, link, lab.interrupted)) {
        const { expected, measured, slack = 0 } = reading;
        const isClose = measured >= expected * (1 - TOLERANCE) && measured <= expected * (1 + TOLERANCE) + slack;
        rows.push({ link: describeLink(link), ...reading, verdict: isClose ? 'as set' : 'off' });
      }
    } finally {
      probe.close();
    }
  }
  const cells = rows.map(({ link, quantity, unit, expected, measured, verdict }) => [
    ...[link, quantity, format(expected, unit), format(measured, unit)],
    ...[expected ? threeDigits(measured / expected) : '', verdict],
  ]);
  if (rows.some(({ verdict }) => verdict === 'off')) lab.notes.add('Figures that are off mean a busy or slow machine.');
  const heading = ['link', 'quantity', 'set', 'measured', 'ratio', 'verdict'];
  return { settings: {}, tables: [[heading, ...cells]], rows: rows.map((row) => ({ ...row })) };
}
