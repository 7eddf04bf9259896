/** Like renting skis: once the round trips of scattered reads have cost about what the whole file would, get it all. */
import { type Controls, clamp, isQuick, type Link, type Transfer } from './policy.ts';

const KiB = 1024;
/** Fewer scattered reads than this never bring in a whole large file, whatever the estimates say. */
const LEAST_SEEKS_FOR_ALL = 6;
/** Misses cost more than their requests show, and go on during the copy. This keeps the total under two copies. */
const SHARE_OF_A_COPY = 0.8;
/** On a quick link they also take the processor from the copy, so a job that has made many gets it sooner. */
const [SHARE_ON_A_QUICK_LINK, MANY_SEEKS] = [0.3, 512];
/** Passing a miss to the pager and back wakes two processes, which no request's time shows. */
const MISS_OVERHEAD_SECONDS = 0.0002;
/** In round trips. A longer wait is a hiccup, and no reason to fetch a whole file. */
const SLOWEST_SEEK = 4;
/** A longer request is not a seek's. */
const SEEK_BYTES = 32 * KiB;
/** At these, a larger range is fetched: small requests tell nothing of the bandwidth. */
const TRIAL_SEEKS = [5, 12];
/** On a short link, those are over too soon to tell much. */
const LATER_TRIAL_SEEKS = [128, 256, 512];
const SHORTEST_TRIAL_SECONDS = 0.004;

export class SeekAccount {
  private readonly size: number;
  private seeks = 0;
  private seconds = 0;
  private isSeeking = false;

  constructor(size: number) {
    this.size = size;
  }

  /** For a miss that belongs to no run or stride. */
  count(offset: number, pager: Controls): void {
    const { latency, bandwidth } = pager.link;
    this.seconds += latency + MISS_OVERHEAD_SECONDS;
    this.isSeeking = true;
    const isShort = 2 * latency < SHORTEST_TRIAL_SECONDS;
    if (TRIAL_SEEKS.includes(++this.seeks) || (isShort && LATER_TRIAL_SEEKS.includes(this.seeks))) {
      const trialBytes = clamp(bandwidth * Math.max(2 * latency, SHORTEST_TRIAL_SECONDS), 128 * KiB, 2048 * KiB);
      pager.fetch(Math.max(0, Math.min(offset, this.size - trialBytes)), trialBytes);
    }
    const share = this.seeks >= MANY_SEEKS && isQuick(pager.link) ? SHARE_ON_A_QUICK_LINK : SHARE_OF_A_COPY;
    if (this.seeks >= LEAST_SEEKS_FOR_ALL && this.seconds >= (share * this.size) / bandwidth) pager.fetchAll();
  }

  /** On a short or uneven link, a seek takes far longer than the latency that it was charged. */
  onTransfer({ length, seconds }: Transfer, { latency }: Link): void {
    if (this.isSeeking && length < SEEK_BYTES)
      this.seconds += clamp(seconds, latency, SLOWEST_SEEK * latency) - latency;
    this.isSeeking = false;
  }
}
