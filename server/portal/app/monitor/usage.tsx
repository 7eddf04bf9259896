import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { UsageKey, UsageRow } from '../../../../protocol/jobs/campaign/api.ts';
import { get } from '../api.ts';
import { formatNumber, formatSeconds, formatSize } from '../format.ts';
import { Choice } from '../parts/controls.tsx';
import { Loaded } from '../parts/layout.tsx';
import { type Column, TableCard } from '../parts/table.tsx';
import { useLive } from '../use-live.ts';

const DAYS = 30;
const KEYS: Record<UsageKey, string> = { user: 'User', project: 'Project', resource: 'Resource', day: 'Day' };

const SUMS: Column<UsageRow>[] = [
  { title: 'Attempts', kind: 'number', cell: ({ attempts }) => formatNumber(attempts) },
  { title: 'Wall time', kind: 'number extra', cell: ({ wallSeconds }) => formatSeconds(wallSeconds) },
  { title: 'CPU time', kind: 'number', cell: ({ cpuSeconds }) => formatSeconds(cpuSeconds) },
  { title: 'Peak memory', kind: 'number extra', cell: ({ peakMemoryBytes }) => formatSize(peakMemoryBytes) },
  { title: 'Fetched', kind: 'number extra', cell: ({ bytesFetched }) => formatSize(bytesFetched) },
  { title: 'Sent', kind: 'number extra', cell: ({ bytesSent }) => formatSize(bytesSent) },
  { title: 'Price', kind: 'number', cell: ({ price }) => formatNumber(price) },
];

export function Usage({ isOperator }: { isOperator: boolean }): JSX.Element {
  const [by, setBy] = useState<UsageKey>(isOperator ? 'user' : 'project');
  const since = new Date(Date.now() - DAYS * 86_400_000).toISOString().slice(0, 10);
  const live = useLive(by, () => get<{ usage: UsageRow[] }>('usage', { by, since }));
  const columns = [{ title: KEYS[by], kind: 'wide', cell: (row: UsageRow) => row[by] || 'None' }, ...SUMS];
  return (
    <>
      <TableCard
        label={`${isOperator ? 'Usage' : 'Your usage'} in the last ${DAYS} days`}
        empty={live.value ? 'No job has run' : 'Loading…'}
        actions={<Choice label="Sum by" options={KEYS} value={by} onChoice={setBy} />}
        columns={columns}
        rows={live.value?.usage ?? []}
        keyOf={(row) => row[by] ?? ''}
      />
      {live.error !== undefined && <Loaded live={live}>{() => null}</Loaded>}
    </>
  );
}
