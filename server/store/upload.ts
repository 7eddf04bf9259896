/**
 * Staged bytes: a sparse file in which each piece lies at its own offset, and a log of the pieces received.
 * Neither is flushed before a commit. After a restart, or where other processes write too, the log is only a hint, and
 * each piece is hashed again.
 */

import { randomUUID } from 'node:crypto';
import { appendFileSync, closeSync, constants, fstatSync, openSync, readSync, statSync } from 'node:fs';
import { z } from 'zod';
import type { Piece } from '../../protocol/files.ts';
import { Refusal } from '../errors.ts';
import { limits } from '../limits.ts';
import { startWriteback } from '../system/linux.ts';
import { type Extent, ExtentSet, gapsBetween, overlapping } from './extents.ts';
import { digestOf, removeIfPresent, truncateAsync, withFile, writeAll, zeroExtent } from './file-io.ts';
import { BLOCK_BYTES } from './space.ts';

export const LOG_SUFFIX = '.pieces';
const EARLY_WRITE_BYTES = 1024 * 1024;
/** Holds the random mark of a record. */
const TAIL_BYTES = 40;
const LOG_HEADER = '{"version":1}';
const CREATE_OR_UPDATE = constants.O_RDWR | constants.O_CREAT;

export const pieceSchema = z.object({
  offset: z.int().nonnegative(),
  length: z.int().positive(),
  sha256: z.string().regex(/^[A-Za-z0-9+/]{43}=$/, 'expected a SHA-256 digest in base64'),
});

/** The pieces that a log names, oldest first. A crash may have torn any line. */
export function parsePieceLog(text: string): Piece[] {
  const [header, ...lines] = text.split('\n');
  if (header !== LOG_HEADER) return [];
  return lines.flatMap((line) => {
    try {
      return [pieceSchema.parse(JSON.parse(line))];
    } catch {
      return [];
    }
  });
}

interface StagedPiece extends Piece {
  /** Whether this process has seen the bytes match the digest. */
  isVerified: boolean;
}

export class Upload {
  readonly id: string;
  readonly path: string;
  touchedAt = 0;
  /** A claimed upload belongs to one request, and a committed one to the journal. Neither takes more pieces. */
  state: 'open' | 'claimed' | 'committed' = 'open';
  readonly #onCharge: (change: number) => void;
  #charge = 0;
  #written = new ExtentSet();
  /** In order, and without those that a later piece overlapped. */
  #pieces: StagedPiece[] = [];
  #logged = 0;
  readonly #isShared: boolean;
  /** How much of the log has been taken in, and how that part ends, which tells it from a later log of this name. */
  #read = { bytes: 0, tail: '' };
  #lastTurn: Promise<unknown> = Promise.resolve();

  constructor(folder: string, id: string, onCharge: (change: number) => void, isShared: boolean) {
    this.#isShared = isShared;
    this.id = id;
    this.path = `${folder}/${id}`;
    this.#onCharge = onCharge;
  }

  get bytes(): number {
    return this.#written.bytes;
  }

