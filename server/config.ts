/** The configuration file. docs/configuration.md describes every setting. */
import { dirname } from 'node:path';
import { z } from 'zod';
import { MigError } from '../protocol/errors.ts';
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
} from '../protocol/settings.ts';
import { parseSize } from '../protocol/units.ts';
import type { ServerOptions } from './serve.ts';

const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'] as const;

const parseRate = (text: string): number => parseSize(text.replace(/\/s\s*$/i, ''));
const host = text
  .toLowerCase()
  .regex(/^([a-z\d][a-z\d.-]*|\[[a-f\d:]+\])(:\d+)?$/, 'takes HOST or HOST:PORT, with no scheme, path or wildcard');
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
  database: z
    .string('takes text in quotes')
    .trim()
    .refine((url) => /^postgres(ql)?:\/\//i.test(url) && URL.canParse(url), 'takes "postgres://USER@HOST/DATABASE"')
    .optional(),
  workers: whole(1, 256).optional(),
  'max-bandwidth': quantity(parseRate, 16 * 1024, 'takes bytes a second, 16K or more, such as "100M"').optional(),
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
  const at = (path: string): string => resolvePath(folder, path);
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
    database: config.database,
    workers: config.workers,
    maxBandwidth: config['max-bandwidth'],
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
  return toOptions(readSettingsFile(path, configSchema), dirname(path));
}

/** Command-line options that have the names of top-level settings, and are checked as those are. */
export function readFlags(flags: Record<string, unknown>): Partial<ServerOptions> {
  const parsed = configSchema.safeParse(flags);
  if (parsed.success) return toOptions(parsed.data, '.');
  const { path, message } = parsed.error.issues[0] as z.core.$ZodIssue;
  const name = String(path[0]);
  // A database's URL may hold a password.
  const given = name === 'database' ? '' : `, not "${flags[name]}"`;
  throw new MigError('bad-option', `--${name} ${message.replaceAll('"', '')}${given}`);
}
