/**
 * Like renting skis: once a file's readers have lost about as much time on round trips as the whole file would take, get
 * the whole file. This bounds the cost of every pattern that read-ahead cannot follow.
 */
import { BLOCK_BYTES } from '../layout.ts';
import {
  type Controls,
  clamp,
  FEW_INPUTS,
  LIKELY_BANDWIDTH,
  type Link,
  type Read,
  type Stall,
  type Transfer,
} from './policy.ts';

const KiB = 1024;
/** Stalls go on during the copy, and trials may show a quarter too little. This keeps the total under two copies. */
const SHARE_OF_A_COPY = 0.7;
/** On a quick link they also take the processor from the copy, so a job that has had many gets it sooner. */
const [SHARE_ON_A_QUICK_LINK, MANY_STALLS] = [0.25, 512];
/** Trials run through cold code into fresh memory, and may show only this much of a link three times as fast. */
const QUICK_BY_TRIAL = 200e6;
/** Whatever the estimates say, fewer never bring in a whole file: a job may look at the two ends of thousands. */
const ENOUGH_STALLS = 6;
/** For one of a few inputs, it takes one for each so many bytes; and two, unless all of them together are no more. */
const BYTES_A_STALL = 8192 * KiB;
/** A stride that would end within so many times a copy of what is ahead of it is not worth the copy's bytes. */
const SPARING = 1.5;
/** In round trips. A longer wait is a hiccup, and no reason to fetch a whole file. */
const SLOWEST_STALL = 4;
/** Passing a miss to the pager and back wakes two processes, which the wait that we hear of leaves out. */
const WAKING_SECONDS = 0.0003;
/** A wait shows that read-ahead is behind for about as many requests as can be under way. */
const TRANSFERS_AFTER_A_WAIT = 32;
/** After so many stalls, a larger range is fetched: small requests tell nothing of the bandwidth. */
const TRIALS = [5, 12];
/** On a short link, those are over too soon to tell much. */
const TRIALS_ON_A_SHORT_LINK = [...TRIALS, 128, 256, 512];
const SHORTEST_TRIAL_SECONDS = 0.004;
/** The most that trials on a long link can show, and the most by which one can raise what an earlier one showed. */
const [HIGHEST_TRIAL_BANDWIDTH, GREATEST_TRIAL_GAIN] = [1.5e9, 4];

/** What a stride has yet to read. */
export interface Outlook {
  /** Where a copy should begin, so as to be of use at once. */
  from: number;
  /** Only if the job is likely to end with this stride. */
  bytes?: number;
}

export class StallAccount {
  private readonly size: number;
  private readonly leastStalls: number;
  private stalls = 0;
  private seconds = 0;
  /**
   * The link's use while readers were waiting now and then. Many small requests are held up by their number, and by our
   * own work on them: no wait is long, and the link seems no faster than they are.
   */
  private readonly busy = { seconds: 0, bytes: 0, roundTrips: 0 };
  private transfersSinceWait = 0;
  private outlook?: Outlook;
  private fetched = 0;
  private trials = 0;
  private hasTriedEarly = false;
  /** Of the latest read that has had to wait, if that counts. */
  private outcome?: Read['outcome'];
  /** While a read waits on a link that has not been measured. */
  private undecided?: Controls;

  constructor(size: number, fileCount: number) {
    this.size = size;
    const fewest = size * fileCount <= BYTES_A_STALL ? 1 : 2;
    this.leastStalls = fileCount <= FEW_INPUTS ? clamp(size / BYTES_A_STALL, fewest, ENOUGH_STALLS) : ENOUGH_STALLS;
  }

  /** For a read that has to wait. If it `isExcused`, the wait is not counted. */
  onWait({ offset, outcome }: Read, isExcused: boolean, pager: Controls, outlook?: Outlook): void {
    this.outcome = isExcused ? undefined : outcome;
    this.outlook = outlook;
    if (isExcused) return;
    const { link } = pager;
    this.undecided = link.isMeasured ? undefined : pager;
    this.transfersSinceWait = 0;
    if (outcome === 'miss') this.stalls++;
    // A trial comes sooner if it is likely to show that the whole file is worth having at the next stall.
    const isNearlyWorthIt = this.roundTripsLost + 1 >= this.leastStalls && this.wouldSoonPay(link, LIKELY_BANDWIDTH);

    if (this.isWorthIt(link)) pager.fetchAll(outlook?.from);
    else if (this.isTrialDue(link) && (outcome === 'miss' || isNearlyWorthIt)) {
      if (this.fetchTrial(offset, 2, pager)) this.trials++;
    } else if (outcome === 'miss' && isNearlyWorthIt && !link.isMeasured)
      this.hasTriedEarly ||= this.fetchTrial(offset, 1, pager);
  }

