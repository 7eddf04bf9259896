import { cancelled } from '../../protocol/errors.ts';
import type { FileChange } from '../../protocol/files.ts';
import { PIECE_BYTES, type Reader } from '../../protocol/pieces.ts';
import { describePieces, type Upload } from '../../protocol/upload.ts';
import { readPadded, withFile } from '../pager/disk.ts';
import type { Input } from '../pager/input.ts';
import { PAGE_BYTES } from '../pager/overlay.ts';
import { PageSet } from '../pager/page-set.ts';

/** Changes start on their way this long after the job has made them, or at once if it syncs or they pile up. */
const LINGER_MS = 250;
const PILE_BYTES = 8 * 1024 * 1024;

/** Stages the changed pages of an input that is also an output, while the job runs. */
export class Patch {
  readonly upload: Upload;
  private readonly input: Input;
  private timer?: NodeJS.Timeout;
  private sending?: Promise<void>;
  /** The job has ended, or a send has failed. What is left goes at the end, where a failure is reported. */
  private resting = false;

  constructor(input: Input, upload: Upload) {
    this.input = input;
    this.upload = upload;
  }

  noteChange(hurry: boolean): void {
    const pages = this.input.overlay?.unsent.size ?? 0;
    if (this.resting || this.sending || this.input.real || pages === 0) return;
    if (!hurry && pages * PAGE_BYTES < PILE_BYTES) {
      this.timer ??= setTimeout(() => this.noteChange(true), LINGER_MS);
      return;
    }
    clearTimeout(this.timer);
    this.timer = undefined;
    const read: Reader = (into, offset) => {
      if (this.input.real) throw cancelled(); // the file is the job's now
      this.input.local().read(into, offset);
    };
    this.sending = this.sendUnsent(read)
      .catch(() => {
        this.resting = true;
      })
      .then(() => {
        this.sending = undefined;
        this.noteChange(false);
      });
  }

  async rest(): Promise<void> {
    this.resting = true;
    clearTimeout(this.timer);
    await this.sending;
  }

  /** Stages what is left of `file`, which is the sparse file or the real one. */
  async finish(file: () => string, again: boolean): Promise<Pick<FileChange, 'upload' | 'pieces' | 'keep' | 'size'>> {
    const overlay = this.input.local();
    const read: Reader = (into, offset) => withFile(file(), 'r', (fd) => readPadded(fd, into, offset));
    if (again) overlay.unsent.addAll(overlay.dirty);
    await this.sendUnsent(read);
    const pieces = await describePieces(overlay.spansOf(overlay.dirty, PIECE_BYTES), read);
    return { upload: this.upload.id, pieces, keep: overlay.kept, size: overlay.size };
  }

  /** A page that changes while it is on its way becomes unsent again. */
  private async sendUnsent(read: Reader): Promise<void> {
    const overlay = this.input.local();
    const pages = overlay.unsent;
    overlay.unsent = new PageSet();
    try {
      await this.upload.send([...overlay.spansOf(pages, PIECE_BYTES)], read);
    } catch (error) {
      overlay.unsent.addAll(pages);
      throw error;
    }
  }
}
