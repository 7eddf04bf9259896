import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { PageSet } from '../../preload/pager/page-set.ts';
import { compile, deskWith, noise } from '../jobs.ts';
import { expectModelToAgree } from '../model.ts';
import { SEED } from '../server/harness.ts';

const SIZES = [0, 1, 16_383, 16_384, 300_001, 6_000_001];

test("whatever the reads, the policy and the cache's size, the bytes are the file's", async () => {
  const { desk, home } = await deskWith(Object.fromEntries(SIZES.map((size) => [`${size}`, noise(size, size)])));
  const reader = compile('reader');
  // It scatters the free slots, and takes blocks away from under other threads.
  const forgetful = join(desk.root, 'forgetful.mjs');
  writeFileSync(
    forgetful,
    `export default (size) => ({ headStart: true, onRead({ offset }, pager) {
      pager.release((offset * 7) % size - 100000, 300000);
      pager.fetch(offset, 200000);
      if (offset % 5 === 0) pager.fetchAll();
    } });`,
  );
  const pattern = fc
    .record({
      start: fc.double({ min: 0, max: 1.05, noNaN: true }),
      length: fc.oneof(fc.integer({ min: 1, max: 40_000 }), fc.integer({ min: 1, max: 3_000_000 })),
      step: fc.oneof(fc.constantFrom('forward', 'backward'), fc.integer({ min: -500_000, max: 500_000 })),
      count: fc.integer({ min: 1, max: 200 }),
    })
    .map(({ length, step, count, start }) => ({
      start,
      length,
      step: { forward: length, backward: -length }[step] ?? step,
      count: Math.ceil(Math.min(count, 4e6 / length)),
    }));
  const run = fc.record({
    size: fc.oneof(
      { arbitrary: fc.constant(6_000_001), weight: 3 },
      { arbitrary: fc.constantFrom(...SIZES), weight: 1 },
    ),
    policy: fc.constantFrom(
      'adaptive',
      'adaptive',
      'original',
      'fixed',
      'fixed:1000',
      'fixed:8M',
      forgetful,
      forgetful,
    ),
    cache: fc.constantFrom('256K', '300K', '1M', '4M', '256M'),
    disk: fc.constantFrom('0', '1M', '1G'),
    threads: fc.integer({ min: 1, max: 8 }),
    patterns: fc.array(pattern, { minLength: 1, maxLength: 8 }),
  });
  await fc.assert(
    fc.asyncProperty(run, async ({ size, policy, cache, disk, threads, patterns }) => {
      const words = patterns.flatMap(({ start, length, step, count }) => [
        Math.floor(start * size),
        length,
        step,
        count,
      ]);
      const command = [reader, size, join(home, `${size}`), threads, ...words].map(String);
      const result = await desk.run(['-i', `${size}`, '--policy', policy, '--cache', cache, '--disk', disk], command);
      expect(result).toMatchObject({ status: 0, stdout: 'same\n', stderr: '' });
    }),
    { seed: SEED, numRuns: 40 },
  );
});

test.each([
  [100, 500, []],
  [50, 1000, ['--cache', '256K']],
])(
  '%i inputs agree with local files through %i random operations each %j',
  (files, operations, options) => expectModelToAgree(compile('model'), files, operations, options),
  300_000,
);

test('a PageSet behaves as a set of numbers', () => {
  const page = fc.nat(5000);
  const step = fc.oneof(fc.tuple(page, fc.nat(1500)), fc.tuple(page));
  fc.assert(
    fc.property(fc.array(step), (steps) => {
      const [pages, model] = [new PageSet(), new Set<number>()];
      for (const [first, count] of steps) {
        if (count === undefined) pages.deleteFrom(first);
        else pages.add(first, first + count);
        for (const member of count === undefined ? model : []) if (member >= first) model.delete(member);
        for (let member = first; member < first + (count ?? 0); member++) model.add(member);
      }
      const runs = [...pages.runs()];
      expect(runs.flatMap(([first, end]) => Array.from({ length: end - first }, (_, index) => first + index))).toEqual(
        [...model].sort((a, b) => a - b),
      );
      expect(runs.filter(([first, end]) => pages.has(first - 1) || pages.has(end))).toEqual([]);
      expect(pages.size).toBe(model.size);
    }),
    { seed: SEED },
  );
});
