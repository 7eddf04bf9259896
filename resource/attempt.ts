import { constants } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { AdaptivePolicy } from '../preload/controller/adaptive.ts';
import type { SharedBlocks } from '../preload/pager/shared-blocks.ts';
import { Workspace } from '../preload/workspace/workspace.ts';
import { codeOf, messageOf } from '../protocol/errors.ts';
import type { Commit } from '../protocol/files.ts';
import { type ClientOptions, HttpClient } from '../protocol/http/client.ts';
import {
  type Assignment,
  type Ending,
  type Finish,
  keptFolder,
  type Order,
  type Statistics,
} from '../protocol/jobs/pilot.ts';
import { ConfinedJob } from './confined-job.ts';
import { inputSpecs, matchedOutputs, peek, plainOutputs } from './job-files.ts';
import { AttemptFolder, JobProcess } from './job-process.ts';
import { jobVariables } from './job-script.ts';
import { GRACE_MS, limitsFor, Warden } from './limits.ts';
import { memoryKills } from './processes.ts';
import { Reporter } from './reporter.ts';
import { NO_ROOM, whenThereIsRoom } from './room.ts';
import { postPatiently } from './server-link.ts';
import type { Site } from './site.ts';

/** For a job's reads and uploads. */
const PATIENCE_MS = 5 * 60_000;
/** A job's result is worth holding on to through a long outage, and its commit may be silent for long. */
const RESULT_PATIENCE_MS = 6 * 3600_000;
/** A batch system's signal may reach a job this long before it reaches us. */
const SIGNAL_SPREAD_MS = 2000;
/** Failures to lay inputs that would be the same on any node. */
const JOBS_OWN = /^(usage|limit|bad-url|bad-path|bad-reply|http-4\d\d)$/;
/** Failures to publish that another attempt might not meet. */
const OURS = /^(unreachable|unconfirmed|bad-digest|io|E[A-Z]+)$/;

interface Verdict {
  ending: Ending;
  reason?: string;
}

/** One attempt at one job, from its assignment to its last report. */
export class Attempt {
  readonly assignment: Assignment;
  private readonly site: Site;
  private readonly connection: ClientOptions;
  private readonly client: HttpClient;
  private readonly reporter: Reporter;
  private readonly revocation = new AbortController();
  private folder?: AttemptFolder;
  private workspace?: Workspace;
  private job?: JobProcess;
  private warden?: Warden;
  private confined?: ConfinedJob;
  private exitCodes: number[] = [];
  private preemption?: string;

  constructor(assignment: Assignment, site: Site) {
    this.assignment = assignment;
    this.site = site;
    this.connection = {
      profile: { ...site.settings.server, token: assignment.token },
      patienceMs: PATIENCE_MS,
      pools: site.pools,
      signal: this.revocation.signal,
      notify: (message) => this.reporter.add('stderr', Buffer.from(`mig: ${message}\n`)),
    };
    this.client = new HttpClient({ ...this.connection, patienceMs: RESULT_PATIENCE_MS, notify: () => {} });
    this.reporter = new Reporter(
      (progress) => this.post('progress', progress),
      () => this.statistics(),
    );
  }

  /** Gives how it ended, or nothing if it was revoked. Its folder is gone by then. */
  async run(sharedBlocks: SharedBlocks): Promise<Verdict | undefined> {
    try {
      const verdict = await this.execute(sharedBlocks).catch((error) => this.explainFailureToStart(error));
      await this.reporter.end();
      if (verdict.ending === 'failed' && this.confined) verdict.reason = this.confined.explain(verdict.reason);
      return await this.conclude(verdict);
    } catch (error) {
      if (!this.revocation.signal.aborted) throw error;
      return undefined;
    } finally {
      this.client.close();
      await this.workspace?.close();
      if (this.folder) await this.site.remove(this.folder.root);
    }
  }

  get isRevoked(): boolean {
    return this.revocation.signal.aborted;
  }

  /** The attempt is no longer ours: nothing more of it may run or be sent. */
  revoke(): void {
    this.revocation.abort();
    this.job?.kill();
  }

  preempt(reason: string): void {
    if (this.preemption || this.exitCodes.length > 0) return;
    this.preemption = reason;
    if (!this.job) this.workspace?.cancelFetches();
    this.job?.warn();
    setTimeout(() => this.job?.kill(), GRACE_MS).unref();
  }

  async obey(order: Order): Promise<void> {
    if (order.kind === 'signal') {
      const name = order.signal.toUpperCase().replace(/^(SIG)?/, 'SIG');
      if (name in constants.signals) this.job?.signal(name as NodeJS.Signals);
      return;
    }
    const answer = await peek(this.folder?.work ?? '/nonexistent', order.path, order.offset, order.length).catch(
      (error) => ({
        error: codeOf(error) === 'ENOENT' ? `the job has no ${order.path}` : messageOf(error),
      }),
    );
    await this.post(`peeks/${order.number}`, answer);
  }

