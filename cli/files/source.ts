/** What cat and get read from: one version of a file in the home or at a URL. */
import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readSync, unlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Disk } from '../../preload/pager/disk.ts';
import { probe } from '../../preload/workspace/probe.ts';
import { MigError } from '../../protocol/errors.ts';
import type { FileEntry } from '../../protocol/files.ts';
import type { Home } from '../../protocol/home.ts';
import { isUrl, parseAddress } from '../../protocol/http/address.ts';
import { isStrong, type RangeSink, type RemoteFile } from '../../protocol/remote-file.ts';
import type { Session } from './session.ts';

export interface Source {
  label: string;
  size: number;
  mtimeMs?: number;
  executable?: boolean;
  /** The same only for the same bytes. Absent where the server cannot promise that. */
  version?: string;
  read(offset: number, length: number, sink: RangeSink): Promise<void>;
}

/** A URL may hold secrets. */
export function labelOf(typed: string): string {
  return isUrl(typed) ? typed.replace(/[?#].*|(?<=^\w+:\/\/)[^/?#]*@/gs, '') : typed;
}

function sourceOf(remote: RemoteFile): Source {
  const { label, address, version } = remote;
  return {
    label,
    size: version.size,
    version: isStrong(version.etag)
      ? [address.origin, address.target, version.etag, version.size].join('\n')
      : undefined,
    read: (offset, length, sink) => remote.read(offset, length, sink),
  };
}

export function homeSource(home: Home, path: string, entry: FileEntry): Source {
  return { ...sourceOf(home.file(path, entry)), mtimeMs: entry.mtimeMs, executable: entry.executable };
}

/** Nothing is left of it, however the process ends. */
function openNamelessFile(): number {
  const path = join(tmpdir(), `mig-${randomUUID()}`);
  const fd = openSync(path, 'wx+', 0o600);
  unlinkSync(path);
  return fd;
}

function readerOf(fd: number): Source['read'] {
  return async (offset, length, sink) => {
    await nextTurn(); // lets signals in
    const bytes = Buffer.allocUnsafe(length);
    if (readSync(fd, bytes, 0, length, offset) < length)
      throw new MigError('internal', 'a temporary file was cut short');
    sink(bytes, offset);
  };
}

export async function urlSource(session: Session, url: string): Promise<Source> {
  const spare = openNamelessFile();
  let isSpareUsed = false;
  try {
    const { remote, mtimeMs, firstBlock, download } = await probe(parseAddress(url), {
      client: session.client,
      disk: new Disk(tmpdir()),
      spare: `/proc/self/fd/${spare}`,
      notify: (message) => session.notify(message),
    });
    const source = { ...sourceOf(remote), mtimeMs };
    isSpareUsed = download !== undefined;
    if (isSpareUsed) return { ...source, read: readerOf(spare) };
    if (firstBlock?.length !== source.size) return source;
    return {
      ...source,
      read: async (offset, length, sink) => sink(firstBlock.subarray(offset, offset + length), offset),
    };
  } finally {
    if (!isSpareUsed) closeSync(spare);
  }
}

export async function readInto(source: Source, bytes: Buffer, offset: number): Promise<Buffer> {
  await source.read(offset, bytes.length, (part, at) => part.copy(bytes, at - offset));
  return bytes;
}
