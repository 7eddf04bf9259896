/** Draws only the rows in view, so that a folder of any size scrolls alike. */
import { ArrowDown, ArrowUp, File, FileX, Folder, Pencil, Trash2 } from 'lucide-preact';
import type { JSX } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { Entry } from '../../../../protocol/files.ts';
import { formatMoment, formatSize } from '../format.ts';
import { Button } from '../parts/controls.tsx';
import { type Column, cellsOf, Head, pickColumn } from '../parts/table.tsx';
import { href } from '../route.ts';
import { askToDelete, askToRename, DownloadLink } from './actions.tsx';
import { join } from './paths.ts';

/** As in the style sheet. */
const ROW_PIXELS = 40;
const SPARE_ROWS = 15;
const ICONS = { file: File, folder: Folder, unavailable: FileX };

const byName = new Intl.Collator(undefined, { numeric: true }).compare;
const sizeOf = (entry: Entry): number => ('size' in entry ? entry.size : 0);
const timeOf = (entry: Entry): number => ('mtimeMs' in entry ? entry.mtimeMs : 0);
const ORDERS = {
  Name: (a: Entry, b: Entry) => byName(a.path, b.path),
  Size: (a: Entry, b: Entry) => sizeOf(a) - sizeOf(b),
  Changed: (a: Entry, b: Entry) => timeOf(a) - timeOf(b),
};

interface Props {
  folder: string;
  entries: Entry[];
  picked: Set<string>;
  setPicked(names: Set<string>): void;
}

function Name({ folder, entry }: { folder: string; entry: Entry }): JSX.Element {
  const Icon = ICONS[entry.type];
  return (
    <span class={`file-name ${entry.type}`}>
      <Icon aria-label={entry.type} role="img" />
      {entry.type === 'unavailable' ? (
        <span>
          {entry.path} ({entry.reason})
        </span>
      ) : (
        <a href={href('files', { path: join(folder, entry.path) })}>{entry.path}</a>
      )}
    </span>
  );
}

function Tools({ path, entry }: { path: string; entry: Entry }): JSX.Element {
  return (
    <>
      {entry.type === 'file' && <DownloadLink path={path} />}
      <Button kind="quiet" icon={Pencil} label={`Rename ${entry.path}`} onClick={() => askToRename(path)} />
      <Button kind="quiet" icon={Trash2} label={`Delete ${entry.path}`} onClick={() => askToDelete([path])} />
    </>
  );
}

export function FileTable({ folder, entries, picked, setPicked }: Props): JSX.Element {
  const [[order, sign], setOrder] = useState<[keyof typeof ORDERS, number]>(['Name', 1]);
  const [top, setTop] = useState(0);
  const rows = useMemo(
    () =>
      entries.toSorted(
        (a, b) => Number(b.type === 'folder') - Number(a.type === 'folder') || sign * ORDERS[order](a, b),
      ),
    [entries, order, sign],
  );
  const Arrow = sign > 0 ? ArrowUp : ArrowDown;
  const sortable = (title: keyof typeof ORDERS, kind: string, cell: Column<Entry>['cell']): Column<Entry> => {
    const head = (
      <button type="button" class="sort" onClick={() => setOrder([title, title === order ? -sign : 1])}>
        {title}
        {title === order && <Arrow role="img" aria-label={sign > 0 ? 'ascending' : 'descending'} />}
      </button>
    );
    return { title, kind, cell, head };
  };
  const columns = [
    pickColumn(rows, ({ path }) => path, picked, setPicked),
    sortable('Name', 'wide', (entry) => <Name folder={folder} entry={entry} />),
    sortable('Size', 'number extra size', (entry) => entry.type === 'file' && formatSize(entry.size)),
    sortable('Changed', 'extra moment', (entry) => entry.type !== 'unavailable' && formatMoment(entry.mtimeMs)),
    {
      title: 'Actions',
      kind: 'tools',
      cell: (entry: Entry) => <Tools path={join(folder, entry.path)} entry={entry} />,
    },
  ];

  const count = Math.ceil(innerHeight / ROW_PIXELS) + 2 * SPARE_ROWS;
  const first = Math.max(0, Math.min(top - SPARE_ROWS, rows.length - count));
  const room = { paddingTop: `${first * ROW_PIXELS}px`, height: `${(rows.length + 1) * ROW_PIXELS}px` };
  return (
    <div
      class="scroller file-table"
      onScroll={(event) => setTop(Math.floor(event.currentTarget.scrollTop / ROW_PIXELS))}
    >
      <div style={room}>
        <table aria-label="Files" aria-rowcount={rows.length + 1}>
          <Head columns={columns} />
          <tbody>
            {rows.slice(first, first + count).map((entry, index) => (
              <tr key={entry.path} aria-rowindex={first + index + 2}>
                {cellsOf(columns, entry)}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
    </div>
  );
}
