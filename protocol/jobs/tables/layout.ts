/** Finds a table's delimiter and header. The best evidence is which row holds the names that the job uses. */
import { columnOf, nameOf } from './names.ts';
import { commentsOf, headOf, type Row, widthOf } from './rows.ts';
import { LineError } from './text.ts';

export interface Layout {
  delimiter: string;
  /** The rows come after its line. */
  header: Row;
}

interface Candidate extends Layout {
  /** How many of the wanted names it holds. */
  found: number;
  /** Whether it was split, and the row below it is about as wide. That below a title is not. */
  fits: boolean;
  next?: Row;
}

function candidatesOf(text: string, delimiter: string, wanted: string[]): Candidate[] {
  const rows = headOf(text, delimiter);
  return [...commentsOf(text, delimiter), ...rows]
    .sort((a, b) => a.line - b.line)
    .map((header) => {
      const names = header.cells.map(nameOf);
      const next = rows.find(({ line }) => line > header.line);
      const width = widthOf(header);
      const fits =
        header.cells.length > 1 && next !== undefined && widthOf(next) <= width && width <= next.cells.length;
      return { delimiter, header, next, fits, found: wanted.filter((name) => columnOf(names, name) >= 0).length };
    });
}

export function sameNames(a: Row, b: Row): boolean {
  const width = widthOf(a);
  return (
    width === widthOf(b) && a.cells.slice(0, width).every((cell, at) => nameOf(cell) === nameOf(b.cells[at] ?? ''))
  );
}

/** With `found` 0 it is only a guess, fit for a message. */
export function findHeader(text: string, delimiters: string[], wanted: string[]): Layout & { found: number } {
  // Of a single column, any delimiter makes sense. The last is the comma, which shows the most faults.
  const candidates = delimiters.toReversed().flatMap((delimiter) => candidatesOf(text, delimiter, wanted));
  const isWide = ({ header }: Candidate) => Number(header.cells.length > 1);
  const [best] = candidates.sort(
    (a, b) =>
      b.found - a.found ||
      isWide(b) - isWide(a) ||
      Number(b.fits) - Number(a.fits) ||
      (a.found === 0 ? widthOf(b.header) - widthOf(a.header) : 0),
  );
  if (!best) throw new LineError(1, 'there is no row in this table');
  const later = candidates.find(
    ({ delimiter, header, found }) =>
      found === best.found && delimiter === best.delimiter && header.line > best.header.line && !header.isComment,
  );
  if (
    later &&
    best.found > 0 &&
    !best.header.isComment &&
    !(widthOf(later.header) > 1 && sameNames(best.header, later.header))
  ) {
    throw new LineError(
      best.header.line,
      `either this row or line ${later.header.line} could be the header. If this is a title, remove it or put # before it`,
    );
  }
  const rival = candidates.find(({ header, found }) => header === best.next && found === best.found);
  if (!best.header.isComment || !rival || best.found === 0) return best;
  if (sameNames(best.header, rival.header) || widthOf(rival.header) === 1) return rival;
  throw new LineError(
    best.header.line,
    `either this comment or line ${rival.header.line} could be the header. Remove the comment, or its #`,
  );
}

/** For a table whose columns the user has named. A first row of just those names is a header all the same. */
export function layoutFor(text: string, delimiters: string[], columns: string[]): Layout {
  const named = { line: 0, cells: columns };
  const tried = delimiters.map((delimiter) => {
    const rows = headOf(text, delimiter);
    const fitting = rows.filter((row) => widthOf(row) <= columns.length && columns.length <= row.cells.length);
    return { delimiter, first: rows[0], fitting: fitting.length, splits: rows[0]?.cells.length ?? 0 };
  });
  const [best, second] = tried.sort((a, b) => b.fitting - a.fitting || b.splits - a.splits);
  if (!best?.first) throw new LineError(1, 'there is no row in this table');
  if (columns.length > 1 && best.delimiter !== '\t' && best.fitting > 0 && best.fitting === second?.fitting) {
    throw new LineError(
      best.first.line,
      'either commas or semicolons could separate these columns. Put a line "sep=;" or "sep=," first',
    );
  }
  return { delimiter: best.delimiter, header: sameNames(named, best.first) ? best.first : named };
}
