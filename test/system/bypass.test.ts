/** Programs that cannot load the shim, or go round it, where the listener cannot serve them. */
import { execFileSync } from 'node:child_process';
import { chmodSync, chownSync, copyFileSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { compile, deskWith, md5, noise } from '../jobs.ts';
import { MiB, scratchFolder } from '../server/harness.ts';
import { expectSameAsLocal } from '../transparency.ts';
import { need, needRoot } from './needs.ts';

const WITHOUT_LISTENER = { MIG_LISTENER: 'off' };

async function expectMadeReal(command: string, why: RegExp) {
  const { stderr } = await expectSameAsLocal(command, { env: WITHOUT_LISTENER });
  expect(stderr.match(/so the inputs are fetched first/g)).toHaveLength(1);
  expect(stderr).toMatch(why);
}

test.each([
  'busybox md5sum data/big; busybox find . -type f | sort',
  'busybox md5sum < data/big',
  '{ head -c 5 >/dev/null; busybox dd bs=1000 count=7 2>/dev/null | md5sum; head -c 9 | md5sum; busybox md5sum; } < data/big',
  'exec 7<> data/text; busybox sh -c "echo static >&7"; echo dynamic >&7; cat data/text; busybox cat /dev/fd/7',
  '{ echo one; busybox echo two; busybox ls absent || true; echo three; } >> data/text 2>&1; cat data/text',
  'exec 7< data/big; rm data/big; busybox true; md5sum <&7',
  'printf "#!/bin/busybox sh\\nmd5sum data/big\\n" > wrapped; chmod +x wrapped; ./wrapped',
  `python3 -c "import os; os.waitpid(os.posix_spawnp('busybox', ['md5sum'], {}, file_actions=[(os.POSIX_SPAWN_DUP2, os.open('data/big', 0), 0)]), 0)"`,
])('static: %s', (command) => {
  need({ '/bin/busybox': 'busybox-static' });
  return expectMadeReal(command, /is statically linked/);
});

test('musl', () => {
  need({ 'musl-gcc': 'musl-tools' });
  return expectMadeReal(
    `${compile('reader', [], 'musl-gcc')} data/big data/big 1 0 70000 70000 50`,
    /not built for glibc/,
  );
});

test.each([['-linkmode=external'], ['-linkmode=external -buildid= -s -w']])('Go, dynamically linked: %s', (flags) => {
  need({ go: 'golang-go' });
  const folder = scratchFolder();
  const source =
    'package main\nimport "C"\nimport ("fmt"; "os")\nfunc main() { b, e := os.ReadFile("data/big"); fmt.Println(len(b), b[77777], e) }';
  writeFileSync(join(folder, 'main.go'), source);
  execFileSync('go', ['build', `-ldflags=${flags}`, 'main.go'], {
    cwd: folder,
    env: { ...process.env, GOCACHE: join(folder, 'cache') },
  });
  return expectMadeReal(join(folder, 'main'), /is a Go program/);
});

test('setgid', () => {
  needRoot();
  const program = join(scratchFolder(), 'md5sum');
  copyFileSync('/usr/bin/md5sum', program);
  chownSync(program, 0, 65534);
  chmodSync(program, 0o2755);
  return expectMadeReal(`${program} data/big`, /raised privileges/);
});

test('ldconfig and ldd cause no fetching', async () => {
  const { stderr, stats } = await expectSameAsLocal(
    `python3 -c "import ctypes.util; print(ctypes.util.find_library('m'))"; ldd /bin/cat >/dev/null`,
  );
  expect({ stderr, onDisk: stats.diskBytes }).toEqual({ stderr: '', onDisk: 0 });
});

test.each([
  [['--disk', '1G'], /--disk leaves 1 GiB/],
  [[], /are free/],
])('inputs that do not fit %j end the run at once', async (options, message) => {
  need({ busybox: 'busybox-static' });
  const { desk, home } = await deskWith({ huge: '' });
  Object.assign(desk.env, WITHOUT_LISTENER);
  truncateSync(join(home, 'huge'), 15e12);
  const result = await desk.run(['-i', 'huge', ...options], 'busybox true || true; exec sleep 1000');
  expect(result).toMatchObject({ status: 125, stderr: expect.stringMatching(message), stats: { diskBytes: 0 } });
  expect(desk.leftovers()).toEqual([]);
});

test('what a static program changes in place is sent as ranges', async () => {
  need({ busybox: 'busybox-static' });
  const bytes = noise(8 * MiB);
  const { desk, home } = await deskWith({ file: bytes });
  Object.assign(desk.env, WITHOUT_LISTENER);
  const { status, stats } = await desk.run(
    ['-i', 'file', '-o', 'file'],
    'printf abc | busybox dd of=file bs=1 seek=5000000 conv=notrunc',
  );
  bytes.write('abc', 5_000_000);
  expect({ status, sent: stats.bytesSent, digest: md5(readFileSync(join(home, 'file'))) }).toEqual({
    status: 0,
    sent: 16384,
    digest: md5(bytes),
  });
});
