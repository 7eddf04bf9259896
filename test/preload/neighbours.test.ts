import { expect, test } from 'vitest';
import { Neighbours } from '../../preload/controller/neighbours.ts';
import { noise } from '../jobs.ts';

const upTo = (count) => Array.from({ length: count }, (_, file) => file);

/** How many of the opens had to wait for their file, and how often a file was asked for. */
function open(files, count) {
  const neighbours = new Neighbours(() => [upTo(count)]);
  const known = new Set();
  let [misses, asked] = [0, 0];
  for (const file of files) {
    neighbours.opened(file, 1000, (next) => {
      asked++;
      known.add(next);
      return true;
    });
    if (!known.has(file)) misses++;
    known.add(file);
  }
  return { misses, asked };
}

test.each([[[]], [[15]], [[7]], [[14, 15]], [[12, 13, 14]], [[0, 15]], [[15, 9, 4]]])(
  'a folder is fetched ahead after a look at files %j',
  (first) => expect(open([...first, ...upTo(16)], 16).misses).toBeLessThanOrEqual(first.length + 3),
);

test('threads that shuffle the opens have each file asked for about once', () => {
  const delays = noise(5000);
  const files = upTo(5000).sort((one, other) => one + (delays[one] % 8) - (other + (delays[other] % 8)));
  const { misses, asked } = open(files, 5000);
  expect(misses).toBeLessThan(20);
  expect(asked).toBeLessThan(5200);
});
