import { closeSync, openSync, rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf, MigError, messageOf } from '../../protocol/errors.ts';
import type { Address } from '../../protocol/http/address.ts';
import { type HttpClient, Refusal } from '../../protocol/http/client.ts';
import type { BodySink, Head } from '../../protocol/http/connection.ts';
import { Transient } from '../../protocol/http/transient.ts';
import { describeReply, isStrong, RemoteFile } from '../../protocol/remote-file.ts';
import { BLOCK_BYTES } from '../layout.ts';
import { type Disk, writeAll } from '../pager/disk.ts';
import type { Source } from '../pager/input.ts';

/** How servers refuse a Range header as such. */
const RANGE_REFUSALS = [400, 416, 501];
/** Downloads of a body that has no stated length, of which two must agree. */
const MAX_UNFRAMED_DOWNLOADS = 4;
/** The resolution of Last-Modified. */
const TICK_MS = 1000;

export type Probed = Pick<Source, 'remote' | 'mtimeMs' | 'firstBlock' | 'download'> & { bytesFetched: number };

export interface ProbeOptions {
  client: HttpClient;
  disk: Disk;
  /** Where the whole file goes, if it has to be downloaded. */
  spare: string;
  notify: (message: string) => void;
}

/** Learns a URL's size and version by asking for its first block. HEAD is often refused, and would bring no bytes. */
export async function probe(address: Address, options: ProbeOptions): Promise<Probed> {
  const prober = new Prober(address, options);
  try {
    return await prober.run();
  } catch (error) {
    prober.dropDownload();
    throw error;
  }
}

/** A reply to the first request, as far as it has come. */
interface Answer extends ReturnType<typeof describeReply> {
  head: Head;
  received: number;
  firstParts: Buffer[];
}

/** Whether a change later in the second of this reply would leave the validators as they are. */
function couldChangeUnseen({ head, etag, lastModified = '', size }: Answer): boolean {
  const modifiedMs = Date.parse(lastModified);
  const nginxTag = `"${(modifiedMs / 1000).toString(16)}-${size?.toString(16)}"`;
  return modifiedMs === Date.parse(head.headers.date ?? '') && (!isStrong(etag) || etag === nginxTag);
}

/** Only the closing of the connection ends such a body, and a failure looks the same. */
function isUnframed({ head, end }: Answer): boolean {
  return end === undefined && !head.headers['transfer-encoding'];
}

class Prober {
  private readonly address: Address;
  private readonly options: ProbeOptions;
  /** Where redirects led. */
  private answering: Address;
  private ranged = true;
  private bytesFetched = 0;
  private download?: { fd: number; reservedBytes: number };
  private announced = false;

  constructor(address: Address, options: ProbeOptions) {
    this.address = address;
    this.answering = address;
    this.options = options;
  }

  async run(): Promise<Probed> {
    const { address } = this;
    let answer = await this.askForRange();
    if (answer && answer.received !== answer.size && couldChangeUnseen(answer)) {
      await sleep(TICK_MS);
      answer = await this.askForRange();
    }
    answer ??= await this.askForWhole();

    const { received, size = received, etag, lastModified } = answer;
    const firstBlock = Buffer.concat(answer.firstParts).subarray(0, BLOCK_BYTES);
    if (size === 0) this.dropDownload();
    if (this.download) closeSync(this.download.fd);
    return {
      remote: new RemoteFile(this.options.client, address, { size, etag, lastModified }, address.label, this.answering),
      mtimeMs: Date.parse(lastModified ?? '') || undefined,
      firstBlock: size > 0 && firstBlock.length === Math.min(size, BLOCK_BYTES) ? firstBlock : undefined,
      download: this.download && this.options.spare,
      bytesFetched: this.bytesFetched,
    };
  }

  dropDownload(): void {
    if (!this.download) return;
    closeSync(this.download.fd);
    rmSync(this.options.spare, { force: true });
    this.options.disk.used -= this.download.reservedBytes;
    this.download = undefined;
  }

