import { join } from 'node:path';
import { expect, test } from 'vitest';
import { gridWith } from '../grid.ts';
import { scratchFolder, writeFiles } from '../server/harness.ts';
import { need } from '../system/needs.ts';

test('jobs get what the set-up script sets, though the pilot has it already', async () => {
  const folder = scratchFolder();
  writeFiles(folder, { 'setup.sh': 'export SAME=1 SEEN="$MODULEPATH|$OTHER|$MIG_RESOURCE_TOKEN"; module' });
  const { startPilot, run } = await gridWith();
  const login = { SAME: '1', OTHER: 'x', MODULEPATH: '/m', 'BASH_FUNC_module%%': '() { export LOADED=yes; }' };
  startPilot(['--setup', join(folder, 'setup.sh')], login);
  expect((await run('echo "$SAME $SEEN $LOADED [$MODULEPATH$OTHER]"')).stdout).toBe('1 /m|| yes []\n');
});

test('a prefix on the PATH shows its software and not its credentials, and a denial gets a hint', async () => {
  const prefix = scratchFolder();
  writeFiles(prefix, { 'bin/tool': 'a', 'lib/code': 'b', 'credentials.toml': 'secret' });
  const { startPilot, run } = await gridWith();
  startPilot([], { PATH: `${prefix}/bin:${process.env.PATH}` });
  expect(await run(`cd ${prefix}; cat bin/tool lib/code credentials.toml`)).toMatchObject({
    stdout: 'ab',
    reason: expect.stringMatching(/exit code 1\. .*confined.*\$TMPDIR/),
  });
});

test('confined Java makes temporary files, and says nothing of it', async () => {
  need({ java: 'default-jdk-headless' });
  const source =
    'class T { public static void main(String[] a) throws Exception { java.io.File.createTempFile("made", ""); } }';
  const { startPilot, run } = await gridWith();
  startPilot();
  expect(await run([`echo '${source}' > T.java`, 'java T.java', 'ls "$TMPDIR"'])).toMatchObject({
    stdout: expect.stringMatching(/^made/),
    stderr: '',
  });
});
