/** NOTIFY. Notices are stored with the change that they tell of, and sent from there at least once. */
import { once } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import type { Logger } from 'pino';
import { messageOf } from '../../protocol/errors.ts';
import type { JobSummary } from '../../protocol/jobs/api.ts';
import { isCampaignId } from '../../protocol/jobs/campaign/api.ts';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import type { Database, Sql } from '../db/database.ts';
import type { LockFile } from '../system/lock-file.ts';
import type { JobSettings, MailSettings } from './settings.ts';

/** A job or a campaign. */
type Subject = Omit<JobSummary, 'attempts'>;
type Target = JobSpec['notify'][number];

const AT_ONCE = 8;
const TIMEOUT_MS = 10_000;
/** With pauses that grow fourfold from a second, the last try comes after about a day. */
const MOST_TRIES = 10;

/** Why the server would not send to this target. */
export function refusalOfTarget(target: Target, { mail, webhookHosts }: JobSettings): string | undefined {
  if ('mail' in target) {
    if (!mail) return 'this server sends no mail; remove NOTIFY, or ask its operator to configure mail';
    const domain = target.mail.slice(target.mail.lastIndexOf('@') + 1).toLowerCase();
    return !mail.domains || mail.domains.includes(domain)
      ? undefined
      : `this server sends mail only to ${mail.domains.join(', ')}, not to ${target.mail}`;
  }
  const { protocol, hostname, port, host } = new URL(target.webhook);
  const spellings = port ? [host] : [hostname, `${hostname}:${protocol === 'https:' ? 443 : 80}`];
  if (spellings.some((spelling) => webhookHosts.includes(spelling))) return undefined;
  return `this server may not call webhooks at ${host}; ask its operator to allow that host`;
}

async function sendMail({ server, from }: MailSettings, to: string, job: Subject): Promise<void> {
  const { createTransport } = await import('nodemailer');
  const { id, name, state, command, reason, exitCode, verified, resource, submittedAt, endedAt } = job;
  const facts = { Command: command, Reason: reason, 'Exit code': exitCode, Verified: verified, Resource: resource };
  const lines = Object.entries({ ...facts, Submitted: submittedAt, Ended: endedAt })
    .filter(([, value]) => value !== undefined)
    .map(([label, value]) => `${label}: ${value}\n`);
  const kind = isCampaignId(id) ? 'campaign' : 'job';
  const timeouts = { connectionTimeout: TIMEOUT_MS, greetingTimeout: TIMEOUT_MS, socketTimeout: TIMEOUT_MS };
  await createTransport({ url: server, ...timeouts }).sendMail({
    from,
    to: { name: '', address: to },
    subject: `MiG ${kind} ${id}${name ? ` (${name})` : ''}: ${state}`,
    headers: { 'Auto-Submitted': 'auto-generated' },
    text: `The ${kind} ${id} of ${job.user} has ended as ${state}.\n\n${lines.join('')}`,
  });
}

/** A redirect is a failure: following it would lead past the list of allowed hosts. */
async function callWebhook(address: string, job: Subject, stop: AbortSignal): Promise<void> {
  const url = new URL(address);
  const request = (url.protocol === 'https:' ? https : http).request(url, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    agent: false,
    signal: stop,
  });
  const timer = setTimeout(() => request.destroy(new Error('the webhook did not answer')), TIMEOUT_MS);
  try {
    request.on('error', () => {}).end(JSON.stringify(job));
    const [{ statusCode = 0 }] = (await once(request, 'response')) as [IncomingMessage];
    if (statusCode >= 300) throw new Error(`the webhook answered ${statusCode}`);
  } finally {
    clearTimeout(timer);
    request.destroy();
  }
}

export class Notices {
  readonly #database: Database;
  readonly #settings: JobSettings;
  readonly #log: Logger;
  readonly #locks?: LockFile;
  readonly #sending = new Map<number, Promise<void>>();
  readonly #stop = new AbortController();

  constructor(database: Database, settings: JobSettings, log: Logger, locks?: LockFile) {
    this.#locks = locks;
    this.#database = database;
    this.#settings = settings;
    this.#log = log;
  }

  async add(transaction: Sql, targets: Target[], job: Subject): Promise<void> {
    if (targets.length === 0) return;
    const summary = JSON.stringify(job);
    const rows = targets.map((target) => ({ target: JSON.stringify(target), summary, tries: 0, due_at: Date.now() }));
    await transaction.insertInto('notices').values(rows).execute();
  }

  /** Starts on those that are due. A slow receiver holds up only its own. */
  async sendDue(): Promise<void> {
    if (this.#stop.signal.aborted) return;
    const query = this.#database.sql.selectFrom('notices').selectAll().where('due_at', '<=', Date.now());
    for (const { id, target, summary, tries } of await query.orderBy('due_at').limit(AT_ONCE).execute()) {
      if (this.#sending.has(id) || this.#sending.size >= AT_ONCE || this.#locks?.tryHold(id) === false) continue;
      const sent = this.#try(id, JSON.parse(target), JSON.parse(summary), tries + 1)
        .finally(() => {
          this.#sending.delete(id);
          this.#locks?.release(id);
        })
        .then(() => this.sendDue())
        .catch((err) => this.#log.error({ err }, 'cannot keep track of a notice'));
      this.#sending.set(id, sent);
    }
  }

  async close(): Promise<void> {
    this.#stop.abort();
    await Promise.all(this.#sending.values());
  }

  async #try(id: number, target: Target, job: Subject, tries: number): Promise<void> {
    const { sql } = this.#database;
    // It may have been sent since it was read.
    const query = sql.selectFrom('notices').select('tries').where('id', '=', id);
    if ((await query.executeTakeFirst())?.tries !== tries - 1) return;
    try {
      await this.#database.flush();
      const refusal = refusalOfTarget(target, this.#settings);
      if (refusal) throw new Error(refusal);
      if ('mail' in target) await sendMail(this.#settings.mail as MailSettings, target.mail, job);
      else await callWebhook(target.webhook, job, this.#stop.signal);
    } catch (error) {
      this.#log.warn({ job: job.id, tries, cause: messageOf(error) }, 'cannot send a notice');
      if (tries < MOST_TRIES) {
        const later = { tries, due_at: Date.now() + 1000 * 4 ** (tries - 1) };
        await sql.updateTable('notices').set(later).where('id', '=', id).execute();
        return;
      }
    }
    await sql.deleteFrom('notices').where('id', '=', id).execute();
  }
}
