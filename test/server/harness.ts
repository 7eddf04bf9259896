/** Real servers on loopback, and a plain client that sends exactly what a test gives it. */
import { type ChildProcess, spawn } from 'node:child_process';
import { createHash, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import http, {
  type ClientRequest,
  type IncomingHttpHeaders,
  type IncomingMessage,
  type OutgoingHttpHeaders,
} from 'node:http';
import https from 'node:https';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { buffer, text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { inject, onTestFinished } from 'vitest';
import type { Commit, Entry, FileChange, Piece } from '../../protocol/files.ts';
import { addUser, type NewUser } from '../../server/auth/users.ts';
import { DataFolder } from '../../server/data-folder.ts';
import { Database } from '../../server/db/database.ts';
import { type ServerOptions, startServer } from '../../server/serve.ts';

const MIG = fileURLToPath(new URL('../../bin/mig.js', import.meta.url));

export const MiB = 1024 * 1024;
export const SEED = 20_040_601;

export function scratchFolder(): string {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'mig-server-')));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function writeFiles(folder: string, files: Record<string, string | Buffer>): void {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
}

export function sha256(bytes: Buffer | string): string {
  return createHash('sha256').update(bytes).digest('base64');
}

export function pieceOf(offset: number, bytes: Buffer | string): Piece {
  return { offset, length: Buffer.byteLength(bytes), sha256: sha256(bytes) };
}

export interface Reply {
  status: number;
  headers: IncomingHttpHeaders;
  body: Buffer;
  text: string;
  etag: string;
  /** The status, and the error's code if there is one: "404 not-found". */
  outcome: string;
}

export async function readReply(response: IncomingMessage): Promise<Reply> {
  const body = await buffer(response);
  const { statusCode: status = 0, headers } = response;
  const code = status >= 400 && body.length > 0 ? ` ${JSON.parse(body.toString()).error.code}` : '';
  return {
    status,
    headers,
    body,
    etag: headers.etag ?? '',
    outcome: `${status}${code}`,
    get text() {
      return body.toString();
    },
  };
}

export async function responseTo(request: ClientRequest): Promise<IncomingMessage> {
  return (await once(request, 'response'))[0];
}

export class Client {
  readonly url: string;
  readonly #agent: http.Agent;
  readonly #headers: OutgoingHttpHeaders;

  constructor(url: string, { token, ...tls }: https.AgentOptions & { token?: string }) {
    this.url = url;
    this.#agent = new (url.startsWith('https') ? https : http).Agent({ keepAlive: true, maxSockets: 16, ...tls });
    this.#headers = token ? { authorization: `Bearer ${token}` } : {};
    onTestFinished(() => this.disconnect());
  }

  static fromProfile(folder: string, otherUrl?: string): Client {
    const read = (name: string) =>
      existsSync(join(folder, name)) ? readFileSync(join(folder, name), 'utf8') : undefined;
    const { url, token } = JSON.parse(read('profile.json') ?? '');
    return new Client(otherUrl ?? url, { token, ca: read('ca.pem'), cert: read('cert.pem'), key: read('key.pem') });
  }

  disconnect(): void {
    this.#agent.destroy();
  }

