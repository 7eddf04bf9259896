/** Opens the database, the homes and the grid, and joins the other servers. */
import { randomUUID, type X509Certificate } from 'node:crypto';
import type { Logger } from 'pino';
import { LiveAccounts } from './auth/accounts.ts';
import { Authenticator } from './auth/authenticator.ts';
import { requireSharedLocks } from './cluster/coherence.ts';
import { Directions } from './cluster/directions.ts';
import type { Locks } from './cluster/locks.ts';
import { type Channel, Peers } from './cluster/peers.ts';
import { Roster } from './cluster/roster.ts';
import { WorkerChannel } from './cluster/worker-channel.ts';
import type { DataFolder } from './data-folder.ts';
import { openPaired } from './db/pairing.ts';
import { OpenFiles } from './files/open-files.ts';
import { Throttle } from './http/throttle.ts';
import { Grid } from './jobs/grid.ts';
import { withDefaults } from './jobs/settings.ts';
import { Metrics } from './metrics.ts';
import { History } from './portal/history.ts';
import type { AtClose, ServerOptions } from './serve.ts';
import type { Services, Site } from './services.ts';
import { Homes } from './store/homes.ts';

const OLDER_SERVERS =
  'other servers use this data folder with an older version of the database; for an upgrade stop them all first';

async function channelFor({ database, workerOf }: ServerOptions, log: Logger): Promise<Channel | undefined> {
  if (database) return new (await import('./cluster/postgres-channel.ts')).PostgresChannel(database, log);
  return workerOf ? new WorkerChannel() : undefined;
}

/** All that routes work with, but for what depends on the certificates. */
export async function openServices(
  options: ServerOptions,
  {
    data,
    locks,
    log,
    site,
    foreignAuthorities,
  }: { data: DataFolder; locks: Locks; log: Logger; site: Site; foreignAuthorities: X509Certificate[] },
  atClose: AtClose,
): Promise<Services> {
  const channel = await channelFor(options, log);
  const peers = new Peers(log, channel);
  const roster = new Roster(peers, options.workerOf ?? randomUUID());
  const database = await openPaired(data, options.database, {
    refusal: locks.isAlone ? undefined : OLDER_SERVERS,
    onOutage: () => peers.doubt(),
  });
  atClose(() => database.close());
  const accounts = new LiveAccounts(data);
  atClose(() => accounts.close());
  const files = new OpenFiles();
  atClose(() => files.close());
  const metrics = new Metrics(peers, roster);
  const authenticator = new Authenticator(data, accounts, foreignAuthorities);
  const homes = new Homes(data, locks);
  atClose(() => homes.idle());
  await peers.open();
  atClose(() => peers.close());
  await requireSharedLocks(peers, data.root, locks.isAlone && Boolean(await channel?.hasCompany?.()));
  atClose(() => roster.leave());

  const { gates } = homes;
  const [seat, settings] = [locks.takeSeat(), withDefaults(options)];
  const grid = await Grid.open({
    data,
    database,
    locks,
    peers,
    roster,
    seat,
    accounts,
    authenticator,
    gates,
    homes,
    log,
    settings,
  });
  atClose(() => grid.close());
  metrics.gauge('mig_staged_bytes', 'Bytes in unfinished uploads.', () => homes.stagedBytes);
  metrics.gauge('mig_queued_jobs', 'Jobs that wait for a pilot.', () => grid.queue.size);
  metrics.gauge('mig_running_jobs', 'Jobs that a pilot has been given.', () => grid.attempts.size);
  metrics.gauge('mig_pilots', 'Pilots heard from within a lease.', () => grid.pilots.size);
  const rate = options.maxBandwidth && options.maxBandwidth / (options.workerOf ? (options.workers ?? 1) : 1);
  const bandwidth = { sent: new Throttle(rate), received: new Throttle(rate) };
  const [directions, history] = [new Directions(roster), new History(grid, metrics)];
  return { accounts, authenticator, bandwidth, data, directions, files, gates, grid, history, homes, metrics, site };
}
