/** The campaigns that have not ended. They hear of their jobs' changes here, and are stored through here. */
import { LRUCache } from 'lru-cache';
import type { JobState } from '../../protocol/jobs/api.ts';
import type { NOT_MINE, Topic } from '../cluster/peers.ts';
import type { Sql } from '../db/database.ts';
import { isUsersFault } from '../errors.ts';
import { Changes } from '../jobs/changes.ts';
import type { Grid } from '../jobs/grid.ts';
import { hasEnded, type Job } from '../jobs/job.ts';
import { batched } from '../system/batched.ts';
import type { LockFile } from '../system/lock-file.ts';
import { Turns } from '../system/turns.ts';
import { advance } from './advance.ts';
import {
  type Course,
  campaignId,
  countsOf,
  isSettled,
  type LiveCampaign,
  type LiveStep,
  type Progress,
  summaryOfCampaign,
  unmade,
} from './campaign.ts';
import { openJobsOf } from './control.ts';
import { Custody } from './custody.ts';
import {
  awaitWriters,
  findCampaign,
  findCampaigns,
  hasSecondStep,
  loadCampaign,
  pendingCampaignIds,
  updateCampaign,
  updateStep,
} from './records.ts';

const PAUSE_AFTER_TROUBLE_MS = 5000;
const ENDED: Topic<number> = 'campaign ended';

