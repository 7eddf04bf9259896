/** The server's life: lock the data folder, finish interrupted commits, listen, tidy up, and stop gracefully. */

import type { X509Certificate } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import type { Server as TlsServer } from 'node:https';
import { DEFAULT_CIPHERS, type SecureContextOptions } from 'node:tls';
import { type LevelWithSilent, type Logger, pino } from 'pino';
import { MigError } from '../protocol/errors.ts';
import { Address, type AddressOptions } from './address.ts';
import { buildApp } from './app.ts';
import { editAccounts } from './auth/accounts.ts';
import { Authority } from './auth/authority.ts';
import { readAuthorities } from './auth/credentials.ts';
import { type CertificateFiles, readOwnCertificate } from './auth/own-certificate.ts';
import { provideProfile } from './auth/profiles.ts';
import { prepareTls } from './auth/tls.ts';
import { requireCoherentMount } from './cluster/coherence.ts';
import { Locks } from './cluster/locks.ts';
import { pulseOf } from './cluster/pulse.ts';
import { BEAT_MS } from './cluster/roster.ts';
import { DataFolder } from './data-folder.ts';
import { drain, listen, trackSockets } from './http/listening.ts';
import { TICK_MS } from './jobs/grid.ts';
import type { JobSettings } from './jobs/settings.ts';
import { clearOut, prepareLocalResource } from './jobs/upkeep.ts';
import { openServices } from './open-services.ts';
import { SAMPLE_MS } from './portal/history.ts';
import type { Site } from './services.ts';
import { heapRoomKeeper } from './system/heap-room.ts';
import { keepFreedMemory } from './system/linux.ts';

export interface ServerOptions extends AddressOptions, Partial<JobSettings> {
  data: string;
  /** 0 picks a free port. */
  port: number;
  /** Files with the certificates of other CAs whose users may connect. */
  trustCa?: string[];
  /** The operator's own certificate for the server. */
  tls?: CertificateFiles;
  /** Above 0, the resource `local` is made ready for a pilot on this machine. */
  localSlots?: number;
  /** How long an upload that nobody touches is kept. */
  keepUploadsMs?: number;
  /** How long requests under way get to finish when the server stops. */
  graceMs?: number;
  logLevel?: LevelWithSilent;
  /** A postgres:// URL. Other servers may then use it and the data folder too. */
  database?: string;
  workers?: number;
  /** Set for a worker: the same for all of one server. Their parent has locked the data folder. */
  workerOf?: string;
  /** It takes the place of a worker that has died. */
  isReplacement?: boolean;
  /** Bytes of files a second, in each direction. */
  maxBandwidth?: number;
}

export interface RunningServer {
  url: string;
  localResource?: Site & { token: string; slots: number };
  /** Does nothing for plain HTTP. */
  renewCertificate(): Promise<void>;
  close(): Promise<void>;
}

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const LOCAL_PILOT_START_MS = 30_000;
const DEFAULT_GRACE_MS = 10_000;
const TAKE_OVER_MS = 2000;
const TIDY_MS = 60_000;
const HEAP_CHECK_MS = 500;
const REVOCATION_CHECK_MS = 1000;

/** AES-128 is as strong as the P-256 keys, and quicker than Node's first choice. */
const CIPHERS = { ciphers: `TLS_AES_128_GCM_SHA256:${DEFAULT_CIPHERS}`, honorCipherOrder: true };

type Cleanup = () => unknown;

export async function startServer(options: ServerOptions): Promise<RunningServer> {
  const cleanups: Cleanup[] = [];
  let closed: Promise<void> | undefined;
  const close = (): Promise<void> =>
    (closed ??= (async () => {
      for (const cleanup of cleanups.reverse()) await cleanup();
    })());
  try {
    return { ...(await start(options, (cleanup) => cleanups.push(cleanup))), close };
  } catch (error) {
    await close();
    throw error;
  }
}

/** Refuses settings that cannot work, without touching the data folder. */
export function checkOptions(options: ServerOptions): { address: Address; foreignAuthorities: X509Certificate[] } {
  const address = new Address(options);
  const foreignAuthorities = readAuthorities(options.trustCa ?? []);
  if (options.plainHttp && foreignAuthorities.length > 0) {
    throw new MigError('bad-option', '--trust-ca needs HTTPS; leave it or --plain-http out');
  }
  if (options.plainHttp && options.tls)
    throw new MigError('bad-option', '[tls] needs HTTPS; leave it or plain-http out');
  if (options.tls) readOwnCertificate(options.tls, address.hosts[0] as string);
  return { address, foreignAuthorities };
}

export type AtClose = (cleanup: Cleanup) => void;

