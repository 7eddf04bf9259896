/** A file with several hard links is not changed in place: a copy is patched among the uploads, and replaces one name. */
import { chmodSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { Refusal } from '../errors.ts';
import { quoted } from '../files/paths.ts';
import { etagOf } from '../files/versions.ts';
import { copySparse, tryReflink } from './file-io.ts';
import type { LinkedPatch } from './plan.ts';
import { chargeOf, type Disk } from './space.ts';
import { applyPatch } from './steps.ts';
import type { Upload } from './upload.ts';

/** Leaves the home as it is. After a crash the copy is collected like any private upload. */
export async function stagePatchedCopy(linked: LinkedPatch, copy: Upload, disk: Disk): Promise<void> {
  const { patch, location, stats, writtenBytes } = linked;
  const uploads = dirname(copy.path);
  if (await tryReflink(location, copy.path)) chmodSync(copy.path, 0o600);
  else {
    const copiedBytes = Math.min(patch.keep, chargeOf(stats));
    await disk.withRoom([[uploads, copiedBytes]], () => copySparse(location, copy.path, patch.keep));
  }
  if (etagOf(statSync(location, { bigint: true })) !== etagOf(stats)) {
    throw new Refusal('changing', `${quoted(patch.path)} changed on the server while it was copied; try again`);
  }
  await disk.withRoom([[uploads, writtenBytes]], () =>
    applyPatch({ ...patch, file: copy.id, mode: undefined, mtimeMs: undefined }, uploads, uploads),
  );
}
