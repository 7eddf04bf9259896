import type { ComponentChildren, JSX } from 'preact';
import { Card, Empty } from './layout.tsx';

export interface Column<Row> {
  title: string;
  /** Stands for the title, which is then only read out. */
  head?: ComponentChildren;
  /** `number` aligns right, `wide` takes the room that is left, and `extra` is left out on a narrow screen. */
  kind?: string;
  cell(row: Row): ComponentChildren;
}

interface TableProps<Row> {
  label: string;
  columns: Column<Row>[];
  rows: Row[];
  keyOf(row: Row): string;
}

export function Head<Row>({ columns }: Pick<TableProps<Row>, 'columns'>): JSX.Element {
  return (
    <thead>
      <tr aria-rowindex={1}>
        {columns.map(({ title, head, kind }) => (
          <th key={title} scope="col" class={kind}>
            {head ?? (kind?.includes('tools') ? <span class="unseen">{title}</span> : title)}
          </th>
        ))}
      </tr>
    </thead>
  );
}

export function cellsOf<Row>(columns: Column<Row>[], row: Row): JSX.Element[] {
  return columns.map(({ title, kind, cell }) => (
    <td key={title} class={kind}>
      {cell(row)}
    </td>
  ));
}

export function Table<Row>({ label, columns, rows, keyOf }: TableProps<Row>): JSX.Element {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, and the keyboard must be able to do that
    <section class="scroller" tabIndex={0} aria-label={label}>
      <table>
        <Head columns={columns} />
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)}>{cellsOf(columns, row)}</tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}

export function TableCard<Row>({
  empty,
  actions,
  ...table
}: TableProps<Row> & { empty: string; actions?: ComponentChildren }): JSX.Element {
  return (
    <Card title={table.label} actions={actions}>
      {table.rows.length > 0 ? <Table {...table} /> : <Empty title={empty} />}
    </Card>
  );
}

/** A column of check boxes. `picked` may hold keys of rows that are no longer there. */
export function pickColumn<Row>(
  rows: Row[],
  keyOf: (row: Row) => string,
  picked: Set<string>,
  setPicked: (keys: Set<string>) => void,
): Column<Row> {
  const areAll = rows.length > 0 && picked.size >= rows.length && rows.every((row) => picked.has(keyOf(row)));
  const toggle = (key: string): void => {
    const keys = new Set(picked);
    if (!keys.delete(key)) keys.add(key);
    setPicked(keys);
  };
  return {
    title: 'Selected',
    kind: 'pick',
    head: (
      <input
        type="checkbox"
        aria-label="Select all"
        checked={areAll}
        onChange={() => setPicked(new Set(areAll ? [] : rows.map(keyOf)))}
      />
    ),
    cell: (row) => (
      <input
        type="checkbox"
        aria-label={`Select ${keyOf(row)}`}
        checked={picked.has(keyOf(row))}
        onChange={() => toggle(keyOf(row))}
      />
    ),
  };
}
