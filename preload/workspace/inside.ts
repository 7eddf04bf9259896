import { closeSync, openSync, readlinkSync } from 'node:fs';
import { relative } from 'node:path';
import { MigError } from '../../protocol/errors.ts';
import { O_PATH, pathOf } from '../libc.ts';

/** We can read what a confined job cannot, so its links must not lead us out of its folder. */
export function requireInside(folder: string, path: string, resolved: string): void {
  if (`${resolved}/`.startsWith(`${folder === '/' ? '' : folder}/`)) return;
  throw new MigError('bad-output', `${relative(folder, path)} is a link that leads out of the job's folder`);
}

/** Gives `use` a path descriptor on what `path` is now, which a running job cannot swap for something else. */
export async function withinFolder<T>(folder: string, path: string, use: (fd: number) => T): Promise<Awaited<T>> {
  const fd = openSync(path, O_PATH);
  try {
    requireInside(folder, path, readlinkSync(pathOf(fd)));
    return await use(fd);
  } finally {
    closeSync(fd);
  }
}
