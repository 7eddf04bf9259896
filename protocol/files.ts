/** What the file server and its clients agree on. docs/protocol.md describes it on the wire. */

/** One line of a listing. `path` is relative to the listed path, which is itself the first line, with path ''. */
export type Entry =
  | { path: string; type: 'file'; size: number; mtimeMs: number; executable: boolean; etag: string }
  | { path: string; type: 'folder'; mtimeMs: number }
  /** Something that exists but is not served, such as a link that leads out of the home. */
  | { path: string; type: 'unavailable'; reason: string };

export type FileEntry = Extract<Entry, { type: 'file' }>;

/** Bytes of an upload, with their SHA-256 in base64. */
export interface Piece {
  offset: number;
  length: number;
  sha256: string;
}

/** One file of a commit: `keep` bytes of the present file, then zeros up to `size`, with `pieces` laid over both. */
export interface FileChange {
  path: string;
  /** The upload that holds the pieces; absent where there are none. */
  upload?: string;
  /** In order of offset, and not overlapping. */
  pieces: Piece[];
  size: number;
  /** Above 0 the file is changed in place, and `ifMatch` is required. */
  keep: number;
  /** The ETag that the present file must have. */
  ifMatch?: string;
  /** There must be no file at the path yet. */
  ifAbsent?: boolean;
  executable?: boolean;
  mtimeMs?: number;
}

/** Changes that are published together or not at all. Repeating a commit with the same `key` is harmless. */
export interface Commit {
  key: string;
  files: FileChange[];
  /** Folders to create, beside the files' parents. */
  folders: string[];
}

/** The most that POST /batch takes, and the header that marks its reply. */
export const BATCH_FILES = 512;
export const BATCH_BYTES = 4 * 1024 * 1024;
export const BATCH_HEADER = 'mig-batch';

/** The URL path of a file or folder in the home. */
export function filesPath(path: string): string {
  return `/files/${path.split('/').filter(Boolean).map(encodeURIComponent).join('/')}`;
}
