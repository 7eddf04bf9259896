import { Workflow } from 'lucide-preact';
import type { JSX } from 'preact';
import type { CampaignList, CampaignSummary } from '../../../../protocol/jobs/campaign/api.ts';
import { get } from '../api.ts';
import { formatMoment, formatNumber, formatSeconds } from '../format.ts';
import { beforeOf, Filters, filterOf, PAGE_ROWS, Pager } from '../jobs/filters.tsx';
import { Badge, Empty, Loaded, Page } from '../parts/layout.tsx';
import { type Column, Table } from '../parts/table.tsx';
import { href, hrefOf } from '../route.ts';
import type { PageProps } from '../shell.tsx';
import { useLive } from '../use-live.ts';
import { Progress } from './progress.tsx';

const COLUMNS: Column<CampaignSummary>[] = [
  { title: 'Id', kind: 'muted', cell: ({ id }) => id },
  {
    title: 'Campaign',
    kind: 'wide',
    cell: ({ id, name, command }) => <a href={hrefOf(id)}>{name || <code>{command}</code>}</a>,
  },
  { title: 'State', cell: ({ state }) => <Badge state={state} /> },
  { title: 'Progress', kind: 'extra', cell: ({ counts }) => <Progress counts={counts} /> },
  {
    title: 'Finished',
    kind: 'number',
    cell: ({ counts, total }) => `${formatNumber(counts.FINISHED)} of ${formatNumber(total)}`,
  },
  {
    title: 'Time left',
    kind: 'number extra',
    cell: ({ secondsLeft }) => secondsLeft !== undefined && formatSeconds(secondsLeft),
  },
  { title: 'Submitted', kind: 'extra', cell: ({ submittedAt }) => formatMoment(submittedAt) },
];

export function CampaignsPage({ me, query }: PageProps): JSX.Element {
  const filter = { ...filterOf(query), before: beforeOf(query) };
  const live = useLive(JSON.stringify(filter), () => get<CampaignList>('campaigns', { ...filter, limit: PAGE_ROWS }));
  const columns = query.user ? [...COLUMNS, { title: 'User', cell: ({ user }: CampaignSummary) => user }] : COLUMNS;
  return (
    <Page title="Campaigns">
      <section class="card">
        <div class="card-head">
          <Filters me={me} query={query} words={['Name', 'Project']} />
        </div>
        <Loaded live={live}>
          {({ campaigns }) =>
            campaigns.length > 0 ? (
              <Table label="Campaigns" columns={columns} rows={campaigns} keyOf={({ id }) => id} />
            ) : (
              <Empty
                icon={Workflow}
                title={Object.values(filter).some(Boolean) ? 'No campaign matches' : 'No campaigns yet'}
              >
                A campaign is many jobs under one id. <a href={href('submit', { with: 'editor' })}>The editor</a> has
                examples.
              </Empty>
            )
          }
        </Loaded>
        <Pager query={query} next={live.value?.next} />
      </section>
    </Page>
  );
}
