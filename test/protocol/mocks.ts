/** Other people's servers and proxies, on loopback. */
import { once } from 'node:events';
import http, { type IncomingMessage, type OutgoingHttpHeaders, type ServerResponse } from 'node:http';
import https from 'node:https';
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net';
import { join } from 'node:path';
import { onTestFinished, vi } from 'vitest';
import { Disk } from '../../preload/pager/disk.ts';
import { probe } from '../../preload/workspace/probe.ts';
import { parseAddress } from '../../protocol/http/address.ts';
import { type ClientOptions, HttpClient } from '../../protocol/http/client.ts';
import type { RemoteFile } from '../../protocol/remote-file.ts';
import { Authority, type Identity } from '../../server/auth/authority.ts';
import { DataFolder } from '../../server/data-folder.ts';
import { md5, noise } from '../jobs.ts';
import { scratchFolder } from '../server/harness.ts';

export const FILE = noise(500_000);

/** `nth` counts requests from 1. */
export type Behaviour = (request: IncomingMessage, reply: ServerResponse, nth: number) => unknown;

export interface Manner {
  content?: Buffer;
  /** An undefined value leaves the header out. */
  headers?: OutgoingHttpHeaders;
  ignoreRange?: boolean;
  /** Sends this much of the body, and then does what `after` says. */
  upTo?: number;
  after?: 'close' | 'stall';
}

/** Answers as a plain file server would, but for `manner`. */
export function sendFile(request: IncomingMessage, reply: ServerResponse, manner: Manner = {}): void {
  const { content = FILE, ignoreRange, upTo, after = 'close' } = manner;
  const range = ignoreRange ? null : /^bytes=(\d+)-(\d+)$/.exec(request.headers.range ?? '');
  const start = Number(range?.[1] ?? 0);
  const body = range ? content.subarray(start, Number(range[2]) + 1) : content;
  if (range && body.length === 0)
    return void reply.writeHead(416, { 'content-range': `bytes */${content.length}` }).end();
  const headers = Object.entries({
    etag: `"${md5(content)}"`,
    'content-length': body.length,
    'content-range': range ? `bytes ${start}-${start + body.length - 1}/${content.length}` : undefined,
    ...manner.headers,
  });
  reply.writeHead(range ? 206 : 200, Object.fromEntries(headers.filter(([, value]) => value !== undefined)));
  if (upTo === undefined || upTo >= body.length) reply.end(body);
  else reply.write(body.subarray(0, upTo), () => after === 'close' && request.socket.destroy());
}

/** Gives the port. */
export async function listen(server: Server, port = 0): Promise<number> {
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => sockets.add(socket.on('error', () => {})));
  await once(server.listen(port, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return (server.address() as AddressInfo).port;
}

export async function mock(behave: Behaviour = (request, reply) => sendFile(request, reply), tls?: Identity) {
  const seen: IncomingMessage[] = [];
  const server = tls ? https.createServer(tls) : http.createServer();
  server.on('request', (request, reply) => behave(request, reply, seen.push(request)));
  const port = await listen(server);
  const origin = `${tls ? 'https' : 'http'}://127.0.0.1:${port}`;
  return { server, seen, port, origin, url: `${origin}/file` };
}

/** Answers each connection with exactly these bytes, and closes it. Gives a URL. */
export async function rawMock(bytes: (nth: number) => string): Promise<string> {
  let connections = 0;
  const server = createServer((socket) => socket.once('data', () => socket.end(bytes(++connections), 'latin1')));
  return `http://127.0.0.1:${await listen(server)}/file`;
}

/** A site's proxy. Whatever host it is asked for, it goes to that port on loopback. */
export async function siteProxy({ login, tls }: { login?: string; tls?: Identity } = {}) {
  const admits = ({ headers }: IncomingMessage): boolean =>
    !login || headers['proxy-authorization'] === `Basic ${btoa(login)}`;
  const proxy = await mock((request, reply) => {
    if (!admits(request)) return reply.writeHead(407).end();
    const { port, pathname: path } = new URL(request.url as string);
    const { 'proxy-authorization': _, ...headers } = request.headers;
    return http
      .get({ host: '127.0.0.1', port, path, headers }, (answer) =>
        answer.pipe(reply.writeHead(answer.statusCode as number, answer.headers)),
      )
      .on('error', () => reply.destroy());
  }, tls);
  proxy.server.on('connect', (request: IncomingMessage, socket: Socket) => {
    proxy.seen.push(request);
    socket.on('error', () => {});
    if (!admits(request)) return socket.end('HTTP/1.1 407 Who\r\n\r\n');
    const onward = connect(Number(request.url?.split(':').at(-1)), '127.0.0.1', () => {
      socket.write('HTTP/1.1 200 Connection established\r\n\r\n');
      socket.pipe(onward).pipe(socket);
    });
    return onward.on('error', () => socket.end('HTTP/1.1 502 Bad Gateway\r\n\r\n'));
  });
  return proxy;
}

export async function certificateFor(host: string): Promise<Identity & { ca: string }> {
  const authority = await Authority.loadOrCreate(DataFolder.create(scratchFolder()));
  return { ...(await authority.issueForServer([host])), ca: authority.pem };
}

/** Sets these proxy variables in this process, and no others. */
export function useProxies(variables: Record<string, string>): void {
  for (const name of Object.keys(process.env)) if (/_proxy$/i.test(name)) vi.stubEnv(name, undefined);
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

/** The client side of a run, in this process. */
export function reader(options: Partial<ClientOptions> & { diskBytes?: number; env?: Record<string, string> } = {}) {
  useProxies(options.env ?? {});
  const notices: string[] = [];
  const notify = (message: string): void => void notices.push(message);
  const client = new HttpClient({ patienceMs: 60_000, notify, ...options });
  onTestFinished(() => client.close());
  const folder = scratchFolder();
  const disk = new Disk(folder, options.diskBytes);
  let probes = 0;
  const look = (url: string) => probe(parseAddress(url), { client, disk, notify, spare: join(folder, `${probes++}`) });
  return { client, notices, disk, folder, look, open: async (url: string) => (await look(url)).remote };
}

/** Also checks that each byte comes once, and in order. */
export async function read(file: RemoteFile, offset = 0, length = file.version.size - offset): Promise<Buffer> {
  const parts: Buffer[] = [];
  let next = offset;
  await file.read(offset, length, (bytes, at) => {
    if (at !== next) throw new Error(`got offset ${at} instead of ${next}`);
    next += bytes.length;
    parts.push(Buffer.from(bytes));
  });
  return Buffer.concat(parts);
}

/** Reads from an offset to the end, and throws unless that gives the bytes of FILE. */
export async function verify(file: RemoteFile, offset = 100): Promise<void> {
  if (!(await read(file, offset)).equals(FILE.subarray(offset))) throw new Error('wrong bytes');
}
