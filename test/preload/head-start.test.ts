/** Real programs, and a server that takes 100 ms to answer. A round trip is then worth more than 1 MB. */
import { expect, test } from 'vitest';
import { Desk, md5, noise } from '../jobs.ts';
import { mock, sendFile } from '../protocol/mocks.ts';
import { MiB } from '../server/harness.ts';

const content = noise(16 * MiB);
/** The policy's own requests near a file's start are far smaller. */
const LEAST_HEAD_START = 512 * 1024;

/** Gives the run, and the length of the request for each file's second block. */
async function run(names: string[], command: string, options: string[] = []) {
  const etag = `"${md5(content)}"`;
  const { origin, seen } = await mock((request, reply) =>
    setTimeout(() => sendFile(request, reply, { content, headers: { etag } }), 100),
  );
  const result = await new Desk().run([...names.flatMap((name) => ['-i', `${origin}/${name}`]), ...options], command);
  expect(result).toMatchObject({ status: 0, stderr: '' });
  const isHeadStart = ({ headers }) => {
    const [first, last] = headers.range.slice('bytes='.length).split('-').map(Number);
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
