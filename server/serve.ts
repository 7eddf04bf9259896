/** The server's life: lock the data folder, finish interrupted commits, listen, tidy up, and stop gracefully. */

import type { X509Certificate } from 'node:crypto';
import { existsSync, mkdirSync } from 'node:fs';
import type { Server } from 'node:http';
import type { Server as TlsServer } from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import { DEFAULT_CIPHERS, type SecureContextOptions } from 'node:tls';
import type { FastifyInstance } from 'fastify';
import { type LevelWithSilent, type Logger, pino } from 'pino';
import { codeOf, MigError, messageOf } from '../protocol/errors.ts';
import { Address, type AddressOptions } from './address.ts';
import { buildApp } from './app.ts';
import { editAccounts, LiveAccounts } from './auth/accounts.ts';
import { Authenticator } from './auth/authenticator.ts';
import { Authority } from './auth/authority.ts';
import { readAuthorities } from './auth/credentials.ts';
import { type CertificateFiles, readOwnCertificate } from './auth/own-certificate.ts';
import { provideProfile } from './auth/profiles.ts';
import { prepareTls } from './auth/tls.ts';
import { DataFolder } from './data-folder.ts';
import { Gates } from './files/gates.ts';
import { OpenFiles } from './files/open-files.ts';
import { Grid, TICK_MS } from './jobs/grid.ts';
import { type JobSettings, withDefaults } from './jobs/settings.ts';
import { clearOut, renewLocalResource } from './jobs/upkeep.ts';
import { Metrics } from './metrics.ts';
import { History, SAMPLE_MS } from './portal/history.ts';
import type { Site } from './services.ts';
import { Homes } from './store/homes.ts';
import { keepFreedMemory, tryLock } from './system/linux.ts';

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
}

export interface RunningServer {
  url: string;
  localResource?: Site & { token: string; slots: number };
  close(): Promise<void>;
}

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const LOCAL_PILOT_START_MS = 30_000;
const DEFAULT_GRACE_MS = 10_000;
const TIDY_MS = 60_000;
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

async function start(
  options: ServerOptions,
  atClose: (cleanup: Cleanup) => void,
): Promise<Omit<RunningServer, 'close'>> {
  const { address, foreignAuthorities } = checkOptions(options);
  const log = pino({ level: options.logLevel ?? 'info' }, process.stderr);
  const data = DataFolder.create(options.data);
  const unlock = tryLock(data.serverLock);
  if (!unlock) throw new MigError('busy', `another server is using ${data.root}; stop it, or choose another --data`);
  atClose(unlock);
  keepFreedMemory();

  const authority = await Authority.loadOrCreate(data);
  const certificates = await prepareTls(authority, address, foreignAuthorities, options.tls);
  const secureContext = async (): Promise<SecureContextOptions> => ({ ...(await certificates()), ...CIPHERS });
  // A missing or bad certificate is refused per request, where the reply can say why.
  const tls = options.plainHttp
    ? undefined
    : { ...(await secureContext()), requestCert: true, rejectUnauthorized: false };

  const accounts = new LiveAccounts(data);
  atClose(() => accounts.close());
  const files = new OpenFiles();
  atClose(() => files.close());
  const gates = new Gates();
  const metrics = new Metrics();
  const authenticator = new Authenticator(data, accounts, foreignAuthorities);
  const homes = new Homes(data, gates);
  metrics.gauge('mig_staged_bytes', 'Bytes in unfinished uploads.', () => homes.stagedBytes);
  // Before the homes are tidied, since old receipts may say how jobs ended.
  const grid = await Grid.open({ data, accounts, authenticator, gates, homes, log, settings: withDefaults(options) });
  atClose(() => grid.close());
  metrics.gauge('mig_queued_jobs', 'Jobs that wait for a pilot.', () => grid.queue.size);
  metrics.gauge('mig_running_jobs', 'Jobs that a pilot has been given.', () => grid.attempts.size);
  metrics.gauge('mig_pilots', 'Pilots heard from within a lease.', () => grid.pilots.size);
  const { localSlots: slots = 0 } = options;
  const token = slots > 0 ? await renewLocalResource(grid) : undefined;
  const keepUploadsMs = options.keepUploadsMs ?? DAY_MS;
  const tidy = (): Promise<void> =>
    homes.tidy(keepUploadsMs, (user, err) => log.error({ user, err }, 'cannot finish a commit or clear old uploads'));
  await tidy();

  const site = { url: address.url(options.port), caPem: tls && authority.trustPem() };
  const history = new History(grid, metrics);
  const app = buildApp(
    { accounts, authenticator, data, files, gates, grid, history, homes, metrics, site },
    { log, tls, isLocal: address.isLocal },
  );
  const sockets = trackSockets(app.server);
  metrics.gauge('mig_connections', 'Open connections.', () => sockets.size);
  atClose(() => drain(app, sockets, options.graceMs ?? DEFAULT_GRACE_MS));

  // Profiles are ready before a known port answers. A port yet to be picked is one that nobody is waiting on.
  if (options.port !== 0) await prepareAccounts(data, authority, site.url);
  const port = await listen(app, address.listen, options.port);
  const url = address.url(port);
  site.url = url;
  if (options.port === 0) await prepareAccounts(data, authority, url);

  const { expireMs, keepJobsMs } = grid.settings;
  atClose(repeat(log, REVOCATION_CHECK_MS, () => authenticator.disconnectRevoked()));
  atClose(repeat(log, REVOCATION_CHECK_MS, () => grid.departures.settle()));
  atClose(repeat(log, Math.min(keepUploadsMs, TIDY_MS), tidy));
  atClose(repeat(log, SAMPLE_MS, () => history.sample()));
  atClose(repeat(log, TICK_MS, () => grid.tick()));
  atClose(repeat(log, Math.min(expireMs, keepJobsMs, TIDY_MS), () => clearOut(grid)));
  const renewCertificate = async (): Promise<void> => (app.server as TlsServer).setSecureContext(await secureContext());
  if (tls) atClose(repeat(log, options.tls ? HOUR_MS : DAY_MS, renewCertificate));
  atClose(() => grid.stopWaiting());
  log.info({ url, listen: app.server.address(), data: data.root }, 'listening');
  if (token) grid.localPilotDueAt = Date.now() + LOCAL_PILOT_START_MS;
  // An operator's certificate may bear only the public name.
  const nearUrl = options.tls ? url : address.nearUrl(port);
  return { url, localResource: token ? { url: nearUrl, caPem: site.caPem, token, slots } : undefined };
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

async function listen(app: FastifyInstance, host: string, port: number): Promise<number> {
  try {
    await app.listen({ host, port });
    return (app.server.address() as AddressInfo).port;
  } catch (cause) {
    const advice = codeOf(cause) === 'EADDRINUSE' ? 'it is in use; choose another --port' : messageOf(cause);
    throw new MigError('cannot-listen', `cannot listen on ${host} port ${port}: ${advice}`, { cause });
  }
}

function trackSockets(server: Server): Set<Socket> {
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => {
    sockets.add(socket);
    socket.once('close', () => sockets.delete(socket));
  });
  return sockets;
}

/** Takes no new connections, and ends each open one when its reply is out or the grace is over. */
async function drain(app: FastifyInstance, sockets: Set<Socket>, graceMs: number): Promise<void> {
  const deadline = Date.now() + graceMs;
  const timer = setInterval(() => {
    app.server.closeIdleConnections();
    if (Date.now() >= deadline) for (const socket of sockets) socket.destroy();
  }, 20);
  await app.close();
  clearInterval(timer);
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
