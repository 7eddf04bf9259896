import { join } from 'node:path';
import { gridAt, type ScriptedPilot } from '../server/grid-harness.ts';
import { scratchFolder, serve } from '../server/harness.ts';

/** Servers on one data folder and one database, each with a client of the admin. */
export async function twoServers(options = {}) {
  const data = join(scratchFolder(), 'data');
  const another = async () => gridAt(await serve({ ...options, data }));
  return { a: await another(), b: await another(), another };
}

/** The same pilot, which from now on asks this server. */
export function at(site, pilot: ScriptedPilot): ScriptedPilot {
  return Object.assign(pilot, { site });
}