  /** Gives nothing if the answer leaves the size in doubt. */
  private async askForRange(): Promise<Answer | undefined> {
    try {
      const answer = await this.ask();
      // A server that honours the range and does not say so would make one block pass for the file.
      return !answer.head.headers['content-range'] && answer.received === BLOCK_BYTES ? undefined : answer;
    } catch (error) {
      // An empty file has no first byte, so it too ends up here.
      const refused = error instanceof Refusal && RANGE_REFUSALS.includes(error.head.status);
      if (refused || codeOf(error) === 'bad-range') return undefined;
      throw error;
    }
  }

  private async askForWhole(): Promise<Answer> {
    this.ranged = false;
    const lengths: number[] = [];
    while (lengths.length < MAX_UNFRAMED_DOWNLOADS) {
      const answer = await this.ask();
      if (!isUnframed(answer) || (lengths.includes(answer.received) && answer.received === Math.max(...lengths)))
        return answer;
      lengths.push(answer.received);
    }
    throw new MigError(
      'bad-reply',
      `${this.address.label} does not state its length, and downloads of it gave ${lengths.join(', ')} bytes`,
    );
  }

  private ask(): Promise<Answer> {
    const { address } = this;
    const { client } = this.options;
    const headers: Record<string, string> = this.ranged ? { range: `bytes=0-${BLOCK_BYTES - 1}` } : {};
    let furthest = 0;
    return client.origin(address).persist(async (progressed) => {
      let answer!: Answer;
      this.answering = await client.send({ method: 'GET', address, headers }, (head) => {
        answer = { ...describeReply(head, address.label), head, received: 0, firstParts: [] };
        const keep = this.sinkFor(answer);
        return (bytes) => {
          keep(bytes);
          answer.received += bytes.length;
          this.bytesFetched += bytes.length;
          // Every attempt starts from the first byte, so only new ground is progress.
          if (answer.received > furthest) progressed();
          furthest = Math.max(furthest, answer.received);
          return answer.end === answer.size || answer.received <= BLOCK_BYTES;
        };
      });
      const { end, size, received } = answer;
      if (end !== undefined && received < (end === size ? end : Math.min(end, BLOCK_BYTES)))
        throw new Transient('the reply was cut short');
      return answer;
    });
  }

  private sinkFor(answer: Answer): BodySink {
    const { start, end, size } = answer;
    const whole = end === size;
    if (start !== 0 || (this.ranged ? isUnframed(answer) || (!whole && size === undefined) : !whole))
      throw new MigError('bad-range', `${this.address.label} answered with other bytes than were asked for`);

    this.dropDownload();
    const toDisk = whole && (size === undefined || size > BLOCK_BYTES);
    if (toDisk) this.startDownload(size);
    return (bytes) => {
      if (answer.received + bytes.length > (end ?? Number.POSITIVE_INFINITY))
        throw new Transient('the reply is longer than it says');
      if (toDisk) this.store(bytes, answer.received);
      else answer.firstParts.push(Buffer.from(bytes));
    };
  }

  private startDownload(size = 0): void {
    this.download = { fd: openSync(this.options.spare, 'w', 0o600), reservedBytes: 0 };
    this.reserve(size);
    if (!this.announced)
      this.options.notify(`${this.address.label} cannot be read in ranges, so it is downloaded first`);
    this.announced = true;
  }

  /** Counted at once, because other inputs are being downloaded at the same time. */
  private reserve(totalBytes: number): void {
    const { download } = this;
    const { disk } = this.options;
    if (!download || totalBytes <= download.reservedBytes) return;
    disk.used -= download.reservedBytes;
    try {
      const purpose = `${this.address.label} cannot be read in ranges. Downloading it`;
      disk.require(totalBytes - download.reservedBytes, purpose, download.reservedBytes);
      download.reservedBytes = totalBytes;
    } finally {
      disk.used += download.reservedBytes;
    }
  }

  private store(bytes: Buffer, offset: number): void {
    this.reserve(offset + bytes.length);
    try {
      writeAll(this.download?.fd as number, bytes, offset);
    } catch (error) {
      throw new MigError('no-space', `the download of ${this.address.label} cannot be stored: ${messageOf(error)}`);
    }
  }
}
