/** What an expression evaluates to. A plain number is an integer, since those are the common case. */

export const ERROR = Symbol('error');

export class Real {
  constructor(readonly number: number) {}
}

/** An attribute of a record in an expression. It is worked out on first use, and is an error if it needs itself. */
export class Deferred {
  #value: Value = ERROR;
  #compute: (() => Value) | undefined;

  constructor(compute: () => Value) {
    this.#compute = compute;
  }

  get value(): Value {
    const compute = this.#compute;
    this.#compute = undefined;
    if (compute) this.#value = compute();
    return this.#value;
  }
}

export class Ad {
  /** By name in lower case. */
  readonly attributes = new Map<string, Value | Deferred>();

  get(key: string): Value {
    const held = this.attributes.get(key);
    return held instanceof Deferred ? held.value : held;
  }
}

export type Value = undefined | typeof ERROR | boolean | number | Real | string | Value[] | Ad;

export const integer = (number: number): Value => (Number.isSafeInteger(number) ? number || 0 : ERROR);
export const real = (number: number): Value => (Number.isFinite(number) ? new Real(number) : ERROR);

export function numberOf(value: Value): number | undefined {
  if (typeof value === 'number') return value;
  if (typeof value === 'boolean') return Number(value);
  return value instanceof Real ? value.number : undefined;
}

/** A number counts as true unless it is 0. */
export function truthOf(value: Value): boolean | undefined | typeof ERROR {
  if (typeof value === 'boolean' || value === undefined) return value;
  const number = numberOf(value);
  return number === undefined ? ERROR : number !== 0;
}

export const isTrue = (value: Value): boolean => truthOf(value) === true;
export const isError = (value: Value): boolean => value === ERROR;

const ESCAPED: Record<string, string> = { '\n': 'n', '\r': 'r', '\t': 't' };

export function quoted(text: string, mark = '"'): string {
  const special = mark === '"' ? /["\\\n\r\t]/g : /['\\\n\r\t]/g;
  return mark + text.replace(special, (letter) => `\\${ESCAPED[letter] ?? letter}`) + mark;
}

const MOST_ITEMS_SHOWN = 20;

/** For messages: long lists are cut short, and what is nested is left out. */
export function describe(value: Value, isNested = false): string {
  if (value === ERROR) return 'error';
  if (typeof value === 'string') return quoted(value);
  if (value instanceof Real) return `${value.number}`.replace(/^-?\d+$/, '$&.0');
  if (value instanceof Ad) return '[…]';
  if (!Array.isArray(value)) return `${value}`;
  if (isNested) return '{…}';
  const shown = value.slice(0, MOST_ITEMS_SHOWN).map((item) => describe(item, true));
  return `{${shown.join(', ')}${value.length > shown.length ? ', …' : ''}}`;
}
