import { execFileSync, spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { deskWith, inProject } from '../jobs.ts';

test.each([
  ['takes', [], 'false'],
  ['under other flags refuses', ['--no-flush-bytecode'], 'true'],
])('V8 %s the bytecode of the build, and `mig run` works', (_, flags, refused) => {
  const node = (...args) => execFileSync(process.execPath, [...flags, ...args], { encoding: 'utf8' }).trim();
  expect(node('-p', 'require(process.argv[1]).compile().cachedDataRejected', inProject('bin/precompiled.js'))).toBe(
    refused,
  );
  expect(node(inProject('bin/mig.js'), 'run', '--', 'echo', 'started')).toBe('started');
});

test('a policy is a module like any other, which may import and await', async () => {
  const { desk } = await deskWith({ file: 'x' });
  const policy = join(desk.folder, 'policy.mjs');
  writeFileSync(join(desk.folder, 'part.mjs'), 'export const onRead = () => {};');
  writeFileSync(policy, "const { onRead } = await import('./part.mjs'); export default () => ({ onRead });");
  expect(await desk.run(['-i', 'file', '--policy', policy], 'cat file')).toMatchObject({ status: 0, stdout: 'x' });
});

test('a command that is left waiting for nothing fails', () => {
  const script = `import(process.argv.pop()).then(({ main }) => main((mig) => mig.action(() => new Promise(() => {}))))`;
  expect(
    spawnSync(process.execPath, ['-e', script, inProject('dist/cli/program.js')], { encoding: 'utf8' }),
  ).toMatchObject({
    status: 1,
    stderr: 'mig: stopped unfinished, while waiting for something that can never come\n',
  });
});

test("and under `mig run` with a status that is not the job's", async () => {
  const { desk } = await deskWith({});
  const policy = join(desk.root, 'never.mjs');
  writeFileSync(policy, 'await new Promise(() => {});');
  expect((await desk.run(['--policy', policy], 'true')).status).toBe(125);
});
