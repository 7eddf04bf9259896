import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, statSync, truncateSync, unlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { deskWith, md5, noise } from '../jobs.ts';
import { MiB, mig, scratchFolder } from '../server/harness.ts';

const ORIGINAL = noise(3 * MiB + 5);
const PATCHED = Buffer.concat([ORIGINAL.subarray(0, 70_000), Buffer.from('abc'), ORIGINAL.subarray(70_003)]);
const patch = (name: string, at = 70_000) => `printf abc | dd of=${name} bs=1 seek=${at} conv=notrunc status=none`;
const digestAt = (folder: string, name: string) => md5(readFileSync(join(folder, name)));

describe('an input that is also an output', () => {
  test('sends only the pages that changed, of a file of any size', async () => {
    const { desk, home } = await deskWith({ huge: '' });
    truncateSync(join(home, 'huge'), 100e9);
    const result = await desk.run(
      ['-i', 'huge', '-o', 'huge'],
      [5, 50e9, 99e9].map((at) => patch('huge', at)).join(';'),
    );
    expect(result).toMatchObject({ status: 0, stderr: '' });
    expect(result.stats.bytesSent).toBeLessThanOrEqual(2 * 3 * 4096); // a page may go early and then again
    expect(
      execFileSync('dd', [`if=${join(home, 'huge')}`, 'bs=1', `skip=${50e9}`, 'count=4', 'status=none']).toString(),
    ).toBe('abc\0');
    expect(desk.leftovers()).toEqual([]);
  });

  test.each([[[]], [['--copy']]])('goes back where it came from, as ranges %j', async (options) => {
    const { desk, home } = await deskWith({ 'deep/file': ORIGINAL, 'deep/other': 'same' });
    const result = await desk.run([...options, '-i', 'here=deep', '-o', 'here'], patch('here/file'));
    expect(result).toMatchObject({ status: 0, stderr: '' });
    expect(result.stats.bytesSent).toBeLessThanOrEqual(16384);
    expect(digestAt(home, 'deep/file')).toBe(md5(PATCHED));
    expect(desk.leftovers()).toEqual([]);
  });

  test('starts on its way at fsync, and is not seen until the job has succeeded', async () => {
    const { desk, home, client } = await deskWith({ file: ORIGINAL });
    const job = desk.start(['-i', 'file', '-o', 'file'], `${patch('file')}; sync file; echo synced; read -r go`);
    await job.printed('synced');
    await expect
      .poll(async () => (await client.send('GET', '/metrics')).text, { timeout: 30_000 })
      .toMatch(/^mig_staged_bytes [1-9]/m);
    expect(digestAt(home, 'file')).toBe(md5(ORIGINAL));
    job.child.stdin.end('\n');
    expect((await job.ended).status).toBe(0);
    expect(digestAt(home, 'file')).toBe(md5(PATCHED));
  });

  test('may be replaced by renaming another file over it', async () => {
    const { desk, home } = await deskWith({ file: 'old text' });
    expect((await desk.run(['-i', 'file', '-o', 'file'], 'sed -i s/old/new/ file; chmod +x file')).status).toBe(0);
    expect(readFileSync(join(home, 'file'), 'utf8')).toBe('new text');
    expect(statSync(join(home, 'file')).mode & 0o100).toBe(0o100);
    expect(desk.leftovers()).toEqual([]);
  });

  test("does not overwrite another writer's change, and the job's changes are kept", async () => {
    const { desk, home, client } = await deskWith({ file: ORIGINAL });
    const job = desk.start(
      ['-i', 'file', '-o', 'file', '-o', 'log'],
      `${patch('file')}; echo done | tee log; read -r go`,
    );
    await job.printed('done');
    await client.put('file', 'theirs');
    job.child.stdin.end('\n');
    const { status, stderr } = await job.ended;
    expect({ status, home: readdirSync(home), file: readFileSync(join(home, 'file'), 'utf8') }).toEqual({
      status: 125,
      home: ['file'],
      file: 'theirs',
    });

    writeFileSync(join(desk.root, 'copy'), ORIGINAL);
    execFileSync('sh', [
      join(/changes are kept in (\S+)/.exec(stderr)?.[1] ?? stderr, 'apply.sh'),
      join(desk.root, 'copy'),
    ]);
    expect(digestAt(desk.root, 'copy')).toBe(md5(PATCHED));
  });
});

test.each(['mv file backup; echo new > file', 'ln file backup; echo new > other; mv other file'])(
  'a backup survives the publishing of its original: %s',
  async (command) => {
    const { desk, home } = await deskWith({ file: ORIGINAL });
    expect(await desk.run(['-i', 'file', '-o', 'file'], command)).toMatchObject({
      status: 0,
      stderr: expect.stringMatching(/in full: backup\n$/),
    });
    expect([digestAt(desk.folder, 'backup'), digestAt(home, 'file')]).toEqual([md5(ORIGINAL), md5('new\n')]);
  },
);

test.each([[['-o', 'file']], [[]]])(
  'on tmpfs, a write through a mapping of a real file is not lost %j',
  async (options) => {
    const { desk, home } = await deskWith({ file: 'abc' });
    desk.moveToMemory();
    const edit = "import mmap; f = open('file', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0] += 1";
    expect((await desk.run(['--copy', '-i', 'file', ...options], ['python3', '-c', edit])).status).toBe(0);
    expect(readFileSync(join(options.length > 0 ? home : desk.folder, 'file'), 'utf8')).toBe('bbc');
  },
);

