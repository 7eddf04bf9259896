import type { JSX } from 'preact';
import type { Explanation } from '../../../../protocol/jobs/api.ts';
import { get } from '../api.ts';
import { capitalised, sentenceOf } from '../format.ts';
import { Card, Loaded } from '../parts/layout.tsx';
import { Table } from '../parts/table.tsx';
import { useLive } from '../use-live.ts';

/** `subject` is the path of a job or a campaign. */
export function Why({ subject }: { subject: string }): JSX.Element {
  return (
    <Card title="Why it waits">
      <Loaded live={useLive(subject, () => get<Explanation>(`${subject}/why`))}>
        {({ summary, resources, clauses }) => (
          <>
            <p class="inset">{sentenceOf(summary)}</p>
            {resources.length > 0 && (
              <Table
                label="Resources"
                rows={resources}
                keyOf={({ name }) => name}
                columns={[
                  { title: 'Resource', cell: ({ name }) => name },
                  {
                    title: 'What is in the way',
                    kind: 'prose',
                    cell: ({ unmet }) => capitalised(unmet.join('; ')) || 'Nothing',
                  },
                ]}
              />
            )}
            {clauses && (
              <Table
                label="Requirements"
                rows={clauses}
                keyOf={({ text }) => text}
                columns={[
                  { title: 'Requirement', kind: 'prose', cell: ({ text }) => <code>{text}</code> },
                  { title: 'True of', kind: 'number', cell: ({ alone }) => alone },
                  { title: 'Resources left', kind: 'number', cell: ({ left }) => left },
                ]}
              />
            )}
          </>
        )}
      </Loaded>
    </Card>
  );
}
