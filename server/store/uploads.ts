import { randomUUID } from 'node:crypto';
import { readdirSync, rmSync, statSync } from 'node:fs';
import { crc32 } from 'node:zlib';
import type { Piece } from '../../protocol/files.ts';
import { Refusal } from '../errors.ts';
import { limits } from '../limits.ts';
import { paced } from '../system/pace.ts';
import type { Turns } from '../system/turns.ts';
import type { Extent } from './extents.ts';
import { type Disk, formatBytes } from './space.ts';
import { LOG_SUFFIX, Upload } from './upload.ts';

export const UPLOAD_ID = /^[A-Za-z0-9_-]{16,64}$/;
export const UPLOAD_ID_RULE = 'an upload id is 16 to 64 letters, digits, "-" and "_"';

/** Uploads share so many locks, since a commit may hold those of 100,000. */
const STRIPES = 256;
/** Another process's private upload may be in use for as long as it has been written to this lately. */
const PRIVATE_LIFE_MS = 3_600_000;

/** How to get along with other processes that stage for the same user. */
export interface Sharing {
  turns: Turns<string>;
  user: string;
  /** Rolls forward a dead process's commit, if it needs any of these uploads. */
  finishCommitOf(ids: string[]): Promise<void>;
}

/** One user's unfinished uploads. Together they may be as large as the quota, beside the home itself. */
export class Uploads {
  readonly folder: string;
  readonly #disk: Disk;
  readonly #sharing?: Sharing;
  readonly #byId = new Map<string, Upload>();
  #charge = 0;

  constructor(folder: string, disk: Disk, sharing?: Sharing) {
    this.folder = folder;
    this.#disk = disk;
    this.#sharing = sharing;
    if (!sharing) for (const id of this.#idsOnDisk()) this.#catchUp(id);
  }

  get stagedBytes(): number {
    return this.#charge;
  }

  /** Those that a client can name. */
  async list(): Promise<Upload[]> {
    await this.#rescan();
    return [...this.#byId.values()].filter(({ id }) => UPLOAD_ID.test(id));
  }

  /** Runs `work` with these uploads as they are on disk, and other processes kept off them. */
  using<T>(ids: string[], work: () => Promise<T>): Promise<T> {
    const sharing = this.#sharing;
    if (!sharing || ids.length === 0) return work();
    const upToDate = async (): Promise<T> => {
      await sharing.finishCommitOf(ids);
      for await (const id of paced(ids)) this.#catchUp(id);
      return work();
    };
    // Always in the same order, so that two commits cannot wait for each other.
    const stripes = [...new Set(ids.map((id) => crc32(id) % STRIPES))].sort((a, b) => a - b);
    return stripes.reduce((inner, stripe) => () => sharing.turns.take(`${sharing.user} ${stripe}`, inner), upToDate)();
  }

  giveToJournal(id: string): Upload {
    const upload = this.#byId.get(id) ?? this.#add(id);
    upload.state = 'committed';
    return upload;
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
  async requireRoom(growth: number, quotaBytes: number | undefined): Promise<void> {
    await this.#rescanIfTight(growth, quotaBytes);
    this.#requireQuota(undefined, growth, quotaBytes);
    this.#disk.require(this.folder, growth);
  }

  async storePiece(id: string, piece: Piece, chunks: Buffer[], quotaBytes: number | undefined): Promise<void> {
    await this.#rescanIfTight(piece.length, quotaBytes);
    return this.using([id], () => this.#storePiece(id, piece, chunks, quotaBytes));
  }

  #storePiece(id: string, piece: Piece, chunks: Buffer[], quotaBytes: number | undefined): Promise<void> {
    const known = this.findOpen(id);
    if (!known && this.#byId.size >= limits.uploadsPerUser) {
      throw new Refusal('too-many-uploads', `you have ${limits.uploadsPerUser} open uploads; commit or delete some`);
    }
    return this.#withRoom(known, known?.growthWith(piece) ?? piece.length, quotaBytes, () =>
      (known ?? this.#add(id)).storePiece(piece, chunks),
    );
  }

  async storeBytes(upload: Upload, extent: Extent, chunks: Buffer[], quotaBytes: number | undefined): Promise<void> {
    await this.#rescanIfTight(extent.length, quotaBytes);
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

  /** Removes those of them that no commit is using, if they have not been touched since `time`. */
  discardOpen(ids: string[], time = Number.POSITIVE_INFINITY): Promise<void> {
    return this.using(ids, () =>
      this.remove(
        ids
          .flatMap((id) => this.#byId.get(id) ?? [])
          .filter(({ state, touchedAt }) => state === 'open' && touchedAt < time),
      ),
    );
  }

  async removeUntouchedSince(time: number): Promise<void> {
    await this.#rescan();
    const stale = [...this.#byId.values()].filter(({ state, touchedAt }) => state === 'open' && touchedAt < time);
    await this.discardOpen(
      stale.map(({ id }) => id),
      time,
    );
    if (!this.#sharing) return;
    for (const id of this.#idsOnDisk().filter((id) => !this.#byId.has(id) && !UPLOAD_ID.test(id))) {
      const changedAt = statSync(`${this.folder}/${id}`, { throwIfNoEntry: false })?.ctimeMs ?? Date.now();
      if (changedAt < Math.min(time, Date.now() - PRIVATE_LIFE_MS)) await this.remove([this.#add(id)]);
    }
  }

  #idsOnDisk(): string[] {
    return [...new Set(readdirSync(this.folder).map((name) => name.replace(LOG_SUFFIX, '')))];
  }

  /** What counts against the quota here may have been committed elsewhere. */
  async #rescanIfTight(growth: number, quotaBytes = Number.POSITIVE_INFINITY): Promise<void> {
    if (this.#charge + growth > quotaBytes || this.#byId.size >= limits.uploadsPerUser) await this.#rescan();
  }

  async #rescan(): Promise<void> {
    if (!this.#sharing) return;
    for (const id of new Set([...this.#byId.keys(), ...this.#idsOnDisk()])) {
      if (UPLOAD_ID.test(id) && this.#byId.get(id)?.state !== 'claimed') await this.using([id], async () => {});
    }
  }

  #catchUp(id: string): void {
    const upload = this.#byId.get(id) ?? this.#add(id);
    // With its lock held and no journal naming it, no commit has it, whatever became of the last.
    upload.state = 'open';
    if (upload.catchUp()) return;
    rmSync(upload.path + LOG_SUFFIX, { force: true });
    upload.forget();
    this.#byId.delete(id);
  }

  #add(id: string): Upload {
    const onCharge = (change: number): void => {
      this.#charge += change;
    };
    const upload = new Upload(this.folder, id, onCharge, this.#sharing !== undefined);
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
