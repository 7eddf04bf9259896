/** Filters and pages of a list. They are kept in the address, so that Back returns to them. */
import { ChevronLeft, ChevronRight } from 'lucide-preact';
import type { JSX } from 'preact';
import { FINAL_STATES, PENDING_STATES } from '../../../../protocol/jobs/api.ts';
import type { Query } from '../api.ts';
import { Button } from '../parts/controls.tsx';
import { amend } from '../route.ts';
import type { PageProps } from '../shell.tsx';

export const PAGE_ROWS = 50;

const STATES = [
  ['', 'Any state'],
  [PENDING_STATES.join(), 'Not ended'],
  ...[...PENDING_STATES, ...FINAL_STATES].map((state) => [state, state[0] + state.slice(1).toLowerCase()]),
];

/** For the API. A name without wildcards may stand anywhere in the job's. */
export function filterOf({ state, name, project, resource, user, step }: PageProps['query']): Query {
  return { state, project, resource, user, step, name: name && (/[*?]/.test(name) ? name : `*${name}*`) };
}

/** `pages` holds the `before` of each page that was passed on the way to this one. */
export function beforeOf({ pages }: PageProps['query']): string | undefined {
  return pages?.split(',').at(-1);
}

export function Filters({ me, query, words }: PageProps & { words: string[] }): JSX.Element {
  const set = (name: string, value: string): void => amend({ [name]: value, pages: undefined });
  return (
    <search class="filters">
      <select
        aria-label="State"
        value={query.state ?? ''}
        onChange={(event) => set('state', event.currentTarget.value)}
      >
        {STATES.map(([value, label]) => (
          <option key={value} value={value}>
            {label}
          </option>
        ))}
      </select>
      {words.map((word) => (
        <input
          key={word}
          type="search"
          aria-label={word}
          placeholder={word}
          value={query[word.toLowerCase()] ?? ''}
          onInput={(event) => set(word.toLowerCase(), event.currentTarget.value)}
        />
      ))}
      {me.operator && !query.id && (
        <select
          aria-label="Whose"
          value={query.user ?? ''}
          onChange={(event) => set('user', event.currentTarget.value)}
        >
          <option value="">Yours</option>
          <option value="*">Everyone's</option>
        </select>
      )}
    </search>
  );
}

export function Pager({ query, next }: Pick<PageProps, 'query'> & { next?: string }): JSX.Element | null {
  const pages = query.pages?.split(',') ?? [];
  if (pages.length === 0 && !next) return null;
  return (
    <div class="card-foot">
      <span class="muted">Page {pages.length + 1}</span>
      <div class="actions">
        <Button
          icon={ChevronLeft}
          disabled={pages.length === 0}
          onClick={() => amend({ pages: pages.slice(0, -1).join() })}
        >
          Newer
        </Button>
        <Button icon={ChevronRight} disabled={!next} onClick={() => amend({ pages: [...pages, next].join() })}>
          Older
        </Button>
      </div>
    </div>
  );
}
