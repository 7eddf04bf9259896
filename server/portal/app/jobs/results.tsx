import type { JSX } from 'preact';
import { codeOf } from '../../../../protocol/errors.ts';
import type { Entry } from '../../../../protocol/files.ts';
import type { JobDetail } from '../../../../protocol/jobs/api.ts';
import { hasWildcard, PathPattern } from '../../../../protocol/jobs/wildcard.ts';
import { list } from '../api.ts';
import { DownloadLink } from '../files/actions.tsx';
import { join, nameOf, typedPath } from '../files/paths.ts';
import { formatSize } from '../format.ts';
import { Loaded } from '../parts/layout.tsx';
import { type Column, TableCard } from '../parts/table.tsx';
import { href } from '../route.ts';
import { once, useLive } from '../use-live.ts';

const MOST_LISTED = 50;

const COLUMNS: Column<Entry>[] = [
  {
    title: 'Path',
    kind: 'wide',
    cell: ({ path, type }) => <a href={href('files', { path })}>{type === 'folder' ? `${path}/` : path}</a>,
  },
  { title: 'Size', kind: 'number', cell: (entry) => entry.type === 'file' && formatSize(entry.size) },
  { title: 'Actions', kind: 'tools', cell: ({ path, type }) => type === 'file' && <DownloadLink path={path} /> },
];

/** For a wildcard, the folder that its matches went to. */
function destinationsOf({ id, name: jobName = '', spec }: JobDetail): string[] {
  return spec.outputs.slice(0, MOST_LISTED).map(({ name, to, literal }) => {
    const isWildcard = !literal && hasWildcard(name);
    const place = isWildcard
      ? (to ?? new PathPattern(name).base)
      : to === undefined
        ? name
        : /(^|\/)\.?$|^~$/.test(to)
          ? join(to, nameOf(typedPath(name)))
          : to;
    return typedPath(place.replaceAll('+JOBID+', id).replaceAll('+JOBNAME+', () => jobName));
  });
}

async function present(path: string, scope: 'self' | 'tree'): Promise<Entry[]> {
  const entries = await list(path, scope).catch((error) =>
    codeOf(error) === 'not-found' ? [] : Promise.reject(error),
  );
  return entries.map((entry) => ({ ...entry, path: join(path, entry.path) }));
}

async function resultsOf(job: JobDetail): Promise<Entry[]> {
  const published =
    job.state === 'FINISHED' ? await Promise.all(destinationsOf(job).map((path) => present(path, 'self'))) : [];
  const left = (await present(`job_output/${job.id}`, 'tree'))
    .filter(({ type }) => type === 'file')
    .slice(0, MOST_LISTED);
  return [...new Map([...published.flat(), ...left].map((entry) => [entry.path, entry])).values()];
}

export function Results({ job }: { job: JobDetail }): JSX.Element {
  return (
    <Loaded live={useLive(job.id, () => resultsOf(job), once)}>
      {(rows) => (
        <TableCard label="Results" empty="It left no files" columns={COLUMNS} rows={rows} keyOf={({ path }) => path} />
      )}
    </Loaded>
  );
}
