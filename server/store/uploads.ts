import { randomUUID } from 'node:crypto';
import { readdirSync, rmSync } from 'node:fs';
import type { Piece } from '../../protocol/files.ts';
import { Refusal } from '../errors.ts';
import { limits } from '../limits.ts';
import { paced } from '../system/pace.ts';
import type { Extent } from './extents.ts';
import { type Disk, formatBytes } from './space.ts';
import { LOG_SUFFIX, Upload } from './upload.ts';

export const UPLOAD_ID = /^[A-Za-z0-9_-]{16,64}$/;
export const UPLOAD_ID_RULE = 'an upload id is 16 to 64 letters, digits, "-" and "_"';

/** One user's unfinished uploads. Together they may be as large as the quota, beside the home itself. */
export class Uploads {
  readonly folder: string;
  readonly #disk: Disk;
  readonly #byId = new Map<string, Upload>();
  #charge = 0;

  constructor(folder: string, disk: Disk) {
    this.folder = folder;
    this.#disk = disk;
    const names = new Set(readdirSync(folder));
    for (const name of names) {
      if (!name.endsWith(LOG_SUFFIX)) this.#add(name).restore();
      else if (!names.has(name.slice(0, -LOG_SUFFIX.length))) rmSync(`${folder}/${name}`);
    }
  }

  get stagedBytes(): number {
    return this.#charge;
  }

  /** Those that a client can name. */
  list(): Upload[] {
    return [...this.#byId.values()].filter(({ id }) => UPLOAD_ID.test(id));
  }

  find(id: string): Upload | undefined {
    return this.#byId.get(id);
  }

  /** The upload, unless it is unknown. Refuses one that a commit is using. */
  findOpen(id: string): Upload | undefined {
    const upload = this.#byId.get(id);
    if (upload && upload.state !== 'open') {
      throw new Refusal('upload-busy', `upload ${id} is being committed or deleted; wait for that to finish`);
    }
    return upload;
  }

  /** An upload for the length of one request, under a name that no client can give. */
  createPrivate(): Upload {
    const upload = this.#add(`private.${randomUUID()}`);
    upload.state = 'claimed';
    return upload;
  }

  /** Refuses `growth` more staged bytes unless the quota and the disk have room. */
  requireRoom(growth: number, quotaBytes: number | undefined): void {
    this.#requireQuota(undefined, growth, quotaBytes);
    this.#disk.require(this.folder, growth);
  }

  storePiece(id: string, piece: Piece, chunks: Buffer[], quotaBytes: number | undefined): Promise<void> {
    const known = this.findOpen(id);
    if (!known && this.#byId.size >= limits.uploadsPerUser) {
      throw new Refusal('too-many-uploads', `you have ${limits.uploadsPerUser} open uploads; commit or delete some`);
    }
    return this.#withRoom(known, known?.growthWith(piece) ?? piece.length, quotaBytes, () =>
      (known ?? this.#add(id)).storePiece(piece, chunks),
    );
  }

  storeBytes(upload: Upload, extent: Extent, chunks: Buffer[], quotaBytes: number | undefined): Promise<void> {
    return this.#withRoom(upload, extent.length, quotaBytes, () => upload.storeBytes(extent, chunks));
  }

  async remove(uploads: Upload[]): Promise<void> {
    for (const upload of uploads) upload.state = 'claimed';
    for await (const upload of paced(uploads)) {
      await upload.remove();
      this.#byId.delete(upload.id);
    }
  }

  /** Ends a request's claim. What was not committed stays for another try, if the client can name it. */
  async release(claimed: Upload[]): Promise<void> {
    const left = claimed.filter((upload) => upload.state === 'claimed' && this.#byId.get(upload.id) === upload);
    for (const upload of left) upload.state = 'open';
    await this.remove(left.filter(({ id }) => !UPLOAD_ID.test(id)));
  }

  removeUntouchedSince(time: number): Promise<void> {
    return this.remove([...this.#byId.values()].filter(({ state, touchedAt }) => state === 'open' && touchedAt < time));
  }

  #add(id: string): Upload {
    const upload = new Upload(this.folder, id, (change) => {
      this.#charge += change;
    });
    this.#byId.set(id, upload);
    return upload;
  }

  #withRoom(
    upload: Upload | undefined,
    growth: number,
    quotaBytes: number | undefined,
    write: () => Promise<void>,
  ): Promise<void> {
    this.#requireQuota(upload, growth, quotaBytes);
    return this.#disk.withRoom([[this.folder, growth]], write);
  }

  #requireQuota(upload: Upload | undefined, growth: number, quotaBytes: number | undefined): void {
    if (quotaBytes === undefined || growth === 0 || this.#charge + growth <= quotaBytes) return;
    if ((upload?.bytes ?? 0) + growth > quotaBytes) {
      throw new Refusal(
        'quota-exceeded',
        `your quota of ${formatBytes(quotaBytes)} is too small for this file; ask the operator for more`,
      );
    }
    throw new Refusal(
      'quota-exceeded',
      `unfinished uploads would hold ${formatBytes(this.#charge + growth)}, over your quota of ` +
        `${formatBytes(quotaBytes)}; finish or delete some (GET /uploads lists them), or ask the operator for more`,
    );
  }
}
