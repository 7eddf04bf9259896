import { fstatSync, statSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { PIECE_BYTES } from '../../protocol/pieces.ts';
import type { Upload } from '../../protocol/upload.ts';
import { pathOf } from '../libc.ts';
import { withinFolder } from './inside.ts';

const CHECK_EVERY_MS = 20;
/** Bounds what is sent in vain of a file that is then replaced. */
const MOST_PENDING_BYTES = 32 * PIECE_BYTES;
/** They overlap, so that the link never idles between them. Each holds two descriptors. */
const MOST_BATCHES = 6;

/**
 * Stages each whole piece of a file as the job appends it. This is only a head start: at the end every piece is hashed
 * again, and sent again if it differs. So it just stops at any failure.
 */
export async function sendWhileWritten(
  path: string,
  upload: Upload,
  signal: AbortSignal,
  boundary: string,
): Promise<void> {
  const batches = new Set<Promise<void>>();
  let pendingBytes = 0;
  let hasFailed = false;

  const send = (from: number, until: number): void => {
    pendingBytes += until - from;
    const onDone = (bytes: number): void => {
      pendingBytes -= bytes;
    };
    const mirror = (fd: number) => fstatSync(fd).isFile() && upload.mirror(pathOf(fd), until, { from, onDone, signal });
    const batch = withinFolder(boundary, path, mirror).then(
      () => void batches.delete(batch),
      () => {
        hasFailed = true;
      },
    );
    batches.add(batch);
  };

  try {
    const before = statSync(path, { throwIfNoEntry: false });
    for (let sent = 0; !signal.aborted && !hasFailed; ) {
      const stats = statSync(path, { throwIfNoEntry: false });
      if (stats && !stats.isFile()) break;
      // A file that has only been given its size holds nothing yet.
      const written = stats && stats.mtimeMs !== before?.mtimeMs ? Math.min(stats.size, stats.blocks * 512) : 0;
      const room = batches.size < MOST_BATCHES ? MOST_PENDING_BYTES - pendingBytes : 0;
      const until = Math.min(written - (written % PIECE_BYTES), sent + room);
      if (until > sent) send(sent, until);
      if (until < sent) await Promise.all(batches); // the file has started again
      sent = until;
      await sleep(CHECK_EVERY_MS, undefined, { signal });
    }
  } catch {}
  await Promise.all(batches);
}
