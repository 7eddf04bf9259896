import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { addResource, isAlive, jobClient } from '../grid.ts';
import { Desk, md5, noise } from '../jobs.ts';
import { PATIENTLY } from './grid-harness.ts';
import { MiB, mig, scratchFolder, spawnServer, writeFiles } from './harness.ts';

const childrenOf = (pid: number) =>
  readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean).map(Number);

test('workers on SQLite serve files and a campaign, and one that is killed is replaced', async () => {
  const folder = join(scratchFolder(), 'data');
  const { child, client, data, home, ended } = await spawnServer(folder, ['--workers', '3']);
  expect((await mig(['serve', '--data', folder, '--port', '0'])).stderr).toContain('another server is using');
  const [profile, big] = [data.profile('admin'), noise(40 * MiB)];
  writeFiles(home, { big });
  expect((await new Desk({ MIG_PROFILE: profile }).run(['-i', 'big', '-o', 'copy'], 'cat big > copy')).stderr).toBe('');
  expect(md5(readFileSync(join(home, 'copy')))).toBe(md5(big));
  const sent = /^mig_sent_bytes_total (\d+)/m.exec((await client.send('GET', '/metrics')).text);
  expect(Number(sent[1])).toBeGreaterThanOrEqual(big.length);

  const jobs = jobClient(profile);
  const sweep = {
    commands: ['echo {n} > {n}.txt'],
    outputs: [{ name: '{n}.txt' }],
    each: { n: { from: 1, to: 60 } },
    atOnce: 8,
  };
  const { id } = await jobs.submitCampaign({ steps: { sweep } }, 'on-workers');
  (await addResource(jobs, profile))();
  const workers = childrenOf(child.pid);
  expect(workers).toHaveLength(3);
  for (const [index, worker] of workers.entries()) {
    await expect.poll(async () => (await jobs.campaign(id)).counts.FINISHED, PATIENTLY).toBeGreaterThan(10 * index);
    process.kill(worker, 'SIGKILL');
    await expect.poll(() => childrenOf(child.pid).filter((pid) => pid !== worker), PATIENTLY).toHaveLength(3);
  }
  await expect.poll(() => jobs.campaign(id), { timeout: 90_000 }).toMatchObject({ state: 'FINISHED', total: 60 });
  expect((await jobs.jobs({})).jobs).toHaveLength(60);

  const last = childrenOf(child.pid);
  child.kill('SIGTERM');
  expect((await ended).status).toBe(0);
  expect(last.filter(isAlive)).toEqual([]);
});

test('workers end with their parent, and one that cannot start says why', async () => {
  const { child, client, ended } = await spawnServer(join(scratchFolder(), 'data'), ['--workers', '2']);
  const second = await mig(['serve', '--data', scratchFolder(), '--workers', '2', '--port', new URL(client.url).port]);
  expect(second).toMatchObject({ status: 1, stderr: expect.stringContaining('it is in use') });
  const workers = childrenOf(child.pid);
  child.kill('SIGKILL');
  await ended;
  await expect.poll(() => workers.filter(isAlive), PATIENTLY).toEqual([]);
});
