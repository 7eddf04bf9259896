import { createHash } from 'node:crypto';
import { rmSync, statSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { z } from 'zod';
import { writePrivateFile } from '../system/durable.ts';
import { paced } from '../system/pace.ts';
import { readStored } from '../system/stored-json.ts';

const KEEP_MS = 7 * 86_400_000;

const receiptSchema = z.object({
  version: z.literal(1),
  /** Of the commit, to tell a repeat from a different commit under the same key. */
  digest: z.string(),
  /** What the server itself must remember if, and only if, the commit took place. */
  note: z.string().optional(),
  files: z.array(z.object({ path: z.string(), etag: z.string() })),
});

export type Receipt = Omit<z.infer<typeof receiptSchema>, 'version'>;

/** The replies to one user's past commits, so that a client that lost one can ask again. */
export class Receipts {
  readonly #folder: string;

  constructor(folder: string) {
    this.#folder = folder;
  }

  find(key: string): Receipt | undefined {
    return readStored(this.#pathOf(key), receiptSchema);
  }

  save(key: string, receipt: Receipt): Promise<void> {
    return writePrivateFile(this.#pathOf(key), JSON.stringify({ version: 1, ...receipt }));
  }

  async removeExpired(): Promise<void> {
    for await (const name of paced(await readdir(this.#folder))) {
      const path = `${this.#folder}/${name}`;
      const stats = statSync(path, { throwIfNoEntry: false });
      if (stats && stats.mtimeMs < Date.now() - KEEP_MS) rmSync(path, { force: true });
    }
  }

  #pathOf(key: string): string {
    return `${this.#folder}/${createHash('sha256').update(key).digest('hex')}.json`;
  }
}
