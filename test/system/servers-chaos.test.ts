/** Three servers on one PostgreSQL, which are killed in turn while jobs run and a large file is read and sent. */
import { execFileSync } from 'node:child_process';
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { Postgres } from '../../experiments/lab/postgres.ts';
import { addResource, jobClient } from '../grid.ts';
import { Desk, noise } from '../jobs.ts';
import { MiB, mig, SEED, scratchFolder, spawnServer } from '../server/harness.ts';
import { JOBS, ledgerJobs, wrongLedgers } from './ledgers.ts';

test(`${JOBS} jobs are published once each, and 1 GiB is read and sent unharmed`, async () => {
  const postgres = await Postgres.create();
  onTestFinished(() => postgres.remove());
  const folder = join(scratchFolder(), 'data');
  // The cap makes the transfers last through many kills.
  const options = [
    '--database',
    await postgres.newDatabase(),
    '--lease',
    '20s',
    '--max-bandwidth',
    '32M',
    '--log-level',
    'warn',
  ];
  const servers = [];
  for (let count = 0; count < 3; count++) servers.push(await spawnServer(folder, options));
  const { home, data } = servers[0];
  const env = { MIG_PROFILE: data.profile('admin') };
  for (let part = 0; part < 16; part++) appendFileSync(join(home, 'huge'), noise(64 * MiB, part));
  const digestOf = (name: string) => execFileSync('md5sum', [name], { cwd: home }).toString().slice(0, 32);
  const digest = digestOf('huge');
  expect((await mig(['ls'], { env })).status).toBe(0);

  const jobs = jobClient(env.MIG_PROFILE);
  const specs = ledgerJobs(home);
  const half = JOBS / 2;
  const startPilot = await addResource(jobs, env.MIG_PROFILE);
  for (let count = 0; count < 3; count++) startPilot();
  await expect.poll(async () => (await jobs.resources())[0].pilots.length, { timeout: 60_000 }).toBe(3);

  const tally = { kills: 0, killsInTransfer: 0, restarts: 0 };
  let [isTransferring, isDone] = [true, false];
  const havoc = (async () => {
    for (const [turn, dice] of noise(10_000, SEED).entries()) {
      await sleep(1000 + dice * 8);
      if (isDone) return;
      if (turn === 4) {
        await postgres.stop('SIGQUIT');
        await sleep(2000);
        await postgres.start();
        tally.restarts++;
      }
      const { child, ended, client } = servers[turn % 3];
      child.kill('SIGKILL');
      await ended;
      servers[turn % 3] = await spawnServer(folder, [...options, '--port', new URL(client.url).port]);
      tally.kills++;
      if (isTransferring) tally.killsInTransfer++;
    }
  })();
  onTestFinished(() => {
    isDone = true;
    return havoc;
  });

  const transfer = new Desk(env)
    .run(['-i', 'huge', '-o', 'copy'], 'tee copy < huge | md5sum')
    .finally(() => (isTransferring = false));
  // Half go in as a campaign, which has to be taken over each time that its server dies.
  const steps = Object.fromEntries(specs.slice(half).map((spec, index) => [`s${index}`, spec]));
  const campaign = await jobs.submitCampaign({ steps, atOnce: 50 }, 'chaos-campaign');
  for (let at = 0; at < half; at += 50)
    await jobs.submit({ key: `chaos-batch-${at}`, jobs: specs.slice(at, Math.min(half, at + 50)) });
  while (!(await jobs.campaign(campaign.id, 25)).endedAt);
  for (const { id } of (await jobs.jobs({ state: 'queued,executing' })).jobs) await jobs.ended(id);
  const { status, stdout, stderr } = await transfer;
  isDone = true;
  await havoc;

  expect({ status, stdout, stderr }).toEqual({
    status: 0,
    stdout: `${digest}  -\n`,
    stderr: expect.not.stringMatching(/error|fail/i),
  });
  expect(digestOf('copy')).toBe(digest);
  const ended = (await jobs.jobs({})).jobs;
  expect(ended).toHaveLength(JOBS);
  expect(ended.filter(({ state }) => state !== 'FINISHED')).toEqual([]);
  expect(await jobs.campaign(campaign.id)).toMatchObject({ state: 'FINISHED', counts: { FINISHED: half } });
  expect(wrongLedgers(home, ended)).toEqual([]);
  console.log({ jobs: JOBS, repeated: ended.filter(({ attempts }) => attempts > 1).length, ...tally, stderr });
  expect(Math.min(...Object.values(tally))).toBeGreaterThan(0);
}, 1_200_000);
