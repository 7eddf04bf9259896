/**
 * What a pilot reports of an attempt, and taking an attempt away from it.
 *
 * An attempt's outcome travels in the journal record of its commit and stays in the receipt, so the one write that
 * publishes the files also decides the job's state. The database follows. Whoever would end an attempt in another way
 * looks for that receipt first, which is also all that recovery from a crash has to do.
 */
import { type Finish, keptFolder, type Progress, type Statistics } from '../../protocol/jobs/pilot.ts';
import { claimOutputs } from '../campaigns/claims.ts';
import type { Topic } from '../cluster/peers.ts';
import { Refusal } from '../errors.ts';
import type { View } from '../files/view.ts';
import { type CheckedCommit, checkCommit } from '../store/commits.ts';
import { type Attempt, revoked } from './attempts.ts';
import { endAttempt, isTakenBack, isTriedAgain, type Outcome, type TakenBack } from './endings.ts';
import type { Grid } from './grid.ts';
import type { Job } from './job.ts';
import { oneLine } from './names.ts';
import { OutputScope } from './outputs.ts';

const REASON_LETTERS = 2000;
const PROGRESS: Topic<{ job: number; number: number; statistics?: Statistics }> = 'progress';

export type UncheckedFinish = Omit<Finish, 'commit'> & { commit?: unknown };

/** The job, if the attempt turns out to have published its files. The caller holds the job's turn. */
export async function endIfCommitted(grid: Grid, attempt: Attempt): Promise<Job | undefined> {
  if (!attempt.mayHaveCommitted) return undefined;
  const receipt = await grid.homes.of(attempt.job.owner).findReceipt(attempt.commitKey);
  if (receipt?.note) return endAttempt(grid, attempt, JSON.parse(receipt.note));
  attempt.mayHaveCommitted = false;
  return undefined;
}

async function takeProgress(grid: Grid, attempt: Attempt, { logs, statistics }: Progress): Promise<void> {
  attempt.statistics = statistics ?? attempt.statistics;
  await grid.logs.append(attempt.job.id, attempt.job.attempts, logs);
  grid.changes.announce(attempt.job.id);
}

export function hearProgress({ peers, attempts, changes }: Grid): void {
  peers.on(PROGRESS, ({ job, number, statistics }) => {
    const attempt = attempts.ofJob(job);
    if (attempt?.job.attempts === number) Object.assign(attempt, { statistics, isReceived: true });
    changes.announce(job);
  });
}

export function reportProgress(grid: Grid, attempt: Attempt, progress: Progress): Promise<void> {
  attempt.isReceived = true;
  return grid.turns.take(attempt.job.id, async () => {
    if (!grid.attempts.isLive(attempt)) throw revoked();
    await takeProgress(grid, attempt, progress);
    grid.peers.tell(PROGRESS, { job: attempt.job.id, number: attempt.job.attempts, statistics: attempt.statistics });
  });
}

async function permittedCommit(
  attempt: Attempt,
  view: View,
  report: UncheckedFinish,
): Promise<CheckedCommit | undefined> {
  const { assignment, commitKey } = attempt;
  const commit = report.commit === undefined ? undefined : checkCommit(report.commit, view);
  const hasSucceeded = report.ending === 'succeeded';
  const scope = new OutputScope(hasSucceeded ? assignment.outputs : [{ name: keptFolder(assignment.job) }]);
  if (commit) await scope.requireCovers(commit);
  if (hasSucceeded) scope.requireComplete(commit, assignment.inputs);
  if (!commit || commit.files.length + commit.folders.length === 0) return undefined;
  const files = commit.files.map((file) => ({ ...file, upload: file.upload && attempt.uploadFor(file.upload) }));
  return { key: commitKey, files, folders: commit.folders };
}

async function finishLive(grid: Grid, attempt: Attempt, report: UncheckedFinish): Promise<void> {
  if (await endIfCommitted(grid, attempt)) return;
  const { exitCodes } = report;
  const prologueFailed = attempt.spec.prologue && report.ending === 'failed' && exitCodes.length === 1 && exitCodes[0];
  const { ending, reason } = prologueFailed
    ? { ending: 'not-started' as const, reason: `its prologue gave exit code ${exitCodes[0]}` }
    : report;
  const caller = grid.callerOf(attempt.job.owner);
  if (!caller) throw revoked();
  if (exitCodes.length > attempt.spec.commands.length || (ending === 'succeeded' && exitCodes.at(-1))) {
    throw new Refusal('bad-request', 'there is one exit code for each line that ran, and the last is 0 on success');
  }
  const commit = await permittedCommit(attempt, caller.view, report);
  await takeProgress(grid, attempt, report);
  const { statistics } = attempt;
  const outcome: Outcome = {
    ending,
    exitCodes,
    statistics,
    reason: reason ? oneLine(reason, REASON_LETTERS) : undefined,
  };
  // What is kept of an attempt would pass for the work of the next.
  if (commit && !isTriedAgain(grid, attempt, ending)) {
    if (ending === 'succeeded')
      await claimOutputs(
        grid,
        attempt,
        commit.files.map(({ path }) => path),
      );
    // A receipt is of no use unless its attempt is remembered too.
    await grid.database.flush();
    attempt.mayHaveCommitted = true;
    await grid.homes.of(caller.user.name).commit(commit, caller.user.quotaBytes, JSON.stringify(outcome));
  }
  await endAttempt(grid, attempt, outcome);
}

/** Accepts a repeated finish, and refuses one that comes too late. */
export async function requireFinished({ database }: Grid, id: string): Promise<void> {
  const row = await database.sql.selectFrom('attempts').select('ending').where('id', '=', id).executeTakeFirst();
  if (!row?.ending || isTakenBack(row.ending)) throw revoked();
  await database.flush();
}

export async function reportFinish(grid: Grid, attempt: Attempt, report: UncheckedFinish): Promise<void> {
  attempt.isReceived = true;
  await grid.turns.take(attempt.job.id, () =>
    grid.attempts.isLive(attempt) ? finishLive(grid, attempt, report) : requireFinished(grid, attempt.id),
  );
  await grid.database.flush();
}

/** Ends an attempt without its pilot, unless it has ended meanwhile. A failure is logged, and left for the next try. */
export async function takeBack(grid: Grid, attempt: Attempt, ending: TakenBack, reason: string): Promise<void> {
  if (attempt.isBeingTakenBack) return;
  attempt.isBeingTakenBack = true;
  try {
    await grid.turns.take(attempt.job.id, async () => {
      if (!grid.attempts.isLive(attempt) || (await endIfCommitted(grid, attempt))) return;
      await endAttempt(grid, attempt, { ending, reason });
    });
  } catch (err) {
    grid.log.error({ err, job: attempt.job.id }, 'cannot take back an attempt');
    setTimeout(() => (attempt.isBeingTakenBack = false), grid.settings.leaseMs).unref();
  }
}
