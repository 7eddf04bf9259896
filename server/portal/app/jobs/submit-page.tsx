import type { JSX } from 'preact';
import { Choice } from '../parts/controls.tsx';
import { Page } from '../parts/layout.tsx';
import { amend } from '../route.ts';
import type { PageProps } from '../shell.tsx';
import { JobEditor } from './job-editor.tsx';
import { JobForm } from './job-form.tsx';

export function SubmitPage({ query }: PageProps): JSX.Element {
  const way = query.with === 'editor' ? 'editor' : 'form';
  const choice = (
    <Choice
      label="Write it in"
      options={{ form: 'Form', editor: 'Editor' }}
      value={way}
      onChoice={(value) => amend({ with: value })}
    />
  );
  return (
    <Page title="New job" actions={choice}>
      {way === 'form' ? <JobForm /> : <JobEditor />}
    </Page>
  );
}
