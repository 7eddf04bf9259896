import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readConfig } from '../../server/config.ts';
import { scratchFolder, serve, writeFiles } from '../server/harness.ts';
import { LONG, userAt } from './jobs-harness.ts';

test('a refusal names the file, here for +JOBNAME+ without a name', LONG, async () => {
  const { mig, folder } = userAt(await serve());
  writeFiles(folder, { 'a.mRSL': '::EXECUTE::\ntrue\n', 'b.mRSL': '::EXECUTE::\necho +JOBNAME+\n' });
  expect((await mig('submit', 'a.mRSL', 'b.mRSL')).stderr).toMatch(/b\.mRSL.?: it uses \+JOBNAME\+ and has no name/);
});

test('a sent script whose #! line ends in CR gets a warning', LONG, async () => {
  const { mig, folder } = userAt(await serve());
  writeFiles(folder, { dos: '#!/bin/sh\r\ntrue\r\n', unix: '#!/bin/sh\necho "\r\n"' });
  const { status, stderr } = await mig('submit', '--send', 'dos', '--send', 'unix', '--', './dos');
  expect([status, stderr.match(/.*carriage return/g)]).toEqual([0, [expect.stringContaining('dos')]]);
});

test('a missing setting is said to be required', () => {
  const folder = scratchFolder();
  writeFiles(folder, { 'mig.toml': '[tls]\nkey = "k"\n[mail]\n' });
  expect(() => readConfig(join(folder, 'mig.toml'))).toThrow(
    /tls\.certificate is required\n.*mail\.server is required\n.*mail\.from is required/,
  );
});
