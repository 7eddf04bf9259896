/** Evaluates expressions against ads, within the bounds in limits.ts. */
import { CONSTANTS } from './functions.ts';
import { LETTERS_PER_STEP, MAX_EVALUATION_DEPTH, MAX_STEPS } from './limits.ts';
import { BINARY, UNARY } from './operators.ts';
import type { Expression, Node } from './tree.ts';
import { Ad, Deferred, describe as describeValue, ERROR, isTrue, real, truthOf, type Value } from './values.ts';

export { isError, isTrue, numberOf } from './values.ts';
export type { Ad, Value };
export type Plain = string | number | boolean | undefined | Plain[] | { [name: string]: Plain };

export const describe = (value: Value): string => describeValue(value);

function fromPlain(plain: Plain): Value {
  if (typeof plain === 'number') return Number.isSafeInteger(plain) ? plain : real(plain);
  if (Array.isArray(plain)) return plain.map(fromPlain);
  return typeof plain === 'object' ? adOf(plain) : plain;
}

/** Of names that differ only in case, the last wins. */
export function adOf(attributes: Record<string, Plain>): Ad {
  const ad = new Ad();
  for (const [name, plain] of Object.entries(attributes)) ad.attributes.set(name.toLowerCase(), fromPlain(plain));
  return ad;
}

/** The records around a part of an expression, innermost first. */
type Scope = { ad: Ad; outer: Scope } | undefined;

/** Thrown past every `isError`, so that a spent budget cannot be made to look like a result. */
const EXHAUSTED = new Error('the evaluation took too many steps');
const NO_AD = new Ad();

class Evaluation {
  #stepsLeft = MAX_STEPS;
  #depth = 0;

  constructor(
    private readonly my: Ad,
    private readonly other: Ad,
  ) {}

  value(node: Expression, scope: Scope): Value {
    if (++this.#depth > MAX_EVALUATION_DEPTH) throw EXHAUSTED;
    const value = this.#compute(node, scope);
    this.#depth--;
    this.#spend(typeof value === 'string' ? 1 + value.length / LETTERS_PER_STEP : 1);
    return value;
  }

  #spend(steps: number): void {
    this.#stepsLeft -= steps;
    if (this.#stepsLeft < 0) throw EXHAUSTED;
  }

  #compute(node: Expression, scope: Scope): Value {
    switch (node.kind) {
      case 'literal':
        return node.value;
      case 'name':
        return this.#lookUp(node.key, scope);
      case 'select':
        return selected(this.value(node.from, scope), node.key);
      case 'index':
        return indexed(this.value(node.from, scope), this.value(node.index, scope));
      case 'group':
        return this.value(node.inner, scope);
      case 'unary':
        return UNARY[node.operator](this.value(node.operand, scope));
      case 'chain':
        return this.#chain(node, scope);
      case 'choice':
        return this.#choose(node.condition, node.ifTrue, node.ifFalse, scope);
      case 'call':
        return this.#call(node, scope);
      case 'list':
        return node.items.map((item) => this.value(item, scope));
      case 'record':
        return this.#record(node, scope);
    }
  }

  #lookUp(key: string, scope: Scope): Value {
    for (let at = scope; at; at = at.outer) if (at.ad.attributes.has(key)) return at.ad.get(key);
    if (this.my.attributes.has(key)) return this.my.get(key);
    if (key === 'other') return this.other;
    if (this.other.attributes.has(key)) return this.other.get(key);
    if (key === 'target') return this.other;
    return key === 'my' || key === 'self' || key === 'root' ? this.my : CONSTANTS.get(key);
  }

  #chain({ first, rest }: Node<'chain'>, scope: Scope): Value {
    let left = this.value(first, scope);
    for (const { operator, operand } of rest) {
      if (operator === '&&' || operator === '||') {
        const decisive = operator === '||';
        left = truthOf(left);
        if (left === decisive || left === ERROR) return left;
        const right = truthOf(this.value(operand, scope));
        if (right !== !decisive) left = right;
      } else {
        left = BINARY[operator](left, this.value(operand, scope));
      }
    }
    return left;
  }

  #choose(condition: Expression, ifTrue: Expression, ifFalse: Expression, scope: Scope): Value {
    const truth = truthOf(this.value(condition, scope));
    return typeof truth === 'boolean' ? this.value(truth ? ifTrue : ifFalse, scope) : truth;
  }

  #call({ builtin, items }: Node<'call'>, scope: Scope): Value {
    if (builtin.apply) {
      const values = items.map((item) => this.value(item, scope));
      for (const value of values) if (Array.isArray(value)) this.#spendOnItems(value);
      return builtin.apply(values, (steps) => this.#spend(steps));
    }
    const [first, second, third] = items as [Expression, Expression, Expression];
    if (builtin.name === 'ifThenElse') return this.#choose(first, second, third, scope);
    const list = this.value(first, scope);
    if (!Array.isArray(list)) return list === undefined ? undefined : ERROR;
    const matches = (target: Value) => {
      const ad = new Ad();
      ad.attributes.set('target', target);
      return isTrue(this.value(second, { ad, outer: scope }));
    };
    if (builtin.name === 'whichMatch') return list.filter(matches);
    return builtin.name === 'anyMatch' ? list.some(matches) : list.every(matches);
  }

  /** Looking at an item is much cheaper than evaluating an operand, so it counts as one letter. */
  #spendOnItems(list: Value[]): void {
    let letters = list.length;
    for (const item of list) if (typeof item === 'string') letters += item.length / LETTERS_PER_STEP;
    this.#spend(letters / LETTERS_PER_STEP);
  }

  #record({ attributes }: Node<'record'>, outer: Scope): Ad {
    this.#spend(attributes.length);
    const scope = { ad: new Ad(), outer };
    for (const { key, value } of attributes) scope.ad.attributes.set(key, new Deferred(() => this.value(value, scope)));
    return scope.ad;
  }
}

function selected(from: Value, key: string): Value {
  if (from instanceof Ad) return from.get(key);
  return from === undefined ? undefined : ERROR;
}

function indexed(from: Value, index: Value): Value {
  if (from === ERROR || index === ERROR) return ERROR;
  if (from === undefined || index === undefined) return undefined;
  if (typeof index === 'string') return selected(from, index.toLowerCase());
  return Array.isArray(from) && typeof index === 'number' && index >= 0 && index < from.length ? from[index] : ERROR;
}

/** Never throws. A bare name is looked up in `my`, and then in `other`. */
export function evaluate(expression: Expression, my: Ad, other: Ad = NO_AD): Value {
  try {
    return new Evaluation(my, other).value(expression, undefined);
  } catch (error) {
    if (error === EXHAUSTED) return ERROR;
    throw error;
  }
}
