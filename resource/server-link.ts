import { parseAddress } from '../protocol/http/address.ts';
import type { HttpClient } from '../protocol/http/client.ts';

/** Posts JSON to the server once, and gives its reply. `stallMs` is how long it may take to answer. */
export async function post<Reply>(client: HttpClient, url: string, body: unknown, stallMs?: number): Promise<Reply> {
  const parts: Buffer[] = [];
  const headers = { 'content-type': 'application/json' };
  const call = {
    method: 'POST',
    address: parseAddress(url),
    headers,
    body: Buffer.from(JSON.stringify(body)),
    stallMs,
  };
  await client.send(call, () => (bytes) => parts.push(Buffer.from(bytes)));
  return JSON.parse(Buffer.concat(parts).toString() || 'null');
}

/** The same, through passing failures. */
export function postPatiently(client: HttpClient, url: string, body: unknown, stallMs?: number): Promise<unknown> {
  return client.origin(parseAddress(url)).persist(() => post(client, url, body, stallMs));
}
