/** The tables and lists that a sweep takes its values from, named by `--each` or in a workflow. */

import { MigError } from '../../errors.ts';
import { formatSize } from '../../units.ts';
import { MOST_JOBS } from '../campaign/limits.ts';
import type { Table } from '../campaign/model.ts';
import { NEAR_PLACEHOLDER, PLACEHOLDER, refuseNearMisses } from '../campaign/pattern.ts';
import { likelyMeant } from '../mrsl/findings.ts';
import type { JobSpec } from '../spec.ts';
import { nameOf } from './names.ts';
import { listed, readList, readTable } from './read.ts';
import { LineError, MOST_TABLE_BYTES } from './text.ts';

const MOST_WARNINGS = 3;

export interface Source {
  file: string;
  bytes: Buffer;
}

export class SourceError extends MigError {
  readonly place: { file: string; line: number; message: string };

  constructor(place: SourceError['place']) {
    super('bad-table', `${place.file}:${place.line}: ${place.message}`);
    this.place = place;
  }
}

function reading<T>({ file, bytes }: Source, read: () => T): T {
  try {
    if (bytes.length > MOST_TABLE_BYTES) throw new LineError(1, `it has more than ${formatSize(MOST_TABLE_BYTES)}`);
    return read();
  } catch (error) {
    throw error instanceof LineError ? new SourceError({ file, line: error.line, message: error.message }) : error;
  }
}

export function listFrom(source: Source): string[] {
  return reading(source, () => readList(source.bytes));
}

/** The names that only a table can give values for, in lower case. What only looks like one comes in its braces. */
export function columnsWanted(job: JobSpec, variables: string[]): string[] {
  const texts = [
    [job.name],
    job.commands,
    job.inputs.flatMap(({ from, name }) => [from, name]),
    job.outputs.flatMap(({ name, to }) => [name, to]),
    job.environment.map(({ value }) => value),
    job.verify,
  ].flat();
  const names = new Set(Array.from(texts.join('\n').matchAll(PLACEHOLDER), ([, , name = '']) => name.toLowerCase()));
  for (const variable of ['', '#', ...variables]) names.delete(variable.toLowerCase());
  return [...names, ...(texts.join('\n').replace(PLACEHOLDER, '').match(NEAR_PLACEHOLDER) ?? [])];
}

function product(a: Table, b: Table): Table {
  const size = a.rows.length * b.rows.length;
  if (size > MOST_JOBS)
    throw new MigError('bad-job', `that makes ${size} jobs, and a campaign has at most ${MOST_JOBS}`);
  return {
    columns: [...a.columns, ...b.columns],
    rows: a.rows.flatMap((row) => b.rows.map((more) => [...row, ...more])),
  };
}

/** Every combination of the tables' rows, with only the wanted columns. */
export function tableFrom(
  sources: Source[],
  asked: string[],
  named: string[] | undefined,
  onWarning: (place: SourceError['place']) => void,
): Table {
  const columns = named?.map(nameOf);
  const [wanted, suspects] = [asked.filter((name) => name[0] !== '{'), asked.filter((name) => name[0] === '{')];
  const tables = sources.map((source) => {
    const { file, bytes } = source;
    let warnings = 0;
    const warn = (line: number, message: string) => warnings++ < MOST_WARNINGS && onWarning({ file, line, message });
    return reading(source, () => readTable(bytes, { file, wanted, columns, warn }));
  });
  const table = tables.map(({ table }) => table).reduce(product);
  const offered = tables.flatMap(({ offered }) => offered);
  refuseNearMisses(suspects, offered);
  const missing = wanted.find((name) => !table.columns.includes(name));
  if (missing === undefined) return table;
  const meant = likelyMeant(missing, offered);
  const advice = meant ? `Did you mean {${meant}}?` : `There are ${listed(offered)}.`;
  throw new MigError(
    'bad-job',
    `{${missing}} is no column of ${sources.map(({ file }) => file).join(' or ')}. ${advice} For the braces themselves, write {{${missing}}}`,
  );
}
