/** A table whose columns have names, and whose rows are checked against them as they are read. */
import { quote } from '../mrsl/findings.ts';
import { type Layout, sameNames } from './layout.ts';
import { columnOf, namesOf } from './names.ts';
import { commentsOf, forEachRow, type Row, widthOf } from './rows.ts';
import { LineError, type Warn } from './text.ts';

export interface Sheet {
  /** Of the header. */
  line: number;
  names: string[];
  forEach(visit: (row: Row) => void): void;
}

const TOTAL = /^((grand |sub-?)?totals?:?|sum:)$/i;
const DECIMAL_COMMA = /^[-+]?\d[\d.]*,\d+(e[-+]?\d+)?$/i;

function checkWidth(row: Row, { header, delimiter }: Layout, width: number): void {
  const { length } = row.cells;
  // A spreadsheet pads every row alike, so a note beside the table is no sign that cells have moved.
  if (length === header.cells.length || (length >= width && widthOf(row) <= width)) return;
  const advice =
    length < width
      ? 'Fill it up, or put # before it'
      : `Put "quotes" around a value that holds ${delimiter === ',' ? 'a comma, and write decimals with a point' : 'the separator'}`;
  const count = length < width ? length : widthOf(row);
  throw new LineError(
    row.line,
    `this row has ${count} ${count === 1 ? 'cell' : 'cells'} for ${width} columns. ${advice}`,
  );
}

/** Semicolons are the mark of a spreadsheet that writes 1.5 as 1,5, which a program would read as 1. */
function checkDecimalComma(value: string, line: number, isBare: boolean, warn: Warn): void {
  if (isBare) {
    throw new LineError(
      line,
      `${quote(value)} may have a decimal comma. Write numbers with a point, or put "quotes" around it to keep the comma`,
    );
  }
  warn(line, `${quote(value)} is passed on with its comma. If it is a number, write it without`);
}

export function delimitedSheet(text: string, layout: Layout, wanted: string[], warn: Warn): Sheet {
  const { header, delimiter } = layout;
  const names = namesOf(header);
  const width = widthOf(header);
  const used = new Set(wanted.map((name) => columnOf(names, name)));
  const commaColumns = new Set<number>();
  let quotedNumbers: Set<string> | undefined;
  const quoted = (): Set<string> => (quotedNumbers ??= new Set(text.match(/"[-+\d.,e]+"/gi)));
  const check = (row: Row): void => {
    checkWidth(row, layout, width);
    if (width > 1 && row.cells[0] === header.cells[0] && sameNames(row, header)) {
      throw new LineError(row.line, 'this row repeats the header. Remove it');
    }
    if (TOTAL.test(row.cells[0] ?? '')) warn(row.line, 'this row looks like a total, and makes a job all the same');
    if (row.cells.some((cell) => cell.includes('\n') && cell.includes(delimiter))) {
      warn(row.line, 'a quoted cell runs over several lines up to here. If those are rows, remove the quotes');
    }
    for (const column of used) {
      const value = row.cells[column] ?? '';
      if (!DECIMAL_COMMA.test(value)) continue;
      checkDecimalComma(
        value,
        row.line,
        delimiter === ';' && !quoted().has(`"${value}"`),
        commaColumns.has(column) ? () => {} : warn,
      );
      commaColumns.add(column);
    }
  };
  return {
    line: Math.max(1, header.line),
    names,
    forEach(visit) {
      const skipped = commentsOf(text, delimiter).find((row) => row.line > header.line && widthOf(row) === width);
      if (skipped && (width > 1 || !/\s/.test(skipped.cells[0] ?? '')))
        warn(skipped.line, 'this row starts with #, and is left out. In "quotes", # is a value');
      forEachRow(text, delimiter, (row) => {
        if (row.line < header.line && widthOf(row) >= width) {
          warn(row.line, `this row is left out as a title, since the header seems to be on line ${header.line}`);
        }
        if (row.line <= header.line) return;
        check(row);
        visit(row);
      });
    },
  };
}
