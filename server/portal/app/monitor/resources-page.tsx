import { Plus, Server } from 'lucide-preact';
import type { JSX } from 'preact';
import type { ResourceInfo } from '../../../../protocol/jobs/api.ts';
import { get } from '../api.ts';
import { capitalised, counted, formatMoment, formatSize } from '../format.ts';
import { Button } from '../parts/controls.tsx';
import { Badge, Card, Empty, Loaded, Page } from '../parts/layout.tsx';
import { type Column, Table } from '../parts/table.tsx';
import type { PageProps } from '../shell.tsx';
import { useLive } from '../use-live.ts';
import { askForResource, ResourceActions } from './resource-actions.tsx';

type Pilot = ResourceInfo['pilots'][number] & { key: string };

const MOST_PILOTS_LISTED = 20;

const isAiling = ({ bannedUntil, problem }: Omit<Pilot, 'key'>): boolean => Boolean(bannedUntil ?? problem);

function health({ bannedUntil, problem, draining }: Pilot): JSX.Element {
  if (bannedUntil) return <Badge state="failed">Banned until {formatMoment(bannedUntil)}</Badge>;
  if (problem) return <Badge state="frozen">{capitalised(problem)}</Badge>;
  return <Badge state={draining ? 'frozen' : 'finished'}>{draining ? 'Draining' : 'Healthy'}</Badge>;
}

const COLUMNS: Column<Pilot>[] = [
  { title: 'Node', kind: 'wide', cell: ({ node }) => node },
  { title: 'Health', cell: health },
  { title: 'Jobs', kind: 'number', cell: ({ running }) => running },
  { title: 'Cores', kind: 'number', cell: ({ capacity }) => capacity.cpus },
  {
    title: 'Memory',
    kind: 'number extra',
    cell: ({ capacity }) => capacity.memoryBytes && formatSize(capacity.memoryBytes),
  },
  { title: 'Confines jobs', kind: 'extra', cell: ({ confined }) => (confined ? 'Yes' : 'No') },
  { title: 'Last heard', kind: 'extra', cell: ({ seenAt }) => formatMoment(seenAt) },
];

function Resource({ resource, isManaged }: { resource: ResourceInfo; isManaged: boolean }): JSX.Element {
  const { name, owner, groups, sandbox, minPrice, paused, pilots, problems } = resource;
  const cores = pilots.reduce((sum, { capacity }) => sum + capacity.cpus, 0);
  const notes = [
    pilots.length > 0 && `${counted(pilots.length, 'pilot')} with ${counted(cores, 'core')}`,
    owner ? `only for ${owner}` : `for ${groups.join(', ')}`,
    sandbox && 'less trusted',
    minPrice && `${minPrice} a CPU-hour`,
  ];
  const [state, label] = paused
    ? ['frozen', 'Paused']
    : pilots.length > 0
      ? ['finished', 'Online']
      : ['waiting', 'Offline'];
  const rows = pilots
    .map((pilot, index) => ({ ...pilot, key: String(index) }))
    .sort((a, b) => Number(isAiling(b)) - Number(isAiling(a)));
  return (
    <section class="card" aria-label={name}>
      <div class="card-head">
        <h2>{name}</h2>
        <Badge state={state}>{label}</Badge>
        <span class="muted">{capitalised(notes.filter(Boolean).join(' · '))}</span>
        <div class="actions">{isManaged && <ResourceActions resource={resource} />}</div>
      </div>
      {rows.length > 0 && (
        <Table
          label={`Pilots of ${name}`}
          columns={COLUMNS}
          rows={rows.slice(0, MOST_PILOTS_LISTED)}
          keyOf={({ key }) => key}
        />
      )}
      {problems.slice(0, MOST_PILOTS_LISTED).map((problem) => (
        <p class="card-foot" key={problem}>
          <Badge state="failed">Factory</Badge> {problem}
        </p>
      ))}
      {rows.length > MOST_PILOTS_LISTED && (
        <p class="card-foot muted">And {rows.length - MOST_PILOTS_LISTED} more. Those with a problem come first.</p>
      )}
    </section>
  );
}

export function ResourcesPage({ me }: PageProps): JSX.Element {
  const live = useLive('resources', () => get<{ resources: ResourceInfo[] }>('resources'));
  const add = (
    <Button kind="primary" icon={Plus} onClick={() => askForResource(me)}>
      Add resource
    </Button>
  );
  return (
    <Page title="Resources" actions={add}>
      <Loaded live={live}>
        {({ resources }) =>
          resources.length > 0 ? (
            resources.map((resource) => (
              <Resource key={resource.name} resource={resource} isManaged={me.operator || resource.owner === me.name} />
            ))
          ) : (
            <Card>
              <Empty icon={Server} title="No resources yet">
                Jobs wait until there is one. Adding one gives a command to run on its machines.
              </Empty>
            </Card>
          )
        }
      </Loaded>
    </Page>
  );
}
