/** What jobs on the server's own machine must not read. */
import { readdirSync, watch } from 'node:fs';
import { join, resolve } from 'node:path';
import { messageOf } from '../protocol/errors.ts';
import { readAccounts } from '../server/auth/accounts.ts';
import type { DataFolder } from '../server/data-folder.ts';

/** For file systems that do not report changes. */
const RECHECK_MS = 10_000;

const linksIn = (folder: string): string[] =>
  readdirSync(folder, { withFileTypes: true }).flatMap((entry) =>
    entry.isSymbolicLink() ? join(folder, entry.name) : [],
  );

/** The data folder, what is linked into it such as homes, the shares, and the server's `files`. */
export function privatePaths(data: DataFolder, files: string[]): string[] {
  const shares = readAccounts(data).shares.map(({ folder }) => folder);
  return [data.root, ...linksIn(data.root), ...linksIn(data.homes), ...shares, ...files.map((file) => resolve(file))];
}

/** Calls `look` whenever those paths may have changed. Returns the function that stops it. */
export function watchPrivatePaths(data: DataFolder, look: () => void): () => void {
  const complain = (error: unknown): void =>
    console.error(`mig: cannot follow what to hide from local jobs: ${messageOf(error)}`);
  const lookSafely = (): void => {
    try {
      look();
    } catch (error) {
      complain(error);
    }
  };
  const timer = setInterval(lookSafely, RECHECK_MS);
  const watchers = [data.root, data.homes].flatMap((folder) => {
    try {
      return watch(folder, lookSafely).on('error', complain);
    } catch (error) {
      complain(error);
      return [];
    }
  });
  return () => {
    clearInterval(timer);
    for (const watcher of watchers) watcher.close();
  };
}
