/** A commit of three files, and what readers see of it. */
import { existsSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import type { Commit } from '../../protocol/files.ts';
import { type Client, type Reply, type Site, writeFiles } from './harness.ts';

export const WITH_FAULTS = { NODE_OPTIONS: `--import ${new URL('faults.js', import.meta.url)}` };
const PATHS = ['patched', 'replaced', 'made/new'];
const OLD = ['0123456789', 'old', undefined];
const NEW = ['0A2345\0\0B\0\0\0', 'fresh', 'new'];

export async function stageCommit({ client, home }: Site, key: string): Promise<Commit> {
  rmSync(join(home, 'made'), { recursive: true, force: true });
  writeFiles(home, { patched: '0123456789', replaced: 'old' });
  const patch = { path: 'patched', keep: 6, size: 12, ifMatch: await client.etag('patched') };
  const files = [
    await client.stageFile('replaced', 'fresh'),
    { ...patch, ...(await client.stage({ 1: 'A', 8: 'B' })) },
    await client.stageFile('made/new', 'new'),
  ];
  return { key, files, folders: [] };
}

export function send(client: Client, commit: Commit, fault?: string): Promise<Reply | undefined> {
  return client
    .send('POST', '/commits', fault ? { 'x-fault': fault } : {}, JSON.stringify(commit))
    .catch(() => undefined);
}

/** "old", "new", "withheld" if every read is refused, or else what was read. */
export async function stateSeenBy(client: Client): Promise<string> {
  const replies = [];
  for (const path of PATHS) replies.push(await client.get(path));
  if (replies.every(({ outcome }) => outcome === '503 publish-pending')) return 'withheld';
  const seen = JSON.stringify(replies.map(({ status, text }) => (status === 404 ? undefined : text)));
  return { [JSON.stringify(OLD)]: 'old', [JSON.stringify(NEW)]: 'new' }[seen] ?? seen;
}

export async function expectRepeatToFinish({ client, data }: Site, commit: Commit): Promise<void> {
  const reply = await send(client, commit);
  expect(reply?.outcome).toBe('200');
  for (const { path, etag } of JSON.parse(reply?.text ?? '').files) expect(await client.etag(path)).toBe(etag);
  expect(await stateSeenBy(client)).toBe('new');
  expect(readdirSync(join(data.staging, 'admin/uploads'))).toEqual([]);
  expect(existsSync(join(data.staging, 'admin/journal.json'))).toBe(false);
}
