/** What publishing does to one file. A step that is interrupted anywhere and run again has the same result. */
import { chmodSync, existsSync, fchmodSync, futimesSync, utimesSync } from 'node:fs';
import { dirname } from 'node:path';
import { z } from 'zod';
import { codeOf } from '../../protocol/errors.ts';
import { syncPaths } from '../system/durable.ts';
import { copyExtent, copySparse, removeIfPresent, renameOver, truncateAsync, withFile } from './file-io.ts';

const common = {
  /** As the client named it. */
  path: z.string(),
  /** Relative to the home, with links resolved. */
  file: z.string(),
  mtimeMs: z.number().optional(),
};

const replaceSchema = z.object({
  type: z.literal('replace'),
  ...common,
  upload: z.string(),
  /** Where `upload` is a patched copy, the upload that held the pieces. It ends with the commit too. */
  spent: z.string().optional(),
  mode: z.int(),
});

const patchSchema = z.object({
  type: z.literal('patch'),
  ...common,
  upload: z.string().optional(),
  mode: z.int().optional(),
  keep: z.int(),
  size: z.int(),
  extents: z.array(z.object({ offset: z.int(), length: z.int() })),
});

export const stepSchema = z.discriminatedUnion('type', [replaceSchema, patchSchema]);
export type Step = z.infer<typeof stepSchema>;
export type Replace = z.infer<typeof replaceSchema>;
export type Patch = z.infer<typeof patchSchema>;

/** As text, because Node takes a negative number for "now"; half a microsecond out, because libuv truncates. */
export function toSeconds(ms: number): string {
  return String(ms / 1000 + Math.sign(ms) * 5e-7);
}

function setAttributes(path: string, { mode, mtimeMs }: Replace): void {
  chmodSync(path, mode);
  if (mtimeMs !== undefined) utimesSync(path, new Date(), toSeconds(mtimeMs));
}

export async function applyReplace(step: Replace, home: string, uploads: string): Promise<void> {
  const staged = `${uploads}/${step.upload}`;
  const target = `${home}/${step.file}`;
  if (!existsSync(staged)) return;
  setAttributes(staged, step);
  try {
    await renameOver(staged, target);
  } catch (error) {
    if (codeOf(error) !== 'EXDEV') throw error;
    // The home is on a file system of its own, so the atomic rename needs a copy there first.
    const copy = `${dirname(target)}/.mig-${step.upload}`;
    await removeIfPresent(copy);
    await copySparse(staged, copy);
    setAttributes(copy, step);
    await syncPaths([copy]);
    await renameOver(copy, target);
  }
}

export function applyPatch(step: Patch, home: string, uploads: string): Promise<void> {
  const { upload, keep, size, extents, mode, mtimeMs } = step;
  return withFile(`${home}/${step.file}`, 'r+', async (target) => {
    await truncateAsync(target, keep);
    if (size > keep) await truncateAsync(target, size);
    if (extents.length > 0) {
      await withFile(`${uploads}/${upload}`, 'r', async (staged) => {
        for (const extent of extents) await copyExtent(staged, target, extent);
      });
    }
    if (mode !== undefined) fchmodSync(target, mode);
    if (mtimeMs !== undefined) futimesSync(target, new Date(), toSeconds(mtimeMs));
  });
}
