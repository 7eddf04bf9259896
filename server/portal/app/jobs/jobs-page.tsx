import type { JSX } from 'preact';
import { Page } from '../parts/layout.tsx';
import { href } from '../route.ts';
import type { PageProps } from '../shell.tsx';
import { JobList } from './job-list.tsx';

export function JobsPage(props: PageProps): JSX.Element {
  const note = (
    <span class="muted">
      The jobs of sweeps and workflows are under <a href={href('campaigns')}>Campaigns</a>.
    </span>
  );
  return (
    <Page title="Jobs" actions={note}>
      <JobList {...props} />
    </Page>
  );
}
