/** Readers for the parts of a workflow file. What they do not know they pass on, for the model to refuse. */
import { MigError } from '../../errors.ts';
import { CampaignError, type Path } from '../campaign/errors.ts';
import { choice, Objection, quote } from '../mrsl/findings.ts';
import type { Tree } from './syntax.ts';

export type Field<T = unknown> = (tree: Tree, path: Path) => T;
export type Fields = Record<string, unknown>;

export function isMap(tree: Tree): tree is Record<string, Tree> {
  return typeof tree === 'object' && tree !== null && !Array.isArray(tree);
}

export function faultAt(path: Path, message: string): CampaignError {
  const key = path.findLast((part) => typeof part === 'string');
  return new CampaignError(path, key === undefined ? message : `${key}: ${message}`);
}

export const text: Field<string> = (tree, path) => {
  if (typeof tree === 'string') return tree;
  if (tree === null)
    throw faultAt(
      path,
      `the value is missing. Put quotes around one that starts with #, and write '' for an empty one`,
    );
  const mark = Array.isArray(tree) ? 'starts with [' : 'holds ": " or starts with {';
  throw faultAt(path, `this should be one piece of text. Put quotes around a value that ${mark}`);
};

export function from<T>(read: (typed: string) => T): Field<T> {
  return (tree, path) => {
    const typed = text(tree, path);
    try {
      return read(typed.trim());
    } catch (error) {
      throw error instanceof Objection || error instanceof MigError ? faultAt(path, error.message) : error;
    }
  };
}

export const integer = from((typed) => {
  if (/^-?\d{1,15}(\.0)?$/.test(typed)) return Number(typed);
  throw new MigError('usage', `${quote(typed)} is not a whole number. Write only digits`);
});

const YES = ['TRUE', 'YES', 'ON'];
export const flag = from((typed) => YES.includes(choice(typed, [...YES, 'FALSE', 'NO', 'OFF'])));

/** One item needs no list around it. */
export function list<T>(item: Field<T>): Field<T[]> {
  return (tree, path) => (Array.isArray(tree) ? tree.map((one, at) => item(one, [...path, at])) : [item(tree, path)]);
}

/** Also takes a block of text, with an item on each line. */
export function lines<T>(item: Field<T>): Field<T[]> {
  return (tree, path) => list(item)(typeof tree === 'string' ? tree.trim().split(/\s*\n\s*/) : tree, path);
}

/** For names that hold no comma or space. */
export function words<T>(item: Field<T>): Field<T[]> {
  return (tree, path) => list(item)(typeof tree === 'string' ? tree.trim().split(/[\s,]+/) : tree, path);
}

function entriesOf(tree: Tree, path: Path): [string, Tree][] {
  if (isMap(tree)) return Object.entries(tree);
  throw faultAt(
    path,
    `this should be a map, with a "key: value" on each line${Array.isArray(tree) ? ' and no "-"' : ''}`,
  );
}

/** A map whose keys are the user's. */
export function named<T>(value: Field<T>): Field<Record<string, T>> {
  return (tree, path) =>
    Object.fromEntries(entriesOf(tree, path).map(([key, one]) => [key, value(one, [...path, key])]));
}

/** A key without a value counts as left out. */
export function record(fields: Record<string, Field>): Field<Fields> {
  return (tree, path) =>
    Object.fromEntries(
      entriesOf(tree, path).flatMap(([key, one]) => {
        const read = Object.hasOwn(fields, key) ? fields[key] : undefined;
        if (!read) return [[key, one]];
        return one === null ? [] : [[key, read(one, [...path, key])]];
      }),
    );
}

export function textOr<A, B>(short: Field<A>, long: Field<B>): Field<A | B> {
  return (tree, path) => (typeof tree === 'string' || tree === null ? short(tree, path) : long(tree, path));
}
