/** The shim beside other libraries, under sanitizers, and on the oldest glibc that it supports. */
import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { buildNative } from '../../scripts/build-native.js';
import { compile, deskWith, inProject } from '../jobs.ts';
import { expectModelToAgree } from '../model.ts';
import { CORNER_FLAGS, CORNERS, expectSameAsLocal, LARGE, WAYS_TO_MAP } from '../transparency.ts';
import { need } from './needs.ts';

const folder = mkdtempSync(join(tmpdir(), 'mig-hosts-'));
afterAll(() => rmSync(folder, { recursive: true }));

test.each([
  ['libjemalloc.so.2', 'libjemalloc2'],
  ['libtcmalloc_minimal.so.4', 'libtcmalloc-minimal4'],
])('with %s preloaded before and after it', (library, debianPackage) => {
  need({ [`/usr/lib/x86_64-linux-gnu/${library}`]: debianPackage });
  // The loader, started by hand, takes its list as it is given.
  const after = `/lib64/ld-linux-x86-64.so.2 --preload ${library} /usr/bin/md5sum data/big`;
  return expectSameAsLocal(`LD_PRELOAD=${library} sh -c 'ls data; md5sum data/big'; ${after}`);
});

test('in a program that is built with ASan', () =>
  expectSameAsLocal(`${compile('reader', ['-fsanitize=address'])} data/big data/big 2 0 5000 5000 99`));

describe('built with ASan and UBSan', () => {
  const env = { MIG_NATIVE: join(folder, 'sanitized'), ASAN_OPTIONS: 'verify_asan_link_order=0:detect_leaks=0' };
  const sanitize = ['-fsanitize=address,undefined'];
  beforeAll(() => {
    cpSync(inProject('native'), join(folder, 'source'), {
      recursive: true,
      filter: (path) => !path.endsWith('/build'),
    });
    buildNative(join(folder, 'source'), env.MIG_NATIVE, ['-Dsanitize=1']);
  });

  test('it reports a read into too small a buffer', async () => {
    const { desk } = await deskWith({ file: 'more than eight bytes' });
    Object.assign(desk.env, env);
    const program = join(desk.root, 'overflow');
    const source =
      '#include <fcntl.h>\n#include <stdlib.h>\n#include <unistd.h>\nint main(int n, char **a) { int fd = open("file", 0); char *b = malloc(8); pread(fd, b, 1, 0); return syscall(0, fd, b, 20) < 0; }';
    execFileSync('cc', [...sanitize, '-w', '-x', 'c', '-', '-o', program], { input: source });
    expect((await desk.run(['-i', 'file'], [program])).stderr).toMatch(/heap-buffer-overflow.*copy_cached/s);
  });

  test.each(CORNERS)('%s', (name) =>
    expectSameAsLocal(`${compile('corners', [...CORNER_FLAGS, ...sanitize])} ${name}`, { env }),
  );

  test.each(WAYS_TO_MAP)('a mapping: %s', (way) =>
    expectSameAsLocal(`${compile('mapped')} ${way}`, { env, files: LARGE }),
  );

  test('the listener', () => expectModelToAgree(compile('model', ['-static']), 5, 300, [], { env }));

  test('the model', () => expectModelToAgree(compile('model', sanitize), 10, 300, ['--cache', '1M'], { env }));
});

describe('on glibc 2.28', () => {
  const root = process.env.MIG_OLD_SYSROOT ?? join(folder, 'conda/x86_64-conda-linux-gnu/sysroot');
  beforeAll(() => {
    if (process.env.MIG_OLD_SYSROOT) return;
    const made = spawnSync('micromamba', [
      'create',
      '-y',
      '-q',
      '-p',
      join(folder, 'conda'),
      '-c',
      'conda-forge',
      'sysroot_linux-64=2.28',
    ]);
    if (made.status !== 0)
      throw new Error(`this test needs micromamba, or a glibc 2.28 sysroot in MIG_OLD_SYSROOT: ${made.stderr}`);
  }, 600_000);
  const old = [
    `--sysroot=${root}`,
    `-B${root}/usr/lib64`,
    `-L${root}/usr/lib64`,
    `-Wl,--dynamic-linker=${root}/lib64/ld-linux-x86-64.so.2`,
    `-Wl,--disable-new-dtags,-rpath=${root}/lib64`,
  ];

  test.each(CORNERS)('%s', (name) => expectSameAsLocal(`${compile('corners', [...CORNER_FLAGS, ...old])} ${name}`));

  test('the launchers start', async () => {
    const loader = [`${root}/lib64/ld-linux-x86-64.so.2`, '--library-path', `${root}/lib64`];
    const run = (...words) => spawnSync(loader[0], [...loader.slice(1), ...words], { encoding: 'utf8' }).stdout;
    expect(run(inProject('dist/native/mig-exec'), '--command', 'echo', 'hello')).toBe('hello\n');
    expect(run(inProject('dist/native/mig-job'), '--', '/bin/echo', 'hello')).toBe('hello\n');
  });
});
