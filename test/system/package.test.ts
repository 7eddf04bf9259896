import { execFile, execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { deskWith, inProject } from '../jobs.ts';
import { scratchFolder } from '../server/harness.ts';
import { need } from './needs.ts';

const npm = (cwd: string, ...args: string[]) =>
  execFileSync('npm', [...args, '--no-audit', '--no-fund', '--loglevel=error'], { cwd, encoding: 'utf8' });

test.each([
  [
    'npm pack',
    (folder: string) =>
      join(folder, npm(inProject(''), 'pack', '--ignore-scripts', '--pack-destination', folder).trim()),
  ],
  ['a git URL', () => `git+file://${inProject('')}`],
])(
  'installed from %s, mig works',
  async (_, source) => {
    need({ git: 'git' });
    const folder = join(scratchFolder(), 'with a space');
    mkdirSync(folder);
    writeFileSync(join(folder, 'package.json'), '{}');
    npm(folder, 'install', source(folder));

    const { desk, data } = await deskWith({ file: 'the bytes' });
    const mig = async (...args: string[]) =>
      (await promisify(execFile)(join(folder, 'node_modules/.bin/mig'), args, { cwd: desk.folder, env: desk.env }))
        .stdout;
    expect(await mig('run', '-i', 'file', '--', 'cat', 'file')).toBe('the bytes');
    expect(await mig('user', 'list', '--data', data.root)).toContain('admin');
  },
  600_000,
);
