import { MigError } from '../../protocol/errors.ts';
import { isUrl } from '../../protocol/http/address.ts';
import { spans } from '../../protocol/parallel.ts';
import { parseSize } from '../../protocol/units.ts';
import { writeBytes } from '../output.ts';
import { listTyped, remotePath, unavailable } from './paths.ts';
import type { Session } from './session.ts';
import { homeSource, labelOf, readInto, type Source, urlSource } from './source.ts';
import { quoted } from './text.ts';

const PART_BYTES = 2 * 1024 * 1024;
/** Together they fill 1 Gbit/s at 100 ms, and are all the memory that cat needs. */
const MOST_PARTS_AHEAD = 8;

/** The bytes wanted of a file of some size. */
type Range = (size: number) => [start: number, end: number];

function parseRange(text: string): Range {
  const [, first, sign, second] = /^(\d[^-+]*)?([-+])(\d[^-+]*)?$/.exec(text) ?? [];
  const [start, other] = [first, second].map((part) => (part === undefined ? undefined : parseSize(part)));
  if (start === undefined) {
    if (sign === '-' && other !== undefined) return (size) => [Math.max(0, size - other), size];
  } else if (other === undefined) {
    if (sign === '-') return (size) => [start, size];
  } else if (sign === '+') return (size) => [start, Math.min(size, start + other)];
  else if (other >= start) return (size) => [start, Math.min(size, other + 1)];
  throw new MigError('usage', `"${text}" is not a range. Write it as 0-99, 1M+4K, 100- or -100`);
}

async function openSource(session: Session, typed: string): Promise<Source> {
  if (isUrl(typed)) return urlSource(session, typed);
  const [entry] = await listTyped(session.home, typed, 'self');
  const path = remotePath(typed);
  if (entry.type === 'folder') throw new MigError('is-folder', `${quoted(path)} is a folder; list it with mig ls`);
  if (entry.type === 'unavailable') throw unavailable(path, entry.reason);
  return homeSource(session.home, path, entry);
}

/** Reads further ahead with each part that is taken, so that `| head` fetches little. */
async function writeRange(source: Source, start: number, end: number): Promise<void> {
  const ahead: Promise<Buffer>[] = [];
  const spare: Buffer[] = [];
  let window = 1;
  for (const { offset, length } of spans(start, end, PART_BYTES)) {
    const buffer = spare.pop()?.subarray(0, length) ?? Buffer.allocUnsafe(length);
    const part = readInto(source, buffer, offset);
    part.catch(() => {}); // thrown when its turn comes
    ahead.push(part);
    if (ahead.length < window) continue;
    const bytes = await (ahead.shift() as Promise<Buffer>);
    await writeBytes(process.stdout, bytes);
    if (bytes.length === PART_BYTES) spare.push(bytes);
    window = Math.min(window * 2, MOST_PARTS_AHEAD);
  }
  for (const part of ahead) await writeBytes(process.stdout, await part);
}

export async function cat(session: Session, paths: string[]): Promise<void> {
  const range = parseRange(session.options.range ?? '0-');
  for (const typed of paths) {
    await session.attempt(labelOf(typed), async () => {
      const source = await openSource(session, typed);
      await writeRange(source, ...range(source.size));
    });
  }
}
