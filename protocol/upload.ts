import { createCipheriv, hash, randomBytes, randomUUID } from 'node:crypto';
import { open } from 'node:fs/promises';
import pLimit from 'p-limit';
import { codeOf, MigError } from './errors.ts';
import type { FileChange, Piece } from './files.ts';
import type { Home } from './home.ts';
import { inParallel, type Span, spans } from './parallel.ts';

export const PIECE_BYTES = 2 * 1024 * 1024;
/** With pieces of that size, nearly fills 1 Gbit/s at 100 ms. It also bounds the memory that all uploads use. */
const PIECES_AT_ONCE = 8;
const FILES_AT_ONCE = 32;
/** A piece this small costs a round trip and next to no memory, so it does not wait for a turn. */
const SMALL_PIECE_BYTES = 64 * 1024;

const inTurn = pLimit(PIECES_AT_ONCE);
const spareBuffers: Buffer[] = [];
let fingerprintKey: Buffer | undefined;
let zeros: Buffer | undefined;

/** Fills the buffer from an offset of the file. */
export type Reader = (into: Buffer, offset: number) => unknown;

/** The staged bytes of one file. Nobody sees them until they are published. */
export class Upload {
  readonly id: string;
  private readonly home: Home;
  private readonly onSent: (bytes: number) => void;
  /** By offset. */
  private readonly staged = new Map<number, Piece>();
  /** By offset: spares a second SHA-256 of bytes that have not changed. */
  private readonly digests = new Map<number, { fingerprint: string; piece: Piece }>();
  private used = false;

  constructor(home: Home, onSent: (bytes: number) => void, id: string = randomUUID()) {
    this.home = home;
    this.onSent = onSent;
    this.id = id;
  }

  /** Learns what an earlier attempt with the same id left on the server. */
  async resume(): Promise<void> {
    for (const piece of await this.home.staged(this.id)) this.staged.set(piece.offset, piece);
  }

  /** Sends the spans as they are now. */
  send(parts: Iterable<Span>, read: Reader): Promise<void> {
    return eachPiece(parts, read, (bytes, offset) => this.stage(pieceOf(bytes, offset), bytes));
  }

  /**
   * Makes the staged bytes match a local file, up to `size`, and gives the pieces to publish. It sends only what differs
   * from what is staged, and no piece of zeros.
   */
  async mirror(
    path: string,
    size: number,
    options: { from?: number; onDone?: (bytes: number) => void } = {},
  ): Promise<Piece[]> {
    const file = await open(path);
    const read: Reader = async (into, offset) => {
      const { bytesRead } = await file.read(into, 0, into.length, offset);
      if (bytesRead < into.length) throw new MigError('changed-locally', `${path} shrank while it was being sent`);
    };
    const pieces: Piece[] = [];
    zeros ??= Buffer.alloc(PIECE_BYTES);
    try {
      await eachPiece(spans(options.from ?? 0, size, PIECE_BYTES), read, async (bytes, offset) => {
        if (!zeros?.subarray(0, bytes.length).equals(bytes)) {
          const fingerprint = fingerprintOf(bytes);
          const known = this.digests.get(offset);
          const piece = known?.fingerprint === fingerprint ? known.piece : pieceOf(bytes, offset);
          this.digests.set(offset, { fingerprint, piece });
          if (this.staged.get(offset)?.sha256 !== piece.sha256) await this.stage(piece, bytes);
          pieces.push(piece);
        }
        options.onDone?.(bytes.length);
      });
    } finally {
      await file.close();
    }
    return inOrder(pieces);
  }

