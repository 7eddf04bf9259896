import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { type Recording, readRecording } from '../../experiments/trace/recording.ts';
import { readsToReplay } from '../../experiments/trace/replay.ts';
import { loadPolicy } from '../../preload/controller/policies.ts';
import { simulate } from '../../preload/controller/simulation.ts';
import { deskWith, inProject, md5, noise } from '../jobs.ts';
import { MiB, scratchFolder } from '../server/harness.ts';
import { Bench } from './harness.ts';

const EXAMPLE = inProject('experiments/policies/doubling.js');
const data = noise(2 * MiB);

function moduleWith(source: string): string {
  const path = join(scratchFolder(), 'mine.mjs');
  writeFileSync(path, source);
  return path;
}

test('a run with a policy from a file leaves a trace that can be plotted and replayed', async () => {
  const { desk } = await deskWith({ 'a<b': data });
  const bench = new Bench();
  const trace = join(bench.folder, 'trace');
  const run = await desk.run(['-i', 'a<b', '--trace', trace, '--policy', EXAMPLE], ['md5sum', 'a<b']);
  expect(run).toMatchObject({ status: 0, stdout: `${md5(data)}  a<b\n` });
  const { reads, fetches, stalls } = await readRecording(trace);
  expect(fetches.reduce((sum, { length }) => sum + length, 0)).toBe(data.length);
  expect(Math.max(...reads.map(({ offset, length }) => offset + length))).toBe(data.length);
  expect(stalls[0]?.offset).toBeLessThan(data.length);

  expect(await bench.mig('trace', 'plot', trace)).toMatchObject({ status: 0, stderr: '' });
  expect(readFileSync(`${trace}.svg`, 'utf8')).toContain('Offset in a&#60;b');
  const { stdout } = await bench.mig('trace', 'replay', trace, '--json', '--link', 'far', '--policy', 'fixed:1M');
  expect(JSON.parse(stdout).replays.at(-1)).toMatchObject({
    policy: 'fixed:1M',
    bytesFetched: data.length,
    requests: expect.toBeOneOf([2, 3]), // the first block may have come before the first read
  });
});

test('a policy that throws fails the run by name, and the bytes are still right', async () => {
  const { desk } = await deskWith({ data });
  const policy = moduleWith("export default () => ({ onRead() {}, onTransfer() { throw new Error('oops'); } });");
  expect(await desk.run(['-i', 'data', '--policy', policy], 'md5sum data')).toMatchObject({
    status: 125,
    stdout: `${md5(data)}  data\n`,
    stderr: `mig: the policy ${policy} failed in onTransfer: oops\n`,
  });
  expect(desk.leftovers()).toEqual([]);
});

test('a trace that cannot be written fails the run after the job', async () => {
  const { desk } = await deskWith({ data });
  const run = await desk.run(['-i', 'data', '--trace', '/dev/full'], 'md5sum data');
  expect(run).toMatchObject({ status: 125, stdout: `${md5(data)}  data\n` });
  expect(run.stderr).toMatch(/the trace \/dev\/full is incomplete: ENOSPC/);
});

test.each([
  ['() => null', /must return an object with an onRead/],
  ['async () => ({ onRead() {} })', /must not be async/],
  ['() => ({ async onRead() { throw 1; } })', /onRead: it must not be async/],
  ['() => ({ onRead(_, pager) { pager.fetch(NaN, 1); } })', /fetch\(NaN, 1\) is not a range/],
  ["() => ({ onRead(_, pager) { pager.fetch('0', -1); } })", /fetch\('0', -1\) is not a range/],
  ['() => ({ onRead(_, pager) { pager.release(0); } })', /release\(0, undefined\) is not a range/],
  ['() => ({ onRead(_, pager) { pager.fetchAll(NaN); } })', /fetchAll\(NaN, 0\) is not a range/],
  ['() => ({ onRead() {}, onStall() { throw new Error("oops"); } })', /onStall: oops/],
  ['() => ({ onRead(_, pager) { this.kept = pager; }, onTransfer() { this.kept.fetchAll(); } })', /only during onRead/],
])('the policy %s is reported once', async (factory, complaint) => {
  const faults: string[] = [];
  const policy = await loadPolicy(moduleWith(`export default ${factory};`), ({ message }) => faults.push(message));
  const reads = [0, MiB].map((offset) => ({ file: 0, offset, length: 1 }));
  expect(simulate(policy, [2 * MiB], reads, { latency: 0.01, bandwidth: 1e6 }).requests).toBe(2);
  expect(faults).toEqual([expect.stringMatching(complaint)]);
});

test('a module that is no policy is refused', async () => {
  const load = (path: string) => loadPolicy(path, () => {});
  await expect(load('./absent.js')).rejects.toThrow(/absent.js cannot be loaded: there is no such file/);
  await expect(load(moduleWith('export const policy = 1;'))).rejects.toThrow(/default export must be a function/);
  await expect(load(moduleWith("throw new Error('broken');"))).rejects.toThrow(/cannot be loaded: broken/);
});

test('a file that is no trace is refused with its line', async () => {
  const read = '{"event":"read","at":0,"file":0,"offset":0,"length":1,"outcome":"hit"}';
  await expect(readRecording(moduleWith('hello'))).rejects.toThrow(/:1: this is not a line/);
  await expect(readRecording(moduleWith(`{"event":"trace","version":1}\n${read}`))).rejects.toThrow(/:2: /);
  await expect(readRecording(moduleWith('{"event":"trace","version":1}'))).rejects.toThrow(/has no reads/);
});

test('replay keeps computation, spreads it over a batch of hits, and drops the stalls', () => {
  const read = (at: number, outcome: 'hit' | 'miss') =>
    ({ event: 'read', at, file: 7, offset: 0, length: 1, outcome }) as const;
  const recording: Recording = {
    files: new Map([[7, { event: 'file', file: 7, name: 'data', size: 1 }]]),
    reads: [read(1, 'miss'), read(8, 'hit'), read(8, 'hit'), read(9, 'miss')],
    stalls: [1, 2].map((at) => ({ event: 'stall', at, seconds: 2, file: 7, offset: 0 })),
    fetches: [],
  };
  expect(readsToReplay(recording)).toMatchObject([0, 2, 2, 1].map((think) => ({ file: 0, think })));
});
