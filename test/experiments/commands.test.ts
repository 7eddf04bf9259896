import { once } from 'node:events';
import { expect, test } from 'vitest';
import { inProject } from '../jobs.ts';
import { Bench } from './harness.ts';

test('the benchmark measures chosen rows, judges them, and leaves nothing behind', async () => {
  const bench = new Bench();
  const options = ['--only', 'chase4,output', '--scale', '0.05', '--repeats', '1', '--no-peers'];
  const { status, stdout } = await bench.mig('experiment', 'targets', ...options);
  expect(status, stdout).toBe(0);
  const { rows, machine } = JSON.parse(bench.result('targets.json'));
  expect(rows).toMatchObject([
    { id: 'chase4', quantity: 'time', limit: 0.08 },
    { id: 'chase4', quantity: 'moved', verdict: 'met' },
    { id: 'output', quantity: 'time' },
  ]);
  expect(bench.result('targets.md')).toContain('| chase4 |');
  expect(stdout).toContain(machine.processor);
  expect(bench.leftovers()).toEqual([]);
});

test("a researcher's policy joins the comparison", async () => {
  const bench = new Bench();
  const policy = inProject('experiments/policies/doubling.js');
  const options = ['--quick', '--size', '1M', '--link', 'lan', '--only', 'sequential', '--policy', policy];
  const { status, stderr } = await bench.mig('experiment', 'policies', ...options);
  expect(status, stderr).toBe(0);
  expect(JSON.parse(bench.result('policies.json')).rows).toMatchObject(
    ['adaptive', 'original', 'fixed', policy].map((name) => ({ policy: name, bytesMoved: 1024 * 1024 })),
  );
  expect(bench.result('policies.svg')).toContain('>doubling.js<');
});

test('an interrupted run stops all that it started', async () => {
  const bench = new Bench();
  const { child, stderr, ended } = bench.start('experiment', 'policies', '--link', '1Mbit,1ms', '--size', '8M');
  while (!stderr().includes('sequential: adaptive')) await once(child.stderr, 'data');
  while (!bench.leftovers().some((name) => name.startsWith('/proc/') && !name.includes(`/${child.pid}/`)))
    await new Promise(setImmediate);
  child.kill('SIGINT');
  expect(await ended).toMatchObject({ status: 1, stderr: expect.stringMatching(/mig: interrupted\n$/) });
  expect(bench.leftovers()).toEqual([]);
});

test.each([
  ['tragets', /"tragets" is not an experiment/],
  ['--quick sweep', /--quick go after "sweep"/],
  ['--size 1', /--size must be at least/],
  ['--size 900T --only checksum', /needs 900 TiB of disk, but only/],
  ['--only byte -i package.json -- true', /cannot go with a command/],
  ['targets --repeats 0', /whole number, 1 or more/],
])('mig experiment %s is refused', async (line, complaint) => {
  const outcome = await new Bench().mig('experiment', ...line.split(' '));
  expect(outcome).toMatchObject({ status: 1, stderr: expect.stringMatching(complaint) });
});
