import { setImmediate } from 'node:timers/promises';
import { cancelled, codeOf } from '../../protocol/errors.ts';
import type { HttpClient } from '../../protocol/http/client.ts';
import type { RangeSink, RemoteFile } from '../../protocol/remote-file.ts';
import { LinkMeter } from '../controller/link-meter.ts';
import type { Transfer } from '../controller/policy.ts';
import { Footprints } from './footprints.ts';
import type { Trace } from './trace.ts';

const now = (): number => performance.now() / 1000;

/** All of a run's fetches pass through here, to be measured and counted. */
export class Transfers {
  bytesFetched = 0;
  trace?: Trace;
  readonly footprints = new Footprints();
  private readonly meters = new Map<string, LinkMeter>();
  private readonly underWay = new Set<Promise<unknown>>();
  private readonly onFault: (error: unknown) => void;

  private readonly client: HttpClient;
  private cancelling = false;

  constructor(client: HttpClient, onFault: (error: unknown) => void) {
    this.client = client;
    this.onFault = onFault;
  }

  link(file: RemoteFile): LinkMeter {
    let meter = this.meters.get(file.address.origin);
    if (!meter) {
      meter = new LinkMeter(file.roundTrip);
      this.meters.set(file.address.origin, meter);
    }
    return meter;
  }

  async fetch(file: RemoteFile, offset: number, length: number, urgent: boolean, sink: RangeSink): Promise<Transfer> {
    if (this.cancelling) throw cancelled();
    const meter = this.link(file);
    const flight = meter.begin(length, now());
    const measured: RangeSink = (bytes, at) => {
      meter.received(flight, bytes.length, now());
      this.bytesFetched += bytes.length;
      sink(bytes, at);
    };
    const reading = file.read(offset, length, measured, {
      urgent,
      batch: !urgent,
      onSent: () => meter.sent(flight, now()),
    });
    this.underWay.add(reading);
    this.trace?.fetch(file, offset, length, urgent, meter, reading);
    try {
      await reading;
      return meter.end(flight, now());
    } catch (error) {
      meter.end(flight, now());
      // The file may have changed during the reply that the job has already had bytes from.
      if (flight.answered && codeOf(error) === 'changed') this.onFault(error);
      throw error;
    } finally {
      this.underWay.delete(reading);
      this.footprints.noteFetched(file, offset, length - flight.remaining);
    }
  }

  /** Fails every fetch under way, and every one that they would have led to. */
  async cancel(): Promise<void> {
    this.cancelling = true;
    this.client.cancel();
    await Promise.allSettled(this.underWay);
    await setImmediate();
    this.cancelling = false;
  }
}
