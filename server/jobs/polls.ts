/** Polls, and the leases that they renew. */
import type { Poll, PollReply } from '../../protocol/jobs/pilot.ts';
import type { Topic } from '../cluster/peers.ts';
import { noDatabase, Refusal } from '../errors.ts';
import { limits } from '../limits.ts';
import type { Resource } from '../scheduling/catalog.ts';
import { nothingToSay, type Pilot } from '../scheduling/pilot.ts';
import type { Grid } from './grid.ts';
import { takeBack } from './reports.ts';

const POLLED: Topic<{ resource: string; poll: Poll }> = 'polled';
const DISMISSED: Topic<string, null> = 'dismissed';

/** Every server hears of every poll, so each knows all pilots, and a lease holds wherever it was renewed. */
export function hearPolls(grid: Grid): void {
  const { peers, roster, pilots } = grid;
  peers.on(POLLED, ({ resource, poll }) => {
    const pilot = grid.pilotFor(resource, poll.pilot, poll.offer.node);
    if (poll.sequence > pilot.sequence) pilot.noteElsewhere(poll);
  });
  peers.answer(DISMISSED, (resource) => {
    sendAway(grid, resource);
    return null;
  });
  roster.onArrival(() => {
    for (const { resource, lastPollHere: poll } of pilots.values()) if (poll) peers.tell(POLLED, { resource, poll });
  });
}

export async function poll(grid: Grid, resource: Resource, request: Poll, left: AbortSignal): Promise<PollReply> {
  if (grid.isStopping) throw new Refusal('stopping', 'the server is stopping; try again');
  // The other servers would not hear of it, and would take the pilot for lost.
  if (!grid.peers.isConnected) throw noDatabase();
  const find = (): Pilot => grid.pilotFor(resource.name, request.pilot, request.offer.node);
  if (grid.peers.isShared && !find().isKnownAt(request)) await grid.replica.learnAttemptsOf(find());
  const pilot = find();
  if (request.sequence < pilot.sequence || left.aborted) return nothingToSay();
  const reply = pilot.receive(request);
  grid.peers.tell(POLLED, { resource: resource.name, poll: request });
  // A repeat has the same number, so the reply is what tells this poll from a later one.
  let isAnswered = false;
  void reply.then(() => (isAnswered = true));
  left.addEventListener('abort', () => isAnswered || pilot.hangUp());

  const returns: Promise<void>[] = [];
  for (const attempt of pilot.attempts.values()) {
    if (pilot.holds(attempt)) continue;
    if (pilot.isLeaving) {
      returns.push(takeBack(grid, attempt, 'returned', `its pilot on ${pilot.resource} left`));
    } else if (attempt.wasHeld) {
      void takeBack(grid, attempt, 'lost', `its pilot on ${pilot.resource} gave it up`);
    }
  }
  grid.scheduler.match([pilot]);
  pilot.answerWithin(pilot.isLeaving ? 0 : Math.min(grid.settings.leaseMs / 3, limits.pollMs));
  pilot.tell();
  await Promise.all(returns);
  return reply;
}

function abandon(grid: Grid, pilot: Pilot, reason: string): void {
  pilot.isLeaving = true;
  pilot.reservedFor?.reserved.delete(pilot);
  for (const attempt of pilot.attempts.values()) {
    void takeBack(grid, attempt, attempt.isReceived || attempt.isRestored ? 'lost' : 'unheard', reason);
  }
  if (pilot.claims.size === 0) grid.forget(pilot);
}

export function expireLeases(grid: Grid, now: number): void {
  for (const pilot of grid.pilots.values()) {
    if (now - pilot.seenAt > grid.settings.leaseMs) abandon(grid, pilot, `contact with ${pilot.resource} was lost`);
    for (const attempt of pilot.attempts.values()) {
      if (!grid.callerOf(attempt.job.owner)) void takeBack(grid, attempt, 'canceled', 'its user has been removed');
    }
  }
}

function sendAway(grid: Grid, resource: string): Pilot[] {
  const pilots = [...grid.pilots.values()].filter((pilot) => pilot.resource === resource);
  for (const pilot of pilots) {
    pilot.isLeaving = true;
    pilot.hangUp();
  }
  return pilots;
}

/** After a resource's token has been revoked. Its jobs go back to the queue at no cost. */
export async function dismissPilots(grid: Grid, resource: string): Promise<void> {
  const pilots = sendAway(grid, resource);
  await grid.roster.askAll(DISMISSED, resource);
  const attempts = pilots.flatMap((pilot) => [...pilot.attempts.values()]);
  await Promise.all(
    attempts.map((attempt) => takeBack(grid, attempt, 'returned', `the pilots of ${resource} were dismissed`)),
  );
}
