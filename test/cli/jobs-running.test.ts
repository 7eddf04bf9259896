import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { BEYOND_EARLY_BYTES, md5, noise } from '../jobs.ts';
import { MiB, writeFiles } from '../server/harness.ts';
import { LONG, userWithPilot } from './jobs-harness.ts';

test('a job file saved on Windows runs, and status tells what it did', LONG, async () => {
  const { folder, home, mig, output } = await userWithPilot();
  writeFiles(home, { 'my data/big': noise(20 * MiB) });
  const lines = ['::execute::', 'false', 'for n in 1 2', 'do', '  head -c $n big | wc -c', 'done > out', 'echo "#$A"'];
  lines.push('::InputFiles::', '"my data/big" big', '::OUTPUTFILES::', 'out +JOBNAME+/', '::ENVIRONMENT::', 'A="b c"');
  writeFiles(folder, { 'job.mRSL': `\uFEFF${lines.join('\r\n')}` });

  const submitted = await mig('submit', '--wait', '--name', 'count', 'job.mRSL');
  expect(submitted).toMatchObject({ status: 0, stdout: expect.stringMatching(/^\S+\n$/) });
  expect(readFileSync(join(home, 'count/out'), 'utf8')).toBe('1\n2\n');
  const [logs, details, list] = await Promise.all([output('logs', 'last'), output('status', 'last'), output('status')]);
  expect(logs).toBe('#b c');
  expect(details).toMatch(/^fetched +.* of 20 MiB \(.*%\)/m);
  expect(details).toMatch(/false {2}\(exit 1\).*done > out {2}\(exit 0\).*QUEUED.*EXECUTING.*FINISHED/s);
  expect(list).toMatch(/FINISHED .* local .* of 20 MiB +count$/);
});

test('words reach a sent script as they were typed, and it is uploaded once', LONG, async () => {
  const { folder, home, output } = await userWithPilot();
  writeFiles(folder, { 'bin/show.sh': '#!/bin/sh\nprintf "[%s]" "$A" "$@"\n' });
  const words = ['', 'a b', "it's", '$HOME', '*', '--wait', 'two\nlines', '#', '\\', '~', 'a=b', '{a,b}', 'æ'];
  const run = async () =>
    output(
      'logs',
      await output('submit', '--wait', '--send', 'bin/show.sh', '-e', 'A=x y', '--', 'bin/show.sh', ...words),
    );
  const expected = ['x y', ...words].map((word) => `[${word}]`).join('');

  expect(await Promise.all([run(), run()])).toEqual([expected, expected]);
  const [name = '', ...others] = readdirSync(join(home, 'job_input'));
  expect(others).toEqual([]);
  const kept = join(home, 'job_input', name);
  const { ino } = statSync(kept);
  await output('submit', '--wait', '--send', 'bin/show.sh', '--', 'true');
  expect(statSync(kept).ino).toBe(ino);

  writeFileSync(kept, readFileSync(kept, 'utf8').replace('[', '('));
  expect(await run()).toBe(expected);
});

test('wildcards and --copy bring files in and out, and a failure is explained', LONG, async () => {
  const { home, mig, output } = await userWithPilot();
  writeFiles(home, { 'data/a.txt': 'a', 'data/b.txt': 'b' });
  await output(
    'submit',
    '--wait',
    '--copy',
    '-i',
    'data/*.txt',
    '-o',
    '*.out=results/',
    '--',
    'sh',
    '-c',
    'cat *.txt > ab.out',
  );
  expect(readFileSync(join(home, 'results/ab.out'), 'utf8')).toBe('ab');

  const failed = await mig('submit', '--wait', '--', 'sh', '-c', 'echo out; echo err >&2; exit 3');
  expect(failed).toMatchObject({ status: 1, stderr: expect.stringMatching(/FAILED: .*3.*mig logs/) });
  expect(await mig('logs', 'last')).toMatchObject({ status: 0, stdout: 'out\n', stderr: 'err\n' });
  expect(await output('logs', '--stderr', 'last')).toBe('err');
  const again = await output('resubmit', 'last');
  expect(again).not.toBe(failed.stdout.trim());
  expect((await mig('wait', again)).status).toBe(1);
});

test('a running job can be followed, looked into and signalled', LONG, async () => {
  const { home, queue, start, mig, output } = await userWithPilot();
  const data = noise(5 * MiB);
  writeFiles(home, { data });
  const commands = [
    'head -c 600000 data > part',
    "trap 'done=1' USR1",
    'echo ready',
    'until [ "$done" ]; do sleep 0.05; done',
    'cat data',
  ];
  const [id = ''] = await queue([{ commands, inputs: [{ from: 'data' }] }]);
  const follower = start('logs', '-f', '--stdout', id);
  await follower.printed('ready');

  const [listing, whole, tail, middle, missing] = await Promise.all([
    mig('peek', id),
    mig('peek', id, 'part'),
    mig('peek', id, 'part', '--tail', '300K'),
    mig('peek', id, 'part', '--offset', '5', '--length', '7'),
    mig('peek', id, 'nothing'),
  ]);
  expect(listing.stdout).toContain('part\n');
  const parts = [data.subarray(0, 600_000), data.subarray(600_000 - 300 * 1024, 600_000), data.subarray(5, 12)];
  expect([whole, tail, middle].map(({ bytes }) => md5(bytes))).toEqual(parts.map(md5));
  expect(missing.status).toBe(1);

  await output('signal', id, 'usr1');
  const log = md5(Buffer.concat([Buffer.from('ready\n'), data]));
  expect(md5((await follower.ended).bytes)).toBe(log);
  expect(md5((await mig('logs', id)).bytes)).toBe(log);
});

test('logs -f goes on to the next attempt', LONG, async () => {
  const { home, queue, start, output } = await userWithPilot();
  writeFiles(home, { input: BEYOND_EARLY_BYTES });
  const commands = ["trap 'go=1' USR1", 'echo started', 'until [ "$go" ]; do sleep 0.05; done', 'tail -c 5 input'];
  const [id = ''] = await queue([{ commands, inputs: [{ from: 'input' }] }]);
  const follower = start('logs', '-f', id);
  await follower.printed('started\n');
  // An input that changes under a job costs it an attempt.
  writeFiles(home, { input: 'newer' });
  await output('signal', id, 'USR1');
  await follower.printed('started\nstarted\n');
  await output('signal', id, 'USR1');
  expect(await follower.ended).toMatchObject({
    stdout: 'started\nstarted\nnewer',
    stderr: expect.stringContaining('attempt 1 did not end'),
  });
  expect(await output('logs', '--attempt', '1', id)).toBe('started');
});
