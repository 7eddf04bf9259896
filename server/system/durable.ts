import { closeSync, existsSync, fdatasync, fsync, openSync, statSync } from 'node:fs';
import { open, rename, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { promisify } from 'node:util';
import { codeOf } from '../../protocol/errors.ts';
import { syncFileSystem } from './linux.ts';
import { paced } from './pace.ts';

/** Past this many, one flush of the file system is cheaper than one for each, though it flushes others' data too. */
const MOST_SINGLE_FLUSHES = 64;

const [flushAll, flushData] = [promisify(fsync), promisify(fdatasync)];

async function syncOne(path: string, flush = flushAll): Promise<void> {
  const fd = openSync(path, 'r');
  try {
    await flush(fd);
  } finally {
    closeSync(fd);
  }
}

/** Only a file's bytes and size. */
export function syncData(path: string): Promise<void> {
  return syncOne(path, flushData);
}

/** Makes files and folders survive a power failure. A new name is durable only once its folder is. */
export async function syncPaths(paths: Iterable<string>): Promise<void> {
  const distinct = [...new Set(paths)];
  if (distinct.length <= MOST_SINGLE_FLUSHES) {
    await Promise.all(distinct.map((path) => syncOne(path)));
    return;
  }
  const onePerDevice = new Map<number, string>();
  for await (const path of paced(distinct)) onePerDevice.set(statSync(path).dev, path);
  await Promise.all([...onePerDevice.values()].map(syncFileSystem));
}

/** The same for paths on one file system, of which their user may have moved or deleted some by now. */
export async function syncWhatIsLeft(paths: string[]): Promise<void> {
  const distinct = new Set(paths);
  const present = distinct.size > MOST_SINGLE_FLUSHES ? paths.find(existsSync) : undefined;
  if (present) return syncFileSystem(present);
  await Promise.all(
    Array.from(distinct, (path) => syncOne(path).catch((error) => codeOf(error) === 'ENOENT' || Promise.reject(error))),
  );
}

/** Replaces a file atomically and durably, readable by its owner alone. Writers of one path must take turns. */
export async function writePrivateFile(path: string, content: string | Uint8Array): Promise<void> {
  const draft = `${path}.draft`;
  await rm(draft, { force: true });
  const handle = await open(draft, 'wx', 0o600);
  try {
    await handle.writeFile(content);
    await handle.sync();
    await rename(draft, path);
  } catch (error) {
    await rm(draft, { force: true });
    throw error;
  } finally {
    await handle.close();
  }
  await syncOne(dirname(path));
}