  private async execute(sharedBlocks: SharedBlocks): Promise<Verdict> {
    const { assignment, site } = this;
    const limits = limitsFor(assignment.needs, site.settings);
    const folder = new AttemptFolder(site.newFolderPath());
    this.folder = folder;
    const workspace = new Workspace({
      folder: folder.work,
      stateHome: folder.root,
      untrusted: true,
      inputs: inputSpecs(assignment),
      outputs: plainOutputs(assignment),
      connection: this.connection,
      cacheBytes: site.settings.cacheBytes,
      sharedBlocks,
      policy: (size, count) => new AdaptivePolicy(size, count),
      copy: assignment.copyInputs,
    });
    this.workspace = workspace;
    const shim = await workspace.lay();
    this.revocation.signal.throwIfAborted();
    if (this.preemption) return { ending: 'preempted', reason: this.preemption };

    const killsBefore = memoryKills();
    const confined = site.rules && new ConfinedJob(folder.temporary, site.variables);
    const variables = {
      ...site.variables,
      ...confined?.variables,
      ...jobVariables(assignment, limits, folder.work, folder.temporary),
      ...shim,
    };
    const job = new JobProcess({ folder, job: assignment, variables, rules: site.rules });
    const warden = new Warden(job, folder, limits, () => workspace.bytesWrittenToInputs);
    [this.job, this.warden, this.confined] = [job, warden, confined];
    this.reporter.follow(job, (bytes) => confined?.sift(bytes) ?? bytes);
    workspace.doomed.addEventListener('abort', () => job.kill());
    this.exitCodes = await job.exitCodes.finally(() => warden.finish());
    await workspace.endJob();
    if (site.settings.isAllocated && job.lastKilledAt && !site.draining)
      await sleep(job.lastKilledAt + SIGNAL_SPREAD_MS - Date.now());
    return this.judge(memoryKills() > killsBefore);
  }

  private judge(memoryRanOut: boolean): Verdict {
    const code = this.exitCodes.at(-1);
    const [fault] = this.workspace?.faults ?? [];
    if (this.warden?.breach) return { ending: 'failed', reason: this.warden.breach };
    // A batch system sends its SIGTERM to the job as well as to us.
    const { drainedAt = Number.POSITIVE_INFINITY } = this.site;
    const hitFromOutside = (this.job?.lastKilledAt ?? 0) >= drainedAt - SIGNAL_SPREAD_MS;
    if (this.preemption || hitFromOutside)
      return { ending: 'preempted', reason: this.preemption ?? 'the node was told to stop' };
    if (fault) return { ending: 'fault', reason: fault };
    // A child of the job may have been the victim, and its parent not have noticed.
    if (memoryRanOut) return { ending: 'fault', reason: 'the node ran out of memory, and the kernel killed a process' };
    return code === 0
      ? { ending: 'succeeded' }
      : { ending: 'failed', reason: `command ${this.exitCodes.length} gave exit code ${code}` };
  }

  private explainFailureToStart(error: unknown): Verdict {
    if (this.preemption) return { ending: 'preempted', reason: this.preemption };
    const ending = this.exitCodes.length > 0 ? 'fault' : JOBS_OWN.test(codeOf(error) ?? '') ? 'failed' : 'not-started';
    return { ending, reason: messageOf(error) };
  }

  /** Each way of finishing that the server refuses gives way to a lesser one. */
  private async conclude(first: Verdict): Promise<Verdict> {
    const { assignment, workspace, folder } = this;
    let verdict = first;
    const finish = async (commit?: Commit): Promise<void> => {
      const report: Finish = { ...(await this.reporter.last()), ...verdict, exitCodes: this.exitCodes, commit };
      await this.post('finish', report, RESULT_PATIENCE_MS);
    };
    const hasRun = workspace && folder && this.exitCodes.length > 0;
    const outputs = hasRun ? [...plainOutputs(assignment), ...matchedOutputs(assignment, folder.work)] : [];
    let hasRoom = true;
    if (hasRun && outputs.length > 0 && verdict.ending === 'succeeded') {
      try {
        await whenThereIsRoom(() => workspace.publish(outputs, finish), {
          patienceMs: this.site.settings.waitForRoomMs,
          signal: this.revocation.signal,
          tell: (message) => this.reporter.addLate('stderr', Buffer.from(`mig: ${message}\n`)),
        });
        return verdict;
      } catch (error) {
        this.revocation.signal.throwIfAborted();
        hasRoom = codeOf(error) !== NO_ROOM;
        verdict = { ending: OURS.test(codeOf(error) ?? '') ? 'fault' : 'failed', reason: messageOf(error) };
      }
    }
    const failsJob = verdict.ending === 'failed' || (verdict.ending === 'fault' && assignment.retriesLeft === 0);
    if (hasRun && outputs.length > 0 && failsJob && hasRoom) {
      try {
        await workspace.salvage(outputs, keptFolder(assignment.job), finish);
        return verdict;
      } catch (error) {
        this.revocation.signal.throwIfAborted();
        verdict = { ...verdict, reason: `${verdict.reason}. Its outputs could not be kept: ${messageOf(error)}` };
      }
    }
    await finish();
    return verdict;
  }

  private statistics(): Statistics | undefined {
    const statistics = this.workspace?.statistics;
    const { cpuSeconds, largestProcessBytes } = this.job?.used ?? {};
    // The kernel's figure includes mapped files and our cache, so it serves only for a job too short to be sampled.
    return (
      statistics && {
        ...statistics,
        footprints: this.workspace?.footprints,
        cpuSeconds,
        peakMemoryBytes: this.warden?.peakMemoryBytes || largestProcessBytes,
      }
    );
  }

  private async post(action: string, body: unknown, stallMs?: number): Promise<void> {
    try {
      await postPatiently(
        this.client,
        `${this.site.settings.server.url}/pilot/attempts/${this.assignment.attempt}/${action}`,
        body,
        stallMs,
      );
    } catch (error) {
      if (codeOf(error) === 'revoked') this.revoke();
      throw error;
    }
  }
}
