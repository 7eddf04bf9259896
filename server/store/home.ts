import { createHash } from 'node:crypto';
import { mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import pLimit from 'p-limit';
import type { DataFolder } from '../data-folder.ts';
import { Refusal, refusalFor } from '../errors.ts';
import type { Conditions } from '../files/conditions.ts';
import type { Gates } from '../files/gates.ts';
import { type HomePath, quoted } from '../files/paths.ts';
import { etagOf, settle } from '../files/versions.ts';
import { limits } from '../limits.ts';
import { syncPaths, syncWhatIsLeft } from '../system/durable.ts';
import { paced } from '../system/pace.ts';
import { SharedRuns } from '../system/shared-runs.ts';
import type { Turns } from '../system/turns.ts';
import { type CheckedCommit, prepareChange } from './commits.ts';
import { type Deposit, stageDeposits, totalSize } from './deposits.ts';
import { type CommitRecord, Journal } from './journal.ts';
import { stagePatchedCopy } from './linked.ts';
import { type Deletion, deleteName, type Move, moveName } from './names.ts';
import { writeNewFolders } from './new-folders.ts';
import { type Change, Plan } from './plan.ts';
import { type Receipt, Receipts } from './receipts.ts';
import { chargeOf, type Disk, Usage } from './space.ts';
import { applyReplace, type Replace } from './steps.ts';
import type { Upload } from './upload.ts';
import { Uploads } from './uploads.ts';

export interface Publication {
  changes: Change[];
  folders?: HomePath[];
  receipt?: CommitRecord['receipt'];
  quotaBytes?: number;
}

export interface Published {
  path: string;
  etag: string;
  isNew: boolean;
}

/** What all homes share. */
export interface Surroundings {
  data: DataFolder;
  disk: Disk;
  gates: Gates;
  /** By user. */
  turns: Turns<string>;
  commitTurns: Turns<string>;
  /** Only where other processes write too. */
  uploadTurns?: Turns<string>;
}

const SMALL_DEPOSIT_BYTES = 64 * 1024;

interface DepositRequest {
  files: Deposit[];
  /** What to flush. */
  written?: string[];
}

/** Every write to one user's home. Bytes are staged and checked side by side; changes to the home take turns. */
export class Home {
  readonly uploads: Uploads;
  readonly #smallBodies = pLimit(limits.bufferedBodiesPerUser);
  readonly #largeBodies = pLimit(1);
  readonly #root: string;
  readonly #disk: Disk;
  readonly #usage: Usage;
  readonly #receipts: Receipts;
  readonly #journal: Journal;
  readonly #stagingIsDurable: Promise<void>;
  readonly #user: string;
  readonly #turns: Turns<string>;
  readonly #commitTurns: Turns<string>;
  readonly #smallDeposits = new SharedRuns<DepositRequest>((requests) => this.#depositInNewFolders(requests));
  readonly #depositFlushes = new SharedRuns(syncWhatIsLeft);

  constructor(user: string, { data, disk, gates, turns, commitTurns, uploadTurns }: Surroundings) {
    const [root, staging] = [data.home(user), join(data.staging, user)];
    for (const name of ['uploads', 'receipts']) mkdirSync(join(staging, name), { recursive: true });
    this.#user = user;
    this.#turns = turns;
    this.#commitTurns = commitTurns;
    this.#root = root;
    this.#disk = disk;
    this.#usage = new Usage(root, uploadTurns && join(staging, 'usage.json'));
    const finishCommitOf = async (ids: string[]): Promise<void> => {
      const named = new Set(this.#journal.uploadIds());
      if (ids.some((id) => named.has(id))) await this.inTurn(async () => {});
    };
    this.uploads = new Uploads(
      join(staging, 'uploads'),
      disk,
      uploadTurns && { turns: uploadTurns, user, finishCommitOf },
    );
    this.#receipts = new Receipts(join(staging, 'receipts'));
    this.#journal = new Journal(join(staging, 'journal.json'), root, this.uploads, this.#receipts, gates);
    this.#stagingIsDurable = syncPaths([staging, dirname(staging)]);
    this.#stagingIsDurable.catch(() => {});
  }

  /** Bounds the memory that this user's request bodies take: `use` waits its turn to read one. */
  buffering<T>(bytes: number, use: () => Promise<T>): Promise<T> {
    return (bytes <= limits.pieceBytes ? this.#smallBodies : this.#largeBodies)(use);
  }

  /** Refuses a write that is sure to fail, before its body is sent. Publishing checks again. */
  async precheck(path: HomePath, conditions: Conditions, bytes: number, quotaBytes?: number): Promise<void> {
    await this.inTurn(async () => {
      const { stats } = new Plan(this.#root).inspect(path, conditions);
      await this.#usage.requireRoom(bytes - chargeOf(stats), quotaBytes);
    });
    await this.uploads.requireRoom(bytes, quotaBytes);
  }

  /** Makes all the changes durably, or none. The caller has claimed their uploads. */
  async publish({ changes, folders = [], receipt, quotaBytes }: Publication): Promise<Published[]> {
    const staged = changes.flatMap(({ upload, inPlace }) =>
      upload && inPlace?.extents.length !== 0 ? upload.path : [],
    );
    await this.#stagingIsDurable;
    if (staged.length > 0) await syncPaths([...staged, this.uploads.folder]);

    const { plan, versions } = await this.inTurn(async () => {
      const plan = new Plan(this.#root);
      for await (const folder of paced(folders)) plan.addFolder(folder);
      for await (const change of paced(changes)) plan.addChange(change);
      const newFolders = plan.finishFolders();
      await this.#usage.requireRoom(plan.growth, quotaBytes);
      // The writer before us has been promised an ETag that this change must not share.
      await settle(plan.present.filter((stats) => stats !== undefined));
      const versions = await this.#withCopies(plan, () => {
        const record: CommitRecord = { version: 1, folders: newFolders, steps: plan.steps, receipt };
        return this.#disk.withRoom(plan.needs, () => this.#journal.publish(record));
      });
      for (const [index, stats] of versions.entries()) this.#usage.add(chargeOf(stats) - chargeOf(plan.present[index]));
      return { plan, versions };
    });
    await settle(versions);
    return versions.map((stats, index) => ({
      path: (changes[index] as Change).path,
      etag: etagOf(stats),
      isNew: plan.present[index] === undefined,
    }));
  }

  /** Publishes a commit once, however often and however soon it is repeated. */
  async commit(commit: CheckedCommit, quotaBytes?: number, note?: string): Promise<Receipt['files']> {
    const { key } = commit;
    const digest = createHash('sha256').update(JSON.stringify(commit)).digest('base64');
    const ids = commit.files.flatMap(({ upload }) => upload ?? []);
    const receipt = await this.#commitTurns.take(
      `${this.#user} ${key}`,
      async () =>
        (await this.findReceipt(key)) ??
        this.uploads.using(ids, () => this.#publishCommit(commit, { key, digest, note }, quotaBytes)),
    );
    if (receipt.digest !== digest) {
      throw new Refusal('key-reused', `the key ${JSON.stringify(key)} belongs to a different commit; choose a new one`);
    }
    return receipt.files;
  }

  /** The caller keeps others from committing under the key. One that was interrupted is finished, so the answer is final. */
  async findReceipt(key: string): Promise<Receipt | undefined> {
    if (this.#journal.isOpen) await this.inTurn(async () => {});
    return this.#receipts.find(key);
  }

  /**
   * Durably writes files, all in one folder, that the server can write again after a crash. They appear whole and in order, but not as one,
   * which spares the journal and lets the flushes run outside the home's turn.
   */
  async deposit(files: Deposit[], quotaBytes?: number): Promise<void> {
    const request: DepositRequest = { files };
    if (quotaBytes === undefined && totalSize(files) <= SMALL_DEPOSIT_BYTES) await this.#smallDeposits.join(request);
    await this.#depositFlushes.join(...(request.written ?? (await this.#depositByRenaming(files, quotaBytes))));
  }

  #depositInNewFolders(requests: DepositRequest[]): Promise<void> {
    return this.inTurn(async () => {
      const folders = requests.map(({ files }) => files);
      this.#disk.require(this.#root, totalSize(folders.flat()));
      const written = await writeNewFolders(this.#root, folders);
      for (const [index, request] of requests.entries()) {
        request.written = written[index];
        if (request.written) this.#usage.add(totalSize(request.files));
      }
    });
  }

  async #depositByRenaming(files: Deposit[], quotaBytes?: number): Promise<string[]> {
    const changes = files.map(({ path }) => ({ path, conditions: {}, upload: this.uploads.createPrivate() }));
    const staged = changes.map(({ upload }) => upload);
    try {
      await this.#disk.withRoom([[this.uploads.folder, totalSize(files)]], () => stageDeposits(files, staged));
      const changed = await this.inTurn(async () => {
        const plan = new Plan(this.#root);
        for (const change of changes) plan.addChange(change);
        const folders = plan.finishFolders().map((folder) => `${this.#root}/${folder}`);
        await this.#usage.requireRoom(plan.growth, quotaBytes);
        for (const folder of folders) mkdirSync(folder);
        for (const step of plan.steps) await applyReplace(step as Replace, this.#root, this.uploads.folder);
        this.#usage.add(plan.growth);
        return [...folders, ...plan.steps.map(({ file }) => `${this.#root}/${file}`)];
      });
      return changed.map(dirname);
    } finally {
      await this.uploads.release(staged);
    }
  }

  delete(deletion: Deletion): Promise<void> {
    return this.inTurn(() => deleteName(this.#root, this.#usage, deletion), deletion.path);
  }

  move(move: Move): Promise<void> {
    return this.inTurn(() => moveName(this.#root, this.#usage, move), move.from);
  }

  /** Finishes an interrupted commit, then drops abandoned uploads and old receipts. */
  async tidy(keepUploadsMs: number): Promise<void> {
    await this.inTurn(async () => {});
    await this.uploads.removeUntouchedSince(Date.now() - keepUploadsMs);
    await this.#receipts.removeExpired();
  }

  async #publishCommit(
    { files, folders }: CheckedCommit,
    receipt: NonNullable<CommitRecord['receipt']>,
    quotaBytes?: number,
  ): Promise<Receipt> {
    const named = files.map(({ upload }) => (upload === undefined ? undefined : this.uploads.findOpen(upload)));
    const uploads = files.map(
      ({ keep }, index) => named[index] ?? (keep === 0 ? this.uploads.createPrivate() : undefined),
    );
    const claimed = uploads.filter((upload): upload is Upload => upload !== undefined);
    for (const upload of claimed) upload.state = 'claimed';
    try {
      const changes: Change[] = [];
      for await (const [index, file] of paced(files.entries())) {
        const change = prepareChange(file, uploads[index]);
        changes.push(await change.catch((error) => Promise.reject(refusalFor(error, quoted(file.path)))));
      }
      const published = await this.publish({ changes, folders, receipt, quotaBytes });
      return { digest: receipt.digest, files: published.map(({ path, etag }) => ({ path, etag })) };
    } finally {
      await this.uploads.release(claimed);
    }
  }

  /** Runs `publish` once the plan's files with several hard links have durable, patched copies. */
  async #withCopies<T>(plan: Plan, publish: () => Promise<T>): Promise<T> {
    const copies: Upload[] = [];
    try {
      for await (const linked of paced(plan.linked)) {
        const copy = this.uploads.createPrivate();
        copies.push(copy);
        await stagePatchedCopy(linked, copy, this.#disk);
        plan.useCopy(linked, copy);
      }
      if (copies.length > 0) await syncPaths([...copies.map(({ path }) => path), this.uploads.folder]);
      return await publish();
    } finally {
      await this.uploads.release(copies);
    }
  }

  /** No change is made while an earlier commit is unfinished. `path` is what a system error is blamed on. */
  inTurn<T>(work: () => Promise<T>, path?: HomePath): Promise<T> {
    return this.#turns.take(this.#user, async () => {
      this.#usage.load();
      try {
        if (await this.#journal.recover()) this.#usage.forget();
        return await work().catch((error) => Promise.reject(refusalFor(error, path && quoted(path))));
      } finally {
        this.#usage.save();
      }
    });
  }
}
