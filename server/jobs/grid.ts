/**
 * The state that the job pipeline works on. The database is the truth; the queue, the pilots and the running attempts
 * are kept in memory beside it, and rebuilt at each start. Each change of a job is a function in a file of its own,
 * and runs in that job's turn.
 */
import type { Logger } from 'pino';
import type { LiveAccounts } from '../auth/accounts.ts';
import type { Authenticator, Caller } from '../auth/authenticator.ts';
import { Campaigns } from '../campaigns/campaigns.ts';
import { expireCampaigns } from '../campaigns/control.ts';
import type { DataFolder } from '../data-folder.ts';
import { Database } from '../db/database.ts';
import type { Gates } from '../files/gates.ts';
import { Catalog } from '../scheduling/catalog.ts';
import { NodeHealth } from '../scheduling/health.ts';
import { Pilot } from '../scheduling/pilot.ts';
import { Queue } from '../scheduling/queue.ts';
import { Scheduler } from '../scheduling/scheduler.ts';
import type { Homes } from '../store/homes.ts';
import { Turns } from '../system/turns.ts';
import { Attempts } from './attempts.ts';
import { Changes } from './changes.ts';
import { Departures } from './departures.ts';
import { Logs } from './logs.ts';
import { Notices } from './notices.ts';
import { Orders } from './orders.ts';
import { expireLeases } from './polls.ts';
import type { JobSettings } from './settings.ts';
import { restore } from './upkeep.ts';

export const TICK_MS = 250;

export interface GridParts {
  data: DataFolder;
  accounts: LiveAccounts;
  authenticator: Authenticator;
  gates: Gates;
  homes: Homes;
  log: Logger;
  settings: JobSettings;
}

export class Grid {
  readonly database: Database;
  readonly gates: Gates;
  readonly homes: Homes;
  readonly log: Logger;
  readonly settings: JobSettings;
  readonly attempts: Attempts;
  readonly catalog: Catalog;
  readonly departures: Departures;
  readonly health: NodeHealth;
  readonly logs: Logs;
  readonly notices: Notices;
  readonly campaigns = new Campaigns(this);
  readonly changes = new Changes();
  readonly orders = new Orders();
  readonly queue = new Queue();
  readonly scheduler = new Scheduler(this);
  readonly pilots = new Map<string, Pilot>();
  /** By job. */
  readonly turns = new Turns<number>();
  /** By user, so that a repeated submission finds the first. */
  readonly submitters = new Turns<string>();
  /** How many jobs of each user have not ended. */
  readonly pending = new Map<string, number>();
  /** Since the start. */
  jobsEnded = 0;
  isStopping = false;
  hasLocalPilot = false;
  /** Until when the pilot of --local-slots is taken to be on its way, if it has not connected. */
  localPilotDueAt = 0;
  readonly #authenticator: Authenticator;
  #tickedAt = 0;

  private constructor(
    { data, accounts, authenticator, gates, homes, log, settings }: GridParts,
    database: Database,
    secret: string,
  ) {
    this.#authenticator = authenticator;
    this.database = database;
    this.gates = gates;
    this.homes = homes;
    this.log = log;
    this.settings = settings;
    this.attempts = new Attempts(secret);
    this.catalog = new Catalog(database, () => this.scheduler.match());
    this.departures = new Departures(this, accounts);
    this.health = new NodeHealth(settings.banMs);
    this.logs = new Logs(data.jobLogs, settings.logBytes);
    this.notices = new Notices(database, settings, log);
  }

  static async open(parts: GridParts): Promise<Grid> {
    const database = await Database.open(parts.data.jobDatabase);
    const secrets = database.sql.selectFrom('secrets').select('value');
    const grid = new Grid(
      parts,
      database,
      (await secrets.where('name', '=', 'attempts').executeTakeFirstOrThrow()).value,
    );
    await grid.catalog.load();
    await grid.departures.load();
    await restore(grid);
    return grid;
  }

  /** Nothing for a user who has been removed, nor for a namesake until that has been cleared up. */
  callerOf(user: string): Caller | undefined {
    const caller = this.#authenticator.callerNamed(user);
    return caller && !this.departures.holdsUp(caller.user) ? caller : undefined;
  }

  countPending(user: string, change: number): void {
    this.pending.set(user, (this.pending.get(user) ?? 0) + change);
  }

  pilotFor(resource: string, id: string, node: string): Pilot {
    const pilot = this.pilots.get(`${resource}/${id}`) ?? new Pilot(resource, id, node);
    this.pilots.set(`${resource}/${id}`, pilot);
    return pilot;
  }

  forget(pilot: Pilot): void {
    this.pilots.delete(`${pilot.resource}/${pilot.id}`);
    this.scheduler.forget(pilot);
  }

  /** All that happens because time has passed. */
  async tick(): Promise<void> {
    const now = Date.now();
    // Pilots cannot be heard while the server itself is starting or stalled, so that time is not held against them.
    const deafMs = now - this.#tickedAt - TICK_MS;
    if (deafMs > TICK_MS) for (const pilot of this.pilots.values()) pilot.seenAt = Math.min(now, pilot.seenAt + deafMs);
    this.#tickedAt = now;
    expireLeases(this, now);
    this.queue.endPauses(now);
    this.scheduler.match();
    expireCampaigns(this, now);
    await this.notices.sendDue();
  }

  /** Answers the requests that are being held, so that the server can stop. */
  stopWaiting(): void {
    this.isStopping = true;
    for (const pilot of this.pilots.values()) pilot.hangUp();
    this.changes.close();
    this.campaigns.changes.close();
    this.orders.close();
  }

  async close(): Promise<void> {
    await this.campaigns.turns.idle();
    await this.turns.idle();
    await this.notices.close();
    await this.database.close();
  }
}
