import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { compile, deskWith } from '../jobs.ts';
import { scratchFolder } from '../server/harness.ts';
import { CORNER_FLAGS, CORNERS, expectSameAsLocal } from '../transparency.ts';

describe('as for a local file', () => {
  test.each(CORNERS)('libc: %s', (name) => expectSameAsLocal(`${compile('corners', CORNER_FLAGS)} ${name}`));

  test.each([
    'cat data/empty data/odd* data/big | md5sum; sha256sum data/big; tail -c 70001 data/big | md5sum',
    'cp data/big copy; tar -Scf - data/big | tar -xOf - | cmp - copy; md5sum copy',
    '{ read -r line; echo "$line"; head -n 1; cat; } < data/text',
    'md5sum /dev/stdin < data/big; ln -s /dev/stdin link; test -r link < data/big; md5sum link < data/big',
    'exec 7< data/big; rm data/big; md5sum <&7; md5sum /dev/fd/7; ls data',
    'stat -c "%F %s %Y %h %a" data/big data/empty data/script; ls -A . data; find . -type f -size +1',
    'cd data; ln -s ../data/text link; wc -l link "$(realpath link)" | cut -c1-3',
    'seq 8 | xargs -P8 -I{} md5sum data/big',
    'env -i /bin/cat data/text; data/script; PATH=data script',
    'exec 9< data/text; flock 9; flock -n data/text echo free || echo held; exec 9<&-; flock -n data/text echo free',
    'for w in 1 2 3; do (for n in $(seq 100); do echo same; done >> data/text) & done; wait; md5sum data/text',
    'printf abc | dd of=data/big bs=1 seek=99999 conv=notrunc status=none; truncate -s 200000 data/big; md5sum data/big',
    `python3 -c "import subprocess; subprocess.run(['/bin/cat'], stdin=open('data/text'), env={})"`,
    `${process.execPath} -e "fs.promises.readFile('data/big').then((b) => console.log(b.at(-1), fs.statSync('data/big').size))"`,
    'cat data/text 0<&-; (ulimit -n 16; md5sum data/big)',
  ])('%s', (command) => expectSameAsLocal(command));

  test('a time zone, which glibc opens by itself', () => {
    // The least that the format allows: one zone, nine hours east.
    const zone = Buffer.concat([
      Buffer.from('TZif'),
      Buffer.alloc(32),
      Buffer.from('000000010000000400007e900000', 'hex'),
      Buffer.from('EST\0'),
    ]);
    return expectSameAsLocal('TZ=:$PWD/data/zone date -d @0; TZDIR=$PWD/data TZ=zone date -d @0', {
      files: { 'data/zone': zone },
    });
  });

  test('ldd', () =>
    expectSameAsLocal('ldd data/program | cut -d"(" -f1 | grep -v mig-', {
      files: { 'data/program': readFileSync('/bin/cat') },
    }));

  test('a program that is an input loads its library, which is one too, by RUNPATH', async () => {
    const folder = scratchFolder();
    const cc = (source, ...flags) =>
      execFileSync('cc', ['-x', 'c', '-', '-x', 'none', ...flags], { input: source, cwd: folder });
    cc('int answer(void) { return 42; }', '-shared', '-fPIC', '-o', 'libanswer.so');
    cc(
      '#include <stdio.h>\nint answer(void); int main(void) { printf("%d", answer()); }',
      '-o',
      'program',
      '-L.',
      '-lanswer',
      '-Wl,-rpath,$ORIGIN',
    );
    const files = Object.fromEntries(
      ['program', 'libanswer.so'].map((name) => [`data/${name}`, readFileSync(join(folder, name))]),
    );
    const { stats, desk } = await expectSameAsLocal('env -i data/program', { files });
    expect(stats.bytesFetched).toBeLessThan(100_000);
    expect(desk.leftovers()).toEqual([]);
  });
});

test('a call that goes round the shim fails, and neither reads zeros nor loses a write', async () => {
  const { desk } = await deskWith({ file: 'some bytes' });
  const [EBADF, EPERM, ENXIO] = [9, 1, 6];
  expect((await desk.run(['-i', 'file'], [compile('inline'), 'file'])).stdout).toBe(`-${EBADF} -${EPERM} -${ENXIO}\n`);
});

test('a process that touches no input makes no contact with the pager', async () => {
  const { desk } = await deskWith({ file: 'some bytes' });
  const { stdout } = await desk.run(['-i', 'file'], ['cat', '/proc/self/maps']);
  expect(stdout).toContain('mig-shim.so');
  expect(stdout).not.toContain('mig-cache');
});
