/** Fetches one file beside its target, and gives it the target's name once it is whole. */
import { randomUUID } from 'node:crypto';
import { closeSync, fchmodSync, fstatSync, futimesSync, lstatSync, openSync, renameSync, rmSync } from 'node:fs';
import { dirname } from 'node:path';
import { writeAll } from '../../preload/pager/disk.ts';
import { codeOf, MigError } from '../../protocol/errors.ts';
import { alreadyExists } from './paths.ts';
import type { Progress } from './progress.ts';
import { readInto, type Source } from './source.ts';

/** Up to here a file is fetched whole into memory: there is little to resume. */
const SMALL_FILE_BYTES = 1024 * 1024;

export interface Download {
  source: Source;
  path: string;
  /** Of the file to replace. Without it, nothing may be at `path`. */
  mode?: number;
}

/** A file that replaces a private one is private from its first byte. */
function creationMode({ mode }: Download): number {
  return mode === undefined ? 0o666 : 0o600;
}

function install({ source, path, mode }: Download, fd: number, temporary: string): void {
  const present = fstatSync(fd).mode & 0o777;
  let wanted = (mode ?? present) & 0o777;
  if (source.executable === false) wanted &= ~0o111;
  else if (source.executable && !(wanted & 0o100)) wanted |= (wanted & 0o444) >> 2;
  if (wanted !== present) fchmodSync(fd, wanted);
  if (source.mtimeMs !== undefined) {
    // Node cuts times to microseconds, so half of one keeps .123 from becoming .122999. It takes only a string as
    // a time before 1970.
    futimesSync(fd, new Date(), String((source.mtimeMs + 0.0005) / 1000));
  }
  if (mode === undefined && lstatSync(path, { throwIfNoEntry: false })) throw alreadyExists(path);
  renameSync(temporary, path);
}

async function downloadSmall(file: Download): Promise<void> {
  const bytes = await readInto(file.source, Buffer.allocUnsafe(file.source.size), 0);
  // Nothing waits from here on, so Ctrl-C cannot strand the temporary file.
  const temporary = `${dirname(file.path)}/.mig-${randomUUID()}.partial`;
  const fd = openSync(temporary, 'wx', creationMode(file));
  try {
    writeAll(fd, bytes, 0);
    install(file, fd, temporary);
  } catch (error) {
    rmSync(temporary, { force: true });
    throw error;
  } finally {
    closeSync(fd);
  }
}

async function downloadLarge(file: Download, progress: Progress): Promise<number> {
  const { PartialFile } = await import('./partial-file.ts');
  const partial = new PartialFile(file.path, file.source, creationMode(file));
  try {
    const resumedBytes = await partial.fill(progress);
    install(file, partial.fd, partial.path);
    return resumedBytes;
  } catch (error) {
    if (codeOf(error) === 'changed' || file.source.version === undefined) rmSync(partial.path, { force: true });
    throw error;
  } finally {
    closeSync(partial.fd);
  }
}

/** Gives the number of bytes that an earlier try had already fetched. */
export async function download(file: Download, progress: Progress): Promise<number> {
  try {
    if (file.source.size > SMALL_FILE_BYTES) return await downloadLarge(file, progress);
    await downloadSmall(file);
    progress.advance(file.source.size);
    return 0;
  } catch (error) {
    if (codeOf(error) !== 'changed') throw error;
    throw new MigError('changed', `${(error as Error).message}; get it again once it is still`);
  }
}
