/** What `mig submit` does before it needs a server. */
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { applyOptions, type JobOptions } from '../../protocol/jobs/job-options.ts';
import { emptyJob } from '../../protocol/jobs/mrsl/read.ts';
import { mig, scratchFolder, writeFiles } from '../server/harness.ts';

function withoutProfile() {
  const folder = scratchFolder();
  writeFiles(folder, {
    good: '::EXECUTE::\nls\n',
    mpi: '::EXECUTE::\nls\n::NODECOUNT::\n4\n',
    bad: '::EXECUTE::\nls\n::MEMORY::\n\u009b2J\n',
  });
  const submit = (...args: string[]) => mig(['submit', ...args], { env: { MIG_PROFILE: folder } });
  return { submit, good: join(folder, 'good'), mpi: join(folder, 'mpi'), bad: join(folder, 'bad') };
}

test('--check lists what would be refused, and fails only for mistakes', async () => {
  const { submit, good, mpi, bad } = withoutProfile();
  expect(await submit('--check', good, mpi)).toEqual({
    status: 0,
    stdout: `${good}: well-formed\n${mpi}: well-formed, but would be refused\n`,
    stderr: expect.stringContaining(`${mpi}:4: would be refused: NODECOUNT: `),
  });
  const { status, stderr } = await submit('--check', bad, '/dev/zero', `${good}.gone`, good);
  expect(status).toBe(1);
  expect(stderr.trimEnd().split('\n')).toEqual([
    expect.stringContaining(`${bad}:4: error: MEMORY: "\\u009b2J" is not a size`),
    expect.stringContaining('at most 1 MB'),
    expect.stringContaining('no such file'),
  ]);
});

test('one refused file holds back all, and errors are JSON on request', async () => {
  const { submit, good, mpi } = withoutProfile();
  const { status, stdout, stderr } = await submit('--json', good, mpi);
  expect({ status, stdout }).toEqual({ status: 1, stdout: '' });
  expect(stderr.match(/.+/g)?.map((line) => JSON.parse(line).error)).toMatchObject([
    { code: 'unsupported', path: mpi, line: 4 },
    { code: 'not-submitted' },
  ]);
});

test('a command needs its --, and no file beside it', async () => {
  const { submit, good } = withoutProfile();
  const [bare, both] = await Promise.all([submit('no-such-program'), submit(good, '--', 'ls')]);
  expect(bare.stderr).toContain('put -- before it');
  expect(both.stderr).toContain('either job files');
});

test('-- as the value of an option does not start the command', async () => {
  const { stdout } = await withoutProfile().submit('--check', '--json', '--name', '--', '--', 'time', '--', '-v');
  expect(JSON.parse(stdout).job).toMatchObject({ name: '--', commands: ["'time' -- -v"] });
});

function jobWith(options: JobOptions) {
  const job = emptyJob();
  applyOptions(job, options);
  return job;
}

test.each<[JobOptions, object]>([
  [
    { input: ['data/a', 'b=data/c'] },
    {
      inputs: [
        { from: 'data/a', name: 'a' },
        { from: 'data/c', name: 'b' },
      ],
    },
  ],
  [
    { input: ['data/*.csv', 'in=data/*.txt'] },
    {
      inputs: [
        { from: 'data/*.csv', name: '.' },
        { from: 'data/*.txt', name: 'in' },
      ],
    },
  ],
  [
    { input: ['a=https://u:p@example.org/b?c=http://d'] },
    { inputs: [{ from: 'https://u:p@example.org/b?c=http://d', name: 'a' }] },
  ],
  [
    { output: ['a', 'b=c/'] },
    {
      outputs: [
        { name: 'a', to: 'a' },
        { name: 'b', to: 'c/b' },
      ],
    },
  ],
  [
    { output: ['a/*.png', '*.png=b/', '*/c=d'] },
    { outputs: [{ name: 'a/*.png' }, { name: '*.png', to: 'b' }, { name: '*/c', to: 'd' }] },
  ],
  [
    { input: ['db=data/genes', 'in=data/x'], output: ['db', 'in/*.txt'] },
    {
      outputs: [
        { name: 'db', to: 'data/genes' },
        { name: 'in/*.txt', to: 'data/x' },
      ],
    },
  ],
  [
    { cpus: '2', memory: '512', disk: '1', time: '2m' },
    { needs: { cpus: 2, memoryBytes: 2 ** 29, diskBytes: 2 ** 30, seconds: 120 } },
  ],
  [{ env: ['A="b" # c=d'] }, { environment: [{ name: 'A', value: '"b" # c=d' }] }],
])('the options %j', (options, effect) => {
  expect(jobWith(options)).toEqual(expect.objectContaining(effect));
});

test.each<[JobOptions, string]>([
  [{ memory: 'lots' }, '--memory: "lots" is not a size'],
  [{ env: ['MIG_NOT_SET_ANYWHERE'] }, 'not set here'],
  [{ notify: ['jabber: a@example.org'] }, '--notify: jabber'],
  [{ name: 'a/b' }, '--name: a name has'],
  [{ input: ['.=data'] }, "-i 'data/*'"],
  [{ output: ['../a'] }, 'inside the folder'],
])('the options %j are refused', (options, said) => {
  expect(() => jobWith(options)).toThrow(said);
});
