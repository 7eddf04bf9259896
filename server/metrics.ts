import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';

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

  constructor() {
    collectDefaultMetrics({ register: this.registry });
    this.#counter('mig_sent_bytes_total', 'Bytes of files sent.', () => this.sentBytes);
    this.#counter('mig_received_bytes_total', 'Bytes of files and commits received.', () => this.receivedBytes);
  }

  countRequest(method: string, status: number | 'aborted', seconds: number): void {
    this.#requests.observe({ method, status }, seconds);
  }

  gauge(name: string, help: string, read: () => number): void {
    const gauge: Gauge = new Gauge({ name, help, registers: [this.registry], collect: () => gauge.set(read()) });
  }

  #counter(name: string, help: string, read: () => number): void {
    const collect = (): void => {
      counter.reset();
      counter.inc(read());
    };
    const counter: Counter = new Counter({ name, help, registers: [this.registry], collect });
  }
}
