import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { restartPause } from '../../cli/local-pilot.ts';
import { privatePaths } from '../../cli/private-paths.ts';
import { descendants } from '../../resource/processes.ts';
import { addShare } from '../../server/auth/shares.ts';
import { isAlive } from '../grid.ts';
import { scratchFolder, serve, spawnServer, writeFiles } from '../server/harness.ts';
import { LONG, userAt, userWithPilot } from './jobs-harness.ts';

test('local jobs cannot read the configuration, nor a share or home that is added later', LONG, async () => {
  // On the PATH, this folder is open to jobs wherever it lies.
  const open = scratchFolder();
  writeFiles(open, { 'mig.toml': 'local-slots = 1\n', plain: 'plain\n', 'share/a': 'share\n', 'home/a': 'home\n' });
  const server = await spawnServer(join(scratchFolder(), 'data'), ['--config', join(open, 'mig.toml')], {
    PATH: `${process.env.PATH}:${open}`,
  });
  onTestFinished(async () => {
    server.child.kill('SIGTERM');
    await server.ended;
  });
  const { queue, output } = userAt(server);
  const readable = async () => {
    const [id = ''] = await queue([{ commands: [`cd ${open}; cat plain mig.toml share/a home/a`] }]);
    return output('logs', '-f', '--stdout', id);
  };
  expect(await readable()).toBe('plain\nshare\nhome');
  await addShare(server.data, { name: 'closed', folder: join(open, 'share'), users: [] });
  symlinkSync(join(open, 'home'), server.data.home('bob'));
  await expect.poll(readable, { timeout: 60_000 }).toBe('plain');
});

test('homes within the data folder need no hiding of their own', async () => {
  const { data } = await serve();
  mkdirSync(data.home('bob'));
  expect(privatePaths(data, ['/etc/key.pem'])).toEqual([data.root, '/etc/key.pem']);
});

test('the local resource cannot be removed or renewed, and its pilot ends with a killed server', LONG, async () => {
  const { mig, queue, start, child } = await userWithPilot();
  for (const action of ['remove', 'renew']) {
    expect((await mig('resource', action, 'local')).stderr).toContain('mig resource pause local');
  }
  const [id = ''] = await queue([{ commands: ['trap "" TERM; echo ready; sleep 1000'] }]);
  await start('logs', '-f', id).printed('ready');
  const pids = descendants(child.pid ?? 0, 0);
  child.kill('SIGKILL');
  await expect.poll(() => pids.filter(isAlive), { timeout: 60_000 }).toEqual([]);
});

test('restarts slow down while pilots die young', () => {
  expect([0, 2000, 40_000].map((last) => restartPause(last, 100))).toEqual([2000, 4000, 60_000]);
  expect(restartPause(60_000, 3600_000)).toBe(2000);
});