  /** `path` goes on the wire as it is. */
  open(method: string, path: string, headers: OutgoingHttpHeaders = {}): ClientRequest {
    const options = { method, path, agent: this.#agent, headers: { ...this.#headers, ...headers } };
    return (this.url.startsWith('https') ? https : http).request(this.url, options).on('error', () => {});
  }

  async send(method: string, path: string, headers?: OutgoingHttpHeaders, body?: Buffer | string): Promise<Reply> {
    return readReply(await responseTo(this.open(method, path, headers).end(body)));
  }

  get(path: string, headers?: OutgoingHttpHeaders): Promise<Reply> {
    return this.send('GET', `/files/${path}`, headers);
  }

  put(path: string, body: Buffer | string, headers?: OutgoingHttpHeaders): Promise<Reply> {
    return this.send('PUT', `/files/${path}`, headers, body);
  }

  async outcome(method: string, path: string, headers?: OutgoingHttpHeaders): Promise<string> {
    return (await this.send(method, `/files/${path}`, headers)).outcome;
  }

  async etag(path: string): Promise<string> {
    return (await this.send('HEAD', `/files/${path}`)).etag;
  }

  async list(path: string, scope: string): Promise<Entry[]> {
    const lines = (await this.get(`${path}?list=${scope}`)).text.trimEnd().split('\n');
    const last = lines.pop();
    if (last !== '{"end":true}') throw new Error(`the listing ended with ${last}`);
    return lines.map((line) => JSON.parse(line));
  }

  sendPiece(upload: string, offset: number, bytes: Buffer | string, digest = sha256(bytes)): Promise<Reply> {
    const range = `bytes ${offset}-${offset + Buffer.byteLength(bytes) - 1}/*`;
    return this.send(
      'PUT',
      `/uploads/${upload}`,
      { 'content-range': range, 'content-digest': `sha-256=:${digest}:` },
      bytes,
    );
  }

  /** Stages pieces, given by offset, in a new upload. */
  async stage(contents: Record<number, Buffer | string>): Promise<{ upload: string; pieces: Piece[] }> {
    const upload = randomUUID();
    const pieces: Piece[] = [];
    for (const [offset, bytes] of Object.entries(contents)) {
      const { status, text } = await this.sendPiece(upload, Number(offset), bytes);
      if (status !== 204) throw new Error(text);
      pieces.push(pieceOf(Number(offset), bytes));
    }
    return { upload, pieces: pieces.sort((a, b) => a.offset - b.offset) };
  }

  async stageFile(path: string, content: Buffer | string): Promise<FileChange> {
    return { path, keep: 0, size: Buffer.byteLength(content), ...(await this.stage({ 0: content })) };
  }

  commit(files: FileChange[], rest: Partial<Commit> = {}): Promise<Reply> {
    const commit: Commit = { key: randomUUID(), folders: [], files, ...rest };
    return this.send('POST', '/commits', { 'content-type': 'application/json' }, JSON.stringify(commit));
  }
}

export interface Site {
  data: DataFolder;
  /** The admin's. */
  home: string;
  client: Client;
}

/** In the project "postgres", the database of a data folder. */
export async function databaseFor(data: string): Promise<string | undefined> {
  const server = inject('postgres');
  if (!server) return undefined;
  const name = `mig${createHash('md5').update(data).digest('hex')}`;
  const client = new (await import('pg')).Client(`${server}postgres`);
  await client.connect();
  const isThere = await client.query('select from pg_database where datname = $1', [name]);
  if (isThere.rowCount === 0) await client.query(`create database ${name}`);
  await client.end();
  return server + name;
}

/** Makes a database look like that of the version before. */
export async function undoLastMigration(place: string): Promise<void> {
  const database = await Database.open(place);
  await database.sql.schema.dropIndex('attempts_running').execute();
  await database.sql.deleteFrom('kysely_migration').where('name', '=', '004-running-attempts').execute();
  await database.close();
}

function siteOf(root: string, url: string): Site {
  const data = DataFolder.open(root);
  return { data, home: data.home('admin'), client: Client.fromProfile(data.profile('admin'), url) };
}

/** A server in this process. */
export async function serve(options: Partial<ServerOptions> = {}): Promise<Site & { close(): Promise<void> }> {
  const data = options.data ?? join(scratchFolder(), 'data');
  const database = await databaseFor(data);
  const { close, url } = await startServer({ port: 0, logLevel: 'silent', graceMs: 0, database, ...options, data });
  onTestFinished(close);
  return { ...siteOf(data, url), close };
}

export async function addClient(data: DataFolder, user: NewUser): Promise<Client> {
  await addUser(data, user);
  return Client.fromProfile(data.profile(user.name));
}

export interface ServerProcess extends Site {
  child: ChildProcess;
  banner: string;
  /** Once it has ended. */
  ended: Promise<{ status: number | string; log: string }>;
}

/** `mig serve` as a process of its own. */
export async function spawnServer(
  data: string,
  args: string[] = [],
  env: NodeJS.ProcessEnv = {},
): Promise<ServerProcess> {
  const child = spawn(process.execPath, [MIG, 'serve', '--data', data, '--port', '0', ...args], {
    env: { ...process.env, MIG_DATABASE: await databaseFor(data), ...env },
  });
  const ended = Promise.all([once(child, 'exit'), text(child.stderr)]).then(([[code, signal], log]) => ({
    status: code ?? signal,
    log,
  }));
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await ended;
  });
  for await (const banner of createInterface(child.stdout))
    return { ...siteOf(data, banner.split(' ').at(-1)), child, banner, ended };
  throw new Error(`the server did not start: ${(await ended).log}`);
}

export async function mig(
  args: string[],
  { env, input }: { env?: NodeJS.ProcessEnv; input?: string } = {},
): Promise<{ status: number; stdout: string; stderr: string }> {
  const child = spawn(process.execPath, [MIG, ...args], { env: { ...process.env, ...env } });
  child.stdin.end(input);
  const [[status], stdout, stderr] = await Promise.all([once(child, 'exit'), text(child.stdout), text(child.stderr)]);
  return { status, stdout, stderr };
}
