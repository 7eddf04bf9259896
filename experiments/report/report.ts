import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus, release, totalmem } from 'node:os';
import { join } from 'node:path';
import { stringify } from 'csv-stringify/sync';
import { printColumns } from '../../cli/columns.ts';
import { formatSize } from '../../protocol/units.ts';
import { inPackage } from '../lab/installation.ts';
import type { Lab } from '../lab/lab.ts';

export type Row = Record<string, string | number | undefined>;

/** What an experiment has found. */
export interface Findings {
  /** Beyond the seed and the repeats. */
  settings: Record<string, string | number>;
  /** For people. The first row of each is its heading. */
  tables: string[][][];
  /** For programs: in seconds and bytes, unrounded. */
  rows: Row[];
  /** Draws an SVG, with a caption that names the hardware and the settings. */
  plot?: (caption: string[]) => Promise<string>;
}

function describeMachine(): Record<string, string | number> {
  return {
    processor: cpus()[0]?.model ?? 'unknown',
    cores: availableParallelism(),
    memory: formatSize(totalmem()),
    linux: release(),
    node: process.versions.node,
    mig: JSON.parse(readFileSync(inPackage('package.json'), 'utf8')).version,
  };
}

function inWords(facts: Record<string, string | number>): string {
  return Object.entries(facts)
    .map(([name, value]) => `${name}: ${value}`)
    .join(', ');
}

export function markdownTable([heading = [], ...rows]: string[][]): string {
  const line = (cells: string[]): string => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;
  return [heading, heading.map(() => '---'), ...rows].map(line).join('\n');
}

export function csv(rows: Row[]): string {
  // The library's own escape_formulas would also turn negative numbers into text.
  const string = (text: string): string => text.replace(/^\s*[=+\-@＝＋－＠]|^[\t\r]/, "'$&");
  return stringify(rows, { header: true, columns: [...new Set(rows.flatMap(Object.keys))], cast: { string } });
}

/** Prints the tables, and writes NAME.json, .csv, .md and .svg in `folder`. */
export async function publish(lab: Lab, folder: string, name: string, findings: Findings): Promise<void> {
  const machine = describeMachine();
  const settings = { ...findings.settings, repeats: lab.options.repeats, seed: lab.options.seed };
  const caption = [inWords(settings), inWords(machine)];
  const notes = [...lab.notes];
  const write = (extension: string, content: string): void =>
    writeFileSync(join(folder, `${name}.${extension}`), content);

  lab.progress('');
  for (const table of findings.tables) {
    printColumns(table);
    console.log();
  }
  console.log([...notes, ...caption].join('\n'));

  const everything = { experiment: name, date: new Date(), machine, settings, notes, rows: findings.rows };
  mkdirSync(folder, { recursive: true });
  write('json', `${JSON.stringify(everything, null, 2)}\n`);
  write('csv', csv(findings.rows));
  write('md', `${[...findings.tables.map(markdownTable), ...notes, ...caption].join('\n\n')}\n`);
  if (findings.plot) write('svg', await findings.plot(caption));
  console.log(`Written: ${join(folder, name)}.{json,csv,md${findings.plot ? ',svg' : ''}}`);
}
