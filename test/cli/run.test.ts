import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { BEYOND_EARLY_BYTES, Desk, deskWith, inProject, md5, noise } from '../jobs.ts';
import { MiB } from '../server/harness.ts';

describe('the command', () => {
  test('has our standard streams, arguments as typed, and gives its exit status', async () => {
    const { child, ended } = new Desk().start([], ['sh', '-c', 'cat; echo "$0" >&2; exit 7', '--cache $HOME']);
    child.stdin.end('through');
    expect(await ended).toMatchObject({ status: 7, stdout: 'through', stderr: '--cache $HOME\n' });
  });

  test('that does not exist gives 127 and its name', async () => {
    const { desk } = await deskWith({ file: 'x' });
    desk.env.PATH = '/usr/bin'; // a folder that cannot be searched would make it 126
    expect(await desk.run(['-i', 'file'], ['no-such-program'])).toMatchObject({
      status: 127,
      stderr: expect.stringContaining('no-such-program'),
    });
    expect(desk.leftovers()).toEqual([]);
  });

  test.each(['SIGTERM', 'SIGHUP', 'SIGUSR1', 'SIGKILL'] as const)(
    'that dies by %s takes mig with it',
    async (signal) => {
      const { desk } = await deskWith({ file: 'x' });
      expect((await desk.run(['-i', 'file'], `kill -${signal.slice(3)} $$`)).status).toBe(signal);
      expect(desk.leftovers()).toEqual([]);
    },
  );

  test('gets arguments and variables that are not UTF-8 as they are', () => {
    const inner = 'printf %s "$0" "$V" | od -An -tx1';
    const script = `V=$(printf 'a\\351'); export V; exec "$0" "$1" run -- sh -c '${inner}' "$(printf '\\377b')"`;
    expect(execFileSync('sh', ['-c', script, process.execPath, inProject('bin/mig.js')]).toString()).toBe(
      ' ff 62 61 e9\n',
    );
  });

  test.each([
    ['Ctrl-C', "os.write(terminal, b'\\3')"],
    ['SIGINT to mig alone', 'os.kill(pid, 2)'],
  ])('on a terminal, gets %s once', (_, interrupt) => {
    const counter =
      "import signal, time; n = []; signal.signal(2, lambda *_: n.append(1)); print('ready'); signal.pause(); time.sleep(0.5); print('got', len(n))";
    const script = `import os, pty, sys
pid, terminal = pty.fork()
if not pid: os.execv(sys.argv[1], sys.argv[1:])
lines = open(terminal, 'rb', 0)
lines.readline(); import time; time.sleep(0.3); ${interrupt}; print(lines.readline())`;
    expect(
      execFileSync('python3', [
        '-c',
        script,
        process.execPath,
        inProject('bin/mig.js'),
        'run',
        '--',
        'python3',
        '-c',
        counter,
      ]).toString(),
    ).toContain('got 1');
  });

  test('can be interrupted while it waits for a server that is away', async () => {
    const { desk, close } = await deskWith({ file: BEYOND_EARLY_BYTES });
    const job = desk.start(['-i', 'file'], ['python3', '-uc', "print('ready'); input(); open('file').read()"]);
    await job.printed('ready');
    await close();
    job.child.stdin.end('\n');
    await once(job.child.stderr, 'readable');
    job.child.kill('SIGINT');
    expect((await job.ended).stderr).toContain('interrupted while the command was waiting');
  });

  test('gets the signals that mig gets', async () => {
    const job = new Desk().start([], 'trap "echo caught; exit 3" TERM; echo ready; read -r never || true');
    await job.printed('ready');
    job.child.kill('SIGTERM');
    expect(await job.ended).toMatchObject({ status: 3, stdout: 'ready\ncaught\n' });
  });
});

