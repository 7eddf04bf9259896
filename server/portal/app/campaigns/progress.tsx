import type { JSX } from 'preact';
import type { Counts } from '../../../../protocol/jobs/campaign/api.ts';
import { formatNumber } from '../format.ts';

const ORDER = [
  'FINISHED',
  'FAILED',
  'CANCELED',
  'EXPIRED',
  'SKIPPED',
  'EXECUTING',
  'FROZEN',
  'QUEUED',
  'WAITING',
] as const;

export const totalOf = (counts: Counts): number => ORDER.reduce((sum, state) => sum + counts[state], 0);

export function Progress({ counts, hasLegend }: { counts: Counts; hasLegend?: boolean }): JSX.Element {
  const parts = ORDER.filter((state) => counts[state] > 0).map((state) => ({
    state: state.toLowerCase(),
    count: counts[state],
    text: `${formatNumber(counts[state])} ${state.toLowerCase()}`,
  }));
  return (
    <>
      <div class="progress" role="img" aria-label={parts.map(({ text }) => text).join(', ')}>
        {parts.map(({ state, count, text }) => (
          <span key={state} class={state} title={text} style={{ flexGrow: count }} />
        ))}
      </div>
      {hasLegend && (
        <p class="legend" aria-hidden>
          {parts.map(({ state, text }) => (
            <span key={state} class={state}>
              {text}
            </span>
          ))}
        </p>
      )}
    </>
  );
}
