/** `--each` and `--columns`: the values of a sweep. */
import { existsSync } from 'node:fs';
import { MigError } from '../../protocol/errors.ts';
import { VARIABLE_NAME } from '../../protocol/jobs/campaign/limits.ts';
import type { SweepStep, Values } from '../../protocol/jobs/campaign/model.ts';
import type { JobSpec } from '../../protocol/jobs/spec.ts';
import { columnsWanted, listFrom, type Source, tableFrom } from '../../protocol/jobs/tables/sources.ts';
import { MOST_TABLE_BYTES } from '../../protocol/jobs/tables/text.ts';
import { isRange, readValues } from '../../protocol/jobs/tables/values.ts';
import { hasWildcard } from '../../protocol/jobs/wildcard.ts';
import { readStart } from './local-bytes.ts';
import type { JobSession } from './session.ts';

async function sourceOf(file: string): Promise<Source> {
  return { file: file === '-' ? 'standard input' : file, bytes: await readStart(file, MOST_TABLE_BYTES) };
}

/** Undefined for a table. */
function variableIn(text: string): [name: string, values: string] | undefined {
  if (text === '-' || existsSync(text)) return undefined;
  const [, name, values = ''] = /^([^=/]*)=(.*)$/s.exec(text) ?? [];
  if (name !== undefined) {
    if (VARIABLE_NAME.test(name)) return [name, values];
    throw new MigError('usage', `--each ${text}: a name has letters, digits and _, and does not start with a digit`);
  }
  if (hasWildcard(text)) return ['file', text];
  if (isRange(text) || /^[-\d.:]+$/.test(text)) return ['i', text];
  if (/^@|,/.test(text)) throw new MigError('usage', `give the values a name, as in --each NAME=${text}`);
  return undefined;
}

export async function sweepOf(
  session: JobSession,
  pattern: JobSpec,
  typed: string[],
  columns?: string,
): Promise<Pick<SweepStep, 'each' | 'table'>> {
  const variables = new Map<string, Values>();
  const tables: Source[] = [];
  for (const text of typed) {
    const [name, values = ''] = variableIn(text) ?? [];
    if (name === undefined) tables.push(await sourceOf(text));
    else if (variables.has(name))
      throw new MigError('usage', `two --each are called {${name}}. Write NAME= before one`);
    else if (values.startsWith('@')) variables.set(name, listFrom(await sourceOf(values.slice(1))));
    else if (/^[^,*?[]*\.(txt|csv|tsv|lst|list)$/i.test(values) && existsSync(values)) {
      throw new MigError('usage', `--each ${text} is one value. For the lines of that file, write ${name}=@${values}`);
    } else variables.set(name, readValues(values));
  }
  if (columns !== undefined && tables.length !== 1) throw new MigError('usage', '--columns goes with one --each TABLE');
  const each = variables.size > 0 ? Object.fromEntries(variables) : undefined;
  if (tables.length === 0) return { each };
  const wanted = columnsWanted(pattern, [...variables.keys()]);
  const table = tableFrom(tables, wanted, columns?.split(','), ({ file, line, message }) =>
    session.notify(`${file}:${line}: ${message}`),
  );
  return { each, table };
}
