/** Real programs, and a server that takes 100 ms to answer. A round trip is then worth more than 1 MB. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { Desk, md5, noise } from '../jobs.ts';
import { mock, sendFile } from '../protocol/mocks.ts';
import { MiB } from '../server/harness.ts';

const content = noise(16 * MiB);
/** The policy's own requests near a file's start are far smaller. */
const LEAST_HEAD_START = 512 * 1024;

const rangeOf = ({ headers }) => headers.range.slice('bytes='.length).split('-').map(Number);

/** Gives the run, and the length of the request for each file's second block. */
async function run(names: string[], command: string, options: string[] = []) {
  const etag = `"${md5(content)}"`;
  const { origin, seen } = await mock((request, reply) =>
    setTimeout(() => sendFile(request, reply, { content, headers: { etag } }), 100),
  );
  const result = await new Desk().run([...names.flatMap((name) => ['-i', `${origin}/${name}`]), ...options], command);
  expect(result).toMatchObject({ status: 0, stderr: '' });
  const isHeadStart = (request) => {
    const [first, last] = rangeOf(request);
    return first < 256 * 1024 && last - first > LEAST_HEAD_START;
  };
  return { ...result, favoured: seen.filter(isHeadStart).map(({ url }) => url.slice(1)) };
}

const preads = `python3 -c "import os; f = os.open('a', 0); [os.pread(f, 4096, at) for at in range(0, 1 << 20, 4096)]"`;

test.each([
  ['large reads', 'dd if=a bs=32K count=50 status=none | wc -c'],
  ["a library's buffer", 'sed -n 5000q a'],
  ['named offsets', preads],
])('a scan through %s is given a round trip of the link', async (_, command) => {
  expect((await run(['a'], command)).favoured).toEqual(['a']);
});

test.each([
  ['a magic number', 'head -c 4 a'],
  ['one line', 'sed -n 1q a'],
  ['a header and a page soon after it', 'for page in 0 4; do dd if=a bs=4K skip=$page count=1 status=none; done | wc'],
])('%s is no scan', async (_, command) => {
  expect((await run(['a'], command)).stats.bytesFetched).toBeLessThan(512 * 1024);
});

test('what was read of other files does not make a scan of one page', async () => {
  const command = 'dd if=b bs=32K skip=100 count=2 status=none | wc; dd if=a bs=4K skip=10 count=1 status=none | wc';
  expect((await run(['a', 'b'], command)).favoured).toEqual([]);
});

test('each file of a job that reads on gets one, but a wasted one is the last', async () => {
  const read = (name, count) => `dd if=${name} bs=32K count=${count} status=none | wc -c`;
  const command = [read('c', 100), read('a', 1), read('b', 1)].join(';');
  expect((await run(['a', 'b', 'c'], command)).favoured).toEqual(['c', 'a']);
});

test('other policies fetch only what they ask for', async () => {
  const { stats } = await run(['a'], 'dd if=a bs=32K count=1 status=none | wc -c', ['--policy', 'fixed:64K']);
  expect(stats.bytesFetched).toBe(64 * 1024);
});

test('a file of a few round trips is asked for whole, before the link has been measured', async () => {
  const small = content.subarray(0, 3 * MiB);
  let unsent = small.length - 16 * 1024;
  const held: (() => void)[] = [];
  // Only the first block is ever answered before all the rest has been asked for.
  const { url } = await mock((request, reply) => {
    const [first, last] = rangeOf(request);
    const answer = () => sendFile(request, reply, { content: small });
    if (first === 0) return void setTimeout(answer, 100);
    held.push(answer);
    unsent -= last + 1 - first;
    if (unsent === 0) for (const each of held) each();
  });
  const { stdout } = await new Desk().run(['-i', url], 'md5sum file');
  expect(stdout).toBe(`${md5(small)}  file\n`);
});

test.each([
  ['a small file', 1, 2 * MiB, [], 512 * 1024],
  ['four of them together', 4, 2 * MiB, [], 512 * 1024],
  ['a larger one', 1, 9 * MiB, [], 16 * 1024],
  ['a small file with a small cache', 1, 2 * MiB, ['--cache', '256K'], 64 * 1024],
  ['a small file under another policy', 1, 2 * MiB, ['--policy', 'original'], 16 * 1024],
])('what is fetched of %s before the job opens it', async (_, count, size, options, bytes) => {
  const { origin } = await mock((request, reply) =>
    setTimeout(() => sendFile(request, reply, { content: content.subarray(0, size) }), 100),
  );
  const inputs = Array.from({ length: count }, (_, index) => ['-i', `${origin}/${index}`]).flat();
  const { stats } = await new Desk().run([...inputs, ...options], 'sleep 1');
  expect(stats.bytesFetched).toBe(bytes);
});

describe('a job that jumps ahead in its head start', () => {
  const jump = `
import hashlib, os, sys
from concurrent.futures import ThreadPoolExecutor
f = os.open('file', 0)
os.read(f, 32768)
print(*set(ThreadPoolExecutor(8).map(lambda _: hashlib.md5(os.pread(f, 40000, 3 << 20)).hexdigest(), range(8))))
os.system(sys.argv[1])`;
  const jumped = md5(content.subarray(3 * MiB, 3 * MiB + 40_000));

  /** The link stays unmeasured until the jump, since the head start's first reply ends late. */
  async function runJump(then: string, answer) {
    const { url } = await mock((request, reply) => {
      const [first, last] = rangeOf(request);
      const send = (manner) => sendFile(request, reply, { content, ...manner });
      const kind = first === 3 * MiB ? 'overtaking' : first < 3 * MiB && last > 3 * MiB ? 'long' : undefined;
      if (kind) return void setTimeout(() => answer(kind, send, reply), 100);
      if (first > 64 * 1024 || last < MiB) return void setTimeout(send, 100);
      setTimeout(() => send({ upTo: 20_000, after: 'stall' }), 100);
      setTimeout(() => reply.end(content.subarray(first + 20_000, last + 1)), 600);
    });
    const desk = new Desk();
    writeFileSync(join(desk.root, 'jump.py'), jump);
    return desk.run(['-i', url], `python3 -u ${desk.root}/jump.py '${then}'`);
  }

  test('does not wait for what lies between, and asks once for all of its threads', async () => {
    const kinds = [];
    const result = await runJump('true', (kind, send) => {
      kinds.push(kind);
      send(kind === 'long' && { upTo: 20_000, after: 'stall' });
    });
    expect(kinds).toEqual(['long', 'overtaking']);
    expect(result).toMatchObject({ status: 0, stdout: `${jumped}\n`, stderr: '' });
  });

  test.each(['overtaking', 'long'])('keeps its own writes when the %s reply comes last', async (last) => {
    const at = 3 * MiB + 100;
    const changed = Buffer.from(content).fill(0, at, at + 9);
    const then = `dd if=/dev/zero of=file bs=1 seek=${at} count=9 conv=notrunc status=none; sleep 0.6; md5sum file`;
    const result = await runJump(then, (kind, send) => setTimeout(send, kind === last ? 500 : 50));
    expect(result).toMatchObject({ status: 0, stdout: `${jumped}\n${md5(changed)}  file\n` });
  });

  test('is served by the head start if its own request is refused', async () => {
    const result = await runJump('true', (kind, send, reply) =>
      kind === 'overtaking' ? reply.writeHead(403).end() : setTimeout(send, kind === 'long' ? 500 : 0),
    );
    expect(result).toMatchObject({ status: 0, stdout: `${jumped}\n`, stderr: '' });
  });
});
