/**
 * Publishes several changes as one. A commit happens when its record is on disk: before that no file has changed, and
 * after it the steps are run, again if need be, until they have all been flushed. Only then is the record erased, and
 * only after that may the home change again, so a home has one record at most.
 */
import { type BigIntStats, existsSync, mkdirSync, statSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { z } from 'zod';
import { Refusal } from '../errors.ts';
import type { Gates } from '../files/gates.ts';
import { etagOf } from '../files/versions.ts';
import { syncPaths, writePrivateFile } from '../system/durable.ts';
import { preallocate } from '../system/linux.ts';
import { paced } from '../system/pace.ts';
import { readStored } from '../system/stored-json.ts';
import { withFile } from './file-io.ts';
import type { Receipts } from './receipts.ts';
import { applyPatch, applyReplace, stepSchema } from './steps.ts';
import type { Uploads } from './uploads.ts';

const recordSchema = z.object({
  version: z.literal(1),
  /** Relative to the home, parents first. */
  folders: z.array(z.string()),
  steps: z.array(stepSchema),
  receipt: z.object({ key: z.string(), digest: z.string(), note: z.string().optional() }).optional(),
});

export type CommitRecord = z.infer<typeof recordSchema>;

function uploadIdsOf(steps: CommitRecord['steps']): string[] {
  return steps.flatMap((step) => [step.upload ?? [], (step.type === 'replace' && step.spent) || []].flat());
}

function publishPending(cause: unknown): Refusal {
  return new Refusal(
    'publish-pending',
    'the server could not finish writing an accepted change, and keeps trying; tell its operator, whose log has the cause',
    { cause },
  );
}

/** One home's journal. Its callers take turns. */
export class Journal {
  readonly #path: string;
  readonly #home: string;
  readonly #uploads: Uploads;
  readonly #receipts: Receipts;
  readonly #gates: Gates;

  constructor(path: string, home: string, uploads: Uploads, receipts: Receipts, gates: Gates) {
    this.#path = path;
    this.#home = home;
    this.#uploads = uploads;
    this.#receipts = receipts;
    this.#gates = gates;
  }

  /** Whether a commit is under way or was interrupted, in any process. */
  get isOpen(): boolean {
    return existsSync(this.#path);
  }

  /** The uploads that such a commit needs as they are. */
  uploadIds(): string[] {
    return uploadIdsOf(this.#read()?.steps ?? []);
  }

  /** Rolls forward the commit that a crash or a failing disk interrupted. False if there is none. */
  async recover(): Promise<boolean> {
    const record = this.#read();
    if (record) await this.#finish(record);
    return record !== undefined;
  }

  /** Returns each step's file as it left it. The staged bytes must already be durable. */
  async publish(record: CommitRecord): Promise<BigIntStats[]> {
    const { steps, receipt } = record;
    if (!receipt && steps.length <= 1 && steps[0]?.type !== 'patch') {
      // A single rename is atomic as it is.
      await this.#applyNames(record);
      return this.#flush(record);
    }
    try {
      await writePrivateFile(this.#path, JSON.stringify(record));
      await this.#preallocate(record);
    } catch (error) {
      await this.#erase();
      throw error;
    }
    return this.#finish(record);
  }

  #read(): CommitRecord | undefined {
    return this.isOpen ? readStored(this.#path, recordSchema) : undefined;
  }

  /** The last moment to find the disk full. It changes ETags, so it waits until a crash would no longer undo the commit. */
  async #preallocate({ steps }: CommitRecord): Promise<void> {
    for await (const step of paced(steps)) {
      if (step.type !== 'patch') continue;
      await withFile(`${this.#home}/${step.file}`, 'r+', async (fd) => {
        for await (const { offset, length } of paced(step.extents)) preallocate(fd, offset, length);
      });
    }
  }

  async #finish(record: CommitRecord): Promise<BigIntStats[]> {
    const { steps, receipt } = record;
    const uploads = uploadIdsOf(steps).map((id) => this.#uploads.giveToJournal(id));
    let versions: BigIntStats[] = [];
    try {
      if (!receipt || !this.#receipts.find(receipt.key)) {
        await this.#applyBehindGates(record);
        versions = await this.#flush(record);
        const files = steps.map(({ path }, index) => ({ path, etag: etagOf(versions[index] as BigIntStats) }));
        if (receipt) await this.#receipts.save(receipt.key, { digest: receipt.digest, note: receipt.note, files });
      }
      // A receipt says that the steps are done. Without one they may be run again, and need their uploads to the end.
      if (receipt) await this.#uploads.remove(uploads);
      await this.#erase();
    } catch (error) {
      throw error instanceof Refusal ? error : publishPending(error);
    }
    if (!receipt) await this.#uploads.remove(uploads);
    return versions;
  }

  /** Patches may take long, so they hold up only their own files' readers; the home is shut just for the renames. */
  #applyBehindGates(record: CommitRecord): Promise<void> {
    const patches = record.steps.filter((step) => step.type === 'patch');
    const apply = async (): Promise<void> => {
      try {
        for await (const { file } of paced(patches)) {
          this.#gates.close(this.#home, statSync(`${this.#home}/${file}`, { bigint: true }), applied);
        }
        for (const patch of patches) await applyPatch(patch, this.#home, this.#uploads.folder);
      } finally {
        if (record.steps.length > 1) this.#gates.close(this.#home, undefined, applied);
      }
      await this.#applyNames(record);
    };
    const applied: Promise<void> = Promise.resolve()
      .then(apply)
      .catch((error) => Promise.reject(publishPending(error)));
    return applied;
  }

  async #applyNames({ folders, steps }: CommitRecord): Promise<void> {
    for await (const folder of paced(folders)) mkdirSync(`${this.#home}/${folder}`, { recursive: true });
    for await (const step of paced(steps)) {
      if (step.type === 'replace') await applyReplace(step, this.#home, this.#uploads.folder);
    }
  }

  async #flush({ folders, steps }: CommitRecord): Promise<BigIntStats[]> {
    const versions: BigIntStats[] = [];
    const changed = new Set(folders.map((folder) => dirname(`${this.#home}/${folder}`)));
    for await (const { type, file } of paced(steps)) {
      const path = `${this.#home}/${file}`;
      versions.push(statSync(path, { bigint: true }));
      changed.add(path);
      if (type === 'replace') changed.add(dirname(path));
    }
    await syncPaths(changed);
    return versions;
  }

  async #erase(): Promise<void> {
    await rm(this.#path, { force: true });
    await syncPaths([dirname(this.#path)]);
  }
}
