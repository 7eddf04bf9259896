import { createHash } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { Refusal } from '../errors.ts';
import { limits } from '../limits.ts';
import type { Metrics } from '../metrics.ts';
import type { Throttle } from './throttle.ts';

/** The SHA-256 in a Content-Digest header (RFC 9530), in padded base64. */
export function parseContentDigest(header: string | string[] | undefined): string | undefined {
  if (header === undefined) return undefined;
  const members = [...String(header).matchAll(/(?:^|,)\s*sha-256=:([A-Za-z0-9+/]{43})=?:\s*(?=[,;]|$)/gi)];
  const digest = members.at(-1)?.[1];
  if (!digest) throw new Refusal('bad-request', 'Content-Digest must hold sha-256=:BASE64:, the only digest checked');
  return `${digest}=`;
}

export function declaredLength({ headers }: IncomingMessage): number | undefined {
  return headers['content-length'] === undefined ? undefined : Number(headers['content-length']);
}

export interface Expectation {
  length?: number;
  mostBytes?: number;
  sha256?: string;
  throttle?: Throttle;
}

/** A request's body, checked against what its headers promise. Whatever the headers alone rule out is refused at once. */
export class RequestBody {
  readonly #response: ServerResponse;
  readonly #expected: Expectation;
  readonly #metrics: Metrics;

  constructor(response: ServerResponse, expected: Expectation, metrics: Metrics) {
    this.#response = response;
    this.#expected = expected;
    this.#metrics = metrics;
    const encoding = response.req.headers['content-encoding'] ?? 'identity';
    if (encoding.toLowerCase() !== 'identity') {
      throw new Refusal('bad-request', 'a body with Content-Encoding would be stored encoded; send the plain bytes');
    }
    const length = declaredLength(response.req) ?? expected.length;
    if (length !== undefined) this.#checkLength(length, true);
  }

  /** The body in batches of about `batchBytes`. Throws, in place of ending, if it is not what was promised. */
  async *batches(batchBytes: number): AsyncGenerator<{ chunks: Buffer[]; length: number }> {
    const request = this.#response.req;
    if (/100-continue/i.test(request.headers.expect ?? '')) this.#response.writeContinue();
    const hash = this.#expected.sha256 === undefined ? undefined : createHash('sha256');
    let batch = { chunks: [] as Buffer[], length: 0 };
    let received = 0;
    try {
      request.socket.setTimeout(limits.stallMs);
      for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
        received += chunk.length;
        this.#metrics.receivedBytes += chunk.length;
        this.#checkLength(received, false);
        if (this.#expected.throttle?.isCapped) await this.#expected.throttle.take(chunk.length);
        hash?.update(chunk);
        batch.chunks.push(chunk);
        batch.length += chunk.length;
        if (batch.length >= batchBytes) {
          yield batch;
          batch = { chunks: [], length: 0 };
        }
      }
    } catch (error) {
      if (error instanceof Refusal) throw error;
      throw new Refusal('bad-length', `the body was cut off after ${received} bytes; nothing was changed`);
    }
    request.socket.setTimeout(0);
    this.#checkLength(received, true);
    if (hash && hash.digest('base64') !== this.#expected.sha256) {
      throw new Refusal('bad-digest', 'the body differs from its Content-Digest; send it again');
    }
    if (batch.length > 0) yield batch;
  }

  async readAll(): Promise<Buffer[]> {
    const request = this.#response.req;
    // A short body has mostly come with its head, and an iterator would cost more than all else that is done with it.
    if (request.readableLength === declaredLength(request) && request.readableLength > 0 && !this.#expected.sha256) {
      this.#metrics.receivedBytes += request.readableLength;
      return [request.read()];
    }
    let all: Buffer[] = [];
    for await (const { chunks } of this.batches(Number.POSITIVE_INFINITY)) all = chunks;
    return all;
  }

  #checkLength(length: number, isFinal: boolean): void {
    const { length: expected = length, mostBytes = length } = this.#expected;
    if (length > mostBytes)
      throw new Refusal('too-large', `the body is over the limit of ${mostBytes} bytes; split it`);
    if (length > expected || (isFinal && length < expected)) {
      const comparison = length > expected ? 'longer' : 'shorter';
      throw new Refusal('bad-length', `the body is ${comparison} than the ${expected} bytes that Content-Range names`);
    }
  }
}
