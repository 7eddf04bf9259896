import { truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { compile, deskWith } from '../jobs.ts';
import { expectModelToAgree } from '../model.ts';
import { expectSameAsLocal, LARGE, WAYS_TO_MAP } from '../transparency.ts';

test.each(WAYS_TO_MAP)('a large mapping is as of a local file: %s', (way) =>
  expectSameAsLocal(`${compile('mapped')} ${way}`, { files: LARGE, options: ['--cache', '4M'] }),
);

test('only what is touched is fetched, unless MIG_MAPPINGS is whole', async () => {
  const { desk, home } = await deskWith({ file: 'x' });
  truncateSync(join(home, 'file'), 30e6);
  const touch = [
    'python3',
    '-c',
    "import mmap; f = open('file', 'rb'); m = mmap.mmap(f.fileno(), 0, prot=1); print(m[0], m[20000000])",
  ];
  expect(await desk.run(['-i', 'file'], touch)).toMatchObject({
    stdout: '120 0\n',
    stats: { bytesFetched: 2 * 16384 },
  });
  expect(await desk.run(['-i', 'file'], ['env', 'MIG_MAPPINGS=whole', ...touch])).toMatchObject({
    stdout: '120 0\n',
    stats: { bytesFetched: 30e6 },
  });
});

test('a page that cannot be fetched is SIGBUS, and fails the run', async () => {
  const { desk, home } = await deskWith(LARGE);
  const job = desk.start(['-i', 'data'], [compile('mapped'), 'orphaned']);
  await job.printed('mapped');
  writeFileSync(join(home, 'data/large'), 'another version');
  job.child.stdin.end();
  expect(await job.ended).toMatchObject({
    status: 125,
    stdout: expect.stringMatching(/= 7\n$/),
    stderr: expect.stringContaining('changed'),
  });
});

test('with the pager dead, a forked child gets SIGBUS and not zeros', async () => {
  const { desk } = await deskWith(LARGE);
  const job = desk.start(
    ['-i', 'data'],
    `while kill -0 $PPID 2>&-; do sleep 0.05; done | ${compile('mapped')} orphaned`,
  );
  await job.printed('mapped');
  job.child.kill('SIGKILL');
  expect((await job.ended).stdout).toMatch(/= 7\n$/);
});

test(
  'large inputs agree with local files through random operations',
  () => expectModelToAgree(compile('model'), 20, 300, ['--cache', '1M'], { leastBytes: 5e6 }),
  300_000,
);
