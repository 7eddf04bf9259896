import { chmodSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parseTimeLeft } from '../../resource/allocation.ts';
import { readFactoryConfig } from '../../resource/factory/config.ts';
import { gridWith } from '../grid.ts';
import { bodyOf, startGrid } from '../server/grid-harness.ts';
import { mig, scratchFolder, writeFiles } from '../server/harness.ts';

const KEY = JSON.stringify({ version: 1, name: 'site', url: 'https://127.0.0.1:1', token: 'migr_secret' });
const SLURM = 'key = "k"\n[entry.a]\nlauncher = "slurm"\ntime = "1h"\n';

function read(text: string, key = KEY) {
  const folder = scratchFolder();
  writeFiles(folder, { 'f.toml': text, k: key });
  chmodSync(join(folder, 'k'), 0o600);
  return readFactoryConfig(join(folder, 'f.toml'));
}

test('a file as editors save it is read alike', () => {
  const saved = `\uFEFF${SLURM.replace('slurm', 'Slurm').replace('1h', '01:00:00')}cores = "4"\n`.replaceAll(
    '\n',
    '\r\n',
  );
  expect(read(saved, `\uFEFF${KEY}\r\n`).entry).toEqual(read(`${SLURM}cores = 4`).entry);
});

test.each([
  ['key = "k"', 'entry is required'],
  [SLURM.replace('slurm', 'pbs'), 'takes "slurm" or "ssh"'],
  [SLURM.replace('time = "1h"\n', ''), 'entry.a.time is required'],
  [SLURM.replace('"1h"', '60'), 'entry.a.time takes a time'],
  [`${SLURM}partiton = "x"`, 'has no setting "partiton"'],
  [`${SLURM}pilot = ["--scratch /x"]`, 'write each word in quotes of its own'],
  [`${SLURM}pilot = ["--disk", "much"]`, '"much" is not a size'],
  [`${SLURM}pilot = ["--setup", "~/m.sh"]`, 'must be an absolute path'],
  [`${SLURM}pilot = ["--slots", "9"]`, 'leave out --slots'],
  [`${SLURM}options = ["--clusters=x"]`, 'cannot have "--clusters=x"'],
  [`${SLURM}options = ["--constraint avx"]`, 'each word in quotes'],
  [`${SLURM}checks = ["absent.sh"]`, 'absent.sh'],
  [SLURM.replace('entry.a', 'entry."a;b"'), 'has names of up to 32'],
  [
    'key = "k"\n[entry.a]\nlauncher = "ssh"\nhosts = ["-oProxyCommand=x"]\nknown-hosts = "k"',
    'takes [USER@]HOST[:PORT]',
  ],
  ['key = "k"\n[entry.a]\nlauncher = "ssh"\nhosts = ["a"]', 'known-hosts is required'],
])('%j is refused', (text, cause) => {
  expect(() => read(text)).toThrow(cause);
});

test('a damaged key is not quoted', () => {
  expect(() => read(SLURM, KEY.slice(0, -1))).toThrow(/^(?!.*migr_secret).*--key-file/s);
});

test("squeue's times", () => {
  const times = ['0:59\n', '12:00', '1:00:00', '2-03:04:05', 'UNLIMITED', 'NOT_SET', ''];
  expect(times.map(parseTimeLeft)).toEqual([59_000, 720_000, 3_600_000, 183_845_000, undefined, undefined, undefined]);
});

test('demand counts the jobs that an offer could run, and the pilots for them', async () => {
  const { admin, addPilot, addUser } = await startGrid();
  const pilot = await addPilot({}, { name: 'site' });
  await admin.submit({}, 5);
  await admin.submit({ needs: { cpus: 1, memoryBytes: 3e9 } }, 2);
  await admin.submit({ needs: { cpus: 8 } });
  await (await addUser('bo')).submit();
  const offer = { ...pilot.offer, capacity: { cpus: 4, memoryBytes: 4e9 } };
  const places = [offer, { ...offer, mixUsers: true }, { ...offer, deadline: true }].map((offer) => ({
    name: 'a',
    offer,
  }));
  const ask = async () =>
    bodyOf(await pilot.as(pilot).send('POST', '/pilot/demand', {}, JSON.stringify({ places }))).places;
  expect(await ask()).toMatchObject([
    { jobs: 8, pilots: 5 },
    { jobs: 8, pilots: 4 },
    { jobs: 0, pilots: 0 },
  ]);
  await admin.call('PATCH', 'resources/site', { paused: true });
  expect((await ask())[0]).toMatchObject({ jobs: 0, pilots: 0 });
  expect((await pilot.as({ token: 'migr_no' }).send('POST', '/pilot/demand')).outcome).toBe('401 unauthenticated');
});

test('a key file is private, and no resource is made for one that cannot be written', async () => {
  const { profile, jobs } = await gridWith();
  const file = join(scratchFolder(), 'key');
  const add = (path: string) => mig(['resource', 'add', 'site', '--key-file', path], { env: { MIG_PROFILE: profile } });
  expect((await add(`${file}/in/no/folder`)).stderr).toContain('cannot write the key');
  expect(await jobs.resources()).toHaveLength(1);
  const { stdout } = await add(file);
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(stdout).not.toContain(JSON.parse(readFileSync(file, 'utf8')).token);
});

test('in an allocation, a pilot offers its limits, takes a job with no time, and hands it back at SIGTERM', async () => {
  const grid = await gridWith();
  const allocation = { SLURM_JOB_ID: '1', SLURMD_NODENAME: 'n', SLURM_CPUS_ON_NODE: '2', SLURM_MEM_PER_CPU: '100' };
  const pilot = grid.startPilot([], { ...allocation, SLURM_JOB_END_TIME: `${Math.round(Date.now() / 1000) + 3600}` });
  const id = await grid.submit('echo ready; sleep 1000', { retries: 0 });
  await grid.printed(id, 'ready');
  const [{ capacity }] = (await grid.jobs.resources())[0].pilots;
  expect(capacity).toMatchObject({ memoryBytes: 200 * 2 ** 20, seconds: expect.closeTo(3250, -3) });
  pilot.child.kill();
  expect(await pilot.exited).toBe(0);
  expect((await grid.jobs.job(id)).state).toBe('QUEUED');
});
