import { graphlib, layout } from '@dagrejs/dagre';
import type { JSX } from 'preact';
import { useMemo } from 'preact/hooks';
import type { StepSummary } from '../../../../protocol/jobs/campaign/api.ts';
import { formatNumber } from '../format.ts';
import { totalOf } from './progress.tsx';

const [WIDTH, HEIGHT] = [176, 52];
const NAME_LETTERS = 20;

interface Point {
  x: number;
  y: number;
}

/** Laying out more would keep the page busy for seconds. */
export function isDrawable(steps: StepSummary[]): boolean {
  return steps.length > 1 && steps.reduce((parts, { after }) => parts + 1 + after.length, 0) <= 400;
}

function arrange(steps: StepSummary[]): { width: number; height: number; centres: Point[]; paths: string[] } {
  const graph = new graphlib.Graph().setGraph({ rankdir: 'LR', nodesep: 16, ranksep: 56, marginx: 2, marginy: 2 });
  // By number, as the library keeps its nodes in plain objects.
  const numbers = new Map(steps.map(({ name }, index) => [name, String(index)]));
  for (const [index, { after }] of steps.entries()) {
    graph.setNode(String(index), { width: WIDTH, height: HEIGHT });
    for (const before of after) graph.setEdge(numbers.get(before) as string, String(index), {});
  }
  layout(graph);
  const centres: Point[] = steps.map((_, index) => graph.node(String(index)));
  const paths = graph.edges().map((edge) => {
    const [from, to] = [centres[Number(edge.v)] as Point, centres[Number(edge.w)] as Point];
    const between: Point[] = graph.edge(edge).points.slice(2, -2);
    const points = [{ x: from.x + WIDTH / 2, y: from.y }, ...between, { x: to.x - WIDTH / 2, y: to.y }];
    const curves = points.map(({ x, y }, index) => {
      const last = points[index - 1];
      return last ? `C${(last.x + x) / 2} ${last.y} ${(last.x + x) / 2} ${y} ${x} ${y}` : `M${x} ${y}`;
    });
    return curves.join('');
  });
  const { width = 0, height = 0 } = graph.graph();
  return { width, height, centres, paths };
}

export function Graph({ steps }: { steps: StepSummary[] }): JSX.Element {
  // Only the steps' states change.
  const { width, height, centres, paths } = useMemo(() => arrange(steps), []);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, and the keyboard must be able to do that
    <section class="scroller graph" tabIndex={0} aria-label="Graph">
      <svg
        width={width}
        height={height}
        role="img"
        aria-label="The steps and what they wait for, as in the table below"
      >
        <marker id="arrow" viewBox="0 0 8 8" refX={8} refY={4} markerWidth={6} markerHeight={6} orient="auto">
          <path d="M0 0L8 4L0 8z" />
        </marker>
        {paths.map((path) => (
          <path key={path} class="edge" d={path} marker-end="url(#arrow)" />
        ))}
        {steps.map(({ name, state, counts }, index) => {
          const { x, y } = centres[index] as Point;
          return (
            <g key={name} class={state.toLowerCase()} transform={`translate(${x - WIDTH / 2} ${y - HEIGHT / 2})`}>
              <title>{name}</title>
              <rect width={WIDTH} height={HEIGHT} rx={8} />
              <text x={12} y={22} class="name">
                {name.length > NAME_LETTERS ? `${name.slice(0, NAME_LETTERS - 1)}…` : name}
              </text>
              <text x={12} y={40}>
                {state.toLowerCase()}, {formatNumber(counts.FINISHED)} of {formatNumber(totalOf(counts))}
              </text>
            </g>
          );
        })}
      </svg>
    </section>
  );
}
