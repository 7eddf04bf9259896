/** Programs that bypass libc, served on demand. */
import { execFile, execFileSync } from 'node:child_process';
import { truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { beforeAll, expect, test } from 'vitest';
import { describeMachine } from '../../preload/machine.ts';
import { gridWith } from '../grid.ts';
import { compile, deskWith, inProject, noise } from '../jobs.ts';
import { expectModelToAgree } from '../model.ts';
import { MiB, scratchFolder } from '../server/harness.ts';
import { CORNER_FLAGS, CORNERS, expectSameAsLocal, LARGE, WAYS_TO_MAP } from '../transparency.ts';
import { AS_NOBODY, need } from './needs.ts';

beforeAll(async () => {
  need({ busybox: 'busybox-static' });
  expect((await describeMachine()).listener, 'these tests need a kernel that allows the listener: see mig doctor').toBe(
    true,
  );
});

async function expectOnDemand(command: string, options = {}) {
  expect((await expectSameAsLocal(command, options)).stderr).not.toContain('fetched first');
}

// A signal that comes before the listener has taken a call interrupts it, so `signals` asks for restarts here.
test.each(CORNERS)('libc: %s', (name) =>
  expectOnDemand(`MIG_SHIM=off RESTART=1 ${compile('corners', CORNER_FLAGS)} ${name}`),
);

test.each(WAYS_TO_MAP)('a mapping: %s', (way) =>
  expectOnDemand(`${compile('mapped', ['-static'])} ${way}`, { files: LARGE }),
);

test.each([
  'busybox md5sum data/big; busybox find . -type f | sort; busybox stat -c "%F %s %h %Y" data/big',
  '{ head -c 5 >/dev/null; busybox dd bs=1000 count=7 2>/dev/null | md5sum; head -c 9 | md5sum; busybox md5sum; } < data/big',
  'ln -s /dev/stdin link; busybox md5sum link /dev/stdin /proc/self/fd/0 /dev/fd/7 < data/big 7< data/text',
  'busybox sh -c "cd data; ln -s ../data/text l; /usr/bin/wc l; ./script; mv big ../moved; /usr/bin/env -i busybox md5sum ../moved; rm ../moved"',
  'for w in 1 2 3; do (busybox sh -c "for n in $(seq -s " " 50); do echo same >> data/text; done") & done; wait; md5sum data/text',
  `busybox sh -c 'for n in $(seq 400); do (:) & test -f data/big && : < data/text || echo interrupted; done; wait; echo done'`,
  'busybox cat data/big | head -c 10 | md5sum; seq 8 | busybox xargs -P8 -I{} busybox md5sum data/big',
])('%s', (command) => expectOnDemand(command));

test(
  'the model, with forks',
  () => expectModelToAgree(compile('model', ['-static']), 20, 500, ['--cache', '1M']),
  300_000,
);

test('threads that map and read one descriptor at once', () =>
  expectOnDemand(
    `cat data/big > local; ${compile('reader', ['-static', '-DMAPPING'])} data/big local 6 0 9000 20480 140`,
  ));

test('SQLite writers under the listener and under the shim exclude each other', async () => {
  need({ sqlite3: 'sqlite3' });
  const { desk, home } = await deskWith({});
  execFileSync('sqlite3', [join(home, 'db'), 'create table t(n); insert into t values (0)']);
  const writer = `for n in $(seq 25); do sqlite3 -cmd '.timeout 60000' db 'update t set n = n + 1'; done`;
  expect(
    await desk.run(
      ['-i', 'db', '-o', 'db'],
      `for shim in on on off off; do (export MIG_SHIM=$shim; ${writer}) & done; wait`,
    ),
  ).toMatchObject({ status: 0, stderr: '' });
  expect(execFileSync('sqlite3', [join(home, 'db'), 'select n from t']).toString()).toBe('100\n');
});

test('--listener serves inline system calls', async () => {
  const { desk } = await deskWith({ file: 'enough bytes for a read and a write' });
  expect((await desk.run(['--listener', '-i', 'file'], `${compile('inline')} file; rm file`)).stdout).toBe('10 10 4\n');
});

test.each([
  'bwrap --ro-bind / / --unshare-all sh -c "echo x >> data/text" || echo refused',
  `chmod 755 . data; busybox sh -c 'chmod 600 data/text; ${AS_NOBODY.join(' ').replace('setpriv', '/usr/bin/setpriv')} /bin/busybox cat data/text' || echo refused`,
])('it opens no input that the caller may not: %s', (command) => expectOnDemand(command));

test('a process that we cannot look into gets real files', async () => {
  const { desk } = await deskWith({ 'data/file': 'x' });
  const hidden = "import ctypes, os; ctypes.CDLL(None).prctl(4, 0); print([e.is_file() for e in os.scandir('data')])";
  // Without its capabilities, root is held to the same rule as anyone.
  const command = [
    '--bounding-set=-all',
    process.execPath,
    inProject('bin/mig.js'),
    'run',
    '--listener',
    '-i',
    'data',
    '--',
    '/usr/bin/python3',
    '-Ic',
    hidden,
  ];
  expect((await promisify(execFile)('setpriv', command, { cwd: desk.folder, env: desk.env })).stdout).toBe('[True]\n');
});

test('with the pager dead, reads fail', async () => {
  const { desk } = await deskWith({ file: noise(MiB) });
  const job = desk.start(
    ['-i', 'file'],
    `busybox sh -c 'exec 7< file; echo ready; sleep 2; head -c 9 <&7 | od -c' & wait`,
  );
  await job.printed('ready');
  job.child.kill('SIGKILL');
  expect((await job.ended).stdout).toBe('ready\n');
});

const GO = `package main
import ("fmt"; "os"; "sync")
func main() {
  f, _ := os.Open("huge")
  var all sync.WaitGroup
  for i := int64(1); i <= 100; i++ {
    all.Add(1)
    go func(at int64) { defer all.Done(); if n, _ := f.ReadAt(make([]byte, 4096), at); n != 4096 { os.Exit(1) } }(i * i * i * 7919)
  }
  all.Wait()
  fmt.Println("read")
}`;

function buildGo(): string {
  need({ go: 'golang-go' });
  const folder = scratchFolder();
  writeFileSync(join(folder, 'main.go'), GO);
  execFileSync('go', ['build', 'main.go'], { cwd: folder, env: { ...process.env, GOCACHE: join(folder, 'cache') } });
  return join(folder, 'main');
}

const python = (code: string) => `/usr/bin/python3 -c '${code}'`;
const HUGE: [string, () => string, string, string?][] = [
  ['busybox tail', () => 'busybox tail -c 1000 huge | wc -c', '1000\n'],
  ['a Go program at 100 places', buildGo, 'read\n'],
  [
    'a musl program in the middle',
    () => `${compile('reader', [], 'musl-gcc')} huge /dev/zero 1 5368709120 4096 0 1`,
    'same\n',
  ],
  [
    'a program in a container',
    () =>
      'bwrap --unshare-all --ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64 --bind . /w --clearenv /usr/bin/tail -c 9 /w/huge | wc -c',
    '9\n',
  ],
  [
    'a row of a mapped array',
    () => python('import numpy; print(numpy.load("huge", mmap_mode="r")[77777].sum())'),
    '5.0\n',
    python('import numpy; numpy.lib.format.open_memmap("huge", "w+", float, (131072, 10240))[77777, 3] = 5'),
  ],
  [
    'an LMDB lookup',
    () =>
      python(
        'import lmdb; print(lmdb.open("huge", subdir=False, readonly=True, lock=False).begin().get(b"0077777")[:3])',
      ),
    "b'777'\n",
    python(
      'import lmdb; t = lmdb.open("huge", subdir=False, lock=False, map_size=10 << 30).begin(write=True); [t.put(b"%07d" % n, b"%d" % n * 40) for n in range(200000)]; t.commit()',
    ),
  ],
];

test.each(HUGE)('of 10 GiB, at most 8 MiB is fetched for %s', async (name, command, stdout, prepare = ':') => {
  need({
    bwrap: 'bubblewrap',
    'musl-gcc': 'musl-tools',
    '/usr/lib/python3/dist-packages/numpy': 'python3-numpy',
    '/usr/lib/python3/dist-packages/lmdb': 'python3-lmdb',
  });
  const { desk, home } = await deskWith({ huge: '' });
  execFileSync('sh', ['-c', prepare], { cwd: home });
  truncateSync(join(home, 'huge'), 10 * 1024 * MiB + 128);
  const result = await desk.run(['-i', 'huge'], command());
  expect(result).toMatchObject({ status: 0, stdout, stderr: '' });
  expect(result.stats.bytesFetched).toBeLessThanOrEqual(8 * MiB);
  console.log(`${name}: ${result.stats.bytesFetched} bytes`);
});

test('a mapping can be touched at more places than a process may have mappings', async () => {
  const { desk, home } = await deskWith({ 'data/large': '' });
  truncateSync(join(home, 'data/large'), 2 * 1024 * MiB);
  expect(await desk.run(['-i', 'data', '--policy', 'fixed:16K'], `${compile('mapped')} scattered`)).toMatchObject({
    status: 0,
    stdout: 'sum = 0\n',
  });
}, 300_000);

test('under a pilot too, and it opens nothing that the confined job cannot', async () => {
  const { startPilot, run, home, data, jobs } = await gridWith({ huge: '' });
  truncateSync(join(home, 'huge'), 100e9);
  startPilot();
  const job = await run([`busybox cat ${data.profile('admin')}/key.pem`, 'busybox tail -c 9 huge | wc -c'], {
    inputs: [{ from: 'huge' }],
  });
  expect(job).toMatchObject({ exitCodes: [1, 0], stdout: '9\n', stderr: expect.stringContaining('Permission denied') });
  expect((await jobs.resources())[0].pilots[0].machine).toMatchObject({
    listener: true,
    glibc: expect.stringMatching(/^2\./),
  });
});
