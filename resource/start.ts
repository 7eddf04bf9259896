import { MigError } from '../protocol/errors.ts';
import type { PilotOptions } from './options.ts';
import { type Log, ORDERLY_EXIT, Pilot } from './pilot.ts';
import { readSettings } from './settings.ts';
import { Site } from './site.ts';

const PARENT_CHECK_MS = 100;

export async function start(options: PilotOptions): Promise<never> {
  const settings = readSettings(options);
  const warn = (message: string): void => console.error(`${new Date().toISOString()} mig pilot: ${message}`);
  const log: Log = { warn, info: options.quiet ? () => {} : warn };
  const site = new Site(settings);
  const pilot = new Pilot(site, log);

  for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP'] as const) {
    process.on(signal, () =>
      site.draining || settings.isAllocated ? pilot.abandon('the pilot was told to stop') : pilot.drain(signal),
    );
  }
  process.on('SIGUSR1', () => pilot.drain('SIGUSR1')); // or Node would open its debugger, to any job that asked
  // Started by `mig serve`.
  const parent = process.ppid;
  process.on('message', ({ hide }: { hide: string[] }) => site.hide(hide));
  process.on('disconnect', () => {
    pilot.abandon('the server is stopping');
    // The next server starts these jobs again, whatever we could tell it.
    setInterval(() => process.ppid === parent || pilot.giveUp('the server has ended'), PARENT_CHECK_MS);
  });

  if (settings.confine && !site.confined)
    warn("this kernel has no usable Landlock, so jobs can do all that the pilot's account can");
  if (settings.isAllocated && settings.lifetimeMs === undefined) log.info('Slurm names no end of this allocation');
  log.info(`offering ${settings.slots} slots to ${settings.server.url}`);
  await pilot.run();
  if (settings.label && site.problem) throw new MigError('unfit', site.problem);
  if (settings.label && !pilot.hasBeenHeard) throw new MigError('unreachable', `${settings.server.url} never answered`);
  if (settings.label) warn(`${ORDERLY_EXIT} ${pilot.jobsTaken}`);
  return process.exit(0);
}
