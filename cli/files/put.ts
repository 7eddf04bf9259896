import { hash, randomUUID } from 'node:crypto';
import { type BigIntStats, constants, fstatSync, readSync, statSync } from 'node:fs';
import { hostname } from 'node:os';
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { withFile } from '../../preload/pager/disk.ts';
import { codeOf, MigError } from '../../protocol/errors.ts';
import type { Commit, Entry, FileChange } from '../../protocol/files.ts';
import { joinHome } from '../../protocol/home.ts';
import { publish, type Stager, Upload } from '../../protocol/upload.ts';
import { batches } from './batches.ts';
import { reasonToSkip, resumeHint } from './overwrite.ts';
import { alreadyExists, goesInside, nameOf, remotePath, spellsFolder, splitTarget, unavailable } from './paths.ts';
import type { Outcome } from './printer.ts';
import { type Item, PutPlan, requireReplaceable } from './put-plan.ts';
import { FILES_AT_ONCE, type Session } from './session.ts';
import { quoted } from './text.ts';

/** Two ticks of the slowest clock that the kernel stamps files by. */
const CLOCK_TICK_MS = 20;

/** The same for the same command. It need not name the contents: each piece is compared by its digest. */
function uploadId(from: string, to: string): string {
  return hash('sha256', [hostname(), resolve(from), to].join('\0'), 'base64url');
}

function versionOf({ dev, ino, size, mtimeNs, ctimeNs }: BigIntStats): string {
  return [dev, ino, size, mtimeNs, ctimeNs].join();
}

async function stageFile(
  { home, progress }: Session,
  from: string,
  to: string,
  unfinished: Set<string>,
): Promise<{ change: FileChange; resumedBytes: number }> {
  const before = statSync(from, { bigint: true });
  // A second change within the tick of the last would leave the times as they are.
  if (Math.abs(Date.now() - Number(before.ctimeMs)) < CLOCK_TICK_MS) await sleep(CLOCK_TICK_MS);
  const size = Number(before.size);
  let sentBytes = 0;
  const onSent = (bytes: number): void => {
    sentBytes += bytes;
    progress.advance(0, bytes);
  };
  const upload = new Upload(home, onSent, uploadId(from, to));
  if (unfinished.has(upload.id)) await upload.resume();
  const onDone = (bytes: number): void => progress.advance(bytes, 0);
  const pieces = await upload.mirror(from, size, { onDone }).catch(async (error) => {
    // Pieces of a file that does not fit would take the room of those that do.
    if (codeOf(error) === 'quota-exceeded') await upload.discard().catch(() => {});
    throw error;
  });
  if (versionOf(statSync(from, { bigint: true })) !== versionOf(before)) {
    throw new MigError('changed-locally', `${quoted(from)} changed while it was sent; put it again once it is still`);
  }
  if (size === 0 && withFile(from, 'r', (fd) => readSync(fd, Buffer.alloc(1))) > 0) {
    throw unavailable(from, 'it has bytes but no size, as in /proc; send them with mig put - TARGET');
  }
  const executable = (Number(before.mode) & constants.S_IXUSR) !== 0;
  return {
    change: { path: to, upload: upload.id, pieces, size, keep: 0, executable, mtimeMs: Number(before.mtimeMs) },
    resumedBytes: pieces.reduce((sum, { length }) => sum + length, 0) - sentBytes,
  };
}

/** Without --force, a file that has appeared since the target was looked at is kept, and `onTaken` hears of it. */
async function commitSparing({ home, options }: Session, commit: Commit, onTaken: (to: string) => void): Promise<void> {
  if (options.force) return home.commit(commit);
  let files = commit.files.map((file) => ({ ...file, ifAbsent: true }));
  for (let { key } = commit; ; key = randomUUID()) {
    try {
      return await home.commit({ ...commit, key, files });
    } catch (error) {
      if (codeOf(error) !== 'precondition-failed') throw error;
      const present = await pLimit(FILES_AT_ONCE).map(files, ({ path }) => home.find(path));
      const taken = files.filter((_, index) => present[index]);
      if (taken.length === 0) throw error;
      files = files.filter((_, index) => !present[index]);
      for (const { path, upload } of taken) {
        onTaken(path);
        if (upload) await home.discard(upload);
      }
    }
  }
}