  /** Sends a stream to its end, and gives the pieces to publish. */
  async pour(stream: AsyncIterable<Buffer>): Promise<{ pieces: Piece[]; size: number }> {
    const underWay: Promise<Buffer>[] = [];
    let buffer: Buffer = Buffer.allocUnsafeSlow(PIECE_BYTES);
    let [offset, filled] = [0, 0];
    const flush = async (): Promise<void> => {
      const full = buffer;
      const bytes = full.subarray(0, filled);
      const sent = this.stage(pieceOf(bytes, offset), bytes).then(() => full);
      sent.catch(() => {}); // thrown when its turn comes
      underWay.push(sent);
      [offset, filled] = [offset + filled, 0];
      buffer = (underWay.length >= PIECES_AT_ONCE && (await underWay.shift())) || Buffer.allocUnsafeSlow(PIECE_BYTES);
    };
    for await (const chunk of stream) {
      for (let taken = 0; taken < chunk.length; ) {
        const copied = chunk.copy(buffer, filled, taken);
        taken += copied;
        filled += copied;
        if (filled === PIECE_BYTES) await flush();
      }
    }
    if (filled > 0) await flush();
    await Promise.all(underWay);
    return { pieces: inOrder([...this.staged.values()]), size: offset };
  }

  /** For when the server turns out not to have what we sent. */
  forget(): void {
    this.staged.clear();
  }

  async discard(): Promise<void> {
    if (this.used) await this.home.discard(this.id);
  }

  private async stage(piece: Piece, bytes: Buffer): Promise<void> {
    this.used = true;
    this.staged.delete(piece.offset);
    await this.home.stage(this.id, piece, bytes);
    this.staged.set(piece.offset, piece);
    this.onSent(bytes.length);
  }
}

function eachPiece(
  parts: Iterable<Span>,
  read: Reader,
  use: (bytes: Buffer, offset: number) => unknown,
): Promise<void> {
  const handle = async (bytes: Buffer, offset: number): Promise<void> => {
    await read(bytes, offset);
    await use(bytes, offset);
  };
  return inParallel(parts, PIECES_AT_ONCE, ({ offset, length }) => {
    if (length <= SMALL_PIECE_BYTES) return handle(Buffer.allocUnsafe(length), offset);
    return inTurn(async () => {
      const buffer = spareBuffers.pop() ?? Buffer.allocUnsafeSlow(PIECE_BYTES);
      await handle(buffer.subarray(0, length), offset);
      spareBuffers.push(buffer);
    });
  });
}

/** GMAC under a key that never leaves this process: 128 bits, at several times the speed of SHA-256. */
function fingerprintOf(bytes: Buffer): string {
  fingerprintKey ??= randomBytes(16);
  const gmac = createCipheriv('aes-128-gcm', fingerprintKey, Buffer.alloc(12)).setAAD(bytes);
  gmac.final();
  return gmac.getAuthTag().toString('base64');
}

function pieceOf(bytes: Buffer, offset: number): Piece {
  return { offset, length: bytes.length, sha256: hash('sha256', bytes, 'base64') };
}

const inOrder = (pieces: Piece[]): Piece[] => pieces.sort((a, b) => a.offset - b.offset);

/** The digests of spans as they are now, which the server checks against what was staged. */
export async function describePieces(parts: Iterable<Span>, read: Reader): Promise<Piece[]> {
  const pieces: Piece[] = [];
  await eachPiece(parts, read, (bytes, offset) => pieces.push(pieceOf(bytes, offset)));
  return inOrder(pieces);
}

/**
 * Stages one file and describes the change, or gives nothing to leave the file out. With `again`, it must assume that
 * the server has nothing.
 */
export type Stager = (again: boolean) => Promise<FileChange | undefined>;

/** No reply came to a commit, which the server may have carried out all the same. */
export class Unconfirmed extends MigError {
  constructor({ code, message }: MigError) {
    super(code, `${message}. The commit was not confirmed: either all of the files were published or none`);
  }
}

/** Stages the files and publishes them all at once. */
export async function publish(home: Pick<Home, 'commit'>, stagers: Stager[], folders: string[]): Promise<void> {
  for (const again of [false, true]) {
    const files: FileChange[] = [];
    await inParallel(stagers, FILES_AT_ONCE, async (stage) => {
      const change = await stage(again);
      if (change) files.push(change.pieces.length > 0 ? change : { ...change, upload: undefined });
    });
    try {
      return await home.commit({ key: randomUUID(), files, folders });
    } catch (error) {
      if (error instanceof MigError && ['unreachable', 'cancelled'].includes(error.code)) throw new Unconfirmed(error);
      // The server may have lost staged bytes in a crash, or collected them during a long job.
      if (again || codeOf(error) !== 'bad-digest') throw error;
    }
  }
}
