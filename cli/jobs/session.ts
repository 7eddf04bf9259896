/** What every job command runs in. The connection and the rules for failing are those of the file commands. */
import { text } from 'node:stream/consumers';
import { MigError } from '../../protocol/errors.ts';
import { JobClient } from '../../protocol/jobs/client.ts';
import { loadProfile } from '../../protocol/profile.ts';
import { printColumns } from '../columns.ts';
import { runSession, type Session } from '../files/session.ts';
import { printable } from '../files/text.ts';

export interface CommonOptions {
  json?: boolean;
  patience: string;
}

export type Work<Options = unknown> = (session: JobSession, operands: string[], options: Options) => Promise<void>;

export class JobSession {
  readonly files: Session;
  private client?: JobClient;

  constructor(files: Session) {
    this.files = files;
  }

  get api(): JobClient {
    this.client ??= new JobClient(this.files.client, loadProfile().url);
    return this.client;
  }

  get json(): boolean {
    return this.files.options.json ?? false;
  }

  notify(message: string): void {
    this.files.notify(message);
  }

  /** Prints the values as JSON, or else the rows that stand for them. Every cell is made safe for a terminal. */
  print(values: object[], rows: () => string[][] = () => []): void {
    if (this.json) for (const value of values) process.stdout.write(`${printable(JSON.stringify(value))}\n`);
    else printColumns(rows().map((row) => row.map(printable)));
  }
}

export function runJobSession<Options>(
  options: Options & CommonOptions,
  work: Work<Options>,
  operands: string[],
): Promise<void> {
  const { json, patience } = options;
  return runSession({ json, patience }, (files) => work(new JobSession(files), operands, options));
}

/** Each once. They may come as one word with line breaks, as from a quoted `$(mig submit …)`. */
async function readIds(operands: string[]): Promise<string[]> {
  const piped = operands.includes('-') ? await text(process.stdin) : '';
  const ids = operands.flatMap((operand) => (operand === '-' ? piped : operand).match(/\S+/g) ?? []);
  if (ids.length === 0) throw new MigError('usage', 'no job id was given; mig status lists them');
  return [...new Set(ids)];
}

/** So that `last` stays one job or campaign through several requests, or a repeated one. */
export async function pinned({ api }: JobSession, id: string): Promise<string> {
  return id === 'last' ? api.last() : id.replace(/^C(?=\d+$)/, 'c');
}

export async function pinnedIds(session: JobSession, operands: string[]): Promise<string[]> {
  return [...new Set(await Promise.all((await readIds(operands)).map((id) => pinned(session, id))))];
}
