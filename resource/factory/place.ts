/** One Slurm entry, or one host of an ssh entry: its pilots, and how they have fared. */
import { randomBytes } from 'node:crypto';
import { messageOf } from '../../protocol/errors.ts';
import type { Connected, Waiting } from '../../protocol/jobs/factory.ts';
import { type Log, ORDERLY_EXIT } from '../pilot.ts';
import { UNFIT } from '../site.ts';
import { type Launcher, lastLines, type Standing } from './launcher.ts';
import { withOffer } from './offer.ts';
import type { Launch, PlaceRecord, Trouble } from './state.ts';

const [FIRST_PAUSE_MS, LONGEST_PAUSE_MS] = [30_000, 30 * 60_000];
/** A pilot that has worked for so long shows that its place does. */
const PROOF_MS = 60_000;
const CONNECT_MS = 10 * 60_000;

export interface PlaceParts {
  name: string;
  entry: string;
  launcher: Launcher;
  mostPilots: number;
  record: PlaceRecord;
  log: Log;
  /** Stores the record. */
  save(): void;
}

function isProven({ connectedSince, heardAt = 0, hasWorked }: Launch): boolean {
  return Boolean(hasWorked && connectedSince && heardAt - connectedSince >= PROOF_MS);
}

export class Place {
  readonly name: string;
  readonly record: PlaceRecord;
  readonly launcher: Launcher;
  /** The jobs that it could run, as of the latest review. */
  waiting: Waiting = { jobs: 0, pilots: 0, longestMs: 0 };
  private readonly parts: PlaceParts;
  private standings = new Map<string, Standing>();

  constructor(parts: PlaceParts) {
    this.parts = parts;
    [this.name, this.record, this.launcher] = [parts.name, parts.record, parts.launcher];
  }

  /** Those that count against the entry's bounds. A host that is switched off must not use them up. */
  get present(): Launch[] {
    return this.record.trouble?.kind === 'sight' ? [] : this.record.launches.filter(({ isWithdrawn }) => !isWithdrawn);
  }

  /** Those that the server has yet to hear from. */
  get coming(): Launch[] {
    return this.present.filter(({ connectedSince }) => !connectedSince);
  }

  get problem(): string | undefined {
    const { trouble } = this.record;
    if (!trouble) return [...this.standings.values()].find(({ obstacle }) => obstacle)?.obstacle;
    const pause = `. No pilot is started until ${new Date(trouble.until).toISOString()}`;
    return trouble.reason + (trouble.until > Date.now() ? pause : '');
  }

  /** After trouble, one pilot at a time has to show that it is over. */
  get hasRoom(): boolean {
    const { trouble, launches } = this.record;
    if (launches.length >= this.parts.mostPilots || launches.some((launch) => this.isInVain(launch))) return false;
    return !trouble || (Date.now() >= trouble.until && !launches.some(({ startedAt }) => startedAt > trouble.at));
  }

  /** Learns what has become of its pilots. `connected` are those that the server knows, by label. */
  async review(connected: Map<string, Connected>, waiting: Waiting): Promise<void> {
    const { record } = this;
    this.waiting = waiting;
    // A job that no pilot takes must not hold up those that come after it.
    if (record.trouble?.kind === 'vain' && record.trouble.jobs !== waiting.jobs) record.trouble = undefined;
    for (const launch of record.launches) {
      const pilot = connected.get(launch.label);
      if (pilot) this.noteConnected(launch, pilot);
    }
    // A host that refuses us may shut out those who keep trying.
    if (record.trouble && ['start', 'sight'].includes(record.trouble.kind) && Date.now() < record.trouble.until) return;
    try {
      const unheard = record.launches.filter(({ label }) => !connected.has(label));
      this.standings = unheard.length > 0 ? await this.launcher.survey(unheard.map(({ label }) => label)) : new Map();
      for (const launch of unheard) await this.follow(launch, this.standings.get(launch.label));
      if (record.trouble?.kind === 'sight') record.trouble = undefined;
    } catch (error) {
      this.fail('sight', Infinity, `cannot see its pilots: ${messageOf(error)}`);
    }
  }

  async start(scriptFor: (label: string) => string): Promise<void> {
    const launch: Launch = {
      label: `mig.${this.parts.entry}.${randomBytes(6).toString('hex')}`,
      startedAt: Date.now(),
    };
    this.record.launches.push(launch);
    this.record.usedAt = launch.startedAt;
    this.parts.save();
    try {
      await this.launcher.start(launch.label, scriptFor(launch.label));
      this.parts.log.info(`${this.name}: started ${launch.label}`);
    } catch (error) {
      // It may have gone through all the same, so it stays on the list until it is seen to be gone.
      launch.isWithdrawn = true;
      this.fail('start', Infinity, `cannot start a pilot: ${messageOf(error)}`);
    }
  }

