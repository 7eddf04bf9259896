/** Reads CSV, TSV and BED files as people and spreadsheets save them, and plain lists. */
import type { Table } from '../campaign/model.ts';
import { bedSheet } from './bed.ts';
import { findHeader, layoutFor } from './layout.ts';
import { columnOf } from './names.ts';
import { checkCount, DELIMITERS } from './rows.ts';
import { delimitedSheet, type Sheet } from './sheet.ts';
import { LineError, textOf, type Warn } from './text.ts';

export interface TableOptions {
  /** The file's name, which tells BED from the rest. */
  file: string;
  /** The placeholders that the job uses, in lower case. Other columns are dropped. */
  wanted: string[];
  /** For a table without a header. */
  columns?: string[];
  warn: Warn;
}

/** Excel's way to state the delimiter. */
const SEPARATOR_LINE = /^"?sep=(.)"?[\t;,]*$/i;
const NAMES_SHOWN = 20;

export function listed(names: string[]): string {
  const shown = names.filter(Boolean).map((name) => `{${name}}`);
  return shown.slice(0, NAMES_SHOWN).join(', ') + (shown.length > NAMES_SHOWN ? ', …' : '');
}

function sheetOf(whole: string, { file, wanted, columns, warn }: TableOptions): Sheet {
  const [statement = '', stated] = SEPARATOR_LINE.exec(whole.split('\n', 1)[0] ?? '') ?? [];
  const text = whole.slice(statement.length);
  const delimiters = stated ? [stated] : DELIMITERS;
  const isBed = /\.bed$/i.test(file) || /^(track \w+=|browser \w)/.test(text);
  const bed = isBed ? bedSheet(text, delimiters, wanted, columns) : undefined;
  if (bed) return bed;
  if (isBed) throw new LineError(1, 'no row has a chromosome, a start and an end, as those of a BED file do');

  if (columns) return delimitedSheet(text, layoutFor(text, delimiters, columns), wanted, warn);
  const layout = findHeader(text, delimiters, wanted);
  if (layout.found > 0) return delimitedSheet(text, layout, wanted, warn);
  // A pipe has no extension, but the job's names are those of BED.
  const piped = !/\.\w+$/.test(file) && wanted.some((name) => /^(region|chrom)$/.test(name));
  const unnamed = piped && !/^chr(om\w*)?$/i.test(layout.header.cells[0] ?? '') && bedSheet(text, delimiters, wanted);
  if (unnamed) return unnamed;
  const cells = layout.header.cells.filter(Boolean).slice(0, NAMES_SHOWN);
  const lack = wanted.length > 0 ? `no column is called ${listed(wanted)}` : 'the job uses no column, as {NAME} would';
  throw new LineError(
    layout.header.line,
    `${lack}. The header seems to be ${JSON.stringify(cells)}. If there is none, name the columns with --columns a,b,c`,
  );
}

/** `offered` has the names of all its columns. */
export function readTable(bytes: Uint8Array, options: TableOptions): { table: Table; offered: string[] } {
  const { line, names, forEach } = sheetOf(textOf(bytes), options);
  const columns = options.wanted.filter((name) => columnOf(names, name) >= 0);
  if (columns.length === 0) throw new LineError(line, `the job uses none of the columns ${listed(names)}`);
  const places = columns.map((name) => columnOf(names, name));
  const rows: string[][] = [];
  const neverEmpty = new Set(columns);
  forEach(({ line, cells }) => {
    const row = places.map((at) => cells[at] ?? '');
    checkCount(rows.push(row), line);
    // This is how a row of units, a subheading or a footnote shows.
    const empty = columns.filter((name, at) => row[at] === '' && neverEmpty.delete(name));
    if (empty.length > 0)
      options.warn(line, `this row has no value for ${listed(empty)}. If it is no job, put # before it`);
  });
  if (rows.length === 0) throw new LineError(line, 'there is no row below this header');
  return { table: { columns, rows }, offered: names.filter(Boolean) };
}

/** One value a line, without a header. Only a spreadsheet's quotes around a whole line are taken off. */
export function readList(bytes: Uint8Array): string[] {
  const values: string[] = [];
  for (const [index, typed] of textOf(bytes).split('\n').entries()) {
    const value = typed.trim();
    if (value === '' || value.startsWith('#')) continue;
    if (value.includes('\t')) throw new LineError(index + 1, 'a list has one value a line, and this has a tab');
    const [, inside] = /^"((?:[^"]|"")*)"$/.exec(value) ?? [];
    checkCount(values.push(inside?.replaceAll('""', '"') ?? value), index + 1);
  }
  if (values.length === 0) throw new LineError(1, 'there is no value in this list');
  return values;
}
