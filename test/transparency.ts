/** Runs a command on local files and through `mig run`, and compares. */
import { spawnSync } from 'node:child_process';
import { chmodSync, cpSync, readFileSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { deskWith, inProject, noise } from './jobs.ts';
import { scratchFolder } from './server/harness.ts';

export const CORNERS = [
  ...readFileSync(inProject('test/programs/corners.c'), 'utf8').matchAll(/CORNER\((\w+)\),/g),
].map(([, name]) => name);
export const CORNER_FLAGS = ['-D_FORTIFY_SOURCE=2', '-Wno-unused-result', '-Wno-unused-value', '-ldl', '-lrt'];

const FILES = {
  'data/big': noise(3_000_001),
  'data/text': 'ærø\nsecond\nthird\n',
  'data/empty': '',
  'data/odd #1 100%25 ø?\n.txt': 'odd',
  'data/script': '#!/bin/sh\necho from a script\n',
};
const MANY = Object.fromEntries(Array.from({ length: 600 }, (_, index) => [`data/many/${index}`, `${index}\n`]));

export async function expectSameAsLocal(command: string, { files = {}, options = [] as string[], env = {} } = {}) {
  const all = { ...FILES, ...(/many|walkers/.test(command) && MANY), ...files };
  const { desk, home } = await deskWith(all);
  for (const name of Object.keys(all)) {
    if (/script|program/.test(name)) chmodSync(join(home, name), 0o755);
    utimesSync(join(home, name), 1e9, 1e9);
  }
  const local = scratchFolder();
  cpSync(home, local, { recursive: true, preserveTimestamps: true });
  Object.assign(desk.env, env);
  const wanted = spawnSync('sh', ['-ec', command], { cwd: local, env: desk.env, encoding: 'utf8' });
  expect(wanted, wanted.stderr).toMatchObject({ status: 0, stdout: expect.stringMatching(/./) });

  const got = await desk.run(['-i', 'data', ...options], command);
  expect({ status: got.status, stdout: got.stdout }, got.stderr).toEqual({ status: 0, stdout: wanted.stdout });
  return { ...got, desk, home, local };
}

export const LARGE = { 'data/large': noise(20 * 1024 * 1024 + 77) };
export const WAYS_TO_MAP = [
  'passes',
  'kernel',
  'private_writes',
  'shared_writes',
  'forks',
  'reshaping',
  'own_handlers',
  'contention',
];
