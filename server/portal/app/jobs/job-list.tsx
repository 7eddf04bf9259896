import { ListChecks } from 'lucide-preact';
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { JobSummary, JobList as Reply } from '../../../../protocol/jobs/api.ts';
import { get, type Query } from '../api.ts';
import { counted, formatMoment, formatSeconds, formatSize } from '../format.ts';
import { Button } from '../parts/controls.tsx';
import { Badge, Empty, Loaded } from '../parts/layout.tsx';
import { type Column, pickColumn, Table } from '../parts/table.tsx';
import { href, hrefOf } from '../route.ts';
import type { PageProps } from '../shell.tsx';
import { useLive } from '../use-live.ts';
import { JobActions } from './actions.tsx';
import { beforeOf, Filters, filterOf, PAGE_ROWS, Pager } from './filters.tsx';

const LARGEST_PAGE = 5000;

export function runTime({ state, startedAt, endedAt }: JobSummary): string | undefined {
  if (!startedAt || (!endedAt && state !== 'EXECUTING')) return undefined;
  return formatSeconds(Math.max(0, (endedAt ? Date.parse(endedAt) : Date.now()) - Date.parse(startedAt)) / 1000);
}

const COLUMNS: Column<JobSummary>[] = [
  { title: 'Id', kind: 'muted', cell: ({ id }) => id },
  {
    title: 'Job',
    kind: 'wide',
    cell: ({ id, name, command, reason }) => (
      <a href={hrefOf(id)} title={reason ?? command}>
        {name || <code>{command}</code>}
      </a>
    ),
  },
  { title: 'State', cell: ({ state }) => <Badge state={state} /> },
  { title: 'Resource', kind: 'extra', cell: ({ resource }) => resource },
  { title: 'Submitted', kind: 'extra', cell: ({ submittedAt }) => formatMoment(submittedAt) },
  { title: 'Ran', kind: 'number extra', cell: runTime },
  {
    title: 'Fetched',
    kind: 'number extra',
    cell: ({ statistics: used }) =>
      used?.inputs ? `${formatSize(used.bytesFetched)} of ${formatSize(used.inputBytes)}` : '',
  },
];

async function allMatching(filter: Query): Promise<JobSummary[]> {
  const jobs: JobSummary[] = [];
  for (let page: Reply = { jobs: [] }; ; ) {
    page = await get<Reply>('jobs', { ...filter, before: page.next, limit: LARGEST_PAGE });
    jobs.push(...page.jobs);
    if (!page.next) return jobs;
  }
}

/** Of one campaign, or else of those that are in none. */
export function JobList({ me, query, campaign }: PageProps & { campaign?: string }): JSX.Element {
  const filter = { ...filterOf(query), campaign: campaign ?? 'none' };
  const [key, before] = [JSON.stringify(filter), beforeOf(query)];
  const live = useLive(key + before, () => get<Reply>('jobs', { ...filter, before, limit: PAGE_ROWS }));
  // Jobs on other pages are known only as they were when they were picked.
  const [choice, setChoice] = useState({ key, jobs: new Map<string, JobSummary>() });
  const { jobs = [], next } = live.value ?? {};
  const known = new Map([...(choice.key === key ? choice.jobs : [])]);
  const picked = new Set(known.keys());
  for (const job of jobs) known.set(job.id, job);
  const pick = (some: JobSummary[]): void => setChoice({ key, jobs: new Map(some.map((job) => [job.id, job])) });
  const jobsOf = (ids: Set<string>): JobSummary[] => Array.from(ids, (id) => known.get(id) as JobSummary);
  const columns = [
    pickColumn(
      jobs,
      ({ id }) => id,
      picked,
      (ids) => pick(jobsOf(ids)),
    ),
    ...COLUMNS,
    ...(query.user ? [{ title: 'User', cell: ({ user }: JobSummary) => user }] : []),
  ];
  const isFiltered = Object.values(filterOf(query)).some(Boolean);
  return (
    <section class="card">
      <div class="card-head">
        <Filters me={me} query={query} words={campaign ? ['Name', 'Resource'] : ['Name', 'Project', 'Resource']} />
      </div>
      {picked.size > 0 && (
        <div class="card-head selection">
          <strong>{counted(picked.size, 'job')} selected</strong>
          {(next || before) && (
            <Button kind="quiet" onClick={async () => pick(await allMatching(filter))}>
              Select all that match
            </Button>
          )}
          <Button kind="quiet" onClick={() => pick([])}>
            Clear
          </Button>
          <div class="actions">
            <JobActions jobs={jobsOf(picked)} />
          </div>
        </div>
      )}
      <Loaded live={live}>
        {() =>
          jobs.length > 0 ? (
            <Table label="Jobs" columns={columns} rows={jobs} keyOf={({ id }) => id} />
          ) : (
            <Empty icon={ListChecks} title={isFiltered ? 'No job matches' : 'No jobs yet'}>
              {!isFiltered && !campaign && (
                <>
                  <a href={href('files')}>Upload your data</a>, and then <a href={href('submit')}>submit a job</a>.
                </>
              )}
            </Empty>
          )
        }
      </Loaded>
      <Pager query={query} next={next} />
    </section>
  );
}
