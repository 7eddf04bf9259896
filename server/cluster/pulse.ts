/** What a process does at each heartbeat: say how it stands, and adjust to how the others do. */
import { performance } from 'node:perf_hooks';
import type { Services } from '../services.ts';
import type { Standing } from './roster.ts';

const BUSY = 0.8;

export function pulseOf({ grid, metrics, directions, bandwidth }: Services): () => void {
  let before = { sent: 0, received: 0, time: performance.eventLoopUtilization() };
  const { roster, unfinished } = grid;
  const ownPart = bandwidth.sent.rate;
  return () => {
    const now = { sent: metrics.sentBytes, received: metrics.receivedBytes, time: performance.eventLoopUtilization() };
    roster.beat({
      load: performance.eventLoopUtilization(now.time, before.time).utilization,
      sent: now.sent - before.sent,
      received: now.received - before.received,
      unmade: [...unfinished.unmade],
    });
    before = now;
    directions.update();
    if (!bandwidth.sent.isCapped) return;
    // The busy workers divide what the others have left of their parts.
    for (const direction of ['sent', 'received'] as const) {
      const isBusy = (standing: Standing): boolean => standing[direction] > BUSY * ownPart;
      const [busy, modest] = [roster.siblings.filter(isBusy), roster.siblings.filter((sibling) => !isBusy(sibling))];
      const unused = modest.reduce((sum, sibling) => sum + ownPart - sibling[direction], 0);
      bandwidth[direction].rate = ownPart + (isBusy(roster.own) ? unused / (busy.length + 1) : 0);
    }
  };
}
