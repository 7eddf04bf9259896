import { codeOf } from './errors.ts';
import { BATCH_BYTES, BATCH_HEADER } from './files.ts';
import type { Address } from './http/address.ts';
import type { HttpClient } from './http/client.ts';
import type { RangeSink } from './remote-file.ts';

/** Well under the server's limit, so that the first files of a large batch do not wait for the last. */
const FILES_AT_ONCE = 128;
/** Longer reads within a file fill a connection of their own. */
const LONGEST_RECORD_BYTES = 256 * 1024;

interface Wish {
  path: string;
  etag?: string;
  offset: number;
  length: number;
  sink: RangeSink;
  onSent?: () => void;
  /** With how many bytes came. */
  settle: (received: number) => void;
  cancel: (error: unknown) => void;
  received: number;
}

/** Gathers the small reads that are asked for in one go, and makes one request of them to a server of ours. */
export class Batcher {
  private readonly client: HttpClient;
  private readonly address: Address;
  private gathered: Wish[] = [];
  private gatheredBytes = 0;

  constructor(client: HttpClient, address: Address) {
    this.client = client;
    this.address = address;
  }

  /** Whether a read is small enough. */
  takes(offset: number, length: number): boolean {
    return length <= (offset === 0 ? BATCH_BYTES / 4 : LONGEST_RECORD_BYTES);
  }

  /** Gives how many bytes `sink` got. Unless it is cancelled, the caller asks for the rest in the ordinary way. */
  read(
    path: string,
    etag: string | undefined,
    offset: number,
    length: number,
    sink: RangeSink,
    onSent?: () => void,
  ): Promise<number> {
    if (this.gathered.length === FILES_AT_ONCE || this.gatheredBytes + length > BATCH_BYTES) this.send();
    if (this.gathered.length === 0) queueMicrotask(() => this.send());
    this.gatheredBytes += length;
    return new Promise((settle, cancel) =>
      this.gathered.push({ path, etag, offset, length, sink, onSent, settle, cancel, received: 0 }),
    );
  }

  private send(): void {
    const wishes = this.gathered;
    [this.gathered, this.gatheredBytes] = [[], 0];
    const body = Buffer.from(
      JSON.stringify(wishes.map(({ path, etag, offset, length }) => ({ path, etag, offset, length }))),
    );
    let current = 0;
    const take = (bytes: Buffer): void => {
      for (let used = 0, wish = wishes[current]; wish && used < bytes.length; wish = wishes[current]) {
        const part = bytes.subarray(used, used + wish.length - wish.received);
        wish.sink(part, wish.offset + wish.received);
        wish.received += part.length;
        used += part.length;
        if (wish.received === wish.length) wishes[current++]?.settle(wish.length);
      }
    };
    const onSent = (): void => {
      for (const wish of wishes) wish.onSent?.();
    };
    // These bytes carry no ETag of their own, so they are taken only from a reply that says what it is.
    const request = (): Promise<unknown> =>
      this.client.send({ method: 'POST', address: this.address, body, onSent }, ({ headers }) =>
        headers[BATCH_HEADER] ? take : () => false,
      );
    (wishes.length > 1 ? request() : Promise.resolve())
      .catch((error) => {
        if (codeOf(error) === 'cancelled') for (const wish of wishes.slice(current)) wish.cancel(error);
      })
      .then(() => {
        for (const wish of wishes.slice(current)) wish.settle(wish.received);
      });
  }
}
