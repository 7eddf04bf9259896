import type { JSX } from 'preact';
import type { JobDetail } from '../../../../protocol/jobs/api.ts';
import { get } from '../api.ts';
import { capitalised, counted, formatMoment, formatNumber, formatSeconds, formatSize } from '../format.ts';
import { Badge, Card, Facts, Failure, Loaded, Page } from '../parts/layout.tsx';
import { href, hrefOf } from '../route.ts';
import type { PageProps } from '../shell.tsx';
import { useLive } from '../use-live.ts';
import { hasEnded, JobActions } from './actions.tsx';
import { Footprints } from './footprints.tsx';
import { runTime } from './job-list.tsx';
import { Output } from './output.tsx';
import { Results } from './results.tsx';
import { Why } from './why.tsx';

const MOST_COMMANDS = 100;

const listed = (parts: unknown[]): string => parts.filter(Boolean).join(', ');

function Event({ at, state, attempt, resource, note, cost }: JobDetail['history'][number]): JSX.Element {
  const used = cost && [
    `${formatSeconds(cost.wallSeconds)} in all`,
    `${formatSeconds(cost.cpuSeconds)} of CPU`,
    cost.peakMemoryBytes && `${formatSize(cost.peakMemoryBytes)} of memory`,
    cost.price && `price ${formatNumber(cost.price)}`,
  ];
  return (
    <li class={state.toLowerCase()}>
      <Badge state={state} /> <time class="muted">{formatMoment(at)}</time>
      {attempt && (
        <p>
          Attempt {attempt} on {resource}
        </p>
      )}
      {note && <p>{capitalised(note)}</p>}
      {used && <p class="muted">{listed(used)}</p>}
    </li>
  );
}

function Summary({ job }: { job: JobDetail }): JSX.Element {
  const { needs, commands } = job.spec;
  const facts = {
    Id: job.id,
    User: job.user,
    Campaign: job.campaign && (
      <a href={hrefOf(job.campaign)}>
        {job.campaign}, step {job.step}
      </a>
    ),
    Project: job.project,
    Resource: job.resource,
    Needs: listed([
      counted(needs.cpus, 'core'),
      needs.memoryBytes && formatSize(needs.memoryBytes),
      needs.seconds && formatSeconds(needs.seconds),
    ]),
    Ran: runTime(job),
    'Exit code': job.exitCode,
    Verified: job.verified,
  };
  return (
    <Card>
      <Facts facts={facts} />
      <pre class="commands">{commands.slice(0, MOST_COMMANDS).join('\n')}</pre>
    </Card>
  );
}

export function JobPage({ me, query: { id = '' } }: PageProps): JSX.Element {
  const live = useLive(
    id,
    () => get<JobDetail>(`jobs/${encodeURIComponent(id)}`),
    (job) => !hasEnded(job),
  );
  const { value: job } = live;
  const above = (
    <nav class="trail" aria-label="Above">
      <a href={job?.campaign ? hrefOf(job.campaign) : href('jobs')}>
        {job?.campaign ? `Campaign ${job.campaign}` : 'Jobs'}
      </a>
    </nav>
  );
  return (
    <Page
      title={job?.name || `Job ${id}`}
      above={above}
      beside={job && <Badge state={job.state} />}
      actions={job && <JobActions jobs={[job]} isOwnPage />}
    >
      <Loaded live={live}>
        {(job) => (
          <>
            {job.state === 'FAILED' && job.reason && <Failure error={job.reason} />}
            <Summary job={job} />
            <div class="columns">
              <div class="stack">
                {job.state === 'QUEUED' && <Why subject={`jobs/${job.id}`} />}
                {job.statistics?.inputs ? <Footprints statistics={job.statistics} /> : null}
                {job.user === me.name && job.attempts > 0 && <Output job={job} />}
                {job.user === me.name && hasEnded(job) && <Results job={job} />}
              </div>
              <Card title="Timeline">
                <ol class="timeline">
                  {job.history.map((event) => (
                    <Event key={event.at + event.state} {...event} />
                  ))}
                </ol>
              </Card>
            </div>
          </>
        )}
      </Loaded>
    </Page>
  );
}
