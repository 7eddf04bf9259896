/** Puts plots together as one SVG. Import it on need: Plot and D3 are slow to load. */
import * as Plot from '@observablehq/plot';
import { parseHTML } from 'linkedom';
import { format } from './format.ts';
import { spreadOf } from './statistics.ts';

export const WIDTH = 900;
export const COLOURS = { ours: '#1b6ca8', other: '#9aa5b1', warning: '#d1495b', ink: '#1f2933' };
const [MARGIN, LINE] = [16, 18];

export interface Panel {
  title: string;
  height: number;
  options: Plot.PlotOptions;
}

function text(content: string, x: number, y: number, attributes: string): string {
  // XML has no way to write most control characters.
  const escaped = content.replace(/\p{Cc}/gu, '?').replace(/[<>&]/g, (sign) => `&#${sign.charCodeAt(0)};`);
  return `<text x="${x}" y="${y}" ${attributes}>${escaped}</text>`;
}

export function figure(panels: Panel[], columns: number, caption: string[]): string {
  const { document } = parseHTML('<html></html>');
  const width = WIDTH / columns;
  const parts: string[] = [];
  let top = MARGIN / 2;
  for (let first = 0; first < panels.length; first += columns) {
    const row = panels.slice(first, first + columns);
    for (const [column, { title, height, options }] of row.entries()) {
      const plot = Plot.plot({ ...options, document, width, height, style: { fontSize: '11px' } });
      parts.push(text(title, column * width + MARGIN, top + LINE, 'font-size="13" font-weight="bold"'));
      parts.push(`<g transform="translate(${column * width} ${top + LINE + 6})">${plot.outerHTML}</g>`);
    }
    top += LINE + MARGIN + Math.max(...row.map(({ height }) => height));
  }
  parts.push(...caption.map((line, index) => text(line, MARGIN, top + LINE * (index + 0.5), 'font-size="11"')));
  const size = `width="${WIDTH}" height="${top + LINE * caption.length + MARGIN / 2}"`;
  const look = `font-family="system-ui, sans-serif" color="${COLOURS.ink}" fill="${COLOURS.ink}"`;
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} ${look}>\n<rect ${size} fill="white"/>\n${parts.join('\n')}\n</svg>\n`;
}

export interface Bar {
  label: string;
  seconds: number[];
  isOurs: boolean;
}

/** A bar for each median, and a line from the least to the most. */
export function barPanel(title: string, bars: Bar[]): Panel {
  const data = bars.map((bar) => ({ ...bar, ...spreadOf(bar.seconds) }));
  const marks = [
    Plot.barX(data, { y: 'label', x: 'median', fill: ({ isOurs }) => (isOurs ? COLOURS.ours : COLOURS.other) }),
    Plot.ruleY(data, { y: 'label', x1: 'least', x2: 'most' }),
    Plot.text(data, {
      y: 'label',
      x: 'most',
      text: ({ median }) => format(median, 'seconds'),
      textAnchor: 'start',
      dx: 5,
    }),
    Plot.ruleX([0]),
  ];
  const y = { domain: bars.map(({ label }) => label), label: null, tickSize: 0 };
  return {
    title,
    height: 22 * bars.length + 8,
    options: { marginTop: 0, marginLeft: 160, marginRight: 70, x: { axis: null }, y, marks },
  };
}
