import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { MigError, messageOf } from './errors.ts';
import type { Identity } from './http/dial.ts';

/** Where a user's server is, and how they prove who they are. */
export interface Profile {
  url: string;
  /** For HTTPS. */
  identity?: Identity;
  /** For plain HTTP. */
  token?: string;
}

export function profileFolder(): string {
  return process.env.MIG_PROFILE || join(process.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'mig', 'profile');
}

export function loadProfile(folder = profileFolder()): Profile {
  if (!existsSync(join(folder, 'profile.json'))) {
    throw new MigError(
      'no-profile',
      `there is no profile in ${folder}. Install one with \`mig login FILE\`, or set MIG_PROFILE to a profile's folder`,
    );
  }
  const read = (name: string): string => new TextDecoder().decode(readFileSync(join(folder, name)));
  try {
    const { url, token } = JSON.parse(read('profile.json')) as Record<string, unknown>;
    if (typeof url !== 'string' || !/^https?:\/\//i.test(url) || !URL.canParse(url)) {
      throw new Error('"url" in profile.json must be an http:// or https:// address');
    }
    const { origin, protocol } = new URL(url);
    if (protocol === 'https:') {
      return { url: origin, identity: { ca: read('ca.pem'), cert: read('cert.pem'), key: read('key.pem') } };
    }
    if (typeof token !== 'string') throw new Error('an http:// address needs a "token" in profile.json');
    return { url: origin, token };
  } catch (error) {
    throw new MigError('bad-profile', `the profile in ${folder} cannot be used: ${messageOf(error)}`);
  }
}
