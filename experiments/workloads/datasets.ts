/** Generated inputs. Each holds one file or folder called `data`. */
import { createWriteStream } from 'node:fs';
import { mkdir, open, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { spans } from '../../protocol/parallel.ts';
import type { Dataset } from '../lab/fixtures.ts';
import type { Lab } from '../lab/lab.ts';
import { BTree } from './btree.ts';
import { noiseSource } from './noise.ts';

export const [KiB, MiB, GiB] = [1024, 1024 ** 2, 1024 ** 3];
export const DATA = 'data';

export function writeChunks(lab: Lab, path: string, chunks: Iterable<Buffer | string>): Promise<void> {
  return pipeline(chunks, createWriteStream(path, { highWaterMark: MiB }), { signal: lab.interrupted });
}

export function* noiseChunks(size: number, seed: number): Generator<Buffer> {
  const noise = noiseSource(seed);
  for (const { length } of spans(0, size, MiB)) yield noise(length);
}

export function noiseFile(lab: Lab, size: number): Promise<Dataset> {
  const { seed } = lab.options;
  return lab.fixtures.dataset(
    `noise-${size}-${seed}`,
    (folder) => writeChunks(lab, join(folder, DATA), noiseChunks(size, seed)),
    size,
  );
}

/** Holes, but for a page of noise now and then, which lets a checksum tell one place from another. */
export async function writeSparse(path: string, size: number, seed: number): Promise<void> {
  const noise = noiseSource(seed);
  const file = await open(path, 'w');
  try {
    for (const { offset } of spans(0, size, Math.ceil(size / 256 / MiB) * MiB))
      await file.write(noise(4 * KiB), 0, 4 * KiB, offset);
    await file.truncate(size);
  } finally {
    await file.close();
  }
}

export function sparseFile(lab: Lab, size: number): Promise<Dataset> {
  const { seed } = lab.options;
  return lab.fixtures.dataset(`sparse-${size}-${seed}`, (folder) => writeSparse(join(folder, DATA), size, seed));
}

export function btreeFile(lab: Lab, size: number): Promise<Dataset> {
  const { seed } = lab.options;
  return lab.fixtures.dataset(
    `btree-${size}-${seed}`,
    (folder) => writeChunks(lab, join(folder, DATA), new BTree(size).pages(seed)),
    size,
  );
}

export function smallFiles(lab: Lab, count: number, size: number): Promise<Dataset> {
  const { seed } = lab.options;
  return lab.fixtures.dataset(
    `files-${count}-${size}-${seed}`,
    async (folder) => {
      const noise = noiseSource(seed);
      await mkdir(join(folder, DATA));
      for (let index = 0; index < count; index++)
        await writeFile(join(folder, DATA, `${index}`.padStart(6, '0')), noise(size), { signal: lab.interrupted });
    },
    count * size,
  );
}
