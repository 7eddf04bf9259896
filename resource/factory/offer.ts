/** What a pilot that has not been started would offer. */
import { machine as architecture } from 'node:os';
import type { Machine, Offer } from '../../protocol/jobs/pilot.ts';
import { timeForJobs } from '../pilot.ts';
import type { Entry } from './config.ts';
import type { PlaceRecord } from './state.ts';

/** Nodes differ, so one small one must not rule out large jobs for good. */
const TRUST_SEEN_MS = 24 * 3_600_000;
const START_UP_MS = 60_000;

/** What the entry does not say is as on its latest pilot, or else as on this machine. */
export function expectedOffer(entry: Entry, node: string, { seen }: PlaceRecord, here: Machine): Offer {
  const { settings, words } = entry.pilot;
  const latest = seen && Date.now() - seen.at < TRUST_SEEN_MS ? seen.offer : undefined;
  const statedSlots = words.some((word) => word.startsWith('--slots')) ? settings.slots : entry.cores;
  const lifetimeMs = settings.lifetimeMs ?? (entry.launcher === 'slurm' ? entry.time : undefined);
  const leftMs = lifetimeMs && timeForJobs(lifetimeMs) - Math.min(START_UP_MS, lifetimeMs / 10);
  const longestMs = Math.min(leftMs ?? Infinity, settings.maxTimeMs ?? Infinity);
  return {
    node: entry.launcher === 'ssh' ? (latest?.node ?? node) : node,
    architecture: architecture(),
    platform: settings.platform,
    capacity: {
      cpus: statedSlots ?? latest?.capacity.cpus ?? settings.slots,
      memoryBytes: settings.memoryBytes ?? entry.memory ?? latest?.capacity.memoryBytes,
      diskBytes: settings.diskBytes,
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
