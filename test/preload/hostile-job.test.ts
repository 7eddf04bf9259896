/** The pager's side of the shim's socket and shared memory, against a job that sends and writes anything. */
import { once } from 'node:events';
import { openSync, readdirSync, readlinkSync, writeSync } from 'node:fs';
import { connect } from 'node:net';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { LAYOUT_VERSION, OP, RING_EVENTS, STRUCTS } from '../../preload/layout.ts';
import { deskWith, md5, noise } from '../jobs.ts';
import { MiB, SEED } from '../server/harness.ts';

const WITNESS = noise(8 * MiB);

function encode({ operation, input = 0, offset = 0n, length = 0n, argument = 0, payload = Buffer.alloc(0) }) {
  const head = Buffer.alloc(STRUCTS.request.bytes);
  for (const [field, value] of Object.entries({ operation, input, argument, payload_bytes: payload.length }))
    head.writeUInt32LE(value, STRUCTS.request[field]);
  for (const [field, value] of Object.entries({ offset, length })) head.writeBigUInt64LE(value, STRUCTS.request[field]);
  return Buffer.concat([head, payload]);
}

/** A job that waits while we play its part, and then reads an input that we have left alone. */
async function startJob() {
  const { desk } = await deskWith({ victim: noise(MiB, 1), witness: WITNESS });
  const job = desk.start(
    ['-i', 'victim', '-i', 'witness', '--cache', '1M'],
    'echo "$MIG_PAGER"; read -r go; rm victim; md5sum witness',
  );
  const [address] = await once(job.child.stdout, 'data');
  const dial = (token = address.slice(32, 64)) => {
    const socket = connect(`\0${address.slice(0, 32).padEnd(107, '.')}`).on('error', () => {});
    socket.write(encode({ operation: OP.HELLO, argument: LAYOUT_VERSION, payload: Buffer.from(token) }));
    return socket;
  };
  const expectStillRight = async () => {
    job.child.stdin.end('\n');
    const { stdout, stderr } = await job.ended;
    expect(stdout).toContain(`${md5(WITNESS)}  witness`);
    expect(stderr.split('\n').filter((line) => line && !line.startsWith('mig: '))).toEqual([]);
    expect(desk.leftovers()).toEqual([]);
  };
  return { job, dial, expectStillRight };
}

test('a process without the token gets nothing', async () => {
  const { dial, expectStillRight } = await startJob();
  const socket = dial('0'.repeat(32));
  socket.write(encode({ operation: OP.READ, length: 10n }));
  expect(await buffer(socket).catch(() => Buffer.alloc(0))).toHaveLength(0);
  await expectStillRight();
});

test('any request is answered, and any bytes are survived', async () => {
  const { dial, expectStillRight } = await startJob();
  const large = fc.oneof(fc.bigInt(0n, 2_000_000n), fc.bigInt(2n ** 46n, 2n ** 64n - 1n));
  const request = fc.record({
    operation: fc.nat(20).filter((operation) => operation !== OP.WAKE && operation !== OP.BYPASS),
    input: fc.constantFrom(0, 0, 0, 2, 2 ** 32 - 1),
    offset: large,
    length: large,
    argument: fc.oneof(fc.nat(3), fc.nat(2 ** 31)),
    payload: fc.uint8Array({ maxLength: 300 }).map((bytes) => Buffer.from(bytes)),
  });
  // Once the input is real, the pager only passes calls on, so most requests should come before that.
  for (const requests of [request.filter(({ operation }) => operation !== OP.REALIZE), request]) {
    await fc.assert(
      fc.asyncProperty(requests, fc.uint8Array({ maxLength: 100 }), async (fields, garbage) => {
        const socket = dial();
        socket.write(encode(fields));
        const [reply] = await once(socket, 'data');
        expect(reply.length).toBeGreaterThanOrEqual(STRUCTS.reply.bytes);
        socket.end(garbage).resume();
      }),
      { seed: SEED, numRuns: 1000 },
    );
  }
  await expectStillRight();
});

test('any contents of the memory that jobs write are survived', async () => {
  const { job, dial, expectStillRight } = await startJob();
  const descriptors = `/proc/${job.child.pid}/fd`;
  const name = readdirSync(descriptors).find((fd) => readlinkSync(`${descriptors}/${fd}`).includes('mig-notes'));
  const notes = openSync(`${descriptors}/${name}`, 'r+');
  const socket = dial();
  for (let round = 0; round < 100; round++) {
    const bytes = noise(STRUCTS.notes.bytes + 64 * 4, round);
    // Mostly events that pass for real, or the pager would skip them all.
    bytes.writeUInt32LE((round + 1) * 100, STRUCTS.notes.ring_head);
    for (let position = round * 100; round % 10 > 0 && position < (round + 1) * 100; position++) {
      const at = STRUCTS.notes.ring + (position % RING_EVENTS) * STRUCTS.read_event.bytes;
      const small = (field) => bytes.readUInt32LE(at + field) % (8 * MiB);
      const words = [
        position + 1,
        position % 3,
        small(8) >> (position % 24),
        0,
        small(16),
        position % 50 === 0 ? 2 ** 31 : 0,
      ];
      for (const [index, word] of words.entries()) bytes.writeUInt32LE(word, at + 4 * index);
    }
    if (round % 10 === 0) noise(4, round).copy(bytes, STRUCTS.notes.ring_head);
    writeSync(notes, bytes, 0, bytes.length, 0);
    const offset = round * 81_920;
    socket.write(encode({ operation: OP.READ, input: 1, offset: BigInt(offset), length: 100n }));
    const [reply] = await once(socket, 'data');
    expect(reply.subarray(STRUCTS.reply.bytes)).toEqual(WITNESS.subarray(offset, offset + 100));
  }
  await expectStillRight();
});
