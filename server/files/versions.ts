/**
 * A file's version is its inode, size and change time, which no program can set. The kernel's clock for that time moves
 * in ticks, so two changes could share one. A version is therefore told to a client only once its tick has passed:
 * whatever happens to the file after that gets a later time.
 */
import type { BigIntStats } from 'node:fs';
import { setTimeout } from 'node:timers/promises';

/** The longest tick that Linux is built with is 10 ms. */
const TICK_MS = 15;
/** For file systems that keep whole seconds. */
const COARSE_TICK_MS = 1000 + TICK_MS;

export function etagOf({ ino, size, ctimeNs }: BigIntStats): string {
  return `"${ino.toString(36)}-${size.toString(36)}-${ctimeNs.toString(36)}"`;
}

export function isSameVersion(a: BigIntStats, b: BigIntStats): boolean {
  return a.ctimeNs === b.ctimeNs && a.size === b.size && a.ino === b.ino && a.dev === b.dev;
}

export function inodeKey({ dev, ino }: BigIntStats): string {
  return `${dev}:${ino}`;
}

/** How long until the version's tick has passed; 0 once it has. */
export function unsettledMs({ ctimeNs, ctimeMs }: BigIntStats): number {
  const tick = ctimeNs % 1_000_000_000n === 0n ? COARSE_TICK_MS : TICK_MS;
  const age = Date.now() - Number(ctimeMs);
  // A time far ahead came from another clock, and waiting says nothing about that one.
  return Math.abs(age) < tick ? tick - age : 0;
}

export async function settle(versions: Iterable<BigIntStats>): Promise<void> {
  let longest = 0;
  for (const version of versions) longest = Math.max(longest, unsettledMs(version));
  if (longest > 0) await setTimeout(longest + 1);
}
