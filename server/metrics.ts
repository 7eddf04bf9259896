import { AggregatorRegistry, Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import type { Peers, Topic } from './cluster/peers.ts';
import type { Roster } from './cluster/roster.ts';

const FIGURES: Topic<string, object[]> = 'metrics';

export class Metrics {
  /** Plain numbers, since they move with every chunk. */
  sentBytes = 0;
  receivedBytes = 0;
  readonly registry = new Registry();
  readonly #requests = new Histogram({
    name: 'mig_request_duration_seconds',
    help: 'Time from the head of a request to the end of its reply.',
    labelNames: ['method', 'status'],
    buckets: [0.001, 0.01, 0.1, 1, 10, 100],
    registers: [this.registry],
  });

  readonly #roster: Roster;

  constructor(peers: Peers, roster: Roster) {
    this.#roster = roster;
    peers.answer(FIGURES, (server) => (server === roster.own.server ? this.registry.getMetricsAsJSON() : []));
    collectDefaultMetrics({ register: this.registry });
    this.#counter('mig_sent_bytes_total', 'Bytes of files sent.', () => this.sentBytes);
    this.#counter('mig_received_bytes_total', 'Bytes of files and commits received.', () => this.receivedBytes);
  }

  /** In Prometheus's format, for all workers of this server. */
  async report(): Promise<string> {
    const roster = this.#roster;
    if (roster.siblings.length === 0) return this.registry.metrics();
    const [own, others] = await Promise.all([
      this.registry.getMetricsAsJSON(),
      roster.askAll(FIGURES, roster.own.server),
    ]);
    return AggregatorRegistry.aggregate([own, ...others]).metrics();
  }

  countRequest(method: string, status: number | 'aborted', seconds: number): void {
    this.#requests.observe({ method, status }, seconds);
  }

  /** `aggregator` says what to make of several workers' values. */
  gauge(name: string, help: string, read: () => number, aggregator: 'sum' | 'max' = 'max'): void {
    const gauge: Gauge = new Gauge({
      name,
      help,
      aggregator,
      registers: [this.registry],
      collect: () => gauge.set(read()),
    });
  }

  #counter(name: string, help: string, read: () => number): void {
    const collect = (): void => {
      counter.reset();
      counter.inc(read());
    };
    const counter: Counter = new Counter({ name, help, registers: [this.registry], collect });
  }
}
