/** All that the file commands say. Results go to standard output; errors and notices go to standard error. */
import type { Entry } from '../../protocol/files.ts';
import { formatSize } from '../../protocol/units.ts';
import { printColumns } from '../columns.ts';
import { counted, printable, shownName } from './text.ts';

/** Columns are lined up this many rows at a time, so that a listing of any length starts to appear at once. */
const ROWS_AT_ONCE = 5000;

/** `path` is from the top of the home, and `name` is from the listed folder. */
export type Listed = Entry & { name: string };

export type Outcome =
  | { action: 'copied'; from: string; to: string; size: number; resumedBytes: number }
  | { action: 'skipped'; from: string; to: string; reason: 'same' | 'exists' }
  | { action: 'moved'; from: string; to: string }
  | { action: 'made' | 'removed'; path: string };

export interface Failure {
  code: string;
  message: string;
  path?: string;
}

export interface Printer {
  listing(entries: Listed[], style: { long: boolean; fullPaths: boolean }): void;
  details(entry: Entry): void;
  outcome(outcome: Outcome): void;
  failure(failure: Failure): void;
  notice(message: string): void;
  /** Called once, last. */
  finish(): void;
}

export class JsonPrinter implements Printer {
  listing(entries: Listed[]): void {
    for (const { name: _, ...entry } of entries) this.write(process.stdout, entry);
  }

  details(entry: Entry): void {
    this.write(process.stdout, entry);
  }

  outcome(outcome: Outcome): void {
    this.write(process.stdout, outcome);
  }

  failure(error: Failure): void {
    this.write(process.stderr, { error });
  }

  notice(notice: string): void {
    this.write(process.stderr, { notice });
  }

  finish(): void {}

  private write(stream: NodeJS.WriteStream, value: object): void {
    stream.write(`${printable(JSON.stringify(value))}\n`);
  }
}

/** To the minute, in this machine's zone. */
function localTime(mtimeMs: number): string {
  const shifted = new Date(mtimeMs - new Date(mtimeMs).getTimezoneOffset() * 60_000);
  return shifted.toJSON()?.replace('T', ' ').slice(0, -':00.000Z'.length) ?? '?';
}

function attributeCells(entry: Entry): string[] {
  if (entry.type === 'unavailable') return ['?', '', ''];
  if (entry.type === 'folder') return ['d', '', localTime(entry.mtimeMs)];
  return [entry.executable ? 'x' : '-', formatSize(entry.size).padStart('1023.9 MiB'.length), localTime(entry.mtimeMs)];
}

export class TextPrinter implements Printer {
  private readonly quiet: boolean;
  private readonly totals = { files: 0, bytes: 0, resumedBytes: 0, same: 0 };
  private hasDetails = false;

  constructor(quiet: boolean) {
    this.quiet = quiet;
  }

  listing(entries: Listed[], { long, fullPaths }: { long: boolean; fullPaths: boolean }): void {
    const rowOf = (entry: Listed): string[] => {
      const name = shownName(fullPaths ? entry.path : entry.name) + (entry.type === 'folder' ? '/' : '');
      if (!long) return [name];
      return [...attributeCells(entry), entry.type === 'unavailable' ? `${name}  (${printable(entry.reason)})` : name];
    };
    for (let at = 0; at < entries.length; at += ROWS_AT_ONCE) {
      printColumns(entries.slice(at, at + ROWS_AT_ONCE).map(rowOf));
    }
  }

  details(entry: Entry): void {
    const rows = [
      ['path', shownName(entry.path || '/')],
      ['type', entry.type],
    ];
    if (entry.type === 'unavailable') rows.push(['reason', printable(entry.reason)]);
    else rows.push(['modified', new Date(entry.mtimeMs).toJSON() ?? '?']);
    if (entry.type === 'file') {
      rows.push(
        ['size', `${entry.size} (${formatSize(entry.size)})`],
        ['executable', entry.executable ? 'yes' : 'no'],
        ['etag', printable(entry.etag)],
      );
    }
    printColumns(this.hasDetails ? [['', ''], ...rows] : rows);
    this.hasDetails = true;
  }

  outcome(outcome: Outcome): void {
    if (outcome.action === 'skipped' && outcome.reason === 'same') this.totals.same++;
    if (outcome.action !== 'copied') return;
    this.totals.files++;
    this.totals.bytes += outcome.size;
    this.totals.resumedBytes += outcome.resumedBytes;
  }

  failure({ message }: Failure): void {
    process.stderr.write(`mig: ${printable(message)}\n`);
  }

  notice(message: string): void {
    if (!this.quiet) process.stderr.write(`mig: ${printable(message)}\n`);
  }

  finish(): void {
    const { files, bytes, resumedBytes, same } = this.totals;
    if (files > 0 && process.stderr.isTTY) {
      const resumed = resumedBytes > 0 ? `, of which ${formatSize(resumedBytes)} came from an earlier try` : '';
      this.notice(`copied ${counted(files, 'file')}, ${formatSize(bytes)}${resumed}`);
    }
    if (same > 0) {
      this.notice(`skipped ${counted(same, 'file')} already there with the same size and time; --force copies all`);
    }
  }
}
