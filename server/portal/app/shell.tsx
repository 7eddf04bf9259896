/** What surrounds every page of a user who is signed in. */
import {
  Activity,
  CircleUser,
  FolderOpen,
  ListChecks,
  type LucideIcon,
  Plus,
  Server,
  Settings,
  Workflow,
} from 'lucide-preact';
import type { JSX } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { Me } from '../../../protocol/portal.ts';
import { AccountPage } from './account.tsx';
import { AdminPage } from './admin/admin-page.tsx';
import { CampaignPage } from './campaigns/campaign-page.tsx';
import { CampaignsPage } from './campaigns/campaigns-page.tsx';
import { FilesPage } from './files/files-page.tsx';
import { UploadTray } from './files/upload-tray.tsx';
import { JobPage } from './jobs/job-page.tsx';
import { JobsPage } from './jobs/jobs-page.tsx';
import { SubmitPage } from './jobs/submit-page.tsx';
import { MonitorPage } from './monitor/monitor-page.tsx';
import { ResourcesPage } from './monitor/resources-page.tsx';
import { Dialogs } from './parts/dialog.tsx';
import { Empty, Page } from './parts/layout.tsx';
import { Notices } from './parts/notices.tsx';
import { href, type Route } from './route.ts';

export interface PageProps {
  me: Me;
  query: Route['query'];
}

interface Place {
  view(props: PageProps): JSX.Element;
  /** Its entry in the menu, or the page whose entry stands for it. */
  menu: [label: string, icon: LucideIcon] | string;
}

const PLACES = new Map<string, Place>([
  ['submit', { view: SubmitPage, menu: ['New job', Plus] }],
  ['jobs', { view: JobsPage, menu: ['Jobs', ListChecks] }],
  ['job', { view: JobPage, menu: 'jobs' }],
  ['campaigns', { view: CampaignsPage, menu: ['Campaigns', Workflow] }],
  ['campaign', { view: CampaignPage, menu: 'campaigns' }],
  ['files', { view: FilesPage, menu: ['Files', FolderOpen] }],
  ['monitor', { view: MonitorPage, menu: ['Monitor', Activity] }],
  ['resources', { view: ResourcesPage, menu: ['Resources', Server] }],
  ['admin', { view: AdminPage, menu: ['Manage', Settings] }],
  ['account', { view: AccountPage, menu: ['Account', CircleUser] }],
]);

function NoSuchPage(): JSX.Element {
  return (
    <Page title="No such page">
      <Empty title="There is nothing at this address">Choose a page from the menu.</Empty>
    </Page>
  );
}

export function Shell({ me, route: { page, query } }: { me: Me; route: Route }): JSX.Element {
  const { view: View = NoSuchPage, menu: entry } = PLACES.get(page) ?? {};
  const main = useRef<HTMLElement>(null);
  const subject = `${page} ${query.id} ${query.path}`;
  // A new subject is a new page, where the keyboard starts again.
  useEffect(() => {
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [subject]);
  return (
    <div class="shell">
      <header class="side">
        <a class="brand" href={href('jobs')}>
          <img src="/portal/icon.svg" alt="" />
          MiG
        </a>
        <nav aria-label="Pages">
          {[...PLACES].map(([name, { menu }]) => {
            if (typeof menu === 'string' || (name === 'admin' && !me.operator)) return null;
            const [label, Icon] = menu;
            return (
              <a
                key={name}
                class={name}
                href={href(name)}
                aria-current={name === page || name === entry ? 'page' : undefined}
              >
                <Icon aria-hidden />
                {label}
                {name === 'account' && <small>{me.name}</small>}
              </a>
            );
          })}
        </nav>
      </header>
      <main ref={main} tabIndex={-1}>
        <View key={subject} me={me} query={query} />
      </main>
      <aside class="corner" aria-label="Notices">
        <Notices />
        <UploadTray />
      </aside>
      <Dialogs />
    </div>
  );
}
