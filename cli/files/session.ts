/** What every file command runs in: the connection, the printer, and the rules for failing. */
import { constants } from 'node:os';
import { getSystemErrorMap } from 'node:util';
import { codeOf, MigError, messageOf } from '../../protocol/errors.ts';
import { expiresSoon } from '../../protocol/expiry.ts';
import { Home } from '../../protocol/home.ts';
import { HttpClient } from '../../protocol/http/client.ts';
import { loadProfile, type Profile } from '../../protocol/profile.ts';
import { parseDuration } from '../../protocol/units.ts';
import type { FileOptions } from '../file-commands.ts';
import { JsonPrinter, type Outcome, type Printer, TextPrinter } from './printer.ts';
import { Progress } from './progress.ts';
import { quoted } from './text.ts';

/** As many as the client opens connections. */
export const FILES_AT_ONCE = 32;
/** A slow uplink is silent for as long as it takes to drain the kernel's buffers. */
const CHANGE_STALL_MS = 120_000;

/** After one of these, every other path would fail in the same way, until the user has seen to it. */
const FATAL = new Set([
  ...['unreachable', 'unconfirmed', 'unauthenticated', 'no-profile', 'bad-profile', 'cancelled'],
  ...['quota-exceeded', 'disk-full', 'too-many-uploads', 'ENOSPC', 'EDQUOT'],
]);

const isFatal = (error: unknown): boolean => FATAL.has(codeOf(error) ?? '');

function explain(error: unknown, path?: string): string {
  const system = error as NodeJS.ErrnoException;
  const [, meaning] = getSystemErrorMap().get(system.errno ?? 0) ?? [];
  const subject = path ?? system.path;
  if (meaning && subject !== undefined) return `${quoted(subject)}: ${meaning}`;
  if (codeOf(error) !== 'unreachable') return messageOf(error);
  return `${messageOf(error)}. Check that the server is running, or wait longer with --patience 5m`;
}

export class Session {
  readonly options: FileOptions;
  readonly printer: Printer;
  readonly progress = new Progress();
  /** How to carry on if the command is cut short now. */
  resumeHint?: string;
  private connection?: { client: HttpClient; home: Home | Error };

  constructor(options: FileOptions) {
    this.options = options;
    this.printer = options.json ? new JsonPrinter() : new TextPrinter(options.quiet ?? false);
  }

  get client(): HttpClient {
    this.connection ??= this.connect();
    return this.connection.client;
  }

  get home(): Home {
    this.connection ??= this.connect();
    if (this.connection.home instanceof Error) throw this.connection.home;
    return this.connection.home;
  }

  /** Does the work for one path. If it fails, the command says so and goes on to the others. */
  async attempt<T>(path: string, work: () => T | Promise<T>): Promise<T | undefined> {
    try {
      return await work();
    } catch (error) {
      if (isFatal(error)) throw error;
      this.fail(error, path);
      return undefined;
    }
  }

  fail(error: unknown, path?: string): void {
    process.exitCode = 1;
    this.progress.makeRoom();
    this.printer.failure({ code: codeOf(error) ?? 'internal', message: explain(error, path), path });
  }

  report(outcome: Outcome): void {
    this.printer.outcome(outcome);
  }

  notify(message: string): void {
    this.progress.makeRoom();
    this.printer.notice(message);
  }

  async showProgress(totalBytes: number): Promise<void> {
    if (process.stderr.isTTY && !this.options.json && !this.options.quiet) await this.progress.show(totalBytes);
  }

  close(): void {
    this.progress.stop();
    this.connection?.client.close();
    this.printer.finish();
  }

  private connect(): { client: HttpClient; home: Home | Error } {
    const manners = { patienceMs: parseDuration(this.options.patience), notify: (text: string) => this.notify(text) };
    let profile: Profile;
    try {
      profile = loadProfile();
    } catch (error) {
      // URLs need no profile.
      return { client: new HttpClient(manners), home: error as Error };
    }
    const expiry = profile.identity?.cert && expiresSoon(profile.identity.cert);
    if (expiry)
      this.notify(
        `your certificate expires on ${expiry.toISOString().slice(0, 10)}; until then, mig renew replaces it`,
      );
    const client = new HttpClient({ ...manners, profile });
    return { client, home: new Home(client, profile.url, CHANGE_STALL_MS) };
  }
}

/** Transfers can be resumed from any moment, so there is nothing to wind down. */
function dieOnSignals(session: Session): void {
  for (const signal of ['SIGINT', 'SIGTERM'] as const) {
    process.once(signal, () => {
      session.progress.stop();
      if (session.resumeHint) session.fail(new MigError('cancelled', `interrupted; ${session.resumeHint}`));
      process.kill(process.pid, signal);
    });
  }
}

export async function runSession(options: FileOptions, work: (session: Session) => Promise<void>): Promise<void> {
  const session = new Session(options);
  dieOnSignals(session);
  process.stdout.on('error', (error) => {
    if (codeOf(error) === 'EPIPE') process.exit(128 + constants.signals.SIGPIPE);
    session.fail(error, 'standard output');
    process.exit(1);
  });
  try {
    parseDuration(options.patience);
    if (options.force && options.skipExisting) throw new MigError('usage', 'give --force or --skip-existing, not both');
    await work(session);
  } catch (error) {
    session.fail(error);
    if (session.resumeHint && isFatal(error)) session.notify(session.resumeHint);
  } finally {
    session.close();
  }
}
