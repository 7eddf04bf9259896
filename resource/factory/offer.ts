/** What a pilot that has not been started would offer. */
import { machine as architecture } from 'node:os';
import type { Machine, Offer } from '../../protocol/jobs/pilot.ts';
import { timeForJobs } from '../pilot.ts';
import type { Entry } from './config.ts';
import type { PlaceRecord } from './state.ts';

/** Nodes differ, so one small one must not rule out large jobs for good. */
const TRUST_SEEN_MS = 24 * 3_600_000;
const START_UP_MS = 60_000;

const trusted = (seen: PlaceRecord['seen']): PlaceRecord['seen'] =>
  seen && Date.now() - seen.at < TRUST_SEEN_MS ? seen : undefined;

/** The latest offer, with the day's largest amounts. */
export function withOffer(seen: PlaceRecord['seen'], offer: Offer): PlaceRecord['seen'] {
  const { at = Date.now(), offer: earlier = offer } = trusted(seen) ?? {};
  const capacity = { ...offer.capacity };
  for (const amount of ['cpus', 'memoryBytes', 'diskBytes'] as const) {
    capacity[amount] = Math.max(capacity[amount] ?? 0, earlier.capacity[amount] ?? 0);
  }
  return { at, offer: { ...offer, capacity } };
}

/** What the entry does not say is as on its recent pilots, or else as on this machine. */
export function expectedOffer(entry: Entry, node: string, { seen }: PlaceRecord, here: Machine): Offer {
  const { settings } = entry.pilot;
  const latest = trusted(seen)?.offer;
  const lifetimeMs =
    entry.launcher === 'slurm' ? Math.min(entry.time, settings.lifetimeMs ?? Infinity) : settings.lifetimeMs;
  const leftMs = lifetimeMs && timeForJobs(lifetimeMs) - Math.min(START_UP_MS, lifetimeMs / 10);
  const longestMs = Math.min(leftMs ?? Infinity, settings.maxTimeMs ?? Infinity);
  return {
    node: latest?.node ?? node,
    architecture: architecture(),
    platform: settings.platform,
    capacity: {
      cpus: entry.cores ?? latest?.capacity.cpus ?? settings.slots,
      memoryBytes: entry.memory ?? latest?.capacity.memoryBytes,
      diskBytes: settings.diskBytes ?? latest?.capacity.diskBytes,
      seconds: longestMs === Infinity ? undefined : Math.floor(longestMs / 1000),
    },
    deadline: longestMs === leftMs,
    takesUntimed: settings.lifetimeMs === undefined,
    environments: settings.environments,
    mixUsers: settings.mixUsers,
    confined: latest?.confined ?? (settings.confine && here.landlock > 0),
    machine: latest?.machine ?? here,
    attributes: settings.attributes,
  };
}