describe('inputs', () => {
  test('take their own name or a given one, and are gone afterwards', async () => {
    const { desk } = await deskWith({ 'a/one': '1', 'a/b/two': '2', 'k=v': '3' });
    const result = await desk.run(['-i', 'a/one', '-i', 'x/y=/a/', '-i', 'k\\=v'], 'cat one x/y/one x/y/b/two k=v');
    expect(result).toMatchObject({ status: 0, stdout: '1123', stderr: '', stats: { inputs: 4, bytesRead: 4 } });
    expect(desk.leftovers()).toEqual([]);
  });

  test.each([
    [['-i', 'there', '-i', 'absent'], /absent/],
    [['-i', 'there', '-i', 'there=other'], /would both be there/],
    [['-i', 'there', '-i', 'there/below=other'], /is a file, but there is a folder/],
    [['-i', '../up=there'], /inside the folder/],
    [['-i', 'there', '--cache', '4Q'], /not a size/],
    [['-i', 'there', '--stats', '/no/such/folder/stats'], /no such file/],
  ])('%j is refused before the command starts', async (options, message) => {
    const { desk } = await deskWith({ there: 'x', other: 'y' });
    expect(await desk.run(options, 'echo ran')).toMatchObject({
      status: 125,
      stdout: '',
      stderr: expect.stringMatching(message),
    });
    expect(desk.leftovers()).toEqual([]);
  });

  test('never replace a local file, and share a local folder', async () => {
    const { desk } = await deskWith({ 'data/a': 'remote', 'data/b': 'remote' });
    mkdirSync(join(desk.folder, 'data'));
    writeFileSync(join(desk.folder, 'data/b'), 'mine');
    expect(await desk.run(['-i', 'data'], 'true')).toMatchObject({
      status: 125,
      stderr: expect.stringContaining('data/b exists here'),
    });
    expect((await desk.run(['-i', 'data/a=data/a'], 'cat data/*')).stdout).toBe('remotemine');
    expect(desk.leftovers()).toEqual(['data', 'data/b']);
  });

  test('of a live run are left alone, and those of a killed run are cleared', async () => {
    const { desk } = await deskWith({ 'data/a': 'bytes', 'data/b': 'more' });
    const first = desk.start(
      ['-i', 'data'],
      'mv data/b moved; echo ready; read -r go; cat data/a; echo; read -r never',
    );
    await first.printed('ready');
    expect(await desk.run(['-i', 'data'], 'true')).toMatchObject({
      status: 125,
      stderr: expect.stringMatching(/another run.*--scratch/),
    });
    expect((await desk.run(['--scratch', '-i', 'data'], 'cat data/a')).stdout).toBe('bytes');
    first.child.stdin.write('\n');
    await first.printed('bytes');
    first.child.kill('SIGKILL');
    await first.ended;
    expect(desk.leftovers()).toContain('moved');
    expect((await desk.run(['-i', 'data'], 'ls')).stdout).toBe('data\n');
    expect(desk.leftovers()).toEqual([]);
  });

  test('give a process that outlives the pager an I/O error, not a hang', async () => {
    const { desk } = await deskWith({ file: noise(MiB) });
    const job = desk.start(
      ['-i', 'file'],
      'exec 7< file; (echo ready; while kill -0 $PPID; do sleep 0.05; done 2>&-; cat <&7 || cat file) & wait',
    );
    await job.printed('ready');
    job.child.kill('SIGKILL');
    const { stdout, stderr } = await job.ended;
    expect(stdout).toBe('ready\n');
    expect(stderr.match(/Input\/output error/g)).toHaveLength(2);
  });

  test('are cleared from a folder that the command has made read-only', async () => {
    const { desk } = await deskWith({ 'data/deep/file': 'x' });
    expect(await desk.run(['-i', 'data'], 'chmod -R a-w data')).toMatchObject({ status: 0, stderr: '' });
    expect(desk.leftovers()).toEqual([]);
  });

  test('fail the run for a process that cannot reach the pager at all', async () => {
    const { desk } = await deskWith({ file: 'x' });
    const starved = "import os, resource; resource.setrlimit(7, (3, 3)); print(os.path.exists('file'))";
    expect(await desk.run(['-i', 'file'], ['python3', '-Ic', starved])).toMatchObject({
      status: 125,
      stderr: expect.stringContaining('could not reach'),
    });
  });

  test('are ordinary files under --copy', async () => {
    const { desk } = await deskWith({ file: noise(5 * MiB) });
    const { stdout, stats } = await desk.run(['--copy', '-i', 'file'], 'echo "[$MIG_PAGER]"; md5sum file');
    expect(stdout).toBe(`[]\n${md5(noise(5 * MiB))}  file\n`);
    expect(stats.bytesFetched).toBe(5 * MiB);
    expect(desk.leftovers()).toEqual([]);
  });

  test('reach a program that is started without the shim, such as a nested run', async () => {
    const { desk } = await deskWith({ outer: 'out', inner: 'in' });
    expect((await desk.run(['-i', 'outer'], 'MIG_SHIM=off sh -c \'cat outer; echo "[$LD_PRELOAD]"\'')).stdout).toBe(
      'out[]\n',
    );
    const nested = await desk.run(
      ['-i', 'outer'],
      [process.execPath, inProject('bin/mig.js'), 'run', '-i', 'inner', '--', 'cat', 'outer', 'inner'],
    );
    expect(nested).toMatchObject({ status: 0, stdout: 'outin' });
    expect(desk.leftovers()).toEqual([]);
  });

  test('on another file system than TMPDIR keep their state out of listings', async () => {
    const { desk } = await deskWith({ file: 'bytes' });
    desk.moveToMemory();
    expect((await desk.run(['-i', 'file'], 'ls -A; find . -type f; cat file')).stdout).toBe('file\n./file\nbytes');
    expect(readdirSync(desk.folder)).toEqual([]);
  });
});

