/** What a process does at each heartbeat: say how it stands, and adjust to how the others do. */
import { performance } from 'node:perf_hooks';
import type { Services } from '../services.ts';

export function pulseOf({ grid, metrics, directions, bandwidth }: Services, maxBandwidth?: number): () => void {
  let before = { sent: 0, received: 0, time: performance.eventLoopUtilization() };
  const { roster, unfinished } = grid;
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
    if (!maxBandwidth) return;
    // A worker gets what its siblings have left unused, and at least an equal part.
    for (const direction of ['sent', 'received'] as const) {
      const used = roster.siblings.map((sibling) => sibling[direction]);
      const equalPart = maxBandwidth / (used.length + 1);
      const busy = used.filter((bytes) => bytes > equalPart / 2).length;
      const modest = used.reduce((sum, bytes) => (bytes > equalPart / 2 ? sum : sum + bytes), 0);
      bandwidth[direction].rate = (maxBandwidth - modest) / (busy + 1);
    }
  };
}
