/**
 * Sends files in pieces and publishes each whole. It waits out an absent server. An upload's id comes from its file, so
 * choosing the same file again, even in another window, sends only the pieces that the server lacks.
 */
import { codeOf, MigError } from '../../../../protocol/errors.ts';
import { type Commit, filesPath, type Piece } from '../../../../protocol/files.ts';
import { inParallel, spans } from '../../../../protocol/parallel.ts';
import { list, newKey, request } from '../api.ts';
import { SHOWN_MS, tell } from '../parts/notices.tsx';
import { Store } from '../store.ts';
import { refresh } from '../use-live.ts';
import type { Chosen } from './chosen.ts';
import { join } from './paths.ts';

const PIECE_BYTES = 4 * 1024 * 1024;
/** Of a browser's six connections, some must be left for the pages. */
const [FILES_AT_ONCE, PIECES_AT_ONCE] = [2, 2];
const PAUSE_MS = 2000;
const PASSING = ['unreachable', 'stopping', 'upload-busy', 'bad-length'];

/** Tells ours from those of jobs and of the command line. */
export const ID_PREFIX = 'portal-';

export const discard = (id: string): Promise<Response> => request(`/uploads/${id}`, { method: 'DELETE' });

export const uploads = new Store<Upload[]>([]);

const base64 = (bytes: ArrayBuffer): string => btoa(String.fromCharCode(...new Uint8Array(bytes)));
const digestOf = async (bytes: BufferSource): Promise<string> => base64(await crypto.subtle.digest('SHA-256', bytes));

/** All that was chosen at one time. */
export class Upload {
  readonly name: string;
  readonly totalBytes: number;
  readonly files: number;
  sentBytes = 0;
  isWaiting = false;
  isOver = false;
  readonly failures: { path: string; error: unknown }[] = [];
  readonly #stop = new AbortController();
  readonly #replaces: boolean;

  constructor(chosen: Chosen[], replaces: boolean) {
    const [first, ...others] = new Set(chosen.map(({ path }) => path.split('/')[0]));
    this.name = `${first}${others.length > 0 ? ` and ${others.length} more` : ''}`;
    this.files = chosen.filter(({ file }) => file).length;
    this.totalBytes = chosen.reduce((sum, { file }) => sum + (file?.size ?? 0), 0);
    this.#replaces = replaces;
  }

  async run(folder: string, chosen: Chosen[]): Promise<void> {
    await inParallel(chosen, FILES_AT_ONCE, async ({ path: name, file }) => {
      const path = join(folder, name);
      const sending = file ? this.#send(path, file) : this.#persist(`${filesPath(path)}?mkdir`, { method: 'POST' });
      await sending.catch((error) => this.#stop.signal.aborted || this.failures.push({ path, error }));
    });
    this.isOver = true;
    if (this.failures.length === 0) setTimeout(() => this.dismiss(), SHOWN_MS);
    uploads.set(uploads.value);
    refresh();
  }

  dismiss(): void {
    this.#stop.abort();
    uploads.set(uploads.value.filter((upload) => upload !== this));
  }

  #advance(bytes: number): void {
    this.sentBytes += bytes;
    uploads.set(uploads.value);
  }

  async #persist(url: string, options: RequestInit = {}): Promise<Response> {
    for (;;) {
      const response = await request(url, { ...options, signal: this.#stop.signal }).catch((error) => {
        if (!PASSING.includes(codeOf(error) ?? '')) throw error;
      });
      this.isWaiting = !response;
      if (response) return response;
      this.#advance(0);
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    }
  }

  async #send(path: string, file: File): Promise<void> {
    const { size, lastModified: mtimeMs } = file;
    this.#stop.signal.throwIfAborted();
    const [there] = this.#replaces ? await list(path, 'self').catch(() => []) : [];
    if (there?.type === 'file' && there.size === size && there.mtimeMs === mtimeMs) return this.#advance(size);

    const id = ID_PREFIX + (await digestOf(new TextEncoder().encode(`${size} ${mtimeMs} ${path}`))).replace(/\W/g, '');
    await this.#stageAndPublish(path, file, id).catch(async (error) => {
      await discard(id).catch(() => {});
      throw error;
    });
  }

  async #stageAndPublish(path: string, file: File, id: string): Promise<void> {
    const { size, lastModified: mtimeMs } = file;
    const staged = new Map(
      (size > PIECE_BYTES ? await this.#staged(id) : []).map((piece) => [piece.offset, piece.sha256]),
    );
    const pieces: Piece[] = [];
    await inParallel(spans(0, size, PIECE_BYTES), PIECES_AT_ONCE, async ({ offset, length }) => {
      const body = await file.slice(offset, offset + length).arrayBuffer();
      const sha256 = await digestOf(body);
      const headers = {
        'content-range': `bytes ${offset}-${offset + length - 1}/*`,
        'content-digest': `sha-256=:${sha256}:`,
      };
      if (staged.get(offset) !== sha256) await this.#persist(`/uploads/${id}`, { method: 'PUT', headers, body });
      pieces[offset / PIECE_BYTES] = { offset, length, sha256 };
      this.#advance(length);
    });
    const change = {
      path,
      upload: size > 0 ? id : undefined,
      pieces,
      size,
      keep: 0,
      mtimeMs,
      ifAbsent: !this.#replaces,
    };
    const commit: Commit = { key: newKey(), files: [change], folders: [] };
    await this.#persist('/commits', { method: 'POST', body: JSON.stringify(commit) });
  }

  async #staged(id: string): Promise<Piece[]> {
    try {
      return (await (await this.#persist(`/uploads/${id}`)).json()).pieces;
    } catch (error) {
      if (codeOf(error) === 'not-found') return [];
      throw error;
    }
  }
}

export function startUpload(folder: string, chosen: Chosen[], replaces: boolean): void {
  if (!isSecureContext)
    tell(new MigError('insecure', 'a browser checks and uploads files only over HTTPS; use "mig put"'));
  else if (chosen.length > 0) {
    const upload = new Upload(chosen, replaces);
    uploads.set([...uploads.value.filter(({ isOver, failures }) => !isOver || failures.length > 0), upload]);
    void upload.run(folder, chosen);
  }
}

addEventListener('beforeunload', (event) => uploads.value.some(({ isOver }) => !isOver) && event.preventDefault());
