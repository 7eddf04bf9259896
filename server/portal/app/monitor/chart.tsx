import type { JSX } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import UPlot from 'uplot';
import { Card } from '../parts/layout.tsx';

const HEIGHT = 180;
/** These read on both the light and the dark background. */
const COLOURS = ['#1a9aa5', '#c2790f'];
const GRID = { stroke: '#8882', width: 1 };

function clock(time: number, hasSeconds: boolean): string {
  return new Date(time * 1000).toLocaleTimeString(undefined, { timeStyle: hasSeconds ? 'medium' : 'short' });
}

interface ChartProps {
  title: string;
  times: number[];
  series: Record<string, number[]>;
  /** The distances between ticks that suit the unit. */
  steps: number[];
  format(value: number): string;
}

export function Chart({ title, times, series, steps, format }: ChartProps): JSX.Element {
  const frame = useRef<HTMLDivElement>(null);
  const plot = useRef<UPlot | undefined>(undefined);
  // The plot is made once, and given its data below.
  useLayoutEffect(() => {
    const element = frame.current as HTMLDivElement;
    const axis = {
      stroke: () => getComputedStyle(element).color,
      grid: GRID,
      ticks: { show: false },
      font: '12px system-ui',
    };
    const lines = Object.keys(series).map((label, index) => ({
      label,
      stroke: COLOURS[index],
      fill: index === 0 ? `${COLOURS[0]}22` : undefined,
      width: 2,
      points: { show: false },
      value: (_: UPlot, value: number | null) => (value === null ? '' : format(value)),
    }));
    const options: UPlot.Options = {
      width: element.clientWidth,
      height: HEIGHT,
      cursor: { y: false, drag: { x: false } },
      scales: { y: { range: (_, __, most) => [0, Math.max(steps[0] ?? 1, most * 1.1)] } },
      axes: [
        {
          ...axis,
          space: 100,
          size: 32,
          values: (_, ticks, __, ___, step) => ticks.map((time) => clock(time, step < 60)),
        },
        { ...axis, size: 72, incrs: steps, values: (_, ticks) => ticks.map(format) },
      ],
      series: [{ label: 'Time', value: (_, time) => (time ? clock(time, true) : '') }, ...lines],
    };
    const made = new UPlot(options, [[], ...lines.map(() => [])], element);
    plot.current = made;
    const observer = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT }));
    observer.observe(element);
    return () => {
      observer.disconnect();
      made.destroy();
    };
  }, []);
  useLayoutEffect(() => plot.current?.setData([times, ...Object.values(series)]), [times, series]);
  const present = Object.entries(series).map(([label, values]) => `${label} ${format(values.at(-1) ?? 0)}`);
  return (
    <Card title={title}>
      <div ref={frame} class="chart" role="img" aria-label={`${title} over time. Now: ${present.join(', ')}`} />
    </Card>
  );
}
