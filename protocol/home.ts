import { StringDecoder } from 'node:string_decoder';
import { Batcher } from './batch.ts';
import { MigError } from './errors.ts';
import { type Commit, type Entry, type FileEntry, filesPath, type Piece } from './files.ts';
import { type Address, parseAddress } from './http/address.ts';
import { type Call, type HttpClient, Refusal } from './http/client.ts';
import { Transient } from './http/transient.ts';
import { RemoteFile } from './remote-file.ts';

/** Some work is silent for long: a commit checks and syncs every byte, and a removal visits every file. */
const LONG_WORK_MS = 60 * 60 * 1000;

export type Depth = 'self' | 'children' | 'tree';
export type Listing = [Entry, ...Entry[]];

/** A path in a home, as it is sent: no leading slash, `.` or `..`. */
export function homePath(typed: string): string {
  const names: string[] = [];
  for (const name of typed.replace(/^~(?=\/|$)/, '').split('/')) {
    if (name === '..' && names.pop() === undefined) throw new MigError('bad-path', `${typed} leads out of your home`);
    if (name !== '' && name !== '.' && name !== '..') names.push(name);
  }
  return names.join('/');
}

export function joinHome(folder: string, path: string): string {
  return folder && path ? `${folder}/${path}` : folder || path;
}

/** A user's files on one of our servers. docs/protocol.md describes the requests. */
export class Home {
  private readonly client: HttpClient;
  readonly server: Address;
  private readonly batcher: Batcher;
  private readonly stallMs: number | undefined;

  /** `stallMs` is how long a change may go unanswered, for callers whose patience is too short to allow for a slow link. */
  constructor(client: HttpClient, url: string, stallMs?: number) {
    this.client = client;
    this.stallMs = stallMs;
    this.server = parseAddress(url);
    this.batcher = new Batcher(client, this.at('/batch'));
  }

  /** The first entry is `path` itself. */
  list(path: string, depth: Depth): Promise<Listing> {
    return this.client.origin(this.server).persist(async () => {
      const entries: Entry[] = [];
      let complete = false;
      await this.readLines({ method: 'GET', address: this.at(`${filesPath(path)}?list=${depth}`) }, (line) => {
        const item = JSON.parse(line);
        if (item.error) throw new MigError(item.error.code, item.error.message);
        if (item.end) complete = true;
        // These become local paths.
        else if (homePath(`./${item.path}`) === item.path) entries.push(item);
        else
          throw new MigError('bad-reply', `the server listed a name that is not allowed: ${JSON.stringify(item.path)}`);
      });
      if (!complete || entries.length === 0) throw new Transient('the listing was cut short');
      return entries as Listing;
    });
  }

  /** Undefined if nothing is there. */
  async find(path: string): Promise<Entry | undefined> {
    return (await unlessMissing(this.list(path, 'self')))?.[0];
  }

  file(path: string, { size, etag }: FileEntry): RemoteFile {
    const file = new RemoteFile(this.client, this.at(filesPath(path)), { size, etag }, path);
    file.batcher = this.batcher;
    return file;
  }

  async makeFolder(path: string): Promise<void> {
    await this.call('POST', `${filesPath(path)}?mkdir`);
  }

  async move(from: string, to: string, overwrite: boolean): Promise<void> {
    await this.call('POST', `${filesPath(from)}?move=${encodeURIComponent(to)}${overwrite ? '&overwrite' : ''}`);
  }

  async remove(path: string, recursive: boolean): Promise<void> {
    await this.call('DELETE', filesPath(path) + (recursive ? '?recursive' : ''), { stallMs: LONG_WORK_MS });
  }

  async stage(upload: string, { offset, length, sha256 }: Piece, body: Uint8Array): Promise<void> {
    const headers = {
      'content-range': `bytes ${offset}-${offset + length - 1}/*`,
      'content-digest': `sha-256=:${sha256}:`,
    };
    await this.call('PUT', `/uploads/${upload}`, { headers, body });
  }

  /** The ids of the user's unfinished uploads. */
  async uploads(): Promise<Set<string>> {
    const { uploads } = JSON.parse(await this.call('GET', '/uploads')) as { uploads: { id: string }[] };
    return new Set(uploads.map(({ id }) => id));
  }

  async staged(upload: string): Promise<Piece[]> {
    const reply = await unlessMissing(this.call('GET', `/uploads/${upload}`));
    return reply ? JSON.parse(reply).pieces : [];
  }

  async discard(upload: string): Promise<void> {
    await unlessMissing(this.call('DELETE', `/uploads/${upload}`));
  }

  async commit(commit: Commit): Promise<void> {
    const headers = { 'content-type': 'application/json' };
    await this.call('POST', '/commits', { headers, body: Buffer.from(JSON.stringify(commit)), stallMs: LONG_WORK_MS });
  }

  private at(target: string): Address {
    return { ...this.server, target, label: this.server.origin };
  }

  private call(method: string, target: string, rest: Partial<Call> = {}): Promise<string> {
    return this.client.origin(this.server).persist(async () => {
      const parts: Buffer[] = [];
      await this.client.send(
        { method, address: this.at(target), stallMs: this.stallMs, ...rest },
        () => (bytes) => parts.push(Buffer.from(bytes)),
      );
      return Buffer.concat(parts).toString();
    });
  }

  private async readLines(call: Call, take: (line: string) => void): Promise<void> {
    const decoder = new StringDecoder();
    let unfinished = '';
    await this.client.send(call, () => (bytes) => {
      const lines = (unfinished + decoder.write(bytes)).split('\n');
      unfinished = lines.pop() ?? '';
      for (const line of lines) take(line);
    });
  }
}

export async function unlessMissing<T>(request: Promise<T>): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (error instanceof Refusal && error.head.status === 404) return undefined;
    throw error;
  }
}
