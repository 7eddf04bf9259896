import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { deskWith, md5, noise } from './jobs.ts';
import { SEED, scratchFolder, writeFiles } from './server/harness.ts';

/** Runs test/programs/model.c on inputs that are also outputs, so that what is published must agree too. */
export async function expectModelToAgree(
  program: string,
  fileCount: number,
  operationsEach: number,
  options: string[],
  { env = {}, leastBytes = 1 } = {},
) {
  const names = Array.from({ length: fileCount }, (_, index) => `data/${index}`);
  const files = Object.fromEntries(
    names.map((name, index) => [name, noise(leastBytes + ((index * 611_953) % 1_500_000), index)]),
  );
  const { desk, home } = await deskWith(files);
  Object.assign(desk.env, env);
  const plain = scratchFolder();
  writeFiles(plain, files);

  const pairs = names.flatMap((name) => [name, join(plain, name)]);
  const result = await desk.run(
    ['-i', 'data', '-o', 'data', ...options],
    [program, `${SEED + fileCount}`, `${operationsEach}`, ...pairs],
  );
  expect(result).toMatchObject({ status: 0, stderr: '', stdout: `${fileCount * operationsEach} operations agree\n` });
  const digests = (folder) => names.map((name) => md5(readFileSync(join(folder, name))));
  expect(digests(home)).toEqual(digests(plain));
  expect(desk.leftovers()).toEqual([]);
}
