import type { Batcher } from './batch.ts';
import { codeOf, MigError } from './errors.ts';
import { type Address, printable } from './http/address.ts';
import { type HttpClient, Refusal } from './http/client.ts';
import type { BodySink, Head } from './http/connection.ts';
import { Transient } from './http/transient.ts';

/** A server that ignores Range now and then sends the file from its start. We read past this much to reach our bytes. */
const MAX_SKIPPED_BYTES = 64 * 1024 * 1024;

/** What tells one version of a file from another. */
export interface Version {
  size: number;
  etag?: string;
  lastModified?: string;
}

/** Must use the bytes before it returns: the buffer is reused. */
export type RangeSink = (bytes: Buffer, offset: number) => void;

export interface ReadOptions {
  /** A reader is waiting. */
  urgent?: boolean;
  /** It may share a request with reads of other files. */
  batch?: boolean;
  onSent?: () => void;
}

export function isStrong(etag = ''): boolean {
  return /^"[ !#-~]*"$/.test(etag);
}

/** Some servers drop the quotes or add W/ on some replies only. */
const bare = (etag: string): string => etag.replace(/^W\//, '').replaceAll('"', '');

/** Which bytes of which version a successful reply holds. `size` is undefined where the reply does not tell. */
export function describeReply(
  { status, headers }: Head,
  label: string,
): Partial<Version> & { start: number; end?: number } {
  const encoding = headers['content-encoding'];
  if (encoding && encoding.toLowerCase() !== 'identity') {
    throw new MigError(
      'bad-reply',
      `${label} came with Content-Encoding "${printable(encoding)}", though we asked for the bytes as they are`,
    );
  }
  const validators = { etag: headers.etag, lastModified: headers['last-modified'] };
  const length =
    headers['content-length'] && !headers['transfer-encoding'] ? Number(headers['content-length']) : undefined;
  // A few servers say 200 for a range.
  if (status === 200 && !headers['content-range']) return { ...validators, start: 0, end: length, size: length };
  const [, first, last, total] =
    /^bytes[ =](\d{1,15})-(\d{1,15})\/(\d{1,15}|\*)$/i.exec(headers['content-range'] ?? '') ?? [];
  const [start, end, size] = [Number(first), Number(last) + 1, total === '*' ? undefined : Number(total)];
  if (
    (status !== 200 && status !== 206) ||
    !(start < end) ||
    end > (size ?? end) ||
    (length ?? end - start) !== end - start
  ) {
    throw new MigError('bad-range', `${label} answered a range request with ${status} and no valid Content-Range`);
  }
  return { ...validators, start, end, size };
}

/** One version of a file on a server. Every read gives that version's bytes, or fails. */
export class RemoteFile {
  readonly label: string;
  readonly version: Version;
  readonly address: Address;
  /** For a file in a home, whose label is its path there. */
  batcher?: Batcher;
  private readonly client: HttpClient;
  /** Where redirects led last time. */
  private shortcut: Address;
  /** If-Match got a 412. A server that has weakened its tag says that of an unchanged file, so we compare for ourselves. */
  private refusedOwnTag = false;

  constructor(client: HttpClient, address: Address, version: Version, label = address.label, shortcut = address) {
    this.client = client;
    this.address = address;
    this.version = version;
    this.label = label;
    this.shortcut = shortcut;
  }

  /** Whether a read that nobody is waiting on would start now. */
  get hasRoom(): boolean {
    return this.client.origin(this.shortcut).hasRoom;
  }

  /** In seconds, at best, once its server has answered something. */
  get roundTrip(): number | undefined {
    return this.client.origin(this.shortcut).roundTrip;
  }

  /** Gives `sink` each byte of the range once, in order, resuming after failures that may pass. */
  async read(offset: number, length: number, sink: RangeSink, options: ReadOptions = {}): Promise<void> {
    const end = offset + length;
    let position = offset;
    if (options.batch && this.batcher?.takes(offset, length)) {
      position += await this.batcher.read(this.label, this.version.etag, offset, length, sink, options.onSent);
      if (position === end) return;
    }
    await this.client.origin(this.address).persist(async (progressed) => {
      while (position < end) {
        const from = position;
        await this.request(from, end, options, (bytes) => {
          sink(bytes, position);
          position += bytes.length;
          progressed();
        });
        if (position === from) throw new Transient('the reply held none of the bytes asked for');
      }
    });
  }

  private async request(from: number, end: number, options: ReadOptions, take: (bytes: Buffer) => void): Promise<void> {
    const { etag = '' } = this.version;
    const conditional = isStrong(etag) && !this.refusedOwnTag;
    const headers = { range: `bytes=${from}-${end - 1}`, ...(conditional && { 'if-match': etag }) };
    const address = this.shortcut;
    let accepted = false;
    try {
      this.shortcut = await this.client.send({ method: 'GET', address, headers, ...options }, (head) => {
        // After a 412, only the tag itself shows that the file is the same.
        if (isStrong(etag) && !conditional && !head.headers.etag) throw this.changed();
        const sink = this.receive(head, from, end, take);
        accepted = true;
        return sink;
      });
    } catch (error) {
      this.shortcut = this.address;
      if (accepted || !(error instanceof MigError) || codeOf(error) === 'cancelled') throw error;
      // A signed link may have expired, or a mirror gone.
      if (address.target !== this.address.target || address.origin !== this.address.origin) {
        return this.request(from, end, options, take);
      }
      const status = error instanceof Refusal ? error.head.status : 0;
      if (status === 412 && conditional) {
        this.refusedOwnTag = true;
        return this.request(from, end, options, take);
      }
      if (status === 412 || status === 416) throw this.changed();
      throw status === 404 || status === 410 ? this.changed(`was removed (${status})`) : error;
    }
  }

  private receive(head: Head, from: number, end: number, take: (bytes: Buffer) => void): BodySink {
    const reply = describeReply(head, this.label);
    const { size, etag, lastModified } = this.version;
    const sameDate = !lastModified || !reply.lastModified || lastModified === reply.lastModified;
    const same = etag && reply.etag ? bare(etag) === bare(reply.etag) && (isStrong(etag) || sameDate) : sameDate;
    if (!same || (reply.size ?? size) !== size) throw this.changed();
    if (reply.start > from)
      throw new MigError('bad-range', `${this.label} answered with other bytes than were asked for`);
    if (from - reply.start > MAX_SKIPPED_BYTES) throw new Transient('it ignored the Range header');
    // A proxy's own page, say, with nothing to show that it is our file.
    if (reply.size === undefined && head.status === 200 && !(etag && reply.etag))
      throw new Transient('it ignored the Range header');

    const last = Math.min(end, reply.end ?? end);
    let position = reply.start;
    return (bytes) => {
      const isAllWanted = position >= from && position + bytes.length <= last;
      const wanted = isAllWanted ? bytes : bytes.subarray(Math.max(0, from - position), Math.max(0, last - position));
      position += bytes.length;
      if (wanted.length > 0) take(wanted);
      return position < last || (position === last && reply.end === last);
    };
  }

  private changed(how = 'changed'): MigError {
    return new MigError('changed', `${this.label} ${how} on the server while it was being read`);
  }
}