test('an input that is moved to a name that is not UTF-8 is left whole', async () => {
  const { desk } = await deskWith({ file: 'abc' });
  expect(
    (await desk.run(['-i', 'file'], 'name=$(printf "caf\\351"); mv file "$name"; printf d >> "$name"')).status,
  ).toBe(0);
  expect(readFileSync(Buffer.from(`${desk.folder}/caf\xe9`, 'latin1'), 'utf8')).toBe('abcd');
  unlinkSync(Buffer.from(`${desk.folder}/caf\xe9`, 'latin1'));
});

describe('outputs that the job makes', () => {
  test('are published with their folders, and stay here too', async () => {
    const { desk, home } = await deskWith({ file: ORIGINAL });
    const command =
      'mkdir -p out/empty out/deep; cat file file > out/deep/twice; : > out/nothing; truncate -s 1G holes; echo end >> holes';
    const { status, stats } = await desk.run(['-i', 'file', '-o', 'out=results/a', '-o', 'holes'], command);
    expect(status).toBe(0);
    expect(readdirSync(join(home, 'results/a'), { recursive: true }).sort()).toEqual([
      'deep',
      'deep/twice',
      'empty',
      'nothing',
    ]);
    expect(digestAt(home, 'results/a/deep/twice')).toBe(md5(Buffer.concat([ORIGINAL, ORIGINAL])));
    expect(statSync(join(home, 'holes')).size).toBe(1024 * MiB + 4);
    expect(stats.bytesSent).toBe(2 * ORIGINAL.length + 4);
    expect(desk.leftovers()).toContain('out/deep/twice');
  });

  test('are sent while they are written, and again where they change', async () => {
    const { desk, home, client } = await deskWith({ file: ORIGINAL });
    const job = desk.start(['-i', 'file', '-o', 'copy'], `cat file > copy; read -r go; ${patch('copy')}`);
    await expect
      .poll(async () => (await client.send('GET', '/metrics')).text, { timeout: 30_000 })
      .toMatch(/^mig_staged_bytes [1-9]/m);
    job.child.stdin.end('\n');
    expect((await job.ended).status).toBe(0);
    expect(digestAt(home, 'copy')).toBe(md5(PATCHED));
  });

  test('are discarded after a failure, even if their pieces are slow to go', async () => {
    const { desk, client } = await deskWith({}, { maxBandwidth: MiB });
    expect((await desk.run(['-o', 'out'], 'head -c 20M /dev/urandom > out; sleep 0.5; exit 3')).status).toBe(3);
    await expect.poll(async () => (await client.send('GET', '/metrics')).text).toMatch(/method="DELETE"/);
  });

  test.each([
    ['echo made > first; exit 3', 3, /^$/],
    ['echo made > first', 125, /the output second was not made/],
    ['echo made > first; mkfifo second', 125, /second is neither a file nor a folder/],
    ['echo made > first; mkdir second; ln -s . second/loop', 125, /second\/loop/],
  ])('are all withheld after: %s', async (command, status, message) => {
    const { desk, home } = await deskWith({});
    expect(await desk.run(['-o', 'first', '-o', 'second'], command)).toMatchObject({
      status,
      stderr: expect.stringMatching(message),
    });
    expect(readdirSync(home)).toEqual([]);
    expect(existsSync(join(desk.folder, 'first'))).toBe(true);
  });
});

describe('an input that was changed or moved, and not published, is left whole', () => {
  test.each([
    [patch('data/file'), 'data/file', PATCHED],
    [`${patch('data/file')}; exit 1`, 'data/file', PATCHED],
    ['mv data/file moved', 'moved', ORIGINAL],
    ['mv data renamed', 'renamed/file', ORIGINAL],
    ['ln data/file linked', 'linked', ORIGINAL],
    ['mv data/file ../outside', '../outside', ORIGINAL],
    [
      `python3 -c "import mmap; f = open('data/file', 'r+b'); mmap.mmap(f.fileno(), 0)[70000:70003] = b'abc'"`,
      'data/file',
      PATCHED,
    ],
    [`MIG_SHIM=off sh -c '${patch('data/file')}'`, 'data/file', PATCHED],
  ])('%s', async (command, name, bytes) => {
    const { desk, home } = await deskWith({ 'data/file': ORIGINAL });
    const { stderr } = await desk.run(['-i', 'data'], command);
    expect(stderr).toMatch(new RegExp(`kept here in full: .*${name.replace('../', '')}`));
    expect(digestAt(desk.folder, name)).toBe(md5(bytes));
    expect(digestAt(home, 'data/file')).toBe(md5(ORIGINAL));
    expect(readdirSync(desk.temporary)).toEqual([]);
  });
});

test('an output into a share is refused before the command starts', async () => {
  const { desk, data } = await deskWith({});
  await mig(['share', 'add', 'reference', scratchFolder(), '--user', 'admin', '--data', data.root]);
  expect(await desk.run(['-o', 'made=@reference/made'], 'echo ran')).toMatchObject({
    status: 125,
    stdout: '',
    stderr: expect.stringContaining('read-only'),
  });
});

test('a write beyond --disk fails the run, even if the program ignores it', async () => {
  const { desk } = await deskWith({ file: 'small' });
  const result = await desk.run(['-i', 'file', '--disk', '1M'], 'head -c 3000000 /dev/zero >> file || true; rm file');
  expect(result).toMatchObject({ status: 125, stderr: expect.stringMatching(/--disk.*No space left/s) });
});
