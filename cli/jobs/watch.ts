/** `mig status --watch`: a table that is redrawn on a terminal, and a line for each change anywhere else. */
import { setTimeout as sleep } from 'node:timers/promises';
import { hasEnded } from '../../protocol/jobs/client.ts';
import { inParallel } from '../../protocol/parallel.ts';
import { isCampaign, type Listed, lookUp, rowOf } from './listing.ts';
import { LIST_HEADINGS } from './render.ts';
import { describeCounts } from './render-campaign.ts';
import type { JobSession } from './session.ts';

const PAUSE_MS = 1000;
const REQUESTS_AT_ONCE = 8;
/** A watcher of thousands of jobs rests this many times as long as it kept the server busy. */
const REST_FACTOR = 4;
const [NO_WRAP, WRAP] = ['\x1b[?7l', '\x1b[?7h'];

type View = (jobs: Listed[]) => void;

function redrawnTable(session: JobSession): View {
  let drawn = 0;
  return (jobs) => {
    const room = Math.max(1, (process.stdout.rows || 24) - 3);
    const urgency = (job: Listed) => (job.state === 'EXECUTING' ? 2 : Number(!hasEnded(job)));
    const chosen = new Set(jobs.toSorted((a, b) => urgency(a) - urgency(b)).slice(-room));
    const counts = new Map<string, number>();
    for (const { state } of jobs) counts.set(state, (counts.get(state) ?? 0) + 1);
    process.stdout.moveCursor(0, -drawn);
    process.stdout.clearScreenDown();
    process.stdout.write(NO_WRAP);
    session.print([], () => [LIST_HEADINGS, ...jobs.filter((job) => chosen.has(job)).map(rowOf)]);
    session.print([], () => [[[...counts].map(([state, count]) => `${count} ${state.toLowerCase()}`).join(', ')]]);
    process.stdout.write(WRAP);
    drawn = chosen.size + 2;
  };
}

function changeLines(session: JobSession): View {
  const seen = new Map<string, string>();
  return (jobs) => {
    const headings = seen.size === 0 ? [LIST_HEADINGS] : [];
    const mark = (job: Listed) => `${job.state} ${isCampaign(job) ? describeCounts(job.counts) : job.attempts}`;
    const changed = jobs.filter((job) => seen.get(job.id) !== mark(job));
    for (const job of changed) seen.set(job.id, mark(job));
    session.print(changed, () => [...headings, ...changed.map(rowOf)]);
  };
}

/** Jobs that come into the listing are taken up, and those that drop out of it are still followed to their end. */
export async function watch(session: JobSession, first: Listed[], relist?: () => Promise<Listed[]>): Promise<void> {
  const show = process.stdout.isTTY && !session.json ? redrawnTable(session) : changeLines(session);
  const jobs = new Map(first.map((job) => [job.id, job]));
  for (let busyMs = 0; ; ) {
    show([...jobs.values()]);
    const stale = new Set([...jobs.values()].filter((job) => !hasEnded(job)).map(({ id }) => id));
    if (stale.size === 0) return;
    await sleep(Math.min(10 * PAUSE_MS, Math.max(PAUSE_MS, busyMs * REST_FACTOR)));
    const start = performance.now();
    for (const job of (await relist?.())?.reverse() ?? []) {
      jobs.set(job.id, job);
      stale.delete(job.id);
    }
    await inParallel(stale, REQUESTS_AT_ONCE, async (id) => jobs.set(id, await lookUp(session, id)));
    busyMs = performance.now() - start;
  }
}