test('--scratch finds a script where the user is, and keeps what was not published', async () => {
  const { desk, home } = await deskWith({ file: 'bytes' });
  writeFileSync(join(desk.folder, 'job.sh'), 'cat file > "$1"\n', { mode: 0o755 });
  expect(await desk.run(['--scratch', '-i', 'file', '-o', 'result'], ['./job.sh', 'result'])).toMatchObject({
    status: 0,
    stderr: '',
  });
  expect(readFileSync(join(home, 'result'), 'utf8')).toBe('bytes');
  expect(desk.leftovers()).toEqual(['job.sh']);
  const { stderr } = await desk.run(['--scratch', '-i', 'file'], ['./job.sh', 'undeclared']);
  expect(readFileSync(join(/kept in (.*)/.exec(stderr)?.[1] ?? '', 'undeclared'), 'utf8')).toBe('bytes');
});

describe('what is fetched', () => {
  test('the end of a 100 GB file costs one block, beside the first', async () => {
    const { desk, home } = await deskWith({ huge: '' });
    truncateSync(join(home, 'huge'), 100e9);
    const { stdout, stats } = await desk.run(['-i', 'huge'], 'tail -c 10 huge | wc -c');
    expect(stdout).toBe('10\n');
    expect(stats).toMatchObject({ inputBytes: 100e9, diskBytes: 0 });
    expect(stats.bytesFetched).toBeLessThanOrEqual(2 * 16384);
  });

  test('one pass leaves nothing on disk, and five fetch the file twice at most', async () => {
    const bytes = noise(48 * MiB);
    const { desk } = await deskWith({ file: bytes });
    const once = await desk.run(['-i', 'file', '--cache', '8M'], 'md5sum file');
    expect(once.stats).toMatchObject({ diskBytes: 0, bytesFetched: bytes.length });
    const { stdout, stats } = await desk.run(['-i', 'file', '--cache', '8M'], 'md5sum file file file file file');
    expect(stdout).toBe(`${md5(bytes)}  file\n`.repeat(5));
    expect(stats.bytesFetched).toBeLessThanOrEqual(2.1 * bytes.length);
  });

  test.each([
    ['as a folder lists them', 'tar -cf - data | tar -xOf - | sort -n | md5sum'],
    ['by name', 'cat data/*/* | sort -n | md5sum'],
    ['by number', 'for n in $(seq 0 999); do echo data/$((n / 100))/$n; done | xargs cat | md5sum'],
  ])('small files that are read %s come many to a request', async (_, command) => {
    const lines = Array.from({ length: 1000 }, (_, index) => `${index}\n`);
    const { desk } = await deskWith(
      Object.fromEntries(lines.map((line, index) => [`data/${Math.floor(index / 100)}/${index}`, line])),
    );
    const { stdout, stats } = await desk.run(['-i', 'data'], command);
    expect(stdout).toBe(`${md5(lines.join(''))}  -\n`);
    expect(stats.requests).toBeLessThan(60);
  });

  test('a small file that changes before it is fetched ahead fails its own read', async () => {
    const { desk, home } = await deskWith(Object.fromEntries([...'abcdefghij'].map((name) => [`data/${name}`, name])));
    const job = desk.start(['-i', 'data'], 'echo ready; read -r go; cat data/*');
    await job.printed('ready');
    writeFileSync(join(home, 'data/g'), 'G');
    job.child.stdin.end('\n');
    expect(await job.ended).toMatchObject({
      status: 125,
      stdout: 'ready\nabcdefhij',
      stderr: expect.stringContaining('data/g changed'),
    });
  });

  test('many files read side by side share a small cache', async () => {
    const files = Object.fromEntries(Array.from({ length: 100 }, (_, index) => [`data/${index}`, noise(MiB, index)]));
    const { desk } = await deskWith(files);
    const script =
      "fs=[open(f'data/{i}','rb',0) for i in range(100)]; print(sum(len(f.read(32768)) for _ in range(16) for f in fs))";
    const { stdout, stats } = await desk.run(['-i', 'data', '--cache', '16M'], ['python3', '-c', script]);
    expect(stdout).toBe(`${50 * MiB}\n`);
    expect(stats.bytesFetched).toBeLessThan(100 * MiB);
  });
});
