/** Many jobs, while pilots and the server are killed and pilots are suspended past their leases. */
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { addResource, jobClient } from '../grid.ts';
import { noise } from '../jobs.ts';
import { SEED, scratchFolder, spawnServer, writeFiles } from '../server/harness.ts';

const JOBS = Number(process.env.MIG_CHAOS_JOBS ?? 2000);
const LEASE_MS = 2000;

test(`${JOBS} jobs all end, and each output is published exactly once`, async () => {
  const folder = join(scratchFolder(), 'data');
  const options = ['--lease', `${LEASE_MS / 1000}s`, '--log-level', 'warn'];
  let server = await spawnServer(folder, options);
  options.push('--port', new URL(server.client.url).port);
  const { home, data } = server;
  const jobs = jobClient(data.profile('admin'));
  const names = Array.from({ length: JOBS }, (_, index) => `${index}`);
  writeFiles(home, Object.fromEntries(names.map((name) => [`ledger/${name}`, 'start\n'])));

  // A ledger is changed in place, so a second publication would show as a second line. Its twin must be of the same attempt.
  const specs = names.map((name, index) => ({
    commands: [`echo $MIG_LOCALJOBNAME | tee -a ledger/${name} twin`, `sleep 0.0${index % 10}`],
    inputs: [{ from: `ledger/${name}` }],
    outputs: [{ name: `ledger/${name}` }, { name: 'twin', to: `twins/${name}` }],
    retries: 100,
  }));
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
  const read = (path: string) => readFileSync(join(home, path), 'utf8');
  const wrong = names.filter((name, index) => {
    const attempt = read(`job_output/${ids[index]}/${ids[index]}.stdout`);
    return (
      !/^.+\n$/.test(attempt) || read(`ledger/${name}`) !== `start\n${attempt}` || read(`twins/${name}`) !== attempt
    );
  });
  expect(wrong).toEqual([]);
  expect(readdirSync(join(home, 'twins'))).toHaveLength(JOBS);
  const repeated = ended.filter(({ attempts }) => attempts > 1).length;
  console.log({ jobs: JOBS, repeated, ...tally });
  expect(Math.min(repeated, ...Object.values(tally))).toBeGreaterThan(0);
}, 1_800_000);
