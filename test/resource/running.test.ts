import { existsSync, readdirSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { gridWith, isAlive } from '../grid.ts';
import { BEYOND_EARLY_BYTES, md5, noise } from '../jobs.ts';
import { MiB, scratchFolder } from '../server/harness.ts';

const SOON = { timeout: 60_000 };

async function running(files = {}, options: string[] = [], env = {}) {
  const grid = await gridWith(files);
  return { ...grid, pilot: grid.startPilot(options, env) };
}

describe('lines', () => {
  test('run in one shell, each code is recorded, and the last decides', async () => {
    const { run } = await running();
    const lines = [
      'mkdir sub; cd sub; x="a # b"',
      '(exit 3)',
      'echo $? "$x" $(basename "$PWD")',
      'if (',
      'echo late >/dev/stderr',
    ];
    expect(await run(lines)).toMatchObject({
      state: 'FINISHED',
      exitCodes: [0, 3, 0, 2, 0],
      stdout: '3 a # b sub\n',
      stderr: expect.stringMatching(/syntax.*late\n$/is),
    });
    expect(await run(['true', 'false'])).toMatchObject({ state: 'FAILED', exitCodes: [0, 1], attempts: 1 });
    expect(await run(['exit 0', 'false'])).toMatchObject({ state: 'FINISHED', exitCodes: [0] });
    expect(await run(['set -e', 'false', 'echo never'])).toMatchObject({
      state: 'FAILED',
      exitCodes: [0, 1],
      stdout: '',
    });
  });

  test("see the job's variables and the set-up script's, and none of the pilot's", async () => {
    const setup = join(scratchFolder(), 'setup.sh');
    writeFileSync(setup, 'echo noise; export SITE=/opt/site\n');
    const { run } = await running({}, ['--setup', setup], { PYTHONPATH: '/odd' });
    const environment = [
      { name: 'A', value: '$SITE/$(touch x) `y` "z' },
      { name: 'B', value: '+JOBID+' },
    ];
    const { id, stdout } = await run(
      ['echo "$A|$B|$MIG_JOBID|$MIG_JOBCPUCOUNT"; ls', 'env | grep -E "PYTHON|MIG_(URL|CA|RES)"; touch "$TMPDIR/x"'],
      { environment },
    );
    expect(stdout).toBe(`/opt/site/$(touch x) \`y\` "z|${id}|${id}|1\n`);
  });

  test('may print megabytes, all of which arrive in order', async () => {
    const { run } = await running();
    const { stdout } = await run('seq 1000000');
    expect(md5(stdout)).toBe(md5(Array.from({ length: 1e6 }, (_, index) => `${index + 1}\n`).join('')));
  });
});

describe('files', () => {
  test('are read on demand, and changed privately', async () => {
    const { run, home, read } = await running({
      huge: '',
      'set/a.txt': 'a',
      'set/b.txt': 'b',
      'set/c.bin': 'c',
      tool: 'echo tool',
    });
    truncateSync(join(home, 'huge'), 100e9);
    const inputs = [{ from: 'huge' }, { from: 'set/*.txt', name: 'in' }, { from: 'tool', executable: true }];
    const job = await run(['tail -c 5 huge | wc -c', 'echo more >> in/a.txt; cat in/*', './tool'], { inputs });
    expect(job).toMatchObject({ state: 'FINISHED', stdout: '5\namore\nbtool\n', stderr: '' });
    expect(job.statistics?.bytesFetched).toBeLessThan(40_000);
    expect(read('set/a.txt')).toBe('a');
  });

  test('are copied first if the job asks', async () => {
    const { run } = await running({ file: noise(MiB) });
    expect(await run('echo "[$MIG_PAGER]"', { inputs: [{ from: 'file' }], copyInputs: true })).toMatchObject({
      stdout: '[]\n',
      statistics: { bytesFetched: MiB },
    });
  });

  test('that one job has fetched are at hand for the next', async () => {
    const { run, home } = await running({ file: noise(4 * MiB) });
    const pass = () => run('md5sum < file', { inputs: [{ from: 'file' }] });
    expect((await pass()).statistics?.bytesFetched).toBe(4 * MiB);
    expect(await pass()).toMatchObject({ stdout: `${md5(noise(4 * MiB))}  -\n`, statistics: { bytesFetched: 0 } });
    writeFileSync(join(home, 'file'), noise(4 * MiB, 1));
    expect((await pass()).stdout).toBe(`${md5(noise(4 * MiB, 1))}  -\n`);
  });

  test('are published by name, folder and wildcard, and in place', async () => {
    const { run, read } = await running({ db: 'abcdef' });
    const outputs = [
      { name: 'one', to: 'results/1' },
      { name: 'tree' },
      { name: 'parts/*.csv', to: 'tables' },
      { name: '*.log' },
      { name: 'db' },
    ];
    const make =
      'mkdir -p tree/deep parts; for f in one tree/deep/two parts/a.csv parts/b.txt x.log; do echo $f > $f; done; printf X 1<> db';
    expect(await run(make, { inputs: [{ from: 'db' }], outputs })).toMatchObject({ state: 'FINISHED' });
    expect(['results/1', 'tree/deep/two', 'tables/a.csv', 'x.log', 'db'].map(read)).toEqual([
      'one\n',
      'tree/deep/two\n',
      'parts/a.csv\n',
      'x.log\n',
      'Xbcdef',
    ]);
  });

  test.each([
    ['exit 3', /exit code 3/],
    ['true', /absent was not made/],
  ])('of a failed job are kept apart and replace nothing: %s', async (ending, reason) => {
    const { run, read } = await running({ result: 'earlier', db: 'abcdef' });
    const outputs = [{ name: 'result' }, { name: 'db' }, { name: 'absent' }];
    const job = await run(['echo new > result; printf X 1<> db', ending], { inputs: [{ from: 'db' }], outputs });
    expect(job).toMatchObject({ state: 'FAILED', attempts: 1, reason: expect.stringMatching(reason) });
    expect(['result', 'db', `job_output/${job.id}/files/result`, `job_output/${job.id}/files/db`].map(read)).toEqual([
      'earlier',
      'abcdef',
      'new\n',
      'Xbcdef',
    ]);
  });

  test('that change on the server fail the attempt, though the program ignores the error', async () => {
    const { submit, printed, result, home, jobs } = await running({ file: BEYOND_EARLY_BYTES });
    const id = await submit(['[ "$(stat -c %s file)" = 5 ] || { echo ready; sleep 1000; }', 'cat file; true'], {
      inputs: [{ from: 'file' }],
    });
    await printed(id, 'ready');
    writeFileSync(join(home, 'file'), 'newer');
    await jobs.signal(id, 'SIGUSR1');
    const job = await result(id);
    expect(job).toMatchObject({ state: 'FINISHED', attempts: 2, stdout: 'newer' });
    expect(JSON.stringify(job.history)).toContain('changed on the server');
  });

  test("cannot be led out of the job's folder by links", async () => {
    const { submit, printed, result, jobs, data, home } = await running();
    const key = join(data.profile('admin'), 'key.pem');
    const id = await submit([`ln -s ${key} link; echo made > plain; echo ready`, 'sleep 1000; true'], {
      outputs: [{ name: 'link' }],
    });
    await printed(id, 'ready');
    expect(await jobs.peek(id, { path: 'plain', offset: -3, length: 9 })).toEqual({ size: 5, base64: btoa('de\n') });
    await expect(jobs.peek(id, { path: 'link', offset: 0, length: 99 })).rejects.toThrow(/leads out/);
    await jobs.signal(id, 'SIGUSR1');
    expect(await result(id)).toMatchObject({ state: 'FAILED', reason: expect.stringMatching(/leads out/) });
    expect(readdirSync(home, { recursive: true }).filter((path) => path.endsWith('link'))).toEqual([]);
  });
});

describe('limits', () => {
  test('time: the job is warned, and its log is kept', async () => {
    const { run } = await running();
    const job = await run(['sh -c \'trap "echo warned; exit 0" TERM; echo began; sleep 1000 & wait\'', 'echo never'], {
      needs: { seconds: 2 },
    });
    expect(job).toMatchObject({
      state: 'FAILED',
      attempts: 1,
      stdout: 'began\nwarned\n',
      reason: expect.stringMatching(/time limit/),
    });
  });

  test('memory: by real use, in any process of the job', async () => {
    const { run } = await running({ file: noise(120 * MiB) });
    const needs = { memoryBytes: 100 * MiB };
    const reserve = `python3 -c "import mmap, time; m = mmap.mmap(-1, 1 << 32); f = open('file', 'rb'); [0 for _ in iter(lambda: f.read(1 << 20), b'')]; time.sleep(1)"`;
    expect(await run(reserve, { needs, inputs: [{ from: 'file' }] })).toMatchObject({ state: 'FINISHED' });
    const job = await run(`python3 -c "import time; b = b'x' * (300 << 20); time.sleep(1000)" & wait; true`, { needs });
    expect(job).toMatchObject({
      state: 'FAILED',
      reason: expect.stringMatching(/of memory, and its limit is 100 MiB/),
    });
    expect(job.statistics?.peakMemoryBytes).toBeGreaterThan(100 * MiB);
  });

  test("disk: the resource's, where the job states none", async () => {
    const { run } = await running({}, ['--disk', '2M']);
    expect(await run('head -c 3000000 /dev/zero > "$TMPDIR/big"')).toMatchObject({
      state: 'FAILED',
      reason: expect.stringMatching(/of disk/),
    });
  });
});

describe('no process or file outlives', () => {
  const STRAY = 'mkdir -p locked/in; chmod 0 locked/in locked; (setsid sleep 1000 & echo "$! ready")';
  const jobFolders = (scratch: string) =>
    readdirSync(scratch)
      .flatMap((pilot) => readdirSync(join(scratch, pilot)))
      .filter((name) => name !== 'lock');

  test('the job', async () => {
    const { run, pilot } = await running();
    expect(isAlive(Number.parseInt((await run(STRAY)).stdout, 10))).toBe(false);
    await expect.poll(() => jobFolders(pilot.scratch), SOON).toEqual([]);
  });

  test('a cancellation', async () => {
    const { submit, printed, jobs, pilot } = await running();
    const id = await submit([STRAY, 'sleep 1000']);
    const pid = Number.parseInt(await printed(id, 'ready'), 10);
    await jobs.change(id, 'cancel');
    await expect.poll(() => [isAlive(pid), jobFolders(pilot.scratch)], SOON).toEqual([false, []]);
  });

  test("the pilot's death", async () => {
    const { submit, printed, pilot, startPilot } = await running();
    const pid = Number.parseInt(await printed(await submit([STRAY, 'sleep 1000']), 'ready'), 10);
    const [folder] = readdirSync(pilot.scratch);
    pilot.child.kill('SIGKILL');
    await expect.poll(() => isAlive(pid), SOON).toBe(false);
    startPilot();
    await expect.poll(() => existsSync(join(pilot.scratch, folder)), SOON).toBe(false);
  });
});
