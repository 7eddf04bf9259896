/** VERIFYFILES. The patterns are a user's, so they run in a thread that can be stopped. */
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { extname } from 'node:path';
import { Worker } from 'node:worker_threads';
import pLimit from 'p-limit';
import { messageOf } from '../../protocol/errors.ts';
import { OpenFile } from '../files/open-files.ts';
import { quoted } from '../files/paths.ts';
import type { View } from '../files/view.ts';
import { limits } from '../limits.ts';
import type { Deposit } from '../store/deposits.ts';
import { tidyPath } from './names.ts';

export const RESULT_KINDS = ['status', 'stdout', 'stderr'] as const;
export type Results = Record<(typeof RESULT_KINDS)[number], Deposit['content']>;

const inTurn = pLimit(2);

/** Runs in the worker, so it uses nothing from outside itself. */
function firstDifference(patternText: string, text: string): string | undefined {
  const [patterns = [], lines = []] = [patternText, text].map((all) =>
    all === '' ? [] : all.replace(/\r?\n$/, '').split(/\r?\n/),
  );
  const index = patterns.findIndex(
    (pattern, at) => at < lines.length && !new RegExp(pattern, 'y').test(lines[at] ?? ''),
  );
  if (index >= 0) return `line ${index + 1} does not match`;
  return patterns.length === lines.length
    ? undefined
    : `it has ${patterns.length} lines, and the job gave ${lines.length}`;
}

const WORKER_SOURCE = `
  const { parentPort, workerData } = require('node:worker_threads');
  parentPort.postMessage((${firstDifference})(...workerData));`;

async function compareInWorker(patterns: string, text: string): Promise<string | undefined> {
  const worker = new Worker(WORKER_SOURCE, { eval: true, workerData: [patterns, text], execArgv: [], env: {} });
  try {
    await once(worker, 'online');
    const signal = AbortSignal.timeout(limits.verifyMs);
    return await once(worker, 'message', { signal }).then(
      ([difference]) => difference,
      (error) => (signal.aborted ? `its patterns took over ${limits.verifyMs / 1000} s` : messageOf(error)),
    );
  } finally {
    await worker.terminate();
  }
}

async function compare(view: View, path: string, result: Deposit['content']): Promise<string | undefined> {
  let file: OpenFile;
  try {
    file = new OpenFile(view.locate(tidyPath(path)));
  } catch {
    return 'it cannot be read';
  }
  try {
    const resultBytes = typeof result === 'string' ? result.length : result.size;
    if (Math.max(file.size, resultBytes) > limits.verifyBytes) return 'it or the stream is too large to compare';
    const patterns = new TextDecoder().decode(await readFile(`/proc/self/fd/${file.fd}`));
    return await compareInWorker(patterns, typeof result === 'string' ? result : await readFile(result.path, 'utf8'));
  } finally {
    file.release();
  }
}

/** Nothing if every file's patterns match. */
export async function findMismatch(view: View, paths: string[], results: Results): Promise<string | undefined> {
  for (const path of paths) {
    const difference = await inTurn(() => compare(view, path, results[extname(path).slice(1) as keyof Results]));
    if (difference) return `verification against ${quoted(path)} failed: ${difference}`;
  }
  return undefined;
}
