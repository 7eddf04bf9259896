/** The configuration file. docs/configuration.md describes every setting. */
import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, resolve } from 'node:path';
import { parse, TomlError } from 'smol-toml';
import { z } from 'zod';
import { MigError, messageOf } from '../protocol/errors.ts';
import { parseDuration, parseSize } from '../protocol/units.ts';
import type { ServerOptions } from './serve.ts';

const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'] as const;

/** A bare number could be in any unit, so it is refused. */
function quantity(read: (text: string) => number, least: number, expectation: string): z.ZodType<number> {
  return z.string(expectation).transform((text, context) => {
    try {
      if (/[a-z]\s*$/i.test(text) && read(text) >= least) return read(text);
    } catch {
      // Reported below.
    }
    context.addIssue(expectation);
    return z.NEVER;
  });
}

const duration = quantity(parseDuration, 1000, 'takes a time of a second or more, such as "90s" or "7d"');
const size = quantity(parseSize, 1024, 'takes a size of 1K or more, such as "256M"');
const whole = (least: number, most = 1e9): z.ZodType<number> => {
  const expectation = `takes a number from ${least} to ${most}`;
  const unquote = (value: unknown): unknown =>
    typeof value === 'string' && /^\d+$/.test(value) ? Number(value) : value;
  return z.preprocess(unquote, z.int(expectation).min(least, expectation).max(most, expectation));
};
const requiredAnd = (expectation: string) => ({
  error: ({ input }: { input?: unknown }) => (input === undefined ? 'is required' : expectation),
});
const text = z.string(requiredAnd('takes text in quotes')).trim().min(1, 'must not be empty');
const listOf = <T>(item: z.ZodType<T>): z.ZodType<T[]> =>
  z.array(item, requiredAnd('takes a list, such as ["a", "b"]'));
const host = text
  .toLowerCase()
  .regex(/^([a-z\d][a-z\d.-]*|\[[a-f\d:]+\])(:\d+)?$/, 'takes HOST or HOST:PORT, with no scheme, path or wildcard');
const section = <Shape extends z.ZodRawShape>(shape: Shape) =>
  z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? `has no setting "${issue.keys[0]}"; it takes ${Object.keys(shape).join(', ')}`
        : 'must be a [section]',
  });

export const configSchema = section({
  data: text.optional(),
  listen: text.optional(),
  port: whole(0, 65535).optional(),
  url: text.optional(),
  'plain-http': z.boolean('takes true or false').optional(),
  'log-level': text
    .toLowerCase()
    .pipe(z.enum(LOG_LEVELS, `takes one of ${LOG_LEVELS.join(', ')}`))
    .optional(),
  'trust-ca': listOf(text).optional(),
  'keep-uploads': duration.optional(),
  'local-slots': whole(0, 4096).optional(),
  lease: duration.optional(),
  tls: section({ certificate: text, key: text, authority: text.optional() }).optional(),
  jobs: section({
    retries: whole(0, 100).optional(),
    preemptions: whole(0, 1000).optional(),
    'max-unfinished': whole(1).optional(),
    'max-unfinished-per-user': whole(1).optional(),
    'expire-after': duration.optional(),
    'keep-for': duration.optional(),
    'max-log-size': size.optional(),
  }).optional(),
  scheduling: section({
    turn: duration.optional(),
    patience: duration.optional(),
    ban: duration.optional(),
  }).optional(),
  mail: section({
    server: z.url({
      protocol: /^smtps?$/,
      hostname: /./,
      ...requiredAnd('takes "smtp://HOST:PORT" or "smtps://HOST:PORT"'),
    }),
    from: text.regex(/^[^\p{Cc}@]+@[^\p{Cc}@]+$/u, 'takes one mail address'),
    domains: listOf(host).optional(),
  }).optional(),
  webhooks: section({ hosts: listOf(host) }).optional(),
});

type Config = z.output<typeof configSchema>;

/** Relative paths start from `folder`. What is not set is left out, so that the result can be laid over defaults. */
function toOptions(config: Config, folder: string): Partial<ServerOptions> {
  const at = (path: string): string => resolve(folder, path.replace(/^~(?=\/|$)/, homedir));
  const { tls, jobs, scheduling } = config;
  const options: Partial<ServerOptions> = {
    data: config.data && at(config.data),
    listen: config.listen,
    port: config.port,
    url: config.url,
    plainHttp: config['plain-http'],
    logLevel: config['log-level'],
    trustCa: config['trust-ca']?.map(at),
    keepUploadsMs: config['keep-uploads'],
    localSlots: config['local-slots'],
    leaseMs: config.lease,
    tls: tls && { certificate: at(tls.certificate), key: at(tls.key), authority: tls.authority && at(tls.authority) },
    retries: jobs?.retries,
    preemptions: jobs?.preemptions,
    maxPending: jobs?.['max-unfinished'],
    maxPendingPerUser: jobs?.['max-unfinished-per-user'],
    expireMs: jobs?.['expire-after'],
    keepJobsMs: jobs?.['keep-for'],
    logBytes: jobs?.['max-log-size'],
    turnMs: scheduling?.turn,
    patienceMs: scheduling?.patience,
    banMs: scheduling?.ban,
    mail: config.mail,
    webhookHosts: config.webhooks?.hosts,
  };
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
}

export function readConfig(path: string): Partial<ServerOptions> {
  let given: unknown;
  try {
    given = parse(new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path)));
  } catch (cause) {
    // The parser's whole message quotes the lines around the fault, which may hold a password.
    const [problem] = messageOf(cause).split('\n');
    const place =
      cause instanceof TomlError ? `${path}:${cause.line}:${cause.column}` : `cannot read ${path} as UTF-8 text`;
    throw new MigError('bad-file', `${place}: ${problem}`);
  }
  const parsed = configSchema.safeParse(given);
  if (parsed.success) return toOptions(parsed.data, dirname(path));
  const faults = parsed.error.issues.map(
    (issue) =>
      `${path}: ${issue.path.filter((part) => typeof part === 'string').join('.') || 'the top level'} ${issue.message}`,
  );
  throw new MigError('bad-file', faults.join('\n'));
}

/** Command-line options that have the names of top-level settings, and are checked as those are. */
export function readFlags(flags: Record<string, unknown>): Partial<ServerOptions> {
  const parsed = configSchema.safeParse(flags);
  if (parsed.success) return toOptions(parsed.data, '.');
  const { path, message } = parsed.error.issues[0] as z.core.$ZodIssue;
  const name = String(path[0]);
  throw new MigError('bad-option', `--${name} ${message.replaceAll('"', '')}, not "${flags[name]}"`);
}
