import { Ban, Pause, Play, RotateCw } from 'lucide-preact';
import type { JSX } from 'preact';
import type { CampaignDetail, CampaignSubmitted, StepSummary } from '../../../../protocol/jobs/campaign/api.ts';
import { get, newKey, send } from '../api.ts';
import { capitalised, counted, formatMoment, formatNumber, formatSeconds } from '../format.ts';
import { hasEnded } from '../jobs/actions.tsx';
import { JobList } from '../jobs/job-list.tsx';
import { Why } from '../jobs/why.tsx';
import { Button } from '../parts/controls.tsx';
import { confirmRemoval } from '../parts/dialog.tsx';
import { Badge, Card, Facts, Failure, Loaded, Page } from '../parts/layout.tsx';
import { tell } from '../parts/notices.tsx';
import { type Column, Table } from '../parts/table.tsx';
import { amend, href, hrefOf } from '../route.ts';
import type { PageProps } from '../shell.tsx';
import { refresh, useLive } from '../use-live.ts';
import { Graph, isDrawable } from './graph.tsx';
import { Progress } from './progress.tsx';

const MOST_STEPS_LISTED = 200;

function Actions({ campaign }: { campaign: CampaignDetail }): JSX.Element {
  const { id, state, counts } = campaign;
  const change = (action: string) => (): Promise<void> => send('POST', `campaigns/${id}/${action}`).then(refresh);
  const resubmit = (failed: boolean) => async (): Promise<void> => {
    const submitted = await send<CampaignSubmitted>('POST', `campaigns/${id}/resubmit`, { key: newKey(), failed });
    tell(`Queued ${counted(submitted.jobs, 'job')}`);
    location.assign(hrefOf(submitted.id));
    refresh();
  };
  const isOver = hasEnded(campaign);
  const isBroken = counts.FAILED + counts.CANCELED + counts.EXPIRED > 0 || (isOver && state !== 'FINISHED');
  const cancel = (): void =>
    confirmRemoval('Cancel', `campaign ${id}`, 'Its running jobs are stopped, and no more start.', change('cancel'));
  return (
    <>
      {isBroken && (
        <Button kind="primary" icon={RotateCw} onClick={resubmit(true)}>
          Rerun what failed
        </Button>
      )}
      {isOver && (
        <Button icon={RotateCw} onClick={resubmit(false)}>
          Run all again
        </Button>
      )}
      {state === 'FROZEN' && (
        <Button icon={Play} onClick={change('thaw')}>
          Thaw
        </Button>
      )}
      {!isOver && state !== 'FROZEN' && (
        <Button icon={Pause} onClick={change('freeze')}>
          Freeze
        </Button>
      )}
      {!isOver && (
        <Button icon={Ban} onClick={cancel}>
          Cancel
        </Button>
      )}
    </>
  );
}

function Steps({ campaign: { id, steps } }: { campaign: CampaignDetail }): JSX.Element {
  const columns: Column<StepSummary>[] = [
    { title: 'Step', cell: ({ name }) => <a href={href('campaign', { id, step: name })}>{name}</a> },
    { title: 'State', cell: ({ state }) => <Badge state={state} /> },
    { title: 'Progress', cell: ({ counts }) => <Progress counts={counts} /> },
    {
      title: 'After',
      kind: 'extra',
      cell: ({ after }) => after.slice(0, 3).join(', ') + (after.length > 3 ? ', …' : ''),
    },
    { title: 'Note', kind: 'wide extra', cell: ({ reason, round }) => reason ?? (round && `Round ${round}`) },
  ];
  const isQuiet = ({ state }: StepSummary): number => Number(state !== 'RUNNING' && state !== 'FAILED');
  const isCut = steps.length > MOST_STEPS_LISTED;
  const rows = isCut ? steps.toSorted((a, b) => isQuiet(a) - isQuiet(b)).slice(0, MOST_STEPS_LISTED) : steps;
  return (
    <Card
      title="Steps"
      actions={
        isCut && (
          <span class="muted">
            {rows.length} of {formatNumber(steps.length)}, running and failed ones first
          </span>
        )
      }
    >
      {isDrawable(steps) && <Graph steps={steps} />}
      <Table label="Steps" columns={columns} rows={rows} keyOf={({ name }) => name} />
    </Card>
  );
}

function Summary({ campaign }: { campaign: CampaignDetail }): JSX.Element {
  const { id, user, project, total, submittedAt, endedAt, expires, secondsLeft, counts } = campaign;
  const facts = {
    Id: id,
    User: user,
    Project: project,
    Jobs: formatNumber(total),
    Submitted: formatMoment(submittedAt),
    Ended: endedAt && formatMoment(endedAt),
    Expires: !endedAt && expires && formatMoment(expires),
    'Time left': secondsLeft !== undefined && `About ${formatSeconds(secondsLeft)}`,
  };
  return (
    <Card>
      <Facts facts={facts} />
      <div class="inset stack">
        <Progress counts={counts} hasLegend />
      </div>
    </Card>
  );
}

export function CampaignPage({ me, query }: PageProps): JSX.Element {
  const { id = '', step } = query;
  const live = useLive(
    id,
    () => get<CampaignDetail>(`campaigns/${encodeURIComponent(id)}`),
    (campaign) => !hasEnded(campaign),
  );
  const { value: campaign } = live;
  const above = (
    <nav class="trail" aria-label="Above">
      <a href={href('campaigns')}>Campaigns</a>
    </nav>
  );
  return (
    <Page
      title={campaign?.name || `Campaign ${id}`}
      above={above}
      beside={campaign && <Badge state={campaign.state} />}
      actions={campaign && <Actions campaign={campaign} />}
    >
      <Loaded live={live}>
        {(campaign) => (
          <>
            {campaign.reason && <Failure error={capitalised(campaign.reason)} />}
            <Summary campaign={campaign} />
            {campaign.state === 'QUEUED' && <Why subject={`campaigns/${id}`} />}
            {(campaign.steps.length > 1 || campaign.steps[0]?.round) && <Steps campaign={campaign} />}
            <div class="page-head">
              <h2>{step ? `Jobs of step ${step}` : 'Jobs'}</h2>
              {step && (
                <Button kind="quiet" onClick={() => amend({ step: undefined, pages: undefined })}>
                  Show all steps
                </Button>
              )}
            </div>
            <JobList me={me} query={query} campaign={id} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