  /** Takes up to `count` pilots out of the queue, the newest first. */
  async withdraw(count: number): Promise<void> {
    const queued = this.coming.filter(({ label }) => this.standings.get(label)?.state === 'queued');
    for (const launch of queued.reverse().slice(0, count)) {
      launch.isWithdrawn = true;
      this.parts.save();
      await this.launcher.stop(launch.label, 'queued').then(
        () => this.parts.log.info(`${this.name}: withdrew ${launch.label}, which is no longer needed`),
        (error) => this.parts.log.warn(`${this.name}: cannot withdraw ${launch.label}: ${messageOf(error)}`),
      );
    }
  }

  /** It has connected and taken nothing, though jobs have waited all its life. Another like it would do no better. */
  private isInVain({ startedAt, connectedSince, hasWorked }: Launch): boolean {
    return connectedSince !== undefined && !hasWorked && Date.now() - this.waiting.longestMs <= startedAt;
  }

  private noteConnected(launch: Launch, { offer, silentMs }: Connected): void {
    const heardAt = Date.now() - silentMs;
    launch.connectedSince ??= heardAt;
    Object.assign(launch, {
      heardAt,
      isWithdrawn: false,
      hasWorked: Boolean(offer.jobsTaken),
      closed: offer.closed === 'draining' ? launch.closed : offer.closed,
    });
    if (offer.closed?.startsWith(UNFIT)) this.fail('death', launch.startedAt, `${offer.node} ${offer.closed}`);
    else this.record.seen = withOffer(this.record.seen, offer);
    if (isProven(launch) || (launch.hasWorked && this.record.trouble?.kind === 'vain')) this.succeed(launch);
  }

  private async follow(launch: Launch, standing: Standing | undefined): Promise<void> {
    if (!standing) return this.bury(launch);
    if (standing.state === 'queued') launch.isWithdrawn = false;
    else launch.runningSince ??= Date.now();
    if (launch.connectedSince || Date.now() - (launch.runningSince ?? Date.now()) < CONNECT_MS) return;
    this.fail('death', launch.startedAt, `a pilot has not reached the server in ${CONNECT_MS / 60_000} minutes`);
    await this.launcher.stop(launch.label, 'running');
  }

  private async bury(launch: Launch): Promise<void> {
    const { record, parts } = this;
    const log = await this.launcher
      .collect(launch.label)
      .catch((error) => (launch.isWithdrawn ? '' : Promise.reject(error)));
    record.launches = record.launches.filter((other) => other !== launch);
    const [, jobs] = new RegExp(`mig pilot: ${ORDERLY_EXIT} (\\d+)`).exec(log) ?? [];
    if (jobs === undefined) {
      if (isProven(launch)) parts.log.warn(`${this.name}: ${launch.label} was lost: ${lastLines(log)}`);
      else if (!launch.isWithdrawn)
        this.fail('death', launch.startedAt, `a pilot died young: ${lastLines(log) || 'it said nothing'}`);
    } else if (this.isInVain({ ...launch, connectedSince: 0, hasWorked: jobs !== '0' })) {
      this.fail(
        'vain',
        launch.startedAt,
        `a pilot took none of the waiting jobs: ${launch.closed ?? '"mig why" tells while one is connected'}`,
      );
    } else {
      parts.log.info(`${this.name}: ${launch.label} has ended`);
      this.succeed(launch);
    }
  }

  private succeed({ startedAt }: Launch): void {
    if (startedAt > (this.record.trouble?.at ?? 0)) this.record.trouble = undefined;
  }

  /** Pilots that were started together fail together, and count once. */
  private fail(kind: Trouble['kind'], startedAt: number, cause: string): void {
    const { trouble } = this.record;
    if (trouble && startedAt <= trouble.at) return;
    const [failures, at] = [(trouble?.failures ?? 0) + 1, Date.now()];
    const until = at + Math.min(FIRST_PAUSE_MS * 2 ** (failures - 1), LONGEST_PAUSE_MS);
    this.record.trouble = { kind, failures, at, until, jobs: this.waiting.jobs, reason: cause.replace(/\.$/, '') };
    this.parts.log.warn(`${this.name}: ${this.problem}`);
  }
}