export class Campaigns {
  readonly live = new Map<number, LiveCampaign>();
  /** Announces ends. */
  readonly changes = new Changes();
  readonly #grid: Grid;
  readonly #custody?: Custody;
  readonly #turns = new Turns<number>();
  readonly #stored = batched((ids: number[]) => findCampaigns(this.#grid.database.sql, ids));
  readonly #severalSteps = new LRUCache<number, boolean>({
    max: 10_000,
    fetchMethod: (id) => hasSecondStep(this.#grid.database.sql, id),
  });
  readonly #woken = new Set<number>();
  /** By the id of the job or campaign that they wait for. */
  readonly #followers = new Map<string, Set<number>>();

  /** Without `locks`, all campaigns are run here. */
  constructor(grid: Grid, locks?: LockFile) {
    this.#grid = grid;
    this.#custody = locks && new Custody(locks, (id) => this.live.has(id));
    grid.peers.on(ENDED, (id) => this.#noteEnd(id));
  }

  /** Takes up those that nobody runs. */
  async takeOver(): Promise<void> {
    for (const id of await pendingCampaignIds(this.#grid.database.sql)) {
      if (!this.live.has(id)) await this.attend(id, async () => this.#custody || this.#load(id));
    }
  }

  isHere(id: number): boolean {
    return this.#custody?.has(id) ?? true;
  }

  isElsewhere(id: number): boolean {
    return this.#custody?.isElsewhere(id) ?? false;
  }

  /** Runs `work` unless another server has the campaign. It is live for that, if it has not ended. */
  attend<T>(id: number, work: () => Promise<T>): Promise<T | typeof NOT_MINE> {
    if (!this.#custody) return work();
    return this.#custody.during(id, async () => {
      if (!this.live.has(id)) await this.inTurn(id, async () => {});
      return work();
    });
  }

  /** Within `attend`. After a failure a write may or may not have taken place, so the campaign is read anew. */
  inTurn<T>(id: number, work: () => Promise<T>): Promise<T> {
    if (!this.#custody) return this.#turns.take(id, work);
    return this.#turns.take(id, async () => {
      try {
        if (!this.live.has(id)) await this.#load(id);
        return await work();
      } catch (error) {
        if (!isUsersFault(error)) this.#unload(id);
        throw error;
      }
    });
  }

  /** Starts one that has just been stored, and waits until its first jobs are in the queue. */
  async begin(campaign: LiveCampaign): Promise<void> {
    const { id } = campaign.record;
    // Where there are other servers, one of them may have taken it on already, so only what is stored counts.
    if (!this.#custody) {
      this.add(campaign);
      this.wake(id);
    }
    await this.attend(id, () => this.#turns.take(id, async () => {}));
  }

  /** After news may have been missed. */
  reconsider(): void {
    for (const campaign of this.live.values()) this.#refresh(campaign);
    this.changes.announceAll();
  }

  idle(): Promise<void> {
    return this.#turns.idle();
  }

  /** Also for one that is here already, after its steps have been set back. */
  add(campaign: LiveCampaign): void {
    this.live.set(campaign.record.id, campaign);
    for (const step of campaign.steps.values()) {
      step.awaited = step.after.map((name) => campaign.step(name));
      this.takeUp(campaign, step, step.progress);
    }
    for (const id of campaign.record.course.awaited) {
      this.#followers.set(id, (this.#followers.get(id) ?? new Set<number>()).add(campaign.record.id));
    }
  }

  wake(id: number): void {
    if (this.#woken.has(id) || this.#grid.isStopping) return;
    this.#woken.add(id);
    let hasBegun = false;
    const step = async (): Promise<void> => {
      hasBegun = this.#woken.delete(id);
      const campaign = this.live.get(id);
      if (campaign) await advance(this.#grid, campaign);
    };
    this.attend(id, () => this.inTurn(id, step))
      .catch((err) => {
        this.#grid.log.error({ err, campaign: campaignId({ id }) }, 'cannot advance a campaign');
        const campaign = this.live.get(id);
        for (const step of campaign?.unsettled ?? []) campaign?.due.add(step);
        setTimeout(() => this.wake(id), PAUSE_AFTER_TROUBLE_MS).unref();
      })
      .finally(() => hasBegun || this.#woken.delete(id));
  }

  async hasSeveralSteps(id: number): Promise<boolean> {
    const size = this.live.get(id)?.steps.size;
    return size === undefined ? ((await this.#severalSteps.fetch(id)) ?? true) : size > 1;
  }

  /** Whether the job's campaign keeps it from starting. */
  async holds({ place }: Job): Promise<boolean> {
    if (!place) return false;
    const campaign = this.live.get(place.campaign);
    if (campaign) return campaign.isFrozen || campaign.record.course.stop !== undefined;
    const record = this.#custody && (await this.#stored(place.campaign));
    return record?.state === 'FROZEN' || record?.course.stop !== undefined;
  }

  /** Takes in a job as it is stored, which may be old news, or several changes at once. */
  noteJob({ id, place, state, changedAt, course: { startedAt } }: Job): void {
    if (hasEnded(state)) this.#wakeFollowers(String(id));
    const campaign = place && this.live.get(place.campaign);
    const step = place && campaign?.step(place.step);
    const before = step?.open.get(id);
    if (!campaign || !step || !before || before === state) return;
    step.tally[before]--;
    step.tally[state]++;
    step.open.set(id, state);
    if (startedAt !== undefined) {
      campaign.hasStarted = true;
      campaign.pace.noteStart(startedAt);
    }
    if (hasEnded(state)) {
      step.open.delete(id);
      campaign.openJobs--;
      if (step.open.size === 0) campaign.due.add(step);
      if (startedAt !== undefined) campaign.pace.noteEnd(changedAt, startedAt);
    }
    this.wake(place.campaign);
  }

  /** Takes in a step's progress, which has been stored. */
  takeUp(campaign: LiveCampaign, step: LiveStep, progress: Progress): void {
    step.progress = progress;
    const toMake = isSettled(progress) || progress.reason ? 0 : unmade(progress);
    this.#grid.unfinished.addUnmade(campaign.record.owner, toMake - step.charged);
    step.charged = toMake;
    campaign.hungry[progress.state === 'RUNNING' && toMake > 0 ? 'add' : 'delete'](step);
    campaign.unsettled[isSettled(progress) ? 'delete' : 'add'](step);
    for (const affected of isSettled(progress) ? step.followers : [step]) campaign.due.add(affected);
  }

  async saveStep(
    campaign: LiveCampaign,
    step: LiveStep,
    progress: Progress,
    alongside?: (sql: Sql) => Promise<void>,
  ): Promise<void> {
    await this.#grid.database.transaction(async (sql) => {
      await updateStep(sql, campaign.record.id, { ...step, progress });
      await alongside?.(sql);
    });
    this.takeUp(campaign, step, progress);
  }

  /** For a campaign that goes on. */
  async save(campaign: LiveCampaign, changes: Partial<Course>, alongside?: (sql: Sql) => Promise<void>): Promise<void> {
    const course = { ...campaign.record.course, ...changes };
    const state: JobState = campaign.isFrozen ? 'FROZEN' : course.hasStarted ? 'EXECUTING' : 'QUEUED';
    const record = { ...campaign.record, state, changedAt: Date.now(), course };
    await this.#grid.database.transaction(async (sql) => {
      await alongside?.(sql);
      await updateCampaign(sql, record);
    });
    campaign.record = record;
  }

  async end(campaign: LiveCampaign, state: JobState, reason?: string): Promise<void> {
    const { database, notices, log } = this.#grid;
    const course = { ...campaign.record.course, reason, stop: undefined, counts: countsOf(campaign.steps.values()) };
    const record = { ...campaign.record, state, changedAt: Date.now(), course };
    await database.transaction(async (sql) => {
      await updateCampaign(sql, record);
      await notices.add(sql, campaign.spec.notify, summaryOfCampaign(record));
    });
    campaign.record = record;
    this.#unload(record.id);
    log.info({ campaign: campaignId(record), user: record.owner, state, reason }, 'campaign');
    this.#noteEnd(record.id);
    this.#grid.peers.tell(ENDED, record.id);
  }

  async #load(id: number): Promise<void> {
    const { database } = this.#grid;
    await awaitWriters(database, id);
    const record = await findCampaign(database.sql, id);
    if (!record || hasEnded(record.state)) return;
    const campaign = await loadCampaign(database.sql, record);
    this.add(campaign);
    this.#refresh(campaign);
  }

  #refresh(campaign: LiveCampaign): void {
    // A failure is made up for by the replica.
    if (this.#custody) this.#grid.replica.refresh(openJobsOf(campaign)).catch(() => {});
    this.wake(campaign.record.id);
  }

  #unload(id: number): void {
    const campaign = this.live.get(id);
    if (!campaign) return;
    this.live.delete(id);
    for (const { charged } of campaign.steps.values()) this.#grid.unfinished.addUnmade(campaign.record.owner, -charged);
    for (const awaited of campaign.spec.after) {
      const followers = this.#followers.get(awaited);
      if (followers?.delete(id) && followers.size === 0) this.#followers.delete(awaited);
    }
  }

  #noteEnd(id: number): void {
    this.changes.announce(id);
    this.#wakeFollowers(campaignId({ id }));
  }

  #wakeFollowers(id: string): void {
    for (const follower of this.#followers.get(id) ?? []) this.wake(follower);
  }
}
