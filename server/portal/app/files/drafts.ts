export interface Draft {
  text: string;
  /** Of the version that it was made from. */
  etag: string;
  newline: string;
}

/** By path. They outlast a visit to another page. */
export const drafts = new Map<string, Draft>();
addEventListener('beforeunload', (event) => drafts.size > 0 && event.preventDefault());

/** Follows a move of a file or folder, or without `to` its deletion. */
export function moveDrafts(from: string, to?: string): void {
  for (const [path, draft] of [...drafts]) {
    if (path !== from && !path.startsWith(`${from}/`)) continue;
    drafts.delete(path);
    if (to !== undefined) drafts.set(to + path.slice(from.length), draft);
  }
}
