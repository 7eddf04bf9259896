import type { Link, Transfer } from './policy.ts';

/** Until there are measurements. Too low a guess costs a few round trips; too high a one wastes bytes. */
const GUESSED = { latency: 0.01, bandwidth: 12.5e6 };
const LONGEST_GUESSED_LATENCY = 0.3;
/** Less than this arrives in one burst, and says little about bandwidth. */
const TELLING_BYTES = 128 * 1024;
/** In round trips. The first reply on a connection takes a few, however empty the link. */
const QUEUED = 4;
const LATENCY_SAMPLES = 8;
const BANDWIDTH_SAMPLES = 32;

/** One request, as the meter follows it. */
export interface Flight {
  length: number;
  remaining: number;
  sentAt: number;
  deliveredBefore: number;
  /** Nothing else was in flight when it was sent. */
  alone: boolean;
  answered: boolean;
}

function remember(samples: number[], sample: number, count: number): number[] {
  samples.push(sample);
  if (samples.length > count) samples.shift();
  return samples;
}

/**
 * Estimates a link from the requests that cross it. Queueing only ever makes a sample worse, so, as in BBR, latency is
 * the least of the recent samples and bandwidth the greatest.
 */
export class LinkMeter implements Link {
  latency: number;
  bandwidth = GUESSED.bandwidth;
  inFlight = 0;
  /** All that has come so far. */
  delivered = 0;
  /** Since nothing was last in flight. */
  private burst = { beganAt: 0, deliveredBefore: 0 };
  private lastEndAt = 0;
  private readonly latencies: number[] = [];
  private readonly rates: number[] = [];

  /** `roundTrip` is the quickest that other requests to the server have been, which may have had work to wait for. */
  constructor(roundTrip = GUESSED.latency) {
    this.latency = Math.min(roundTrip, LONGEST_GUESSED_LATENCY);
  }

  get isMeasured(): boolean {
    return this.rates.length > 0;
  }

  begin(length: number, now: number): Flight {
    const flight = {
      length,
      remaining: length,
      sentAt: now,
      deliveredBefore: this.delivered,
      alone: this.inFlight === 0,
      answered: false,
    };
    if (flight.alone) this.burst = { beganAt: now, deliveredBefore: this.delivered };
    this.inFlight += length;
    return flight;
  }

  /** Restarts a flight's clock, so that connecting and retrying do not count. */
  sent(flight: Flight, now: number): void {
    flight.sentAt = now;
    flight.deliveredBefore = this.delivered;
  }

  received(flight: Flight, length: number, now: number): void {
    const wait = now - flight.sentAt;
    // A wait behind our own requests would feed back: more latency, more in flight, more waiting.
    if (!flight.answered && (flight.alone || wait < this.latency)) {
      this.latency = Math.min(...remember(this.latencies, wait, LATENCY_SAMPLES));
    }
    flight.answered = true;
    flight.remaining -= length;
    this.inFlight -= length;
    this.delivered += length;
  }

  end(flight: Flight, now: number): Transfer {
    const seconds = now - flight.sentAt;
    const busySeconds = now - Math.max(this.lastEndAt, this.burst.beganAt);
    this.lastEndAt = now;
    this.inFlight -= flight.remaining;
    if (flight.remaining === 0 && seconds > 0) this.sampleBandwidth(flight, now);
    return { length: flight.length, seconds, busySeconds };
  }

  private sampleBandwidth(flight: Flight, now: number): void {
    const [bytes, seconds] = [this.delivered - flight.deliveredBefore, now - flight.sentAt];
    // Bytes come only after a round trip, which shows the link's rate before there is enough in flight to fill it.
    const rateOf = (count: number, time: number): number =>
      count < TELLING_BYTES ? 0 : count / Math.max(time - this.latency, time / 16);
    const burst = rateOf(this.delivered - this.burst.deliveredBefore, now - this.burst.beganAt);
    const rate = Math.max(bytes / seconds, rateOf(flight.length, seconds), burst);
    // A small reply that hardly had to queue shows only that the link is at least so fast.
    const isLimit = flight.length >= TELLING_BYTES || (bytes >= TELLING_BYTES && seconds > QUEUED * this.latency);
    if (isLimit || (burst > 0 && rate > this.bandwidth))
      this.bandwidth = Math.max(...remember(this.rates, rate, BANDWIDTH_SAMPLES));
    else this.bandwidth = Math.max(this.bandwidth, rate);
  }
}
