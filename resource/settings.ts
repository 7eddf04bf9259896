import { availableParallelism, tmpdir } from 'node:os';
import { resolve } from 'node:path';
import { parseCacheSize } from '../preload/pager/block-cache.ts';
import { MigError } from '../protocol/errors.ts';
import type { Offer } from '../protocol/jobs/pilot.ts';
import type { Profile } from '../protocol/profile.ts';
import { parseDuration, parseSize } from '../protocol/units.ts';
import { readAllocation } from './allocation.ts';
import type { PilotOptions } from './options.ts';

export interface SiteSettings {
  slots: number;
  /** These three are enforced where they are stated. */
  memoryBytes?: number;
  diskBytes?: number;
  maxTimeMs?: number;
  scratch: string;
  setup?: string;
  environments: Offer['environments'];
  platform?: string;
  attributes: Offer['attributes'];
  cacheBytes: number;
  idleMs?: number;
  lifetimeMs?: number;
  maxLoad?: number;
  waitForRoomMs: number;
  mixUsers: boolean;
  confine: boolean;
  expose: string[];
  writable: string[];
  hide: string[];
}

export interface Settings extends SiteSettings {
  /** With the resource's token. */
  server: Profile;
  label?: string;
  /** It runs in a batch system, where SIGTERM means that it is about to be killed. */
  isAllocated: boolean;
  /** Until when it takes jobs that state no time, though its own time runs out. */
  untimedUntilMs?: number;
}

function given<T>(text: string | undefined, parse: (text: string) => T): T | undefined {
  return text === undefined ? undefined : parse(text);
}

function positive(option: string, pattern: RegExp): (text: string) => number {
  return (text) => {
    if (pattern.test(text) && Number(text) > 0) return Number(text);
    throw new MigError('usage', `${option} must be a number above 0, not "${text}"`);
  };
}

function parseOffers(offers: string[]): Offer['environments'] {
  const environments: Offer['environments'] = {};
  for (const offer of offers) {
    const [, environment, name, value = ''] = /^([\w./-]+)(?::([A-Za-z_]\w*)=(.*))?$/s.exec(offer) ?? [];
    if (!environment) throw new MigError('usage', `--offer ${offer}: write NAME or NAME:VARIABLE=VALUE`);
    const key = environment.toUpperCase();
    environments[key] = [...(environments[key] ?? []), ...(name ? [{ name, value }] : [])];
  }
  return environments;
}

/** Only what reads back the same is a number, so that a version such as 1.10 stays text. */
function parseAttribute(text: string): [string, string | number | boolean] {
  const [, name, value = ''] = /^([A-Za-z]\w{0,254})=(\P{Cc}{0,255})$/u.exec(text) ?? [];
  if (!name) throw new MigError('usage', `--attribute ${text}: write NAME=VALUE, each of at most 255 characters`);
  if (/^(true|false)$/i.test(value)) return [name, value.toLowerCase() === 'true'];
  return [name, Number.isFinite(Number(value)) && String(Number(value)) === value ? Number(value) : value];
}

/** Takes the token out of the environment, so that no child inherits it. */
export function readSettings(options: PilotOptions): Settings {
  const { MIG_URL: url, MIG_CA: ca, MIG_RESOURCE_TOKEN: token } = process.env;
  delete process.env.MIG_RESOURCE_TOKEN;
  if (!url || !token || !URL.canParse(url)) {
    throw new MigError(
      'usage',
      'MIG_URL and MIG_RESOURCE_TOKEN must be set. Use the command that `mig resource add` prints',
    );
  }
  const site = readSiteSettings(options);
  const allocation = readAllocation();
  const lifetimes = [site.lifetimeMs, allocation?.lifetimeMs].filter((ms) => ms !== undefined);
  return {
    ...site,
    server: { url: new URL(url).origin, token, identity: ca ? { ca } : undefined },
    label: options.label,
    slots: options.slots ? site.slots : (allocation?.slots ?? site.slots),
    memoryBytes: site.memoryBytes ?? allocation?.memoryBytes,
    lifetimeMs: lifetimes.length > 0 ? Math.min(...lifetimes) : undefined,
    isAllocated: allocation !== undefined,
    untimedUntilMs: site.lifetimeMs === undefined && allocation?.lifetimeMs ? allocation.lifetimeMs / 2 : undefined,
  };
}

export function readSiteSettings(options: PilotOptions): SiteSettings {
  const paths = (typed: string[] = []): string[] => typed.map((path) => resolve(path));
  return {
    slots: given(options.slots, positive('--slots', /^\d+$/)) ?? availableParallelism(),
    memoryBytes: given(options.memory, parseSize),
    diskBytes: given(options.disk, parseSize),
    maxTimeMs: given(options.maxTime, parseDuration),
    scratch: resolve(options.scratch ?? tmpdir()),
    setup: given(options.setup, resolve),
    environments: parseOffers(options.offer ?? []),
    platform: options.platform,
    attributes: options.attribute && Object.fromEntries(options.attribute.map(parseAttribute)),
    cacheBytes: parseCacheSize(options.cache),
    idleMs: given(options.idle, parseDuration),
    lifetimeMs: given(options.lifetime, parseDuration),
    maxLoad: given(options.maxLoad, positive('--max-load', /^[\d.]+$/)),
    waitForRoomMs: parseDuration(options.waitForRoom),
    mixUsers: options.mixUsers ?? false,
    confine: options.confine,
    expose: paths(options.expose),
    writable: paths(options.writable),
    hide: paths(options.hide),
  };
}
