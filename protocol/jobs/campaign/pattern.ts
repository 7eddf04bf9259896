/** A job with placeholders, and the jobs that values make of it. */
import { posix } from 'node:path';
import { likelyMeant, quote } from '../mrsl/findings.ts';
import type { JobSpec } from '../spec.ts';
import { columnOf, nameOf } from '../tables/names.ts';
import { hasWildcard } from '../wildcard.ts';
import { CampaignError, type Path, within } from './errors.ts';
import { PLACE, quotersFor } from './shell-places.ts';

/** Its groups are the text of escaped braces, or else a name and the part of it that is wanted. */
export const PLACEHOLDER = /\{(\{(?:[A-Za-z_]\w*|#)(?::[a-z]+)?\})\}|(?<!\$)\{([A-Za-z_]\w*|#)(?::([a-z]+))?\}/g;
/** What may have been meant as one, such as `{sample-id}` or `{n:03d}`. */
export const NEAR_PLACEHOLDER = /(?<![${])\{(\p{L}[\p{L}\d_ .-]{0,62}[\p{L}\d]|\p{L})(?::[\w.]{1,8})?\}/gu;
/** The server would replace these after us, unquoted. */
const OUR_MARKS = /\+(JOBID|JOBNAME|CAMPAIGNID)\+|\0/;

const PARTS = new Map<string, (value: string) => string>([
  ['base', (value) => posix.basename(value)],
  ['stem', (value) => posix.parse(value).name],
  ['dir', (value) => posix.dirname(value)],
]);

/** In the order of the pattern's names. */
type Row = string[];
type Fill<T> = (row: Row) => T;

interface Slot {
  typed: string;
  valueIn: Fill<string>;
}

class Text {
  /** The text before, between and after the slots. */
  readonly fixed = [''];
  readonly slots: Slot[] = [];

  constructor(text: string, names: string[]) {
    refuseNearMisses(
      Array.from(text.replace(PLACEHOLDER, '').matchAll(NEAR_PLACEHOLDER), ([typed]) => typed),
      names,
    );
    let end = 0;
    for (const { 0: typed, 1: literal, 2: name, 3: part, index } of text.matchAll(PLACEHOLDER)) {
      this.fixed[this.slots.length] += text.slice(end, index) + (literal ?? '');
      end = index + typed.length;
      if (name === undefined) continue;
      this.slots.push(slotFor(typed, name, part, names));
      this.fixed.push('');
    }
    this.fixed[this.slots.length] += text.slice(end);
  }

  fill(row: Row, write: (value: string, index: number) => string = (value) => value): string {
    let text = this.fixed[0] as string;
    for (const [index, { valueIn }] of this.slots.entries()) text += write(valueIn(row), index) + this.fixed[index + 1];
    return text;
  }
}

export function refuseNearMisses(suspects: string[], names: string[]): void {
  for (const typed of suspects) {
    const meant = names[columnOf(names, nameOf(typed.replace(/:.*/, '')))];
    if (meant) throw new CampaignError([], `${typed} is not a placeholder. Did you mean {${meant}}?`);
  }
}

function slotFor(typed: string, name: string, part: string | undefined, names: string[]): Slot {
  const column = names.indexOf(name.toLowerCase());
  if (column < 0) {
    const meant = likelyMeant(name.toLowerCase(), names);
    const known = meant
      ? `Did you mean {${meant}}?`
      : `There are ${names
          .slice(0, 20)
          .map((one) => `{${one}}`)
          .join(', ')}.`;
    throw new CampaignError([], `${typed} has no value. ${known} For the braces themselves, write {${typed}}`);
  }
  const cut = part === undefined ? (value: string) => value : PARTS.get(part);
  if (!cut) throw new CampaignError([], `${typed}: a path has the parts :base, :stem and :dir`);
  return {
    typed,
    valueIn(row) {
      const value = cut(row[column] as string);
      if (OUR_MARKS.test(value)) throw new CampaignError([], `${typed} cannot be ${quote(value)}`);
      return value;
    },
  };
}

function command(text: Text): Fill<string> {
  const quoters = text.slots.length > 0 ? quotersFor(text.fixed.join(PLACE)) : [];
  return (row) =>
    text.fill(row, (value, index) => {
      const quoted = quoters[index]?.(value);
      if (quoted !== undefined) return quoted;
      const { typed } = text.slots[index] as Slot;
      throw new CampaignError(
        [],
        `${typed} is ${quote(value)}, which could be taken for code at that place. Set a variable to ${typed} with --env or "environment", and use that`,
      );
    });
}

/** An empty value would turn the name of a file into that of its folder, or of another file. */
function fileName(text: Text, inWildcard = false): Fill<string> {
  return (row) =>
    text.fill(row, (value, index) => {
      if (value === '')
        throw new CampaignError([], `${text.slots[index]?.typed} is empty, and is part of a file's name`);
      return inWildcard ? value.replace(/[*?[\\]/g, (mark) => (mark === '\\' ? '[\\]' : `[${mark}]`)) : value;
    });
}

/** A name that is a wildcard only if the pattern makes it one. */
function source(text: Text, literal: boolean | undefined): Fill<{ path: string; literal?: boolean }> {
  const isWildcard = !literal && text.fixed.some(hasWildcard);
  const fill = fileName(text, isWildcard);
  return (row) => {
    const path = fill(row);
    return { path, literal: literal || (!isWildcard && hasWildcard(path)) || undefined };
  };
}

/** A value that would mix with the `$NAME`s around it goes through a variable of its own. */
function variable(name: Text, text: Text, literal: boolean | undefined): Fill<JobSpec['environment']> {
  const isLiteral = literal || (text.slots.length > 0 && !text.fixed.some((part) => part.includes('$')));
  return (row) => {
    if (isLiteral) return [{ name: name.fill(row), value: text.fill(row), literal: true }];
    const helpers: JobSpec['environment'] = [];
    const value = text.fill(row, (given, index) => {
      helpers.push({ name: `MIG_VALUE_${index}`, value: given, literal: true });
      return `\${MIG_VALUE_${index}}`;
    });
    return [...helpers, { name: name.fill(row), value }];
  };
}

/** The names are in lower case. */
export function compilePattern(pattern: JobSpec, names: string[]): Fill<JobSpec> {
  const read = (path: Path, text: string): Text => within(path, '', () => new Text(text, names));
  // The name holds values, which need quoting where it is used.
  const readNamed = (path: Path, text: string): Text =>
    read(
      path,
      text.replaceAll('+JOBNAME+', () => pattern.name ?? '+JOBNAME+'),
    );
  const optionalFile = (path: Path, text?: string) =>
    text === undefined ? undefined : fileName(readNamed(path, text));

  const name = pattern.name === undefined ? undefined : read(['name'], pattern.name);
  const commands = pattern.commands.map((line, at) => command(readNamed(['commands', at], line)));
  const inputs = pattern.inputs.map((input, at): Fill<JobSpec['inputs'][number]> => {
    const [from, place] = [
      source(readNamed(['inputs', at], input.from), input.literal),
      optionalFile(['inputs', at], input.name),
    ];
    return (row) => {
      const { path, literal } = from(row);
      return { ...input, from: path, name: place?.(row), literal };
    };
  });
  const outputs = pattern.outputs.map((output, at): Fill<JobSpec['outputs'][number]> => {
    const [from, to] = [
      source(readNamed(['outputs', at], output.name), output.literal),
      optionalFile(['outputs', at], output.to),
    ];
    return (row) => {
      const { path, literal } = from(row);
      return { name: path, to: to?.(row), literal };
    };
  });
  const environment = pattern.environment.map((one, at) =>
    variable(read([], one.name), readNamed(['environment', at], one.value), one.literal),
  );
  const verify = pattern.verify.map((path, at) => fileName(readNamed(['verify', at], path)));

  return (row) => ({
    ...pattern,
    name: name?.fill(row, (value) => value.replace(/[\p{Cc}/]/gu, '_')).slice(0, 255),
    commands: commands.map((fill) => fill(row)),
    inputs: inputs.map((fill) => fill(row)),
    outputs: outputs.map((fill) => fill(row)),
    environment: environment.flatMap((fill) => fill(row)),
    verify: verify.map((fill) => fill(row)),
  });
}
