import { createCipheriv, hash, randomBytes, randomUUID } from 'node:crypto';
import { codeOf, MigError } from './errors.ts';
import type { FileChange, Piece } from './files.ts';
import type { Home } from './home.ts';
import { inParallel, type Span, spans } from './parallel.ts';
import { checkingTurn, eachPiece, eachPieceOf, notePace, PIECE_BYTES, type Reader, sendingTurn } from './pieces.ts';

const FILES_AT_ONCE = 32;

let fingerprintKey: Buffer | undefined;
let zeros: Buffer | undefined;

interface MirrorOptions {
  onDone?: (bytes: number) => void;
  /** Lets the pieces that are on their way end, and starts no more. */
  signal?: AbortSignal;
}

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
  mirror(path: string, size: number, options: MirrorOptions & { from?: number } = {}): Promise<Piece[]> {
    return this.mirrorParts(path, spans(options.from ?? 0, size, PIECE_BYTES), options);
  }

  /** As `mirror`, after `earlier` calls of it. What is staged already is checked while the rest keeps the link busy. */
  async finish(path: string, size: number, earlier: Promise<unknown>): Promise<Piece[]> {
    const parts = [...spans(0, size, PIECE_BYTES)];
    const sent = parts.filter(({ offset }) => this.staged.has(offset));
    const unsent = parts.filter(({ offset }) => !this.staged.has(offset));
    if (sent.length === 0) return earlier.then(() => this.mirror(path, size));
    const checking = this.recognize(path, sent);
    const sending = earlier.then(() => this.mirrorParts(path, unsent));
    await Promise.allSettled([checking, sending]);
    const [recognized, fresh] = [await checking, await sending];
    const kept = recognized.filter(({ offset, sha256 }) => this.staged.get(offset)?.sha256 === sha256);
    const keptOffsets = new Set(kept.map(({ offset }) => offset));
    const changed = sent.filter(({ offset }) => !keptOffsets.has(offset));
    return inOrder([...kept, ...fresh, ...(await this.mirrorParts(path, changed))]);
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
      let spare: Buffer | undefined;
      while (underWay.length >= sendingTurn.concurrency) spare = await underWay.shift();
      buffer = spare ?? Buffer.allocUnsafeSlow(PIECE_BYTES);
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

  private async mirrorParts(
    path: string,
    parts: Iterable<Span>,
    { onDone, signal }: MirrorOptions = {},
  ): Promise<Piece[]> {
    const pieces: Piece[] = [];
    zeros ??= Buffer.alloc(PIECE_BYTES);
    await eachPieceOf(path, parts, sendingTurn, async (bytes, offset) => {
      signal?.throwIfAborted();
      if (!zeros?.subarray(0, bytes.length).equals(bytes)) {
        const fingerprint = fingerprintOf(bytes);
        const known = this.digests.get(offset);
        const piece = known?.fingerprint === fingerprint ? known.piece : pieceOf(bytes, offset);
        this.digests.set(offset, { fingerprint, piece });
        if (this.staged.get(offset)?.sha256 !== piece.sha256) await this.stage(piece, bytes);
        pieces.push(piece);
      }
      onDone?.(bytes.length);
    });
    return inOrder(pieces);
  }

  /** The pieces whose bytes are as they were when last hashed. */
  private async recognize(path: string, parts: Span[]): Promise<Piece[]> {
    const pieces: Piece[] = [];
    await eachPieceOf(path, parts, checkingTurn, (bytes, offset) => {
      const known = this.digests.get(offset);
      if (known?.fingerprint === fingerprintOf(bytes)) pieces.push(known.piece);
    });
    return pieces;
  }

  private async stage(piece: Piece, bytes: Buffer): Promise<void> {
    this.used = true;
    this.staged.delete(piece.offset);
    const [began, atOnce] = [performance.now(), sendingTurn.concurrency];
    await this.home.stage(this.id, piece, bytes);
    notePace(bytes.length, performance.now() - began, atOnce);
    this.staged.set(piece.offset, piece);
    this.onSent(bytes.length);
  }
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
