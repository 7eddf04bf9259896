/** From the JSON of a commit to changes whose staged bytes have been checked. */
import { z } from 'zod';
import type { Commit, FileChange } from '../../protocol/files.ts';
import { Refusal } from '../errors.ts';
import { type HomePath, parsePath, quoted } from '../files/paths.ts';
import type { View } from '../files/view.ts';
import { limits } from '../limits.ts';
import { firstIssue } from '../system/stored-json.ts';
import { endOf } from './extents.ts';
import type { Change } from './plan.ts';
import { pieceSchema, type Upload } from './upload.ts';
import { UPLOAD_ID, UPLOAD_ID_RULE } from './uploads.ts';

/** The range of a JavaScript date. */
const FURTHEST_MS = 8.64e15;
/** More objects and arrays than a valid commit of the largest size can hold. */
const MOST_CONTAINERS = 2_000_000;

/** Stops at the first bad item, where `z.array` would describe each of millions. */
export function listOf<T>(item: z.ZodType<T>): z.ZodType<T[]> {
  return z.custom<unknown[]>(Array.isArray, 'expected an array').transform((values, context) => {
    const items: T[] = [];
    for (const value of values) {
      const result = item.safeParse(value);
      if (!result.success) {
        const { message, path } = result.error.issues[0] as z.core.$ZodIssue;
        context.addIssue({ code: 'custom', message, path: [items.length, ...path] });
        return z.NEVER;
      }
      items.push(result.data);
    }
    return items;
  });
}

/** A body of nothing but `{}` would take twenty times its size in memory. */
function requireFewContainers(body: Buffer, subject: string): void {
  let count = 0;
  for (const opener of Buffer.from('{[')) {
    for (let at = body.indexOf(opener); at >= 0; at = body.indexOf(opener, at + 1)) {
      if (++count > MOST_CONTAINERS) throw new Refusal('too-large', `${subject} has too many parts; split it`);
    }
  }
}

// Strict, because a misspelt "ifMatch" would otherwise overwrite somebody's work.
const commitSchema: z.ZodType<Commit> = z.strictObject({
  key: z.string().min(1).max(256),
  files: listOf(
    z.strictObject({
      path: z.string(),
      upload: z.string().regex(UPLOAD_ID, UPLOAD_ID_RULE).optional(),
      pieces: listOf(pieceSchema),
      size: z.int().nonnegative(),
      keep: z.int().nonnegative(),
      ifMatch: z.string().optional(),
      ifAbsent: z.boolean().optional(),
      executable: z.boolean().optional(),
      mtimeMs: z.number().min(-FURTHEST_MS).max(FURTHEST_MS).optional(),
    }),
  ),
  folders: listOf(z.string()).default([]),
});

export type CheckedFileChange = FileChange & { path: HomePath };

export interface CheckedCommit {
  key: string;
  files: CheckedFileChange[];
  folders: HomePath[];
}

function faultIn({ upload, pieces, size, keep, ifMatch, ifAbsent }: FileChange): string | undefined {
  if (keep > size) return 'keep is larger than size';
  if (ifAbsent && ifMatch !== undefined) return 'ifAbsent and ifMatch cannot both hold';
  if (keep > 0 && ifMatch === undefined) return 'a change in place (keep above 0) needs ifMatch';
  if (pieces.length > 0 && upload === undefined) return 'it has pieces but names no upload';
  let end = 0;
  for (const piece of pieces) {
    if (piece.offset < end) return `the piece at ${piece.offset} is out of order or overlaps the one before`;
    end = endOf(piece);
  }
  return end > size ? `its pieces end at ${end}, past its size` : undefined;
}

const UTF8 = new TextDecoder('utf-8', { fatal: true });

export function parseJson(body: Buffer, subject: string): unknown {
  requireFewContainers(body, subject);
  try {
    return JSON.parse(UTF8.decode(body));
  } catch {
    throw new Refusal('bad-request', `${subject} is not JSON in UTF-8`);
  }
}

export function parseCommit(body: Buffer, view: View): CheckedCommit {
  return checkCommit(parseJson(body, 'the commit'), view);
}

export function checkCommit(value: unknown, view: View): CheckedCommit {
  const { files: listedFiles, folders: listedFolders } = (value ?? {}) as Record<string, unknown>;
  if ([listedFiles, listedFolders].some((list) => Array.isArray(list) && list.length > limits.filesPerCommit)) {
    throw new Refusal(
      'too-large',
      `a commit takes at most ${limits.filesPerCommit} files and as many folders; split it`,
    );
  }
  const parsed = commitSchema.safeParse(value);
  if (!parsed.success) throw new Refusal('bad-request', `the commit is not valid: ${firstIssue(parsed.error)}`);

  const uploads = new Set<string>();
  const files = parsed.data.files.map((file) => {
    const path = view.requireWritable(parsePath(file.path));
    const fault = file.upload && uploads.has(file.upload) ? 'another file uses the same upload' : faultIn(file);
    if (fault) throw new Refusal('bad-request', `the change to ${quoted(path)} is not valid: ${fault}`);
    if (file.upload) uploads.add(file.upload);
    return { ...file, path };
  });
  const folders = parsed.data.folders.map((folder) => view.requireWritable(parsePath(folder)));
  return { key: parsed.data.key, files, folders };
}

/** `upload` is claimed by the caller. A file that is replaced always has one, if only an empty one. */
export async function prepareChange(file: CheckedFileChange, upload: Upload | undefined): Promise<Change> {
  const { path, pieces, keep, size, executable, mtimeMs } = file;
  const mismatch = upload ? await upload.findMismatch(pieces) : pieces[0];
  if (mismatch) {
    throw new Refusal(
      'bad-digest',
      `bytes ${mismatch.offset}-${endOf(mismatch) - 1} of ${quoted(path)} are missing from upload ${file.upload} or ` +
        'differ from their digest; send them again',
    );
  }
  const conditions = { 'if-match': file.ifMatch, 'if-none-match': file.ifAbsent ? '*' : undefined };
  const change: Change = { path, conditions, upload, executable, mtimeMs };
  if (keep === 0) {
    await upload?.seal(pieces, size);
    return change;
  }
  const resize = (presentSize: number): { keep: number; size: number } => {
    if (keep <= presentSize) return { keep, size };
    throw new Refusal('size-mismatch', `cannot keep ${keep} bytes of ${quoted(path)}, which has ${presentSize}`);
  };
  return { ...change, inPlace: { extents: pieces, resize } };
}
