import { closest, distance } from 'fastest-levenshtein';

export interface Finding {
  /** An error makes the file ill-formed. A refusal is well-formed, but asks for what we do not do. */
  level: 'error' | 'refusal' | 'warning';
  /** From 1. */
  line: number;
  message: string;
}

export interface Line {
  number: number;
  text: string;
}

/** Thrown while one value is read; the reader adds the line and goes on to the next. */
export class Objection extends Error {
  readonly level: Finding['level'];

  constructor(level: Finding['level'], message: string) {
    super(message);
    this.level = level;
  }
}

export const malformed = (message: string): Objection => new Objection('error', message);
export const refused = (message: string): Objection => new Objection('refusal', message);

const LONGEST_QUOTE = 60;

export function quote(text: string): string {
  return JSON.stringify(text.length > LONGEST_QUOTE ? `${text.slice(0, LONGEST_QUOTE)}…` : text);
}

/** The name that `typed` is a slip for, if there is one. */
export function likelyMeant(typed: string, names: readonly string[]): string | undefined {
  const nearest = closest(typed, names);
  return distance(typed, nearest) <= Math.max(1, Math.floor(nearest.length / 3)) ? nearest : undefined;
}

/** One of `names`, in any letter case. */
export function choice<Name extends string>(typed: string, names: readonly Name[]): Name {
  const wanted = typed.toUpperCase();
  if (names.includes(wanted as Name)) return wanted as Name;
  const meant = likelyMeant(wanted, names);
  throw malformed(
    `${quote(typed)} is not known. ${meant ? `Did you mean ${meant}?` : `Write one of ${names.join(', ')}`}`,
  );
}
