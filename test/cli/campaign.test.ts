import { expect, test } from 'vitest';
import { serve, writeFiles } from '../server/harness.ts';
import { jsonLines } from './files-harness.ts';
import { LONG, userAt, userWithPilot } from './jobs-harness.ts';

test('a sweep fails in part, goes on from there, and is merged by a workflow', LONG, async () => {
  const { folder, mig, start, output, onTerminal } = await userWithPilot();
  writeFiles(folder, {
    "data/a '$(b).txt": 'one\n',
    'data/c.txt': 'bad\n',
    'mended.txt': 'two\n',
    'flow/merge.sh': '#!/bin/sh\ncat out/*\n',
    'flow/w.yaml':
      'steps:\n  first: echo start\n  merge: { after: first, send: merge.sh, inputs: out, commands: ./merge.sh }',
  });
  await output('put', '-r', 'data');
  const sweep = ['--each', 'data/*.txt', '-i', '{file}', '-o', '{file:stem}=out/'];
  expect(await mig('submit', '--wait', ...sweep, '--', 'sh', '-c', 'grep -v bad {file} > {file:stem}')).toMatchObject({
    status: 1,
    stdout: 'c1\n',
    stderr: expect.stringContaining('mig resubmit --failed c1'),
  });
  const [details, failed, listed] = await Promise.all([
    output('status', 'last'),
    output('status', '-q', '--state', 'failed'),
    output('status', '--json', '--campaign', 'c1', '--state', 'failed'),
    output('put', '--force', 'mended.txt', 'data/c.txt'),
  ]);
  expect(details).toMatch(/2: 1 finished, 1 failed\nfailures +job \d+ .*c\.txt/);
  expect(jsonLines(listed)).toHaveLength(1);

  const resubmit = start('resubmit', '--json', '-');
  resubmit.child.stdin.end(failed);
  expect(jsonLines((await resubmit.ended).stdout)).toMatchObject([{ id: 'c1', jobs: 1 }]);
  expect(await output('submit', '--after', 'last', 'flow/w.yaml')).toBe('c2');
  const [followed, bar] = await Promise.all([output('logs', '-f', 'c2'), onTerminal('wait', 'c2').ended]);
  expect(followed).toBe('start\none\ntwo');
  expect(bar.stdout).toContain(`c2 [${'='.repeat(20)}] 2/2`);
  const [step, again, history] = await Promise.all([
    output('logs', 'c2', '--step', 'first'),
    mig('resubmit', '--failed', '1'),
    output('status', '1'),
  ]);
  expect(step).toBe('start');
  expect(again).toMatchObject({ status: 0, stdout: '', stderr: expect.stringContaining('not run again') });
  expect(history).toMatch(/FINISHED +attempt 1 .*\(ran .*CPU /);
});

test('peek and signal reach the one job that runs', LONG, async () => {
  const { start, output } = await userWithPilot();
  const script = 'trap "exit 0" USR1; echo {i} > note; echo ready; while :; do sleep 0.1; done';
  await output('submit', '--each', 'i=7', '--', 'sh', '-c', script);
  const follower = start('logs', '-f', 'last');
  await follower.printed('ready');
  expect(await output('peek', 'last', 'note')).toBe('7');
  await output('signal', 'c1', 'USR1');
  expect((await follower.ended).status).toBe(0);
});

test('a large campaign is one row, and is held, explained and cancelled as one', LONG, async () => {
  const { queue, mig, start, output } = userAt(await serve());
  const [job] = await queue([{ commands: ['true'] }]);
  await output('submit', '--each', '1..30000', '--at-once', '3', '--requirements', 'Cpus > 99', '--', 'echo', '{i}');
  const watcher = start('status', '--watch', 'c1');
  const [list, ids, why, peek, step] = await Promise.all([
    output('status'),
    output('status', '-q', '--campaign', 'last'),
    output('why', 'c1'),
    mig('peek', 'c1'),
    mig('status', '--campaign', 'c1', '--step', 'other'),
    watcher.printed('0/30000'),
  ]);
  expect(list).toMatch(new RegExp(`^ID.*\n${job} .*\nc1 +QUEUED .*3 queued, 29997 waiting$`));
  expect(ids.split('\n')).toHaveLength(3);
  expect(why).toMatch(/0 resources +0 +Cpus > 99/);
  expect(peek.stderr).toContain('none of its jobs is running');
  expect(step.stderr).toContain('no step "other"');

  expect(await output('freeze', 'last')).toBe('c1  FROZEN');
  expect(await output('thaw', 'c1')).toBe('c1  QUEUED');
  expect(await output('cancel', 'c1')).toBe('c1  CANCELED');
  expect(await watcher.ended).toMatchObject({ status: 0, stdout: expect.stringContaining('30000 canceled') });
  expect(await output('resubmit', 'c1')).toBe('c2');
});
