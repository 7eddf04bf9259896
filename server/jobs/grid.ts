/**
 * The state that the job pipeline works on. The database is the truth; the queue, the pilots and the running attempts
 * are kept in memory beside it, by the replica. Each change of a job is a function in a file of its own, and runs in
 * that job's turn.
 */
import type { Logger } from 'pino';
import type { LiveAccounts } from '../auth/accounts.ts';
import type { Authenticator, Caller } from '../auth/authenticator.ts';
import { answerCampaignCalls } from '../campaigns/calls.ts';
import { Campaigns } from '../campaigns/campaigns.ts';
import { expireCampaigns } from '../campaigns/control.ts';
import type { Locks } from '../cluster/locks.ts';
import type { Peers } from '../cluster/peers.ts';
import type { Roster } from '../cluster/roster.ts';
import type { DataFolder } from '../data-folder.ts';
import type { Database } from '../db/database.ts';
import type { Gates } from '../files/gates.ts';
import { Catalog } from '../scheduling/catalog.ts';
import { Factories } from '../scheduling/demand.ts';
import { NodeHealth } from '../scheduling/health.ts';
import { Pilot } from '../scheduling/pilot.ts';
import { Queue } from '../scheduling/queue.ts';
import { Scheduler } from '../scheduling/scheduler.ts';
import type { Homes } from '../store/homes.ts';
import { Turns } from '../system/turns.ts';
import { Attempts } from './attempts.ts';
import { Changes } from './changes.ts';
import { Departures } from './departures.ts';
import type { Job } from './job.ts';
import { Logs } from './logs.ts';
import { Notices } from './notices.ts';
import { Orders } from './orders.ts';
import { expireLeases, hearPolls } from './polls.ts';
import { JOBS_CHANGED, Replica } from './replica.ts';
import { hearProgress } from './reports.ts';
import type { JobSettings } from './settings.ts';
import { Unfinished } from './unfinished.ts';
import { restore } from './upkeep.ts';

export const TICK_MS = 250;

export interface GridParts {
  data: DataFolder;
  database: Database;
  locks: Locks;
  peers: Peers;
  roster: Roster;
  seat: number;
  accounts: LiveAccounts;
  authenticator: Authenticator;
  gates: Gates;
  homes: Homes;
  log: Logger;
  settings: JobSettings;
}

export class Grid {
  readonly database: Database;
  readonly peers: Peers;
  readonly roster: Roster;
  readonly seat: number;
  readonly gates: Gates;
  readonly homes: Homes;
  readonly log: Logger;
  readonly settings: JobSettings;
  readonly attempts: Attempts;
  readonly catalog: Catalog;
  readonly departures: Departures;
  readonly factories: Factories;
  readonly health: NodeHealth;
  readonly logs: Logs;
  readonly notices: Notices;
  readonly campaigns: Campaigns;
  readonly changes = new Changes();
  readonly orders: Orders;
  readonly replica = new Replica(this);
  readonly queue = new Queue();
  readonly scheduler = new Scheduler(this);
  readonly pilots = new Map<string, Pilot>();
  /** By job. */
  readonly turns: Turns<number>;
  /** By user, so that a repeated submission finds the first. */
  readonly submitters: Turns<string>;
  readonly unfinished: Unfinished;
  /** Since the start. */
  jobsEnded = 0;
  isStopping = false;
  hasLocalPilot = false;
  /** Until when the pilot of --local-slots is taken to be on its way, if it has not connected. */
  localPilotDueAt = 0;
  readonly #authenticator: Authenticator;
  #tickedAt = 0;

  private constructor(
    { data, database, locks, peers, roster, seat, accounts, authenticator, gates, homes, log, settings }: GridParts,
    secret: string,
  ) {
    this.#authenticator = authenticator;
    this.database = database;
    this.peers = peers;
    this.roster = roster;
    this.seat = seat;
    this.gates = gates;
    this.homes = homes;
    this.log = log;
    this.settings = settings;
    this.attempts = new Attempts(secret);
    this.catalog = new Catalog(this, locks.ifShared('catalog'), () => this.scheduler.match());
    this.departures = new Departures(this, accounts);
    this.factories = new Factories(this);
    this.health = new NodeHealth(settings.banMs);
    this.logs = new Logs(data.jobLogs, settings.logBytes);
    this.notices = new Notices(database, settings, log, locks.ifShared('notices'));
    this.campaigns = new Campaigns(this, locks.ifShared('campaigns'));
    this.orders = new Orders(this);
    this.turns = new Turns(locks.ifShared('jobs'), (id) => this.replica.catchUp(id));
    this.submitters = new Turns(locks.ifShared('submitters'));
    this.unfinished = new Unfinished(roster);
  }

  static async open(parts: GridParts): Promise<Grid> {
    const secrets = parts.database.sql.selectFrom('secrets').select('value');
    const grid = new Grid(parts, (await secrets.where('name', '=', 'attempts').executeTakeFirstOrThrow()).value);
    hearPolls(grid);
    hearProgress(grid);
    answerCampaignCalls(grid);
    await grid.catalog.load();
    await grid.departures.load();
    await restore(grid, parts.locks.isAlone);
    return grid;
  }

  /** Nothing for a user who has been removed, nor for a namesake until that has been cleared up. */
  callerOf(user: string): Caller | undefined {
    const caller = this.#authenticator.callerNamed(user);
    return caller && !this.departures.holdsUp(caller.user) ? caller : undefined;
  }

  /** Takes in a job as it is stored. */
  noteStored(job: Job): void {
    if (this.unfinished.note(job)) this.jobsEnded++;
    this.campaigns.noteJob(job);
  }

  /** The same for a change that this server has made. */
  noteChange(job: Job): void {
    this.noteStored(job);
    this.peers.tell(JOBS_CHANGED, [job.id]);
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
    // Pilots cannot be heard while the server is starting, stalled or cut off, so that time is not held against them.
    const deafMs = now - this.#tickedAt - TICK_MS;
    if (deafMs > TICK_MS) for (const pilot of this.pilots.values()) pilot.seenAt = Math.min(now, pilot.seenAt + deafMs);
    this.#tickedAt = now;
    this.replica.tick();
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
    await this.replica.idle();
    await this.campaigns.idle();
    await this.turns.idle();
    await this.notices.close();
  }
}
