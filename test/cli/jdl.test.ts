import { expect, test } from 'vitest';
import { writeFiles } from '../server/harness.ts';
import { LONG, userWithPilot } from './jobs-harness.ts';

const COLLECTION = `// Two nodes, one sandbox
[
  Type = "collection";
  InputSandbox = { "show.sh", "parts/*.txt" };
  Nodes = { [ Executable = "show.sh"; Arguments = "a.txt"; ], [ File = "node.jdl"; ] };
]`;

test('local files are uploaded once, from the working folder or from beside the JDL file', LONG, async () => {
  const { folder, start, output } = await userWithPilot();
  writeFiles(folder, {
    'jobs/all.JDL': COLLECTION,
    'jobs/node.jdl': 'Executable = "show.sh"; Arguments = "b.txt";',
    'jobs/show.sh': '#!/bin/sh\ncat "$1"\n',
    'jobs/parts/a.txt': 'beside\n',
    'parts/a.txt': 'A\n',
    'parts/b.txt': 'B\n',
  });
  const piped = (...args: string[]) => {
    const { child, ended } = start('submit', ...args, '-');
    child.stdin.end('# by content\nExecutable = "gone.sh"; InputSandbox = "gone.sh";');
    return ended;
  };
  const [id, checked, missing] = await Promise.all([
    output('submit', '--wait', 'jobs/all.JDL'),
    piped('--check'),
    piped(),
  ]);
  expect(checked).toMatchObject({ status: 0, stdout: '-: well-formed\n' });
  expect(missing).toMatchObject({ status: 1, stderr: expect.stringContaining('no local file "gone.sh"') });
  const [logs, stored] = await Promise.all([output('logs', id), output('ls', 'job_input')]);
  expect(logs).toBe('A\nB');
  expect(stored.split('\n')).toHaveLength(3);
});