async function start(options: ServerOptions, atClose: AtClose): Promise<Omit<RunningServer, 'close'>> {
  const { address, foreignAuthorities } = checkOptions(options);
  const log = pino({ level: options.logLevel ?? 'info' }, process.stderr);
  const data = DataFolder.create(options.data);
  if (options.database) requireCoherentMount(data.root, readFileSync('/proc/self/mounts', 'utf8'));
  if (!options.workerOf) atClose(data.lock(options.database ? 'shared' : 'exclusive'));
  const locks = new Locks(data, Boolean(options.database ?? options.workerOf));
  atClose(() => locks.close());
  // One at a time, so that only the first makes the CA and the tables.
  await locks.file('start').hold(0);
  const { isAlone } = locks;

  keepFreedMemory();
  const authority = await Authority.loadOrCreate(data);
  const certificates = await prepareTls(authority, address, foreignAuthorities, options.tls);
  const secureContext = async (): Promise<SecureContextOptions> => ({ ...(await certificates()), ...CIPHERS });
  // A missing or bad certificate is refused per request, where the reply can say why.
  const tls = options.plainHttp
    ? undefined
    : { ...(await secureContext()), requestCert: true, rejectUnauthorized: false };
  const site = { url: address.url(options.port), caPem: tls && authority.trustPem() };
  const services = await openServices(options, { data, locks, log, site, foreignAuthorities }, atClose);
  const { authenticator, grid, history, homes, metrics } = services;

  if (grid.peers.isShared) {
    const pulse = pulseOf(services);
    pulse();
    atClose(repeat(log, BEAT_MS, pulse));
  }
  const { localSlots: slots = 0, keepUploadsMs = DAY_MS } = options;
  const token = slots > 0 ? await prepareLocalResource(grid, isAlone && !options.isReplacement) : undefined;
  // After the grid has opened, since old receipts may say how jobs ended.
  const tidy = (): Promise<void> =>
    homes.tidy(keepUploadsMs, (user, err) => log.error({ user, err }, 'cannot finish a commit or clear old uploads'));
  if (isAlone) await tidy();

  const app = buildApp(services, { log, tls, isLocal: address.isLocal });
  const sockets = trackSockets(app.server);
  metrics.gauge('mig_connections', 'Open connections.', () => sockets.size, 'sum');
  atClose(() => drain(app, sockets, options.graceMs ?? DEFAULT_GRACE_MS));
  // Profiles are ready before a known port answers. A port yet to be picked is one that nobody is waiting on.
  if (isAlone && options.port !== 0) await prepareAccounts(data, authority, site.url);
  const port = await listen(app, address.listen, options.port);
  const url = address.url(port);
  site.url = url;
  if (isAlone && options.port === 0) await prepareAccounts(data, authority, url);
  grid.roster.beat({ url });
  locks.file('start').release(0);

  const { expireMs, keepJobsMs } = grid.settings;
  const withDatabase = (chore: () => Promise<void>) => () => grid.peers.isConnected && chore();
  atClose(repeat(log, REVOCATION_CHECK_MS, () => authenticator.disconnectRevoked()));
  atClose(
    repeat(
      log,
      REVOCATION_CHECK_MS,
      withDatabase(() => grid.departures.settle()),
    ),
  );
  atClose(repeat(log, Math.min(keepUploadsMs, TIDY_MS), tidy));
  const keepHeapRoom = heapRoomKeeper(() => metrics.receivedBytes);
  atClose(repeat(log, HEAP_CHECK_MS, keepHeapRoom));
  atClose(repeat(log, SAMPLE_MS, () => history.sample()));
  atClose(
    repeat(
      log,
      TICK_MS,
      withDatabase(() => grid.tick()),
    ),
  );
  atClose(
    repeat(
      log,
      Math.min(expireMs, keepJobsMs, TIDY_MS),
      withDatabase(() => clearOut(grid)),
    ),
  );
  if (grid.peers.isShared)
    atClose(
      repeat(
        log,
        TAKE_OVER_MS,
        withDatabase(() => grid.campaigns.takeOver()),
      ),
    );
  const renewCertificate = async (): Promise<void> => {
    if (tls) (app.server as TlsServer).setSecureContext(await secureContext());
  };
  atClose(repeat(log, options.tls ? HOUR_MS : DAY_MS, renewCertificate));
  atClose(() => grid.stopWaiting());

  log.info({ url, listen: app.server.address(), data: data.root }, 'listening');
  if (token) grid.localPilotDueAt = Date.now() + LOCAL_PILOT_START_MS;
  // An operator's certificate may bear only the public name.
  const nearUrl = options.tls ? url : address.nearUrl(port);
  return {
    url,
    renewCertificate,
    localResource: token ? { url: nearUrl, caPem: site.caPem, token, slots } : undefined,
  };
}

/** Makes the user admin at the first start, and points the stored profiles at `url`. */
function prepareAccounts(data: DataFolder, authority: Authority, url: string): Promise<void> {
  return editAccounts(data, async (accounts) => {
    const isFirstStart = !existsSync(data.accounts);
    if (isFirstStart) accounts.users.push({ name: 'admin', operator: true, credentials: [] });
    accounts.url = url;
    for (const user of accounts.users) {
      mkdirSync(data.home(user.name), { recursive: true });
      if (isFirstStart || existsSync(data.profile(user.name))) await provideProfile(data, authority, user, url);
    }
  });
}

/** Runs a chore at intervals, never two at once. Returns the function that stops it. */
function repeat(log: Logger, intervalMs: number, chore: () => unknown): Cleanup {
  let running: Promise<unknown> | undefined;
  const timer = setInterval(() => {
    running ??= Promise.resolve()
      .then(chore)
      .catch((err) => log.error({ err }, 'housekeeping failed'))
      .finally(() => (running = undefined));
  }, intervalMs);
  return () => {
    clearInterval(timer);
    return running;
  };
}
