/** How pieces take turns, against a server that keeps them in memory and answers when the test lets it. */
import { truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Home } from '../../protocol/home.ts';
import { PIECE_BYTES } from '../../protocol/pieces.ts';
import { Upload } from '../../protocol/upload.ts';
import { md5, noise } from '../jobs.ts';
import { SEED, scratchFolder, sha256 } from '../server/harness.ts';
import { mock, reader } from './mocks.ts';

async function stagingWith(hold: (offset: number) => unknown = () => {}, options = {}) {
  const staged = new Map<number, Buffer>();
  const { origin, seen } = await mock(async (request, reply) => {
    const offset = Number(/\d+/.exec(request.headers['content-range'])[0]);
    const bytes = await buffer(request);
    await hold(offset);
    staged.set(offset, bytes);
    reply.writeHead(204).end();
  });
  const home = new Home(reader(options).client, origin);
  const assemble = (pieces, size: number) => {
    const whole = Buffer.alloc(size);
    for (const piece of pieces) {
      expect(sha256(staged.get(piece.offset))).toBe(piece.sha256);
      staged.get(piece.offset).copy(whole, piece.offset);
    }
    return whole;
  };
  return { seen, assemble, path: join(scratchFolder(), 'file'), newUpload: () => new Upload(home, () => {}) };
}

test('whatever becomes of a file after its first pieces have gone, the end gives its bytes', async () => {
  const { path, newUpload, assemble } = await stagingWith((offset) => sleep((offset / PIECE_BYTES) % 2 ? 30 : 0));
  const original = noise(5 * PIECE_BYTES);
  const place = fc.nat(original.length);
  const edits = fc.array(fc.record({ at: place, length: fc.constantFrom(1, 2 * PIECE_BYTES), byte: fc.nat(1) }), {
    maxLength: 3,
  });
  const property = fc.asyncProperty(fc.nat(4), edits, place, async (early, changes, size) => {
    const [upload, bytes] = [newUpload(), Buffer.from(original)];
    writeFileSync(path, bytes);
    await upload.mirror(path, early * PIECE_BYTES);
    const earlier = upload.mirror(path, bytes.length, { from: early * PIECE_BYTES }).catch(() => {});
    await sleep(10);
    for (const { at, length, byte } of changes) bytes.fill(byte, at, Math.min(at + length, bytes.length));
    writeFileSync(path, bytes);
    truncateSync(path, size);
    expect(md5(assemble(await upload.finish(path, size, earlier), size))).toBe(md5(bytes.subarray(0, size)));
  });
  await fc.assert(property, { seed: SEED, numRuns: 20 });
});

test('pieces that have not changed are sent once', async () => {
  const { path, newUpload, seen } = await stagingWith();
  const upload = newUpload();
  writeFileSync(path, noise(5 * PIECE_BYTES + 1));
  await upload.mirror(path, 2 * PIECE_BYTES);
  await upload.finish(path, 5 * PIECE_BYTES + 1, upload.mirror(path, 4 * PIECE_BYTES, { from: 2 * PIECE_BYTES }));
  expect(seen).toHaveLength(6);
});

test('fewer pieces go at once while each takes long, and more again afterwards', async () => {
  const now = performance.now.bind(performance);
  let [skippedMs, msAPiece, open] = [0, 0, 0];
  vi.spyOn(performance, 'now').mockImplementation(() => now() + skippedMs);
  onTestFinished(() => void vi.restoreAllMocks());
  const widths: number[] = [];
  const { path, newUpload } = await stagingWith(async () => {
    widths.push(++open);
    await sleep(100);
    skippedMs += msAPiece;
    open--;
  });
  writeFileSync(path, noise(24 * PIECE_BYTES));
  const widthAtEnd = async (ms: number) => {
    msAPiece = ms;
    await newUpload().mirror(path, 24 * PIECE_BYTES);
    return Math.max(...widths.splice(0).slice(-8));
  };
  expect(await widthAtEnd(10_000)).toBe(2);
  expect(await widthAtEnd(0)).toBeGreaterThan(2);
});

test('a piece may go unanswered for longer than a small request', async () => {
  const { path, newUpload, seen } = await stagingWith(() => sleep(2200), { patienceMs: 8000 });
  writeFileSync(path, noise(PIECE_BYTES));
  await newUpload().mirror(path, PIECE_BYTES);
  expect(seen).toHaveLength(1);
});

test('pieces that have timed out together are sent again fewer at a time', async () => {
  // Each takes 0.4 s of a link that they share, and may be silent for 1 s.
  let waiting = 0;
  const share = async () => {
    waiting++;
    await sleep(100);
    const isLost = waiting > 2;
    await sleep(300);
    waiting--;
    if (isLost) await new Promise(() => {});
  };
  const { path, newUpload, assemble } = await stagingWith(share, { patienceMs: 2000 });
  const bytes = noise(4 * PIECE_BYTES);
  writeFileSync(path, bytes);
  expect(md5(assemble(await newUpload().mirror(path, bytes.length), bytes.length))).toBe(md5(bytes));
});

test('once it is told to stop, no more pieces start', async () => {
  const stop = new AbortController();
  const { path, newUpload, seen } = await stagingWith(() => stop.abort());
  writeFileSync(path, noise(24 * PIECE_BYTES));
  await expect(newUpload().mirror(path, 24 * PIECE_BYTES, { signal: stop.signal })).rejects.toThrow(/abort/);
  expect(seen.length).toBeLessThanOrEqual(12);
});
