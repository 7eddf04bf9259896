/** Which parts of its inputs a job has read. */
import type { JSX } from 'preact';
import type { Footprint, Statistics } from '../../../../protocol/jobs/pilot.ts';
import { counted, formatSize } from '../format.ts';
import { Card } from '../parts/layout.tsx';

function share(fetched: number, size: number): string {
  const percent = size > 0 ? (100 * fetched) / size : 0;
  const shown = percent > 0 && percent < 0.01 ? 'under 0.01' : Number(percent.toPrecision(3));
  return `${formatSize(fetched)} of ${formatSize(size)} (${shown}%)`;
}

function Strip({ name, size, bytesFetched, cells }: Footprint): JSX.Element {
  const runs = [...cells.matchAll(/1+|2+/g)];
  const read = cells.replace(/[^2]/g, '').length;
  return (
    <figure class="footprint">
      <figcaption>
        <code>{name}</code>
        <span class="muted">{share(bytesFetched, size)}</span>
      </figcaption>
      <svg
        viewBox={`0 0 ${cells.length} 1`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`${name} was read in ${read} of ${cells.length} equal parts`}
      >
        {runs.map(({ 0: run, index }) => (
          <rect key={index} class={run[0] === '2' ? 'read' : 'ahead'} x={index} width={run.length} height={1} />
        ))}
      </svg>
    </figure>
  );
}

export function Footprints({ statistics }: { statistics: Statistics }): JSX.Element {
  const { inputs, inputBytes, bytesFetched, requests, footprints = [] } = statistics;
  const legend = (
    <span class="legend">
      <span class="read">Read</span>
      <span class="ahead">Only fetched</span>
      <span class="untouched">Left on the server</span>
    </span>
  );
  return (
    <Card title="What it read" actions={footprints.length > 0 && legend}>
      <div class="inset stack">
        <p>
          It fetched <strong>{share(bytesFetched, inputBytes)}</strong> from {counted(inputs, 'input')}, in{' '}
          {counted(requests, 'request')}.
        </p>
        {footprints.map((footprint) => (
          <Strip key={footprint.name} {...footprint} />
        ))}
      </div>
    </Card>
  );
}
