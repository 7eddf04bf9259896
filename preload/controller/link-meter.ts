import type { Link } from './policy.ts';

/** Until there are measurements. Too low a guess costs a few round trips; too high a one wastes bytes. */
const GUESSED = { latency: 0.01, bandwidth: 12.5e6 };
/** Less than this arrives in one burst, and says little about bandwidth. */
const TELLING_BYTES = 128 * 1024;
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
  latency = GUESSED.latency;
  bandwidth = GUESSED.bandwidth;
  inFlight = 0;
  private delivered = 0;
  private readonly latencies: number[] = [];
  private readonly rates: number[] = [];

  begin(length: number, now: number): Flight {
    const flight = {
      length,
      remaining: length,
      sentAt: now,
      deliveredBefore: this.delivered,
      alone: this.inFlight === 0,
      answered: false,
    };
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

  end(flight: Flight, now: number): void {
    this.inFlight -= flight.remaining;
    const [bytes, seconds] = [this.delivered - flight.deliveredBefore, now - flight.sentAt];
    if (flight.remaining > 0 || seconds <= 0) return;
    if (bytes < TELLING_BYTES) {
      this.bandwidth = Math.max(this.bandwidth, bytes / seconds);
      return;
    }
    // Its own bytes came after the round trip, which shows the link's rate before there is enough in flight to fill it.
    const moving = Math.max(seconds - this.latency, seconds / 16);
    const own = flight.alone ? bytes : flight.length;
    const rate = Math.max(bytes / seconds, own < TELLING_BYTES ? 0 : own / moving);
    this.bandwidth = Math.max(...remember(this.rates, rate, BANDWIDTH_SAMPLES));
  }
}
