/** The campaigns that have not ended. They hear of their jobs' changes here, and are stored through here. */
import { type JobState, PENDING_STATES } from '../../protocol/jobs/api.ts';
import type { Sql } from '../db/database.ts';
import { Changes } from '../jobs/changes.ts';
import type { Grid } from '../jobs/grid.ts';
import { hasEnded, type Job } from '../jobs/job.ts';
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
import { listCampaigns, loadCampaign, updateCampaign, updateStep } from './records.ts';

const PAUSE_AFTER_TROUBLE_MS = 5000;

export class Campaigns {
  readonly live = new Map<number, LiveCampaign>();
  readonly turns = new Turns<number>();
  /** Announces ends. */
  readonly changes = new Changes();
  readonly #grid: Grid;
  readonly #woken = new Set<LiveCampaign>();
  /** By the id of the job or campaign that they wait for. */
  readonly #followers = new Map<string, Set<LiveCampaign>>();

  constructor(grid: Grid) {
    this.#grid = grid;
  }

  /** They do nothing until they are woken, by when their open jobs must have been noted. */
  async load(): Promise<void> {
    const { sql } = this.#grid.database;
    const records = await listCampaigns(sql, { states: PENDING_STATES, limit: Number.MAX_SAFE_INTEGER });
    for (const record of records.reverse()) this.add(await loadCampaign(sql, record));
  }

  /** Also for one that is here already, after its steps have been set back. */
  add(campaign: LiveCampaign): void {
    this.live.set(campaign.record.id, campaign);
    for (const step of campaign.steps.values()) {
      step.awaited = step.after.map((name) => campaign.step(name));
      this.takeUp(campaign, step, step.progress);
    }
    for (const id of campaign.record.course.awaited) {
      this.#followers.set(id, (this.#followers.get(id) ?? new Set()).add(campaign));
    }
  }

  wake(campaign: LiveCampaign): void {
    if (this.#woken.has(campaign) || this.#grid.isStopping) return;
    this.#woken.add(campaign);
    void this.turns.take(campaign.record.id, async () => {
      this.#woken.delete(campaign);
      await advance(this.#grid, campaign).catch((err) => {
        this.#grid.log.error({ err, campaign: campaignId(campaign.record) }, 'cannot advance a campaign');
        for (const step of campaign.unsettled) campaign.due.add(step);
        setTimeout(() => this.wake(campaign), PAUSE_AFTER_TROUBLE_MS).unref();
      });
    });
  }

  /** Whether the job's campaign keeps it from starting. */
  holds({ place }: Job): boolean {
    const campaign = place && this.live.get(place.campaign);
    return Boolean(campaign && (campaign.isFrozen || campaign.record.course.stop));
  }

  noteOpen({ id, place }: Job): void {
    const campaign = place && this.live.get(place.campaign);
    if (!campaign) return;
    campaign.step(place.step).open.add(id);
    campaign.openJobs++;
  }

  noteChange(before: Job, { id, place, state, changedAt }: Job): void {
    if (hasEnded(state)) this.#wakeFollowers(String(id));
    const campaign = place && this.live.get(place.campaign);
    if (!campaign) return;
    const step = campaign.step(place.step);
    step.tally[before.state]--;
    step.tally[state]++;
    if (state === 'EXECUTING') {
      campaign.hasStarted = true;
      campaign.pace.noteStart(changedAt);
    } else if (hasEnded(state)) {
      step.open.delete(id);
      campaign.openJobs--;
      if (step.open.size === 0) campaign.due.add(step);
      if (before.state === 'EXECUTING') campaign.pace.noteEnd(changedAt, before.changedAt);
    }
    this.wake(campaign);
  }

  /** Takes in a step's progress, which has been stored. */
  takeUp(campaign: LiveCampaign, step: LiveStep, progress: Progress): void {
    step.progress = progress;
    const toMake = isSettled(progress) || progress.reason ? 0 : unmade(progress);
    this.#grid.countPending(campaign.record.owner, toMake - step.charged);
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
    this.live.delete(record.id);
    for (const id of campaign.spec.after) {
      const followers = this.#followers.get(id);
      if (followers?.delete(campaign) && followers.size === 0) this.#followers.delete(id);
    }
    log.info({ campaign: campaignId(record), user: record.owner, state, reason }, 'campaign');
    this.changes.announce(record.id);
    this.#wakeFollowers(campaignId(record));
  }

  #wakeFollowers(id: string): void {
    for (const follower of this.#followers.get(id) ?? []) this.wake(follower);
  }
}
