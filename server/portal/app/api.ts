/** Requests to the server that served this page. */
import { MigError } from '../../../protocol/errors.ts';
import { type Entry, filesPath } from '../../../protocol/files.ts';
import { USER_HEADER } from '../../../protocol/portal.ts';
import { Store } from './store.ts';

export type Query = Record<string, string | number | undefined>;

export const hasSignedOut = new Store(false);
/** Whom this window was opened for. Another may sign in through another window, and must not get this one's files. */
export const expectedUser = new Store<string | undefined>(undefined);

/** The server's advice is for its API and command line. */
const FOREIGN_ADVICE =
  /^the (body|query) is not valid: (\S+: )?|; "mig [^;]*$|,? or allow (overwriting|replacing)$|; name a file, or list it$| \(GET \/uploads[^)]*\)/g;

export function withQuery(path: string, query: Query = {}): string {
  const stated = Object.entries(query).flatMap(([name, value]) =>
    value === undefined || value === '' ? [] : [[name, String(value)]],
  );
  return stated.length > 0 ? `${path}?${new URLSearchParams(stated)}` : path;
}

export function unreachable(): MigError {
  return new MigError('unreachable', 'the server cannot be reached');
}

/** Gives a reply that is a success, and throws the server's own words for any other. */
export async function request(url: string, options: RequestInit = {}): Promise<Response> {
  const headers = new Headers(options.headers);
  if (expectedUser.value) headers.set(USER_HEADER, expectedUser.value);
  const response = await fetch(url, { cache: 'no-store', ...options, headers }).catch(() => {
    throw options.signal?.reason ?? unreachable();
  });
  if (response.ok) return response;
  if (response.status === 401) hasSignedOut.set(true);
  const { error } = await response.json().catch(() => ({}));
  throw new MigError(
    error?.code ?? 'unreachable',
    error?.message.replace(FOREIGN_ADVICE, '') ?? `the server answered ${response.status}`,
  );
}

export async function get<Reply>(path: string, query?: Query): Promise<Reply> {
  return (await request(withQuery(`/api/${path}`, query))).json();
}

export async function send<Reply = unknown>(method: string, path: string, body?: object): Promise<Reply> {
  const response = await request(`/api/${path}`, { method, body: JSON.stringify(body) });
  return response.status === 204 ? (undefined as Reply) : response.json();
}

/** The path itself comes first. */
export async function list(path: string, scope: 'self' | 'children' | 'tree'): Promise<Entry[]> {
  const lines = (await (await request(`${filesPath(path)}?list=${scope}`)).text()).trimEnd().split('\n');
  const { end, error } = JSON.parse(lines.pop() ?? '');
  if (!end) throw error ? new MigError(error.code, error.message) : unreachable();
  return lines.map((line) => JSON.parse(line));
}

export function newKey(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join('-');
}
