/** The last day of the grid's load, in memory. Prometheus is for keeping more. */
import type { Monitor } from '../../protocol/portal.ts';
import type { Grid } from '../jobs/grid.ts';
import type { Metrics } from '../metrics.ts';

export const SAMPLE_MS = 5000;
export const KEPT_MINUTES = 24 * 60;
const MOST_POINTS = 360;

type Sample = Record<keyof Monitor, number>;

export class History {
  readonly #grid: Grid;
  readonly #metrics: Metrics;
  /** Bytes that other server processes have moved. */
  readonly #elsewhere = { sent: 0, received: 0 };
  /** Jobs and bytes are totals here. */
  readonly #samples: Sample[] = [];

  constructor(grid: Grid, metrics: Metrics) {
    this.#grid = grid;
    this.#metrics = metrics;
    grid.roster.onBeat(({ sent, received }) => {
      this.#elsewhere.sent += sent;
      this.#elsewhere.received += received;
    });
    this.sample();
  }

  sample(): void {
    if (this.#samples.push(this.#now()) > (KEPT_MINUTES * 60_000) / SAMPLE_MS) this.#samples.shift();
  }

  since(minutes: number): Monitor {
    const now = this.#now();
    // A rate over the last instant would be noise.
    const recent = this.#samples.filter(({ times }) => times >= now.times - minutes * 60 && times < now.times - 1);
    const stride = Math.ceil(recent.length / MOST_POINTS);
    const points = [...recent.filter((_, index) => index % stride === 0), now];
    const level = (name: keyof Monitor): number[] => points.map((point) => point[name]);
    const rate = (name: keyof Monitor, seconds: number): number[] =>
      points.map((point, index) => {
        const before = points[index - 1];
        return before ? (seconds * (point[name] - before[name])) / (point.times - before.times) : 0;
      });
    const levels = {
      times: level('times'),
      waiting: level('waiting'),
      running: level('running'),
      slots: level('slots'),
    };
    return {
      ...levels,
      jobsEnded: rate('jobsEnded', 60),
      bytesSent: rate('bytesSent', 1),
      bytesReceived: rate('bytesReceived', 1),
    };
  }

  #now(): Sample {
    const { unfinished, attempts, pilots, jobsEnded } = this.#grid;
    const bytesSent = this.#metrics.sentBytes + this.#elsewhere.sent;
    const bytesReceived = this.#metrics.receivedBytes + this.#elsewhere.received;
    const running = attempts.size;
    const waiting = unfinished.count() - running;
    const slots = [...pilots.values()].reduce(
      (sum, { offer, isLeaving }) => sum + (offer && !isLeaving ? offer.capacity.cpus : 0),
      0,
    );
    return {
      times: Date.now() / 1000,
      waiting: Math.max(0, waiting),
      running,
      slots,
      jobsEnded,
      bytesSent,
      bytesReceived,
    };
  }
}
