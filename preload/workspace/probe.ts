import { closeSync, ftruncateSync, openSync } from 'node:fs';
import type { Address } from '../../protocol/http/address.ts';
import { type HttpClient, Refusal } from '../../protocol/http/client.ts';
import type { BodySink, Head } from '../../protocol/http/connection.ts';
import { Transient } from '../../protocol/http/transient.ts';
import { describeReply, RemoteFile } from '../../protocol/remote-file.ts';
import { BLOCK_BYTES } from '../layout.ts';
import { type Disk, writeAll } from '../pager/disk.ts';
import type { Source } from '../pager/input.ts';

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
  const { client, disk, spare, notify } = options;
  let reply: ReturnType<typeof describeReply> = { start: 0, size: 0 };
  let parts: Buffer[] = [];
  let [received, bytesFetched, ranged] = [0, 0, true];
  let download: number | undefined;

  const toDisk = (): BodySink => {
    const purpose = `${address.label} cannot be read in ranges. Downloading it`;
    disk.require(reply.size ?? 0, purpose);
    if (download === undefined) notify(`${address.label} cannot be read in ranges, so it is downloaded first`);
    download ??= openSync(spare, 'w', 0o600);
    const fd = download;
    ftruncateSync(fd);
    return (bytes) => {
      if (reply.size === undefined) disk.require(bytes.length, purpose, received);
      writeAll(fd, bytes, received);
    };
  };
  const receive = (head: Head): BodySink => {
    reply = describeReply(head, address.label);
    [parts, received] = [[], 0];
    if (reply.start !== 0) throw new Transient('it answered with other bytes than were asked for');
    const whole = reply.end === reply.size;
    if (!whole && (reply.size === undefined || !ranged)) {
      ranged = false;
      throw new Transient('it gave a range without the size of the whole');
    }
    const small = (reply.end ?? Number.POSITIVE_INFINITY) <= BLOCK_BYTES;
    const keep =
      whole && !small ? toDisk() : (bytes: Buffer) => received < BLOCK_BYTES && parts.push(Buffer.from(bytes));
    return (bytes) => {
      keep(bytes);
      received += bytes.length;
      bytesFetched += bytes.length;
    };
  };

  try {
    const answering = await client.origin(address).persist(async () => {
      const headers: Record<string, string> = ranged ? { range: `bytes=0-${BLOCK_BYTES - 1}` } : {};
      const final = await client.send({ method: 'GET', address, headers }, receive);
      if (received !== (reply.end ?? received)) throw new Transient('the reply was cut short');
      return final;
    });
    const { size = received, etag, lastModified } = reply;
    const firstBlock = Buffer.concat(parts).subarray(0, BLOCK_BYTES);
    const downloaded = size > 0 && received === size && parts.length === 0;
    if (downloaded) disk.used += size;
    return {
      remote: new RemoteFile(client, address, { size, etag, lastModified }, address.label, answering),
      mtimeMs: Date.parse(lastModified ?? '') || undefined,
      firstBlock: size > 0 && firstBlock.length === Math.min(size, BLOCK_BYTES) ? firstBlock : undefined,
      download: downloaded ? spare : undefined,
      bytesFetched,
    };
  } catch (error) {
    // Only an empty file lacks a first byte.
    const empty =
      error instanceof Refusal &&
      error.head.status === 416 &&
      /^$|\/0$/.test(error.head.headers['content-range'] ?? '');
    if (!empty) throw error;
    return { remote: new RemoteFile(client, address, { size: 0 }), bytesFetched };
  } finally {
    if (download !== undefined) closeSync(download);
  }
}
