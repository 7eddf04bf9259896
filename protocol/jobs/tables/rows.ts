/** Cuts a table's text into rows of cells. */
import { CsvError, type Options, parse } from 'csv-parse/sync';
import { MOST_JOBS } from '../campaign/limits.ts';
import { LineError } from './text.ts';

export const DELIMITERS = ['\t', ';', ','];
/** The header is looked for among so many rows. */
const HEAD_ROWS = 1000;
const HEAD_CHARACTERS = 4_000_000;

export interface Row {
  /** Where it ends. */
  line: number;
  cells: string[];
  isComment?: boolean;
}

const FORMAT: Options = {
  record_delimiter: '\n',
  relax_column_count: true,
  relax_quotes: true,
  trim: true,
  skip_empty_lines: true,
  comment: '#',
  comment_no_infix: true,
};

/** Without the empty cells at its end. */
export function widthOf({ cells }: Row): number {
  return cells.findLastIndex((cell) => cell !== '') + 1;
}

/** Leaves out comments and empty rows. */
export function forEachRow(text: string, delimiter: string, visit: (row: Row) => void, most?: number): void {
  let lastLine = 0;
  const on_record = (cells: string[], { lines }: { lines: number }) => {
    lastLine = lines;
    if (cells.some((cell) => cell !== '')) visit({ line: lines, cells });
    return null;
  };
  try {
    parse(text, { ...FORMAT, delimiter, to_line: most, on_record });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    throw new LineError(lastLine + 1, 'a cell starts with a quote (") and does not end with one');
  }
}

/** The first rows. A delimiter that is only being tried may make no sense of the quotes, and then gives fewer. */
export function headOf(text: string, delimiter: string): Row[] {
  const rows: Row[] = [];
  try {
    forEachRow(text.slice(0, HEAD_CHARACTERS), delimiter, (row) => rows.push(row), HEAD_ROWS);
  } catch (error) {
    if (!(error instanceof LineError)) throw error;
  }
  return rows;
}

/** The lines that start with `#`, read as if they were rows. */
export function commentsOf(text: string, delimiter: string): Row[] {
  return text.split('\n', HEAD_ROWS).flatMap((typed, index) => {
    const [row] = /^ *#/.test(typed) ? headOf(typed.replace(/^[ #]+/, ''), delimiter) : [];
    return row ? { ...row, line: index + 1, isComment: true } : [];
  });
}

export function checkCount(count: number, line: number): void {
  if (count > MOST_JOBS) throw new LineError(line, `a campaign has at most ${MOST_JOBS} jobs. Split the file`);
}
