/**
 * The usual way to leave a job's results: a few small files in a folder that does not exist yet. When many jobs end at
 * once, making their files is a good part of the server's work, so a thread of its own does it.
 */
import { once } from 'node:events';
import { mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname } from 'node:path';
import { parentPort, Worker, workerData } from 'node:worker_threads';
import pLimit from 'p-limit';
import type { Deposit } from './deposits.ts';
import { Resolver } from './resolver.ts';

const WORTH_A_THREAD = 16;
const ROLE = 'new folders';

/** For each folder what must be flushed, or nothing if it must be written in the general way. */
type Written = (string[] | undefined)[];

function writeFolder(resolver: Resolver, files: Deposit[]): string[] | undefined {
  const { location, stats } = resolver.name(dirname(files[0]?.path ?? ''));
  if (stats || resolver.missingFolders.size > 0) return undefined;
  mkdirSync(location);
  const toFlush = [dirname(location), location];
  for (const { path, content } of files) {
    const [place, draft] = [`${location}/${basename(path)}`, `${location}/.draft`];
    const bytes = typeof content === 'string' ? content : readFileSync(content.path);
    writeFileSync(bytes.length > 0 ? draft : place, bytes, { flag: 'wx' });
    if (bytes.length === 0) continue;
    renameSync(draft, place);
    toFlush.push(place);
  }
  return toFlush;
}

function writeAll([home, folders]: [string, Deposit[][]]): Written {
  let resolver: Resolver | undefined;
  return folders.map((files) => {
    try {
      resolver ??= new Resolver(home);
      return writeFolder(resolver, files);
    } catch {
      // The general way meets the same obstacle, and says it properly.
      return undefined;
    }
  });
}

let worker: Worker | undefined;
const inTurn = pLimit(1);

/** Each list of files shares a folder. The caller holds the home's turn. */
export async function writeNewFolders(home: string, folders: Deposit[][]): Promise<Written> {
  if (folders.length < WORTH_A_THREAD) return writeAll([home, folders]);
  return inTurn(async () => {
    worker ??= new Worker(createRequire(import.meta.url).resolve('#dist/server/store/new-folders.js'), {
      workerData: ROLE,
    });
    worker.once('exit', forgetWorker).postMessage([home, folders]);
    const [written] = await once(worker, 'message');
    worker.off('exit', forgetWorker).unref();
    return written;
  });
}

function forgetWorker(): void {
  worker = undefined;
}

if (workerData === ROLE) parentPort?.on('message', (request) => parentPort?.postMessage(writeAll(request)));