function reportTaken(session: Session, from: string, to: string): void {
  if (session.options.skipExisting) session.report({ action: 'skipped', from, to, reason: 'exists' });
  else session.fail(alreadyExists(to), from);
}

/** A file that cannot be sent is left out, and the rest appear together. */
async function putBatch(session: Session, batch: Item[], unfinished: Set<string>): Promise<void> {
  const staged = new Map<string, Outcome & { from: string }>();
  const stagerFor =
    (from: string, to: string): Stager =>
    async (again) => {
      if (again && !staged.delete(to)) return undefined;
      return session.attempt(from, async () => {
        const { change, resumedBytes } = await stageFile(session, from, to, again ? new Set() : unfinished);
        staged.set(to, { action: 'copied', from, to, size: change.size, resumedBytes });
        return change;
      });
    };
  const onTaken = (to: string): void => {
    reportTaken(session, staged.get(to)?.from ?? to, to);
    staged.delete(to);
  };
  await publish(
    { commit: (commit) => commitSparing(session, commit, onTaken) },
    batch.flatMap((item) => (item.type === 'file' ? stagerFor(item.from, item.to) : [])),
    batch.flatMap((item) => (item.type === 'folder' ? item.to : [])),
  );
  for (const outcome of staged.values()) session.report(outcome);
}

async function putStandardInput(session: Session, to: string, present: Entry | undefined): Promise<void> {
  const { home, progress } = session;
  // Node would read it as empty.
  if (fstatSync(0).isDirectory()) throw new MigError('is-folder', 'standard input is a folder; name it, with -r');
  if (present) requireReplaceable(to, present);
  const reason = present && reasonToSkip({ size: Number.NaN }, present, to, session.options);
  if (reason) return session.report({ action: 'skipped', from: '-', to, reason });
  if (!process.stdin.isTTY) await session.showProgress(0);
  const upload = new Upload(home, (bytes) => progress.advance(bytes));
  try {
    const { pieces, size } = await upload.pour(process.stdin);
    const change = { path: to, upload: size > 0 ? upload.id : undefined, pieces, size, keep: 0 };
    let isTaken = false;
    await commitSparing(session, { key: randomUUID(), files: [change], folders: [] }, () => (isTaken = true));
    if (isTaken) reportTaken(session, '-', to);
    else session.report({ action: 'copied', from: '-', to, size, resumedBytes: 0 });
  } catch (error) {
    // It cannot be resumed. If the server is away, it collects the upload by itself.
    await upload.discard().catch(() => {});
    throw error;
  }
}

export async function put(session: Session, paths: string[]): Promise<void> {
  const given = splitTarget(paths, '/');
  const { sources } = given;
  const target = remotePath(given.target);
  if (sources.includes('-') && (sources.length > 1 || spellsFolder(given.target))) {
    throw new MigError('usage', 'standard input goes alone, and needs a name: mig put - NAME');
  }
  const present = await session.home.find(target);
  if (sources[0] === '-') return putStandardInput(session, target, present);
  const inside = goesInside(given, present?.type, session.options);

  const plan = new PutPlan(session);
  const surveyed = await pLimit(FILES_AT_ONCE).map(sources, async (from) => {
    const to = inside ? joinHome(target, nameOf(from)) : target;
    return { from, to, there: await session.attempt(from, () => plan.survey(from, to)) };
  });
  for (const { from, to, there } of surveyed) {
    if (there) await session.attempt(from, () => plan.add(from, to, there));
  }
  if (plan.items.length === 0) return;

  const unfinished = await session.home.uploads();
  session.resumeHint = resumeHint(false);
  await session.showProgress(plan.items.reduce((sum, item) => sum + (item.type === 'file' ? item.size : 0), 0));
  let hasPublished = false;
  for (const batch of batches(plan.items)) {
    await putBatch(session, batch, unfinished).catch((error) => {
      // The same command would meet the same quota.
      if (codeOf(error) === 'quota-exceeded') {
        session.resumeHint = hasPublished ? `${session.resumeHint}, once there is room` : undefined;
      }
      throw error;
    });
    hasPublished = true;
    session.resumeHint = resumeHint(!inside && !present);
  }
}
