/** Jobs whose outputs show it if they are published twice, or from two attempts. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { writeFiles } from '../server/harness.ts';

export const JOBS = Number(process.env.MIG_CHAOS_JOBS ?? 2000);

/** A ledger is changed in place, so a second publication would show as a second line. Its twin must be of the same attempt. */
export function ledgerJobs(home: string) {
  const names = Array.from({ length: JOBS }, (_, index) => `${index}`);
  writeFiles(home, Object.fromEntries(names.map((name) => [`ledger/${name}`, 'start\n'])));
  return names.map((name, index) => ({
    name,
    commands: [`echo $MIG_LOCALJOBNAME | tee -a ledger/${name} twin`, `sleep 0.0${index % 10}`],
    inputs: [{ from: `ledger/${name}` }],
    outputs: [{ name: `ledger/${name}` }, { name: 'twin', to: `twins/${name}` }],
    retries: 100,
  }));
}

export function wrongLedgers(home: string, jobs: { id: string; name?: string }[]) {
  const read = (path: string) => readFileSync(join(home, path), 'utf8');
  return jobs.filter(({ id, name }) => {
    const attempt = read(`job_output/${id}/${id}.stdout`);
    return (
      !/^.+\n$/.test(attempt) || read(`ledger/${name}`) !== `start\n${attempt}` || read(`twins/${name}`) !== attempt
    );
  });
}
