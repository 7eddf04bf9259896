import { MigError } from '../../errors.ts';

/** A table or a list may have columns that are not sent, so it may be larger than a submission. */
export const MOST_TABLE_BYTES = 256 * 1024 * 1024;

export type Warn = (line: number, message: string) => void;

/** A fault in a file's text. The caller knows the file's name. */
export class LineError extends MigError {
  /** From 1. */
  readonly line: number;

  constructor(line: number, message: string) {
    super('bad-file', message);
    this.line = line;
  }
}

export function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split('\n').length;
}

/** Windows programs write UTF-16, with a byte-order mark. */
export function decode(bytes: Uint8Array): string {
  const mark = Buffer.from(bytes.subarray(0, 2)).toString('hex');
  return new TextDecoder({ fffe: 'utf-16le', feff: 'utf-16be' }[mark] ?? 'utf-8').decode(bytes);
}

/** Every line of the result ends in LF. */
export function textOf(bytes: Uint8Array): string {
  const text = decode(bytes).replace(/\r+\n|\r/g, '\n');
  const unreadable = text.search(/[\0\uFFFD]/);
  if (unreadable < 0) return text;
  throw new LineError(
    lineAt(text, unreadable),
    'this line is not UTF-8 text. Save the file as UTF-8; in a spreadsheet, as "CSV UTF-8"',
  );
}
