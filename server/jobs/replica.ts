/**
 * Brings the queue and the running attempts in memory in line with the database: at the start, when another server
 * tells of a change, and at the start of each turn of a job. So a decision is never made on old news.
 */
import { PENDING_STATES } from '../../protocol/jobs/api.ts';
import type { Assignment } from '../../protocol/jobs/pilot.ts';
import { inParallel } from '../../protocol/parallel.ts';
import type { Topic } from '../cluster/peers.ts';
import type { Pilot } from '../scheduling/pilot.ts';
import { batched } from '../system/batched.ts';
import { Attempt } from './attempts.ts';
import { dropAttempt, requeue } from './endings.ts';
import type { Grid } from './grid.ts';
import type { Job } from './job.ts';
import { fillPlaceholders } from './names.ts';
import { batchesOf, findEndings, findJobs, findRunning, jobsIn, type StoredAttempt } from './records.ts';

export const JOBS_CHANGED: Topic<number[]> = 'jobs';
const REFRESHES_AT_ONCE = 500;

export class Replica {
  readonly #grid: Grid;
  readonly #job = batched((ids: number[]) => findJobs(this.#grid.database.sql, ids));
  readonly #running = batched((jobs: number[]) => findRunning(this.#grid.database.sql, jobs));
  readonly #ending = batched((ids: string[]) => findEndings(this.#grid.database.sql, ids));
  #isInDoubt = false;
  #reconciling?: Promise<void>;

  constructor(grid: Grid) {
    this.#grid = grid;
  }

  /** Gives the attempts that are running. Their pilots count as seen just now, and have a whole lease to come back. */
  async load(): Promise<Attempt[]> {
    const grid = this.#grid;
    const running: Job[] = [];
    for await (const job of jobsIn(grid.database.sql, PENDING_STATES)) {
      if (job.state === 'EXECUTING') running.push(job);
      else await this.#takeIn(job.id, job);
    }
    for (const batch of batchesOf(running)) await Promise.all(batch.map((job) => this.#takeIn(job.id, job)));
    if (grid.peers.isShared) {
      grid.peers.on(JOBS_CHANGED, (ids) => this.refresh(ids));
      grid.peers.onDoubt(() => this.#doubt());
      await this.#reconcile();
    }
    return grid.attempts.all().map((attempt) => Object.assign(attempt, { isRestored: true }));
  }

  /** The caller holds the job's turn. An attempt's commit may have been published by a server that then died. */
  async catchUp(id: number): Promise<void> {
    await this.#takeIn(id, await this.#job(id));
    const attempt = this.#grid.attempts.ofJob(id);
    if (attempt) attempt.mayHaveCommitted = true;
  }

  async refresh(ids: number[]): Promise<void> {
    try {
      await inParallel(ids, Math.min(ids.length, REFRESHES_AT_ONCE), (id) =>
        this.#grid.turns.takeHere(id, () => this.catchUp(id)),
      );
    } catch (error) {
      this.#isInDoubt = true;
      throw error;
    }
  }

  /** The attempt that a token stands for, which another server may have begun an instant ago. */
  async attemptWith(token: string): Promise<Attempt | undefined> {
    const { attempts, peers } = this.#grid;
    const id = peers.isShared && !attempts.withToken(token) ? attempts.idIn(token) : undefined;
    if (id) await this.#learnAttempts('id', id);
    return attempts.withToken(token);
  }

  learnAttemptsOf({ id, attempts }: Pilot): Promise<void> {
    return this.#learnAttempts('pilot', id, [...attempts.values()]);
  }

  /** Starts on a full comparison if one is due. One that fails stays due. */
  tick(): void {
    if (!this.#isInDoubt || !this.#grid.peers.isConnected) return;
    this.#reconciling ??= this.#reconcile()
      .catch((err) => {
        this.#isInDoubt = true;
        this.#grid.log.warn({ err }, 'cannot catch up with the database');
      })
      .finally(() => (this.#reconciling = undefined));
  }

  async idle(): Promise<void> {
    await this.#reconciling;
  }

  #doubt(): void {
    this.#isInDoubt = true;
    for (const attempt of this.#grid.attempts.all()) attempt.isRestored = true;
  }

  async #learnAttempts(column: 'id' | 'pilot', value: string, known: Attempt[] = []): Promise<void> {
    const { database, attempts } = this.#grid;
    const query = database.sql.selectFrom('attempts').select(['id', 'job']).where('ending', 'is', null);
    const rows = await query.where(column, '=', value).execute();
    const running = new Set(rows.map(({ id }) => id));
    await this.refresh([
      ...rows.flatMap(({ id, job }) => (attempts.ofJob(job)?.id === id ? [] : job)),
      ...known.flatMap(({ id, job }) => (running.has(id) ? [] : job.id)),
    ]);
  }

  async #reconcile(): Promise<void> {
    const { database, catalog, unfinished, campaigns, changes } = this.#grid;
    this.#isInDoubt = false;
    await catalog.load();
    const doubtful = new Set(unfinished.ids());
    const query = database.sql.selectFrom('jobs').select(['id', 'state', 'attempts']);
    for (const stamp of await query.where('state', 'in', PENDING_STATES).execute()) {
      doubtful[unfinished.isKnown(stamp) ? 'delete' : 'add'](stamp.id);
    }
    await this.refresh([...doubtful]);
    campaigns.reconsider();
    changes.announceAll();
  }

  async #takeIn(id: number, job: Job | undefined): Promise<void> {
    const grid = this.#grid;
    const isNews = !job || !grid.unfinished.isKnown(job);
    const [former, isRunning] = [grid.attempts.ofJob(id), job?.state === 'EXECUTING'];
    const isOver = former && !(isRunning && job?.attempts === former.job.attempts);
    const [ending, stored] = await Promise.all([
      isOver ? this.#ending(former.id) : undefined,
      isRunning && (isOver || !former) ? this.#running(id) : undefined,
    ]);
    if (isOver) {
      dropAttempt(grid, former, ending ?? 'lost').catch((err) => grid.log.warn({ err }, 'cannot clear uploads'));
    }
    if (job && stored) this.#adopt(job, stored);
    if (job) grid.noteStored(job);
    else grid.unfinished.forget(id);
    if (!isNews) return;
    grid.queue.remove(id);
    if (job?.state === 'QUEUED') requeue(grid, job);
    if (job?.state === 'QUEUED' || isOver) grid.scheduler.matchSoon();
    grid.changes.announce(id);
  }

  #adopt(job: Job, stored: StoredAttempt): void {
    const grid = this.#grid;
    const assignment: Assignment = { ...JSON.parse(stored.assignment), token: grid.attempts.tokenFor(stored.id) };
    // The job has moved on since it was read, and there is more news on its way.
    if (assignment.number !== job.attempts) return;
    const pilot = grid.pilotFor(stored.resource, stored.pilot, stored.node);
    const claim = { owner: job.owner, needs: assignment.needs };
    const attempt = new Attempt(job, fillPlaceholders(JSON.parse(stored.spec), job.id), assignment, pilot, claim);
    attempt.mayHaveCommitted = true;
    attempt.isReceived = attempt.wasHeld = pilot.holds(attempt);
    grid.scheduler.noteStartElsewhere(job.id, pilot, claim);
    grid.attempts.add(attempt);
    pilot.cache.note(job.owner, job.course.inputKeys ?? []);
    pilot.tell();
  }
}
