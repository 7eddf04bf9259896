/** Many jobs, while pilots and the server are killed and pilots are suspended past their leases. */
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { addResource, jobClient } from '../grid.ts';
import { noise } from '../jobs.ts';
import { SEED, scratchFolder, spawnServer } from '../server/harness.ts';
import { JOBS, ledgerJobs, wrongLedgers } from './ledgers.ts';

const LEASE_MS = 2000;

test(`${JOBS} jobs all end, and each output is published exactly once`, async () => {
  const folder = join(scratchFolder(), 'data');
  const options = ['--lease', `${LEASE_MS / 1000}s`, '--log-level', 'warn'];
  let server = await spawnServer(folder, options);
  options.push('--port', new URL(server.client.url).port);
  const { home, data } = server;
  const jobs = jobClient(data.profile('admin'));
  const specs = ledgerJobs(home);
  const ids = [];
  for (let at = 0; at < JOBS; at += 250)
    ids.push(...(await jobs.submit({ key: `chaos-batch-${at}`, jobs: specs.slice(at, at + 250) })).map(({ id }) => id));

  const startPilot = await addResource(jobs, data.profile('admin'));
  const pilots = [startPilot(), startPilot(), startPilot()];
  const tally = { serverKills: 0, pilotKills: 0, suspensions: 0 };
  let done = false;
  const havoc = (async () => {
    for (const [turn, dice] of noise(10_000, SEED).entries()) {
      await sleep(500 + dice * 8);
      if (done) return;
      const victim = dice % pilots.length;
      const { child } = pilots[victim];
      if (turn % 5 === 4) {
        server.child.kill('SIGKILL');
        await server.ended;
        server = await spawnServer(folder, options);
        tally.serverKills++;
      } else if (turn % 2 === 0) {
        child.kill('SIGKILL');
        await pilots[victim].exited;
        pilots[victim] = startPilot();
        tally.pilotKills++;
      } else {
        child.kill('SIGSTOP');
        await sleep(LEASE_MS * 1.6);
        child.kill('SIGCONT');
        tally.suspensions++;
      }
    }
  })();
  const ended = [];
  for (const id of ids) ended.push(await jobs.ended(id));
  done = true;
  await havoc;

  expect(ended.filter(({ state }) => state !== 'FINISHED')).toEqual([]);
  expect(wrongLedgers(home, ended)).toEqual([]);
  expect(readdirSync(join(home, 'twins'))).toHaveLength(JOBS);
  const repeated = ended.filter(({ attempts }) => attempts > 1).length;
  console.log({ jobs: JOBS, repeated, ...tally });
  expect(Math.min(repeated, ...Object.values(tally))).toBeGreaterThan(0);
}, 1_800_000);
