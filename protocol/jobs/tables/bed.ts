/** BED: intervals on a genome, counted from 0 and without their end. Its columns have standard names. */
import { quote } from '../mrsl/findings.ts';
import { namesOf } from './names.ts';
import { commentsOf, forEachRow, headOf, type Row, widthOf } from './rows.ts';
import type { Sheet } from './sheet.ts';
import { LineError } from './text.ts';

const STANDARD = [
  ...['chrom', 'start', 'end', 'name', 'score', 'strand'],
  ...['thick_start', 'thick_end', 'item_rgb', 'block_count', 'block_sizes', 'block_starts'],
];
const POSITION = /^\d{1,15}$/;

const isInterval = ({ cells: [chrom, start = '', end = ''] }: Row): boolean =>
  chrom !== '' && POSITION.test(start) && POSITION.test(end);

/** A title has no positions, and a mistyped first interval must not pass for one. */
function isMeantAsInterval(row: Row): boolean {
  const words = widthOf(row) === 1 ? (row.cells[0] ?? '').split(/\s+/) : row.cells;
  const positions = words.slice(1, 3).filter((word) => /^-?\d[\d.,e+]*$/i.test(word));
  return !row.isComment && positions.length >= (widthOf(row) > 2 ? 1 : 2);
}

function checkInterval(row: Row, first: Row): void {
  const [, start, end] = row.cells;
  if (!isInterval(row)) {
    const typed = quote(row.cells.slice(0, 3).join(' '));
    throw new LineError(row.line, `${typed} is not a chromosome, a start and an end. Write positions as plain digits`);
  }
  if (Number(end) < Number(start)) throw new LineError(row.line, `the end, ${end}, lies before the start, ${start}`);
  if (row.cells.length < widthOf(first) || widthOf(row) > first.cells.length) {
    throw new LineError(row.line, `this row has ${widthOf(row)} columns, and line ${first.line} has ${widthOf(first)}`);
  }
}

/** Undefined if no row is an interval. */
export function bedSheet(whole: string, delimiters: string[], wanted: string[], named?: string[]): Sheet | undefined {
  const tabbed = whole.replace(/^"?(track|browser)([ \t;,].*)?$/gm, '');
  const spaced = tabbed.replace(/^ +| +$/gm, '').replace(/[ \t]+/g, ' ');
  for (const delimiter of [...delimiters, ' ']) {
    const text = delimiter === ' ' ? spaced : tabbed;
    const head = headOf(text, delimiter);
    const first = head.find(isInterval);
    if (!first) continue;
    const above = [...commentsOf(text, delimiter), ...head].filter(({ line }) => line < first.line);
    const mistyped = above.find(isMeantAsInterval);
    if (mistyped) checkInterval(mistyped, first);
    const header = above.findLast(({ cells }) => /^chr/i.test(cells[0] ?? '') && /start/i.test(cells[1] ?? ''));
    const own = namesOf(named ? { ...first, cells: named } : (header ?? { ...first, cells: [] }));
    const standard = STANDARD.slice(0, first.cells.length);
    const columns = new Map([...standard.entries(), ...own.entries()].map(([at, name]) => [name, at]));
    columns.set('chrom_start', 1).set('chrom_end', 2);
    const hasRegion = columns.has('region');
    return {
      line: first.line,
      names: [...(hasRegion ? [] : ['region']), ...columns.keys()],
      forEach: (visit) =>
        forEachRow(text, delimiter, (row) => {
          if (row.line < first.line) return;
          checkInterval(row, first);
          const [chrom, start, end] = row.cells;
          if (Number(start) === Number(end) && !hasRegion && wanted.includes('region')) {
            throw new LineError(row.line, 'this interval is empty, and has no {region}. BED counts its start from 0');
          }
          const cells = Array.from(columns.values(), (at) => row.cells[at] ?? '');
          visit({ ...row, cells: hasRegion ? cells : [`${chrom}:${Number(start) + 1}-${end}`, ...cells] });
        }),
    };
  }
  return undefined;
}
