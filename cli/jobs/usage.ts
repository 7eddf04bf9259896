import { stringify } from 'csv-stringify/sync';
import { MigError } from '../../protocol/errors.ts';
import { USAGE_KEYS, type UsageKey, type UsageRow } from '../../protocol/jobs/campaign/api.ts';
import { readDay } from '../../protocol/jobs/times.ts';
import { formatSize } from '../../protocol/units.ts';
import { printable } from '../files/text.ts';
import { writeBytes } from '../output.ts';
import { clock, formatPrice } from './render.ts';
import type { JobSession } from './session.ts';

type UsageOptions = Partial<Record<'since' | 'until' | 'user' | 'project' | 'resource', string>> & {
  by: string;
  csv?: boolean;
};

const AMOUNTS = [
  { key: 'attempts', heading: 'ATTEMPTS', column: 'attempts', format: String },
  { key: 'wallSeconds', heading: 'WALL', column: 'wall_seconds', format: clock },
  { key: 'cpuSeconds', heading: 'CPU', column: 'cpu_seconds', format: clock },
  { key: 'peakMemoryBytes', heading: 'MEMORY', column: 'peak_memory_bytes', format: formatSize },
  { key: 'bytesFetched', heading: 'FETCHED', column: 'bytes_fetched', format: formatSize },
  { key: 'bytesSent', heading: 'SENT', column: 'bytes_sent', format: formatSize },
  { key: 'price', heading: 'PRICE', column: 'price', format: formatPrice },
] as const;

function keyNamed(typed: string): UsageKey {
  const key = USAGE_KEYS.find((known) => known === typed.trim().toLowerCase());
  if (key) return key;
  throw new MigError('usage', `--by takes ${USAGE_KEYS.join(', ')}, with commas between them, and not "${typed}"`);
}

/** Users choose the names. Quoted, none is cut in two where a semicolon is the separator, and none starts a formula. */
function csvOf(rows: UsageRow[], keys: UsageKey[]): string {
  const records = rows.map((row) => [
    ...keys.map((key) => printable(row[key] ?? '').trimStart()),
    ...AMOUNTS.map(({ key }) => Number(row[key].toFixed(6))),
  ]);
  const headings = [...keys, ...AMOUNTS.map(({ column }) => column)];
  return stringify([headings]) + stringify(records, { escape_formulas: true, quoted_string: true });
}

function tableOf(rows: UsageRow[], keys: UsageKey[]): string[][] {
  const totals = AMOUNTS.map(({ key, format }) =>
    format(rows.reduce((sum, row) => (key === 'peakMemoryBytes' ? Math.max(sum, row[key]) : sum + row[key]), 0)),
  );
  return [
    [...keys.map((key) => key.toUpperCase()), ...AMOUNTS.map(({ heading }) => heading)],
    ...rows.map((row) => [
      ...keys.map((key) => row[key] || '-'),
      ...AMOUNTS.map(({ key, format }) => format(row[key])),
    ]),
    ...(rows.length > 1 ? [[...keys.map((_, index) => (index === 0 ? '(total)' : '')), ...totals]] : []),
  ];
}

export async function usage(session: JobSession, _: string[], options: UsageOptions): Promise<void> {
  const { user, project, resource } = options;
  const keys = [...new Set(options.by.split(',').map(keyNamed))];
  const [since, until] = [options.since, options.until].map((day) => (day === undefined ? day : readDay(day)));
  if (since && until && until < since) throw new MigError('usage', `--until ${until} lies before --since ${since}`);
  const rows = await session.api.usage({ by: keys.join(), since, until, user, project, resource });
  if (options.csv) await writeBytes(process.stdout, Buffer.from(csvOf(rows, keys)));
  else session.print(rows, () => tableOf(rows, keys));
}
