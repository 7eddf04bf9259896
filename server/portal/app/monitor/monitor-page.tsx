import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { Monitor } from '../../../../protocol/portal.ts';
import { get } from '../api.ts';
import { formatNumber, formatSize } from '../format.ts';
import { Choice } from '../parts/controls.tsx';
import { Loaded, Page } from '../parts/layout.tsx';
import type { PageProps } from '../shell.tsx';
import { useLive } from '../use-live.ts';
import { Chart } from './chart.tsx';
import { Usage } from './usage.tsx';

const PERIODS = { '10': '10 minutes', '60': 'Hour', '1440': 'Day' };
const COUNTS = {
  format: formatNumber,
  steps: Array.from({ length: 27 }, (_, index) => ([1, 2, 5][index % 3] ?? 1) * 10 ** Math.floor(index / 3)),
};
const RATES = {
  format: (bytes: number) => `${formatSize(Math.round(bytes))}/s`,
  steps: Array.from({ length: 30 }, (_, index) => 2 ** (index + 10)),
};

function Load({ times, waiting, running, slots, jobsEnded, bytesSent, bytesReceived }: Monitor): JSX.Element {
  const now = (values: number[]): number => values.at(-1) ?? 0;
  const tiles = {
    'Jobs waiting': formatNumber(now(waiting)),
    'Jobs running': formatNumber(now(running)),
    'Cores connected': formatNumber(now(slots)),
    'Sent to jobs and users': RATES.format(now(bytesSent)),
  };
  return (
    <>
      <dl class="tiles">
        {Object.entries(tiles).map(([name, value]) => (
          <div key={name} class="card">
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      <div class="pair">
        <Chart title="Queue" times={times} series={{ Waiting: waiting }} {...COUNTS} />
        <Chart title="Work" times={times} series={{ 'Jobs running': running, Cores: slots }} {...COUNTS} />
        <Chart title="Jobs ended" times={times} series={{ 'A minute': jobsEnded }} {...COUNTS} />
        <Chart title="Traffic" times={times} series={{ Sent: bytesSent, Received: bytesReceived }} {...RATES} />
      </div>
    </>
  );
}

export function MonitorPage({ me }: PageProps): JSX.Element {
  const [minutes, setMinutes] = useState<keyof typeof PERIODS>('60');
  return (
    <Page title="Monitor" actions={<Choice label="Period" options={PERIODS} value={minutes} onChoice={setMinutes} />}>
      <Loaded live={useLive(minutes, () => get<Monitor>('monitor', { minutes }))}>
        {(monitor) => <Load {...monitor} />}
      </Loaded>
      <Usage isOperator={me.operator} />
    </Page>
  );
}
