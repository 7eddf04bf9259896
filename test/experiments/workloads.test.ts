import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { local, runIn, type Setup } from '../../experiments/lab/setups.ts';
import { compare } from '../../experiments/lab/trials.ts';
import { BTree, keyOf } from '../../experiments/workloads/btree.ts';
import { btreeFile, noiseFile } from '../../experiments/workloads/datasets.ts';
import { checksum } from '../../experiments/workloads/workload.ts';
import { MiB } from '../server/harness.ts';
import { newLab } from './harness.ts';

function fletcher(bytes: Buffer): string {
  let [sum, sumOfSums] = [0n, 0n];
  for (let at = 0; at < bytes.length; at += 8) {
    sum += bytes.readBigUInt64LE(at);
    sumOfSums += sum;
  }
  return [sum, sumOfSums].map((value) => BigInt.asUintN(64, value).toString(16).padStart(16, '0')).join('');
}

test('every pattern reads what it says, and its answer depends on the bytes', async () => {
  const lab = newLab();
  const { path } = await noiseFile(lab, MiB);
  const bytes = readFileSync(join(path, 'data'));
  const altered = lab.newFolder();
  writeFileSync(join(altered, 'data'), bytes.toReversed());
  const patterns: [string, number[], number][] = [
    ['head', [1], 1],
    ['scan', [2000, 10, 2], 2 * MiB],
    ['chase', [4096, 5, 0], 5 * 4096],
    ['stride', [1000, MiB / 4], 4000],
    ['backward', [65536], MiB],
    ['streams', [4096, 8], MiB],
    ['detour', [2], MiB / 4 + 2 * 4096],
  ];
  for (const [name, numbers, bytesRead] of patterns) {
    const sample = await runIn(lab, path, [name, 'data', ...numbers]);
    expect(sample.bytesRead, name).toBe(bytesRead);
    expect((await runIn(lab, altered, [name, 'data', ...numbers])).answer, name).not.toBe(sample.answer);
  }
  expect((await runIn(lab, path, ['scan', 'data', 2000, 0, 1])).answer).toBe(fletcher(bytes));
  expect((await runIn(lab, path, ['command', 'cat', 'data'])).answer).toBe(fletcher(bytes));
  await expect(runIn(lab, path, ['command', 'cat', 'absent'])).rejects.toThrow(/cat failed/);
});

test.each([
  [4096, 1],
  [MiB, 2],
  [3 * MiB, 3],
])('a lookup in a tree of %i bytes reads %i pages, and finds what its chain of leaves holds', async (size, levels) => {
  const lab = newLab();
  const { path } = await btreeFile(lab, size);
  const file = readFileSync(join(path, 'data'));
  const records: Buffer[] = [];
  let page = levels === 1 ? 0 : 1;
  do {
    const leaf = file.subarray(page * 4096);
    for (let entry = 0; entry < leaf.readUInt32LE(4); entry++)
      records.push(leaf.subarray(16 + entry * 128, 16 + (entry + 1) * 128));
    page = Number(leaf.readBigUInt64LE(8));
  } while (page !== 0);
  expect(records).toHaveLength(new BTree(size).records);

  for (const index of [0, 30, 31, 255 * 31 - 1, 255 * 31, records.length - 1]) {
    const record = records[index];
    if (!record) continue;
    const found = await runIn(lab, path, ['lookup', 'data', keyOf(index)]);
    expect(found).toMatchObject({ answer: fletcher(record), bytesRead: levels * 4096 });
  }
  await expect(runIn(lab, path, ['lookup', 'data', keyOf(0) + 1])).rejects.toThrow(/not in the tree/);
});

test('repeats are interleaved, and set-ups that disagree fail the trial', async () => {
  const lab = newLab(2);
  const order: string[] = [];
  const workload = checksum(await noiseFile(lab, 1000));
  const setup = (name: string, work = workload): Setup => ({
    name,
    run: () => {
      order.push(name);
      return local(lab).run(work);
    },
  });
  await compare(lab, { label: 'sum', workload, setups: [setup('a'), setup('b')], pageCache: 'empty' });
  expect(order).toEqual(['a', 'b', 'b', 'a']);
  const setups = [setup('a'), setup('short', checksum(await noiseFile(lab, 999)))];
  await expect(compare(lab, { label: 'sum', workload, setups, pageCache: 'full' })).rejects.toThrow(
    /sum: the answers differ: a gave \w+, short gave/,
  );
});
