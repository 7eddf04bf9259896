/** The factory's file. docs/factory.md describes every setting. */
import { readFileSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { Command } from 'commander';
import { z } from 'zod';
import { MigError, messageOf } from '../../protocol/errors.ts';
import { type FactoryKey, MOST_PLACES } from '../../protocol/jobs/factory.ts';
import {
  duration,
  listOf,
  quantity,
  readSettingsFile,
  requiredAnd,
  resolvePath,
  section,
  size,
  text,
  whole,
} from '../../protocol/settings.ts';
import { parseDuration } from '../../protocol/units.ts';
import { parseTimeLeft } from '../allocation.ts';
import { describePilot, type PilotOptions } from '../options.ts';
import { readSiteSettings, type SiteSettings } from '../settings.ts';

const MINUTE_MS = 60_000;
const MOST_CHECK_BYTES = 100_000;
const OWN_SBATCH_OPTIONS =
  /^(-[MaWtJoeDcNnpA]|--(clusters?|array|wait|wrap|time|job-name|output|error|chdir|mem|cpus-per-task|nodes|ntasks|partition|account)(=|$))/;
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
  if (!(name ?? address) || Number(port) > 65_535) throw new Error(`takes [USER@]HOST[:PORT], not "${typed}"`);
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
    const options = command.opts<PilotOptions>();
    if (options.slots ?? options.memory ?? options.label ?? words.find((word) => word === '--')) {
      throw new Error('leave out --slots, --memory, --label and --; the entry has "cores" and "memory"');
    }
    const { scratch, setup, expose, writable, hide } = options;
    const relative = [scratch, setup, expose, writable, hide].flat().find((path) => path?.startsWith('/') === false);
    if (relative !== undefined) throw new Error(`"${relative}" must be an absolute path; no shell reads these words`);
    return { words, settings: readSiteSettings(options) };
  } catch (error) {
    throw new Error(`takes options of mig pilot: ${messageOf(error).replace(/^error: /, '')}`);
  }
}

function checkSbatchOptions(words: string[]): string[] {
  const taken = words.find((word) => OWN_SBATCH_OPTIONS.test(word));
  if (taken)
    throw new Error(
      `cannot have "${taken}", which the entry's other settings decide, or which would hide the pilots from squeue`,
    );
  return words;
}

/** Slurm's own way to write a time is understood too. */
function fromSlurmTime(given: unknown): unknown {
  return typeof given === 'string' && /^(\d+-)?\d+:\d\d:\d\d$/.test(given) ? `${parseTimeLeft(given)}ms` : given;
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
  if (statSync(path).mode & 0o077) throw new Error(`is open to others; run: chmod 600 ${path}`);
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
  const words = listOf(
    text.refine((word) => !/^--?[\w-]+\s/.test(word), 'takes each word in quotes of its own'),
  ).default([]);
  const common = {
    memory: size.optional(),
    idle: duration.default(MINUTE_MS),
    pilot: listOf(text).default([]).transform(checked(parsePilotOptions)),
    checks: listOf(path.transform(checked(readCheck))).default([]),
  };
  const slurm = section({
    launcher: z.literal('slurm'),
    partition: text.optional(),
    account: text.optional(),
    time: z.preprocess(
      fromSlurmTime,
      quantity(parseDuration, 2 * MINUTE_MS, 'takes a time of two minutes or more, such as "4h" or "04:00:00"'),
    ),
    options: words.transform(checked(checkSbatchOptions)),
    cores: whole(1, 4096).default(1),
    'max-pilots': whole(1, 100_000).default(10),
    'max-queued': whole(1, 100_000).default(10),
    ...common,
  });
  const ssh = section({
    launcher: z.literal('ssh'),
    hosts: listOf(text.transform(checked(parseHost))).refine((hosts) => hosts.length > 0, 'takes at least one host'),
    'known-hosts': existing,
    options: words,
    identity: existing.optional(),
    cores: whole(1, 4096).optional(),
    'max-pilots': whole(1, 100_000).default(MOST_PLACES),
    ...common,
  }).transform(({ 'known-hosts': knownHosts, ...rest }) => ({ ...rest, knownHosts }));
  const entry = z.preprocess(
    (given: { launcher?: unknown }) =>
      typeof given?.launcher === 'string' ? { ...given, launcher: given.launcher.trim().toLowerCase() } : given,
    z.discriminatedUnion(
      'launcher',
      [slurm, ssh],
      'takes "slurm" or "ssh", in a section with a name, such as [entry.short]',
    ),
  );
  return section({
    key: path.transform(checked(readKey)),
    state: path
      .refine((folder) => !folder.includes('\\'), 'cannot hold a backslash, which Slurm would drop')
      .optional(),
    interval: duration.refine((ms) => ms <= 60 * MINUTE_MS, 'takes an hour at most').default(15_000),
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
