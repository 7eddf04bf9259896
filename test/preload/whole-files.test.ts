/** A policy that asks for the whole file at every read but a hit, as `adaptive` does once it has lost enough time. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { deskWith, md5, noise } from '../jobs.ts';
import { MiB } from '../server/harness.ts';

const [data, other] = [noise(6 * MiB + 5), noise(40 * MiB, 1)];
const SUM = `${md5(data)}  data\n`;

async function run(cache: string, command: string) {
  const { desk } = await deskWith({ data, other });
  const policy = join(desk.root, 'all.mjs');
  writeFileSync(
    policy,
    `export default (size) => ({ onRead({ offset, outcome }, pager) {
      if (size !== ${data.length}) return void pager.fetch(offset, 1 << 20);
      pager.fetch(3 << 20, 1 << 20);
      pager.fetch(5 << 19, 1);
      if (outcome !== 'hit') pager.fetchAll();
    } });`,
  );
  const result = await desk.run(['-i', 'data', '-i', 'other', '--policy', policy, '--cache', cache], command);
  expect(result).toMatchObject({ status: 0, stderr: '' });
  return result;
}

test('a file that fits the cache stays off the disk, and what was on its way is not fetched again', async () => {
  const { stdout, stats } = await run('16M', 'md5sum data');
  expect(stdout).toBe(SUM);
  expect(stats.diskBytes).toBe(0);
  expect(stats.bytesFetched).toBeLessThan(data.length + MiB / 2);
});

test('a larger one goes to disk, and is not fetched again', async () => {
  const { stdout, stats } = await run('1M', 'md5sum data data data');
  expect(stdout).toBe(SUM.repeat(3));
  expect(stats.diskBytes).toBeGreaterThanOrEqual(data.length);
});

test('one that has been pushed out of the cache goes to disk, even the parts that are not read again', async () => {
  const again = 'head -c 100000 data >/dev/null; for turn in 1 2 3; do cat other >/dev/null; done';
  const { stdout, stats } = await run('16M', `md5sum data; cat other >/dev/null; ${again}`);
  expect(stdout).toBe(SUM);
  expect(stats.diskBytes).toBeGreaterThanOrEqual(data.length + other.length - MiB);
});

test.each([
  ['16M', 5 * MiB + 1],
  ['16M', data.length],
  ['16M', -1],
  ['1M', 5 * MiB + 1],
  ['1M', 1e15],
])('with a cache of %s, one that is fetched from %d on goes round to its start', async (cache, from) => {
  const { desk } = await deskWith({ data });
  const [policy, trace] = [join(desk.root, 'round.mjs'), join(desk.root, 'trace')];
  writeFileSync(policy, `export default () => ({ onRead: (_, pager) => pager.fetchAll(${from}) });`);
  const { stdout } = await desk.run(
    ['-i', 'data', '--policy', policy, '--cache', cache, '--trace', trace],
    'md5sum data',
  );
  expect(stdout).toBe(SUM);
  const ahead = readFileSync(trace, 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line))
    .filter(({ event, length }) => event === 'fetch' && length > 32 * 1024)
    .sort((one, other) => one.at - other.at);
  expect(ahead[0].offset >= 4 * MiB).toBe(from === 5 * MiB + 1 || from === 1e15);
  expect(ahead.some(({ offset }) => offset < 4 * MiB)).toBe(true);
});

test('a range that is asked for in one request brings the blocks in its middle again, and keeps what the job wrote there', async () => {
  const { desk } = await deskWith({ data });
  const policy = join(desk.root, 'across.mjs');
  writeFileSync(
    policy,
    'export default () => ({ onRead: ({ offset }, pager) => void (offset === 1 << 20 && pager.fetch(offset, 1 << 20, true)) });',
  );
  const dd = 'dd bs=16K count=1 conv=notrunc status=none';
  const command = `${dd} if=data skip=70 | wc -c; ${dd} if=/dev/zero of=data seek=70; dd if=data bs=1M skip=1 count=1 status=none | md5sum`;
  const { stdout, stats } = await desk.run(['-i', 'data', '-o', 'data', '--policy', policy], command);
  expect(stdout).toBe(`16384\n${md5(Buffer.from(data.subarray(MiB, 2 * MiB)).fill(0, 6 * 16384, 7 * 16384))}  -\n`);
  expect(stats.bytesFetched).toBe(MiB + 2 * 16384);
});
