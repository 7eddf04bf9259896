import { constants, writeFileSync } from 'node:fs';
import { copyFile } from 'node:fs/promises';
import type { HomePath } from '../files/paths.ts';
import { syncPaths } from '../system/durable.ts';
import type { Upload } from './upload.ts';

/** A file that the server itself puts in a home. */
export interface Deposit {
  path: HomePath;
  /** Text, or a file of the server's to copy. */
  content: string | { path: string; size: number };
}

export function totalSize(files: Deposit[]): number {
  return files.reduce((sum, { content }) => sum + (typeof content === 'string' ? content.length : content.size), 0);
}

export async function stageDeposits(files: Deposit[], uploads: Upload[]): Promise<void> {
  const filled: string[] = [];
  for (const [index, { content }] of files.entries()) {
    const { path } = uploads[index] as Upload;
    if (typeof content === 'string') writeFileSync(path, content);
    else await copyFile(content.path, path, constants.COPYFILE_FICLONE);
    if (content !== '') filled.push(path);
  }
  await syncPaths(filled);
}
