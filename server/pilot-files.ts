/** What a resource with nothing installed fetches: the pilot with its shim, and this server's own Node. */
import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';

const built = (name: string): string => createRequire(import.meta.url).resolve(`#dist/${name}`);

export async function pilotFile(name: string): Promise<string | undefined> {
  if (name === 'pilot.tar') return built(name);
  return name === 'node' ? process.execPath : undefined;
}

async function digestOf(path: string): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of createReadStream(path)) hash.update(chunk);
  return hash.digest('hex');
}

let nodeDigest: Promise<string> | undefined;

export async function installScript(): Promise<string> {
  nodeDigest ??= digestOf(process.execPath);
  const digests = `pilot_digest=${await digestOf(built('pilot.tar'))}\nnode_digest=${await nodeDigest}\n`;
  return digests + (await readFile(built('install.sh'), 'utf8'));
}