  onStall({ seconds, received }: Stall, { latency, bandwidth }: Link): void {
    this.undecided = undefined;
    if (!this.outcome) return;
    // What the link brought meanwhile was no loss, but for a missed block, which a copy would bring again.
    const useful = Math.max(0, received - (this.outcome === 'miss' ? BLOCK_BYTES : 0));
    const lost = Math.max(0, seconds - useful / bandwidth);
    if (this.outcome === 'late' && lost >= latency / 2) this.stalls++;
    const unseen = this.outcome === 'miss' && useful === 0 ? WAKING_SECONDS : 0;
    this.seconds += Math.min(lost, SLOWEST_STALL * latency) + unseen;
  }

  onTransfer({ length, seconds, busySeconds }: Transfer, { latency, bandwidth }: Link): void {
    this.fetched += length;
    if (this.outcome && this.transfersSinceWait++ < TRANSFERS_AFTER_A_WAIT) {
      const counted = Math.min(busySeconds, SLOWEST_STALL * latency + length / bandwidth);
      this.busy.seconds += counted;
      this.busy.bytes += length;
      // A reply that has not had to queue shows that the link has room.
      if (this.outcome === 'late' && seconds < 2 * latency) this.busy.roundTrips += counted / latency;
    }
    // The reader is past a trial's first block, and at its next miss, before the trial's last has come.
    if (this.outcome && this.undecided && this.isWorthIt(this.undecided.link))
      this.undecided.fetchAll(this.outlook?.from);
  }

  private isWorthIt(link: Link): boolean {
    // A job that keeps the link busy half of the time will be through the file within two copies by itself.
    const price = clamp(this.fetched, this.share(link) * this.size, this.size) / link.bandwidth;
    if (this.endsBeforeCopy(link.bandwidth)) return false;
    return this.roundTripsLost >= this.leastStalls && this.secondsLost(link, link.bandwidth) >= price;
  }

  /** On a long link, a trial waits until what it shows could make the whole file worth having. */
  private isTrialDue(link: Link): boolean {
    if (2 * link.latency < SHORTEST_TRIAL_SECONDS)
      return this.stalls >= (TRIALS_ON_A_SHORT_LINK[this.trials] ?? Infinity);
    const best = this.trials > 0 ? GREATEST_TRIAL_GAIN * link.bandwidth : HIGHEST_TRIAL_BANDWIDTH;
    return this.roundTripsLost >= (TRIALS[this.trials] ?? Infinity) && this.wouldSoonPay(link, best);
  }

  /** Whether, at that bandwidth, the whole file would be worth having by the next stall. */
  private wouldSoonPay(link: Link, bandwidth: number): boolean {
    if (this.endsBeforeCopy(bandwidth)) return false;
    return this.secondsLost(link, bandwidth) + link.latency >= (this.share(link) * this.size) / bandwidth;
  }

  private endsBeforeCopy(bandwidth: number): boolean {
    const { seconds, bytes } = this.busy;
    const { bytes: bytesLeft, from = 0 } = this.outlook ?? {};
    return bytesLeft !== undefined && bytesLeft * seconds < (bytes * (this.size - from) * SPARING) / bandwidth;
  }

  /** With the wait that has begun: a miss is sure to take a round trip. */
  private secondsLost({ latency }: Link, bandwidth: number): number {
    const idle = this.busy.seconds - this.busy.bytes / bandwidth;
    return Math.max(this.seconds, idle) + (this.outcome === 'miss' ? latency : 0);
  }

  private get roundTripsLost(): number {
    return Math.max(this.stalls, this.busy.roundTrips);
  }

  private share({ bandwidth }: Link): number {
    if (this.stalls < MANY_STALLS) return SHARE_OF_A_COPY;
    const quickness = clamp((bandwidth - LIKELY_BANDWIDTH) / (QUICK_BY_TRIAL - LIKELY_BANDWIDTH), 0, 1);
    return SHARE_OF_A_COPY + quickness * (SHARE_ON_A_QUICK_LINK - SHARE_OF_A_COPY);
  }

  private fetchTrial(offset: number, roundTrips: number, pager: Controls): boolean {
    const { latency, bandwidth } = pager.link;
    // A range that takes a small part of a round trip shows nothing new.
    const most = Math.max(2048 * KiB, (bandwidth * latency) / 4);
    const bytes = clamp(bandwidth * Math.max(roundTrips * latency, SHORTEST_TRIAL_SECONDS), 128 * KiB, most);
    return pager.fetch(Math.max(0, Math.min(offset, this.size - bytes)), bytes, true);
  }
}
