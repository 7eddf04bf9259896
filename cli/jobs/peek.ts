import { MigError } from '../../protocol/errors.ts';
import { parseSize } from '../../protocol/units.ts';
import { quoted, shownName } from '../files/text.ts';
import { writeBytes } from '../output.ts';
import { type JobSession, pinned } from './session.ts';

const PART_BYTES = 256 * 1024;

/** It reads up to the size that the file had at first, so that it ends even if the file grows. */
export async function peek(
  session: JobSession,
  [typed = '', path = '.']: string[],
  options: { offset?: string; length?: string; tail?: string },
): Promise<void> {
  const tail = options.tail === undefined ? undefined : parseSize(options.tail);
  const wanted = tail ?? (options.length === undefined ? Number.POSITIVE_INFINITY : parseSize(options.length));
  if (wanted === 0) throw new MigError('usage', 'ask for at least one byte');
  const start = tail ? -tail : parseSize(options.offset ?? '0');
  const id = await pinned(session, typed);
  const read = (offset: number, length: number) =>
    session.api.peek(id, { path, offset, length: Math.min(length, PART_BYTES) });

  let part = await read(start, wanted);
  if ('entries' in part) {
    const { entries } = part;
    return session.print([part], () => entries.map((name) => [shownName(name)]));
  }
  let offset = tail ? Math.max(0, part.size - tail) : start;
  const end = Math.min(part.size, offset + wanted);
  while ('base64' in part) {
    const bytes = Buffer.from(part.base64, 'base64');
    if (session.json) session.print([{ offset, ...part }]);
    else await writeBytes(process.stdout, bytes);
    offset += bytes.length;
    if (offset >= end) return;
    if (bytes.length === 0) break;
    part = await read(offset, end - offset);
  }
  throw new MigError('changed', `${quoted(path)} shrank while it was read; peek again`);
}
