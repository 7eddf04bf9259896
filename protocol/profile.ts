import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { MigError, messageOf } from './errors.ts';
import { isUrl } from './http/address.ts';
import type { Identity } from './http/dial.ts';

/** Where a user's server is, and how they prove who they are. */
export interface Profile {
  url: string;
  /** For HTTPS. */
  identity?: Identity;
  /** For plain HTTP. */
  token?: string;
  /** All servers of the grid as last heard, the one to try first at the front. */
  servers?: string[];
  folder?: string;
}

const SERVERS_FILE = 'servers.txt';

/** A list without the profile's own address is left over from another profile. */
function serversIn(folder: string, url: string): string[] {
  const path = join(folder, SERVERS_FILE);
  const servers = existsSync(path) ? readFileSync(path, 'utf8').split(/\s+/).filter(Boolean) : [];
  return servers.includes(url) ? servers : [];
}

/** So that the next command finds a server even if the profile's own is away. */
export function rememberServers(profile: Profile, servers: string[]): void {
  if (servers.join() === profile.servers?.join()) return;
  profile.servers = servers;
  if (!profile.folder) return;
  const path = join(profile.folder, SERVERS_FILE);
  try {
    writeFileSync(`${path}.${process.pid}`, `${servers.join('\n')}\n`);
    renameSync(`${path}.${process.pid}`, path);
  } catch {
    // A profile may be read-only.
  }
}

export function profileFolder(): string {
  return process.env.MIG_PROFILE || join(process.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'mig', 'profile');
}

/** The data folder of the server that `npm start` runs. */
export function demoFolder(): string {
  return join(process.env.XDG_DATA_HOME || join(homedir(), '.local', 'share'), 'mig', 'demo');
}

/** A user who has no profile of their own uses that server, if they have ever started it. */
function folderInUse(): string {
  const [own, demo] = [profileFolder(), join(demoFolder(), 'profiles', 'admin')];
  return process.env.MIG_PROFILE || existsSync(own) || !existsSync(demo) ? own : demo;
}

export function loadProfile(folder = folderInUse()): Profile {
  if (!existsSync(join(folder, 'profile.json'))) {
    throw new MigError(
      'no-profile',
      `there is no profile in ${folder}. Install one with \`mig login FILE\`, or set MIG_PROFILE to a profile's folder`,
    );
  }
  const read = (name: string): string => new TextDecoder().decode(readFileSync(join(folder, name)));
  const readPem = (name: string): string => {
    const pem = read(name);
    // Given no authority, Node would trust the public ones.
    if (!pem.includes('-----BEGIN ')) throw new Error(`${name} is not in PEM format`);
    return pem;
  };
  try {
    const { url, token } = parseObject(read('profile.json'));
    const { origin, protocol, href } = (typeof url === 'string' && isUrl(url.trim()) && URL.parse(url)) || {};
    if (!origin || href !== `${origin}/`) {
      throw new Error('"url" in profile.json must look like https://HOST:PORT or http://HOST:PORT');
    }
    const place = { url: origin, folder, servers: serversIn(folder, origin) };
    if (protocol === 'https:') {
      return { ...place, identity: { ca: readPem('ca.pem'), cert: readPem('cert.pem'), key: readPem('key.pem') } };
    }
    if (typeof token !== 'string' || !/^[!-~]+$/.test(token.trim())) {
      throw new Error('an http:// address needs a "token" in profile.json, as one word');
    }
    return { ...place, token: token.trim() };
  } catch (error) {
    throw new MigError('bad-profile', `the profile in ${folder} cannot be used: ${messageOf(error)}`);
  }
}

function parseObject(text: string): Record<string, unknown> {
  try {
    return { ...JSON.parse(text) };
  } catch (error) {
    // The parser's own message may quote the token.
    const [where = ''] = / at position \d+/.exec(messageOf(error)) ?? [];
    throw new Error(`profile.json is not valid JSON in UTF-8${where}`);
  }
}
