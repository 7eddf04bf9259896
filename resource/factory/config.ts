/** The factory's file. docs/factory.md describes every setting. */
import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { Command } from 'commander';
import { z } from 'zod';
import { MigError, messageOf } from '../../protocol/errors.ts';
import { type FactoryKey, MOST_PLACES } from '../../protocol/jobs/factory.ts';
import {
  duration,
  listOf,
  readSettingsFile,
  requiredAnd,
  resolvePath,
  section,
  size,
  text,
  whole,
} from '../../protocol/settings.ts';
import { describePilot, type PilotOptions } from '../options.ts';
import { readSiteSettings, type SiteSettings } from '../settings.ts';

const MINUTE_MS = 60_000;
const MOST_CHECK_BYTES = 100_000;
const HOST = /^(?:(\w[\w.-]*)@)?(?:(\w[\w.-]*)|\[([a-f\d:]+)\])(?::(\d{1,5}))?$/i;

export interface SshHost {
  typed: string;
  user?: string;
  name: string;
  port?: string;
}

export interface Check {
  name: string;
  script: string;
}

/** Runs `read`, and makes what it throws the setting's fault. */
function checked<In, Out>(read: (value: In) => Out): (value: In, context: z.RefinementCtx) => Out {
  return (value, context) => {
    try {
      return read(value);
    } catch (error) {
      context.addIssue(messageOf(error));
      return z.NEVER;
    }
  };
}

function parseHost(typed: string): SshHost {
  const [, user, name, address, port] = HOST.exec(typed) ?? [];
  if (!(name ?? address)) throw new Error(`takes [USER@]HOST[:PORT], not "${typed}"`);
  return { typed, user, name: (name ?? address) as string, port };
}

function parsePilotOptions(words: string[]): { words: string[]; settings: SiteSettings } {
  const command = describePilot(new Command())
    .helpOption(false)
    .exitOverride()
    .configureOutput({ writeErr: () => {} });
  try {
    const { operands, unknown } = command.parseOptions(words);
    const [stray] = [...operands, ...unknown];
    if (stray !== undefined) throw new Error(`"${stray}" is not one; write each word in quotes of its own`);
    return { words, settings: readSiteSettings(command.opts<PilotOptions>()) };
  } catch (error) {
    throw new Error(`takes options of mig pilot: ${messageOf(error).replace(/^error: /, '')}`);
  }
}

function readText(path: string): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    throw new Error(`cannot be read as text: ${messageOf(error)}`);
  }
}

function readCheck(path: string): Check {
  const script = readText(path).replaceAll('\r\n', '\n');
  if (script.length > MOST_CHECK_BYTES || script.includes('\0'))
    throw new Error(`takes scripts of up to 100 kB, which ${path} is not`);
  return { name: basename(path), script };
}

const keySchema: z.ZodType<FactoryKey> = z.object({
  version: z.literal(1),
  name: z.string().regex(/^\w[\w.-]*$/),
  url: z.url({ protocol: /^https?$/ }),
  ca: z.string().optional(),
  token: z.string().regex(/^[\w-]+$/),
});

function readKey(path: string): FactoryKey & { path: string } {
  const content = readText(path);
  try {
    return { ...keySchema.parse(JSON.parse(content)), path };
  } catch {
    // The parser's own message may quote the token.
    throw new Error(`must name a file from "mig resource add NAME --key-file FILE", which ${path} is not`);
  }
}

function schemaIn(folder: string) {
  const path = text.transform((typed) => resolvePath(folder, typed));
  const existing = path.transform(
    checked((path) => {
      readText(path);
      return path;
    }),
  );
  const common = {
    memory: size.optional(),
    idle: duration.default(MINUTE_MS),
    options: listOf(text).default([]),
    pilot: listOf(text).default([]).transform(checked(parsePilotOptions)),
    checks: listOf(path.transform(checked(readCheck))).default([]),
  };
  const slurm = section({
    launcher: z.literal('slurm'),
    partition: text.optional(),
    account: text.optional(),
    time: duration.refine((ms) => ms >= 2 * MINUTE_MS, 'takes "2m" or more'),
    cores: whole(1, 4096).default(1),
    'max-pilots': whole(1, 100_000).default(10),
    'max-queued': whole(1, 100_000).default(10),
    ...common,
  });
  const ssh = section({
    launcher: z.literal('ssh'),
    hosts: listOf(text.transform(checked(parseHost))).refine((hosts) => hosts.length > 0, 'takes at least one host'),
    'known-hosts': existing,
    identity: existing.optional(),
    cores: whole(1, 4096).optional(),
    'max-pilots': whole(1, 100_000).default(MOST_PLACES),
    ...common,
  }).transform(({ 'known-hosts': knownHosts, ...rest }) => ({ ...rest, knownHosts }));
  const entry = z.preprocess(
    (given: { launcher?: unknown }) =>
      typeof given?.launcher === 'string' ? { ...given, launcher: given.launcher.trim().toLowerCase() } : given,
    z.discriminatedUnion('launcher', [slurm, ssh], 'takes "slurm" or "ssh", in a section [entry.NAME]'),
  );
  return section({
    key: path.transform(checked(readKey)),
    state: path.optional(),
    interval: duration.default(15_000),
    entry: z
      .record(z.string(), entry, requiredAnd('must be sections such as [entry.short]'))
      .refine(
        (entries) => Object.keys(entries).every((name) => /^\w[\w-]{0,31}$/.test(name)),
        'has names of up to 32 letters, digits, "-" and "_"',
      )
      .refine((entries) => Object.keys(entries).length > 0, 'needs a section such as [entry.short]'),
  });
}

type Parsed = z.output<ReturnType<typeof schemaIn>>;
export type Config = Parsed & { state: string };
export type Entry = Parsed['entry'][string];
export type SlurmEntry = Extract<Entry, { launcher: 'slurm' }>;
export type SshEntry = Extract<Entry, { launcher: 'ssh' }>;

export function readFactoryConfig(path: string): Config {
  const config = readSettingsFile(path, schemaIn(dirname(path)));
  const places = Object.values(config.entry).flatMap((entry): unknown[] =>
    entry.launcher === 'ssh' ? entry.hosts : [entry],
  );
  if (places.length > MOST_PLACES)
    throw new MigError('bad-file', `${path} has over ${MOST_PLACES} hosts and entries; split it`);
  const states = process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state');
  return { ...config, state: config.state ?? join(states, 'mig', 'factory', config.key.name) };
}