  /** Takes up what other processes have logged. False if there are no staged bytes. */
  catchUp(): boolean {
    const log = statSync(this.path + LOG_SUFFIX, { throwIfNoEntry: false });
    const staged = statSync(this.path, { throwIfNoEntry: false });
    const { bytes, tail } = this.#read;
    let text = log ? this.#readLog(bytes - tail.length, log.size) : '';
    if (text.startsWith(tail)) text = text.slice(tail.length);
    else {
      this.forget();
      text = log ? this.#readLog(0, log.size) : '';
    }
    for (const piece of parsePieceLog(this.#read.bytes > 0 ? LOG_HEADER + text : text)) {
      this.#overwrite(piece);
      this.#remember(piece, false);
    }
    this.#read = { bytes: this.#read.bytes + text.length, tail: (this.#read.tail + text).slice(-TAIL_BYTES) };
    this.touchedAt = Math.max(this.touchedAt, log?.mtimeMs ?? 0);
    return staged !== undefined;
  }

  /** Leaves the files alone. */
  forget(): void {
    [this.#written, this.#pieces, this.#logged, this.#read] = [new ExtentSet(), [], 0, { bytes: 0, tail: '' }];
    this.#recharge();
  }

  /** How many more bytes the upload would hold with `extent` written. */
  growthWith(extent: Extent): number {
    return this.#written.missing(extent);
  }

  /** Stores a piece whose digest the caller has checked. */
  storePiece(piece: Piece, chunks: Buffer[]): Promise<void> {
    if (this.#logged >= limits.piecesPerUpload) {
      throw new Refusal('too-large', `an upload takes at most ${limits.piecesPerUpload} pieces; send larger ones`);
    }
    this.#written.add(piece);
    this.#recharge();
    return this.#inTurn(async () => {
      await this.#write(piece, chunks);
      // Each record starts its own line, so that a torn one cannot spoil the next.
      const record = `${this.#logged === 0 ? LOG_HEADER : ''}\n${JSON.stringify(this.#isShared ? { ...piece, mark: randomUUID() } : piece)}`;
      appendFileSync(this.path + LOG_SUFFIX, record, { flag: this.#logged === 0 ? 'w' : 'a' });
      if (this.#isShared) this.catchUp();
      else this.#remember(piece, true);
    });
  }

  /** Stores bytes that cannot be resumed, and so need no record. */
  storeBytes(extent: Extent, chunks: Buffer[]): Promise<void> {
    return this.#inTurn(() => this.#write(extent, chunks));
  }

  intactPieces(): Promise<Piece[]> {
    return this.#inTurn(async () => {
      await withFile(this.path, CREATE_OR_UPDATE, async (fd) => {
        for (const piece of this.#pieces) piece.isVerified ||= (await digestOf(fd, piece)) === piece.sha256;
      });
      this.#pieces = this.#pieces.filter(({ isVerified }) => isVerified);
      if (this.#isShared) for (const piece of this.#pieces) piece.isVerified = false;
      return this.#pieces.map(({ offset, length, sha256 }) => ({ offset, length, sha256 }));
    });
  }

  /** The first of `pieces` that the staged bytes do not match. */
  findMismatch(pieces: Piece[]): Promise<Piece | undefined> {
    return this.#inTurn(async () => {
      const doubtful = pieces.filter((piece) => !this.#isKnownGood(piece));
      if (doubtful.length === 0) return undefined;
      return withFile(this.path, CREATE_OR_UPDATE, async (fd) => {
        for (const piece of doubtful) {
          if (this.#written.missing(piece) > 0 || (await digestOf(fd, piece)) !== piece.sha256) return piece;
        }
        return undefined;
      });
    });
  }

  /** Makes the staged file exactly `size` bytes: `kept`, and zeros between. It can then be renamed into place. */
  seal(kept: Extent[], size: number): Promise<void> {
    return this.#inTurn(() =>
      withFile(this.path, CREATE_OR_UPDATE, async (fd) => {
        this.#written = new ExtentSet();
        for (const extent of kept) this.#written.add(extent);
        this.#pieces = this.#pieces.filter((piece) => this.#written.missing(piece) === 0);
        this.#recharge();
        if (fstatSync(fd).size !== size) await truncateAsync(fd, size);
        for (const gap of gapsBetween(kept, size)) await zeroExtent(fd, gap);
      }),
    );
  }

  remove(): Promise<void> {
    return this.#inTurn(async () => {
      await removeIfPresent(this.path);
      await removeIfPresent(this.path + LOG_SUFFIX);
      this.forget();
    });
  }

  #readLog(from: number, to: number): string {
    const [buffer, fd] = [Buffer.alloc(Math.max(0, to - from)), openSync(this.path + LOG_SUFFIX, 'r')];
    try {
      return buffer.toString('latin1', 0, readSync(fd, buffer, 0, buffer.length, from));
    } finally {
      closeSync(fd);
    }
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    this.touchedAt = Date.now();
    const result = this.#lastTurn.then(work);
    this.#lastTurn = result.catch(() => {});
    return result;
  }

  #write(extent: Extent, chunks: Buffer[]): Promise<void> {
    this.#overwrite(extent);
    return withFile(this.path, CREATE_OR_UPDATE, async (fd) => {
      await writeAll(fd, chunks, extent.offset);
      // Or the commit's flush would have all of a large file still to write.
      if (extent.length >= EARLY_WRITE_BYTES) await startWriteback(fd, extent.offset, extent.length);
    });
  }

  #overwrite(extent: Extent): void {
    const { from, to } = overlapping(this.#pieces, extent);
    this.#pieces.splice(from, to - from);
    this.#written.add(extent);
    this.#recharge();
  }

  #remember(piece: Piece, isVerified: boolean): void {
    this.#pieces.splice(overlapping(this.#pieces, piece).from, 0, { ...piece, isVerified });
    this.#logged++;
  }

  #isKnownGood({ offset, length, sha256 }: Piece): boolean {
    const staged = this.#pieces[overlapping(this.#pieces, { offset, length: 1 }).from];
    return (
      staged?.isVerified === true && staged.offset === offset && staged.length === length && staged.sha256 === sha256
    );
  }

  /** Scattered bytes cost a block each. */
  #recharge(): void {
    const charge = this.#written.bytes + BLOCK_BYTES * Math.max(0, this.#written.extents.length - 1);
    this.#onCharge(charge - this.#charge);
    this.#charge = charge;
  }
}
