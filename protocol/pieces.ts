/** Files are sent in pieces. All uploads of a process take turns, which bounds their memory and their load on the link. */
import { open } from 'node:fs/promises';
import pLimit, { type LimitFunction } from 'p-limit';
import { MigError } from './errors.ts';
import { inParallel, type Span } from './parallel.ts';

export const PIECE_BYTES = 2 * 1024 * 1024;
/** The most fill 1 Gbit/s at 100 ms. */
const [FEWEST_AT_ONCE, FIRST_AT_ONCE, MOST_AT_ONCE] = [2, 4, 12];
/** Pieces share the link. With too many on a slow one, each would take so long that the server seemed to be silent. */
const PIECE_MS = 2000;
/** A piece this small costs a round trip and next to no memory, so it does not wait for a turn. */
const SMALL_PIECE_BYTES = 64 * 1024;

export const sendingTurn = pLimit(FIRST_AT_ONCE);
/** One is read while the other is hashed. */
export const checkingTurn = pLimit(2);
const spareBuffers: Buffer[] = [];

/** Fills the buffer from an offset of the file. */
export type Reader = (into: Buffer, offset: number) => unknown;
type Use = (bytes: Buffer, offset: number) => unknown;

/** Hears how long a piece took, with up to so many at once. */
export function notePace(bytes: number, ms: number, atOnce: number): void {
  if (bytes <= SMALL_PIECE_BYTES) return;
  sendingTurn.concurrency = Math.max(FEWEST_AT_ONCE, Math.min(Math.floor((atOnce * PIECE_MS) / ms), MOST_AT_ONCE));
}

export function eachPiece(parts: Iterable<Span>, read: Reader, use: Use, inTurn = sendingTurn): Promise<void> {
  const handle = async (bytes: Buffer, offset: number): Promise<void> => {
    await read(bytes, offset);
    await use(bytes, offset);
  };
  return inParallel(parts, MOST_AT_ONCE, ({ offset, length }) => {
    if (length <= SMALL_PIECE_BYTES) return handle(Buffer.allocUnsafe(length), offset);
    return inTurn(async () => {
      const buffer = spareBuffers.pop() ?? Buffer.allocUnsafeSlow(PIECE_BYTES);
      await handle(buffer.subarray(0, length), offset);
      spareBuffers.push(buffer);
    });
  });
}

export async function eachPieceOf(path: string, parts: Iterable<Span>, inTurn: LimitFunction, use: Use): Promise<void> {
  const file = await open(path);
  const read: Reader = async (into, offset) => {
    const { bytesRead } = await file.read(into, 0, into.length, offset);
    if (bytesRead < into.length) throw new MigError('changed-locally', `${path} shrank while it was being sent`);
  };
  await eachPiece(parts, read, use, inTurn).finally(() => file.close());
}
