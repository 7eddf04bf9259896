/** The server under load, over plain HTTP with a token: wrk cannot show a client certificate. */
import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { attempt } from '../../preload/workspace/state-folder.ts';
import { MigError } from '../../protocol/errors.ts';
import { filesPath } from '../../protocol/files.ts';
import { loadProfile } from '../../protocol/profile.ts';
import type { Lab } from '../lab/lab.ts';
import { Absent, need } from '../lab/processes.ts';
import { accessOver } from '../lab/server.ts';
import { LINKS } from '../link/links.ts';
import { nginx } from '../peers/nginx.ts';
import { unlessAbsent } from '../peers/peer.ts';
import { median } from '../report/statistics.ts';
import { DATA, KiB, MiB, noiseFile } from '../workloads/datasets.ts';
import { alternate, type Check, type Target } from './target.ts';

const [CONNECTIONS, RANGE_BYTES, FILE_BYTES] = [32, 4 * KiB, 16 * MiB];

/** Gives requests a second. */
type Load = (lab: Lab, url: string, authorization: string, seconds: number) => Promise<number>;

/** Requests are made beforehand, so that the generator costs little. */
const WRK_SCRIPT = `
local requests, sent = {}, 0
function init()
  for offset = 0, ${FILE_BYTES - RANGE_BYTES}, ${RANGE_BYTES} do
    wrk.headers.Range = string.format("bytes=%d-%d", offset, offset + ${RANGE_BYTES - 1})
    table.insert(requests, math.random(#requests + 1), wrk.format())
  end
end
function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end`;

const wrk: Load = async (lab, url, authorization, seconds) => {
  const script = join(lab.newFolder(), 'ranges.lua');
  writeFileSync(script, WRK_SCRIPT);
  const options = ['-t1', `-c${CONNECTIONS}`, `-d${seconds}`, '-s', script, '-H', `Authorization: ${authorization}`];
  const report = await lab.processes.run([need('wrk'), ...options, url]);
  if (/Non-2xx|Socket errors/.test(report)) throw new MigError('bad-reply', `requests failed under load:\n${report}`);
  return Number(/Requests\/sec:\s*([\d.]+)/.exec(report)?.[1]);
};

const autocannon: Load = async (lab, url, authorization, seconds) => {
  const program = attempt(() => createRequire(import.meta.url).resolve('autocannon'));
  if (!program) throw new Absent('autocannon is not installed');
  const headers = ['-H', `authorization=${authorization}`, '-H', `range=bytes=0-${RANGE_BYTES - 1}`];
  const options = ['--json', '-c', `${CONNECTIONS}`, '-d', `${seconds}`, ...headers];
  const { requests, errors, non2xx } = JSON.parse(
    await lab.processes.run([process.execPath, program, ...options, url]),
  );
  if (errors + non2xx > 0) throw new MigError('bad-reply', `${errors + non2xx} requests failed under load`);
  return requests.average;
};

export const SERVER_TARGET: Target = {
  id: 'server',
  title: 'server: 4 KiB ranges on 32 connections, with authorisation',
  async measure(bench) {
    const { lab } = bench;
    const file = await noiseFile(lab, FILE_BYTES);
    const access = await accessOver(lab, LINKS.loopback, 'http');
    const { url, token } = loadProfile(access.profile);
    const ours = url + filesPath(`${await access.locate(file)}/${DATA}`);
    const port = bench.withPeers ? await unlessAbsent(lab, 'nginx', () => nginx(lab)) : undefined;
    const seconds = Math.min(3, bench.scaled(3));

    const measure = async (name: string, load: Load): Promise<Check> => {
      const rate = (target: string, duration = seconds) => load(lab, target, `Bearer ${token}`, duration);
      await rate(ours, 1); // for the compiler to warm up
      const rates = await alternate(bench, 1, {
        ours: () => rate(ours),
        nginx: async () => (port ? rate(`http://127.0.0.1:${port}/${file.name}/${DATA}`) : Number.NaN),
      });
      const base = median(rates.nginx);
      return {
        quantity: `requests, by ${name}`,
        unit: 'a second',
        values: rates.ours,
        peers: port ? [{ name: 'nginx', value: base }] : [],
        // Against nginx, autocannon is itself the bottleneck.
        goal: load === wrk ? { bound: 'at least', factor: 0.35, of: 'peer', base } : undefined,
      };
    };
    const checks: Check[] = [];
    for (const [name, load] of Object.entries({ wrk, autocannon })) {
      const check = await unlessAbsent(lab, `the server under ${name}`, () => measure(name, load));
      if (check) checks.push(check);
    }
    return checks;
  },
};
