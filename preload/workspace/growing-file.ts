import { fstatSync, statSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { PIECE_BYTES, type Upload } from '../../protocol/upload.ts';
import { pathOf } from '../libc.ts';
import { withinFolder } from './inside.ts';

const CHECK_EVERY_MS = 20;
/** Bounds how long the end of the job waits for us. */
const BATCH_BYTES = 64 * PIECE_BYTES;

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
  let sending: Promise<unknown> = Promise.resolve();
  try {
    const before = statSync(path, { throwIfNoEntry: false });
    for (let sent = 0; !signal.aborted; ) {
      const stats = statSync(path, { throwIfNoEntry: false });
      if (stats && !stats.isFile()) return;
      // A file that has only been given its size holds nothing yet.
      const written = stats && stats.mtimeMs !== before?.mtimeMs ? Math.min(stats.size, stats.blocks * 512) : 0;
      const until = Math.min(written - (written % PIECE_BYTES), sent + BATCH_BYTES);
      if (until > sent) {
        const from = sent;
        const earlier = sending;
        const batch = withinFolder(
          boundary,
          path,
          (fd) => fstatSync(fd).isFile() && upload.mirror(pathOf(fd), until, { from }),
        );
        sending = Promise.allSettled([earlier, batch]).then(() => batch);
        sending.catch(() => {}); // thrown when its turn comes
        await earlier; // two batches overlap, so that the link never idles between them
      } else {
        if (until < sent) await sending; // the file has started again
        await sleep(CHECK_EVERY_MS, undefined, { signal });
      }
      sent = until;
    }
  } catch {}
  await sending.catch(() => {});
}
