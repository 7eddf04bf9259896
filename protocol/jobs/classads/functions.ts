/** The built-in functions. docs/expressions.md lists them. */
import { LETTERS_PER_STEP, MAX_PATTERN_SIZE, MAX_STRING_LENGTH } from './limits.ts';
import { BINARY } from './operators.ts';
import { patternOf } from './patterns.ts';
import { Ad, describe, ERROR, integer, numberOf, Real, real, type Value } from './values.ts';

/** `spend` is for work beyond reading each argument once. */
type Apply = (values: Value[], spend: (steps: number) => void) => Value;

export interface Builtin {
  name: string;
  least: number;
  most: number;
  /** Absent where the evaluator decides which arguments to evaluate. */
  apply?: Apply;
}

type Definition = Omit<Builtin, 'name'>;

function strict(least: number, most: number, apply: Apply): Definition {
  return {
    least,
    most,
    apply: (values, spend) => {
      if (values.includes(ERROR)) return ERROR;
      return values.includes(undefined) ? undefined : apply(values, spend);
    },
  };
}

const test = (holds: (value: Value) => boolean): Definition => ({ least: 1, most: 1, apply: ([it]) => holds(it) });
const isString = (value: Value) => typeof value === 'string';
const operand = (value: Value): number => numberOf(value) ?? Number.NaN;
const mathematical = (apply: (number: number) => number) => strict(1, 1, ([it]) => real(apply(operand(it))));

