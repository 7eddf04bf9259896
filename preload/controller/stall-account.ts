/**
 * Like renting skis: once a file's readers have lost about as much time on round trips as the whole file would take, get
 * the whole file. This bounds the cost of every pattern that read-ahead cannot follow.
 */
import { type Controls, clamp, FEW_INPUTS, isQuick, type Link, type Read, type Stall } from './policy.ts';

const KiB = 1024;
/** Stalls go on during the copy. This keeps the total under two copies. */
const SHARE_OF_A_COPY = 0.8;
/** On a quick link they also take the processor from the copy, so a job that has had many gets it sooner. */
const [SHARE_ON_A_QUICK_LINK, MANY_STALLS] = [0.3, 512];
/** Whatever the estimates say, fewer never bring in a whole file: a job may look at the two ends of thousands. */
const ENOUGH_STALLS = 6;
/** For one of a few inputs, it takes two, or one for each so many bytes. */
const BYTES_A_STALL = 8192 * KiB;
/** In round trips. A longer wait is a hiccup, and no reason to fetch a whole file. */
const SLOWEST_STALL = 4;
/** Passing a miss to the pager and back wakes two processes, however short the link. */
const WAKING_SECONDS = 0.0003;
/** After so many stalls, a larger range is fetched: small requests tell nothing of the bandwidth. */
const TRIALS = [5, 12];
/** On a short link, those are over too soon to tell much. */
const TRIALS_ON_A_SHORT_LINK = [...TRIALS, 128, 256, 512];
const SHORTEST_TRIAL_SECONDS = 0.004;
/** A trial comes sooner if this bandwidth would make the whole file worth having at the next stall. */
const LIKELY_BANDWIDTH = 125e6;

export class StallAccount {
  private readonly size: number;
  private readonly leastStalls: number;
  private stalls = 0;
  private seconds = 0;
  private trials = 0;
  private hasTriedEarly = false;
  /** Of the latest read, if its wait counts. */
  private outcome?: Read['outcome'];

  constructor(size: number, fileCount: number) {
    this.size = size;
    this.leastStalls = fileCount <= FEW_INPUTS ? clamp(size / BYTES_A_STALL, 2, ENOUGH_STALLS) : ENOUGH_STALLS;
  }

  /** The wait of a read that `isExcused` is not counted. */
  onRead({ offset, outcome }: Read, isExcused: boolean, pager: Controls): void {
    this.outcome = isExcused ? undefined : outcome;
    if (isExcused || outcome === 'hit') return;
    const { link } = pager;
    // A miss is sure to take a round trip.
    const stalls = this.stalls + (outcome === 'miss' ? 1 : 0);
    const seconds = this.seconds + (outcome === 'miss' ? link.latency : 0);
    const share = stalls >= MANY_STALLS && isQuick(link) ? SHARE_ON_A_QUICK_LINK : SHARE_OF_A_COPY;
    const isNearlyWorthIt =
      stalls + 1 >= this.leastStalls && seconds + link.latency >= (share * this.size) / LIKELY_BANDWIDTH;
    const due = (2 * link.latency < SHORTEST_TRIAL_SECONDS ? TRIALS_ON_A_SHORT_LINK : TRIALS)[this.trials] ?? Infinity;

    if (stalls >= this.leastStalls && seconds >= (share * this.size) / link.bandwidth) pager.fetchAll();
    else if (stalls >= due && (outcome === 'miss' || isNearlyWorthIt)) {
      this.trials++;
      this.fetchTrial(offset, 2, pager);
    } else if (outcome === 'miss' && isNearlyWorthIt && !link.isMeasured && !this.hasTriedEarly) {
      this.hasTriedEarly = true;
      this.fetchTrial(offset, 1, pager);
    }
  }

  onStall({ seconds, received }: Stall, { latency, bandwidth }: Link): void {
    if (!this.outcome) return;
    // Bytes that were on their way cost only the time that the link stood idle.
    const lost = this.outcome === 'miss' ? seconds : Math.max(0, seconds - received / bandwidth);
    if (lost >= latency / 2) this.stalls++;
    this.seconds += Math.min(lost, SLOWEST_STALL * latency + WAKING_SECONDS);
    this.outcome = undefined;
  }

  private fetchTrial(offset: number, roundTrips: number, pager: Controls): void {
    const { latency, bandwidth } = pager.link;
    const bytes = clamp(bandwidth * Math.max(roundTrips * latency, SHORTEST_TRIAL_SECONDS), 128 * KiB, 2048 * KiB);
    pager.fetch(Math.max(0, Math.min(offset, this.size - bytes)), bytes);
  }
}