function converted(value: Value): number {
  if (typeof value !== 'string') return operand(value);
  return /^[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i.test(value.trim()) ? Number(value) : Number.NaN;
}

const rounding = (round: (number: number) => number) => strict(1, 1, ([it]) => integer(round(converted(it))));

/** As C's rint does. */
function roundHalfToEven(number: number): number {
  return Math.abs(number % 1) === 0.5 ? 2 * Math.round(number / 2) : Math.round(number);
}

function joined(values: Value[], change = (text: string) => text): Value {
  if (values.some((value) => Array.isArray(value) || value instanceof Ad)) return ERROR;
  const text = change(values.map((value) => (isString(value) ? value : describe(value))).join(''));
  return text.length > MAX_STRING_LENGTH ? ERROR : text;
}

/** Over one list, or over the arguments themselves, as price formulas write it. */
function folding(combine: (left: Value, right: Value) => Value, ofNone: Value): Definition {
  return strict(1, Number.POSITIVE_INFINITY, (values) => {
    const [first] = values;
    const items = (values.length === 1 && Array.isArray(first) ? first : values).filter((item) => item !== undefined);
    if (items.some((item) => numberOf(item) === undefined)) return ERROR;
    return items.length === 0
      ? ofNone
      : items.reduce<Value>((left, right) => (left === undefined ? right : combine(left, right)), undefined);
  });
}

function extreme(pick: (left: number, right: number) => number): Definition {
  return folding((left, right) => {
    const picked = pick(operand(left), operand(right));
    return left instanceof Real || right instanceof Real ? real(picked) : picked;
  }, undefined);
}

const member: Apply = ([wanted, list], spend) => {
  if (Array.isArray(wanted) || wanted instanceof Ad) return ERROR;
  // An attribute with one value stands for a list of one, as in JDL.
  const items = isString(list) ? [list] : list;
  if (!Array.isArray(items)) return ERROR;
  if (isString(wanted)) spend((items.length * wanted.length) / LETTERS_PER_STEP / LETTERS_PER_STEP);
  return items.some((item) => BINARY['=='](wanted, item) === true);
};

const regexp: Apply = ([source, text, options = ''], spend) => {
  if (!isString(source) || !isString(text) || !isString(options)) return ERROR;
  const pattern = patternOf(source, options);
  // A bad pattern may have been as dear to compile as the largest good one.
  if (typeof pattern === 'string') {
    spend(MAX_PATTERN_SIZE);
    return ERROR;
  }
  spend(pattern.size * (1 + text.length / LETTERS_PER_STEP / LETTERS_PER_STEP));
  return pattern.test(text);
};

const substr: Apply = ([text, offset, length]) => {
  if (!isString(text) || typeof offset !== 'number') return ERROR;
  if (length === undefined) return text.slice(offset);
  return typeof length === 'number' ? text.slice(offset).slice(0, length) : ERROR;
};

const stringListMember: Apply = ([wanted, list, delimiters = ', ']) => {
  if (!isString(wanted) || !isString(list) || !isString(delimiters)) return ERROR;
  const separators = new Set(delimiters);
  const items = Array.from(list, (letter) => (separators.has(letter) ? '\0' : letter)).join('');
  return wanted !== '' && items.split('\0').some((item) => item.trim() === wanted);
};

const size: Apply = ([it]) => {
  if (it instanceof Ad) return it.attributes.size;
  return isString(it) || Array.isArray(it) ? it.length : ERROR;
};

const pow: Apply = ([base, exponent]) => {
  const power = operand(base) ** operand(exponent);
  if (numberOf(base) === undefined) return ERROR;
  const isWhole = typeof base === 'number' && typeof exponent === 'number' && exponent >= 0;
  return isWhole && Number.isSafeInteger(power) ? power : real(power);
};

const random: Apply = ([bound = new Real(1)]) => {
  if (!(operand(bound) > 0)) return ERROR;
  const drawn = Math.random() * operand(bound);
  return bound instanceof Real ? real(drawn) : Math.floor(drawn);
};

const DEFINITIONS: Record<string, Definition> = {
  ifThenElse: { least: 3, most: 3 },
  anyMatch: { least: 2, most: 2 },
  allMatch: { least: 2, most: 2 },
  whichMatch: { least: 2, most: 2 },
  isUndefined: test((it) => it === undefined),
  isError: test((it) => it === ERROR),
  isString: test(isString),
  isInteger: test((it) => typeof it === 'number'),
  isReal: test((it) => it instanceof Real),
  isBoolean: test((it) => typeof it === 'boolean'),
  isList: test(Array.isArray),
  isClassAd: test((it) => it instanceof Ad),
  member: strict(2, 2, member),
  stringListMember: strict(2, 3, stringListMember),
  regexp: strict(2, 3, regexp),
  size: strict(1, 1, size),
  substr: strict(2, 3, substr),
  strcat: strict(0, Number.POSITIVE_INFINITY, (values) => joined(values)),
  string: strict(1, 1, (values) => joined(values)),
  toLower: strict(1, 1, (values) => joined(values, (text) => text.toLowerCase())),
  toUpper: strict(1, 1, (values) => joined(values, (text) => text.toUpperCase())),
  real: strict(1, 1, ([it]) => real(converted(it))),
  int: rounding(Math.trunc),
  floor: rounding(Math.floor),
  ceiling: rounding(Math.ceil),
  ceil: rounding(Math.ceil),
  round: rounding(roundHalfToEven),
  min: extreme(Math.min),
  max: extreme(Math.max),
  sum: folding(BINARY['+'], 0),
  pow: strict(2, 2, pow),
  random: strict(0, 1, random),
  fmod: strict(2, 2, ([left, right]) => real(operand(left) % operand(right))),
  fabs: mathematical(Math.abs),
  sin: mathematical(Math.sin),
  cos: mathematical(Math.cos),
  exp: mathematical(Math.exp),
  log: mathematical(Math.log),
  log10: mathematical(Math.log10),
  sqrt: mathematical(Math.sqrt),
};

/** By name in lower case. */
export const FUNCTIONS = new Map<string, Builtin>(
  Object.entries(DEFINITIONS).map(([name, definition]) => [name.toLowerCase(), { name, ...definition }]),
);

export const CONSTANTS = new Map([
  ['pi', new Real(Math.PI)],
  ['e', new Real(Math.E)],
]);

/** Whether its second argument is a condition on each `target` of the first. */
export const bindsTarget = ({ name }: Builtin): boolean => name.endsWith('Match');
