/** Replaces references to a file's own attributes by what they stand for. Malformed ones throw an Objection. */
import { sourceOf } from '../classads/syntax.ts';
import { type Bound, type Expression, mapParts, withoutParentheses } from '../classads/tree.ts';
import { malformed, quote } from '../mrsl/findings.ts';
import type { Scope } from './scope.ts';

/** An expression, and the record that gives its names their meaning. */
export interface Placed {
  expression: Expression;
  scope: Scope;
}

const MAX_DEPTH = 200;
const MAX_INLINED_LETTERS = 200_000;
/** What a part of an expression counts for, besides its text. */
const LETTERS_PER_PART = 10;
const NOTHING_BOUND: Bound = () => false;

export class Resolver {
  #lettersLeft = MAX_INLINED_LETTERS;
  #depth = 0;

  /** The same expression if it is no reference to the file. */
  followed(placed: Placed, isBound = NOTHING_BOUND): Placed {
    return this.#deeper(placed, () => {
      const target = this.#target({ ...placed, expression: withoutParentheses(placed.expression) }, isBound);
      return target ? this.followed(target) : placed;
    });
  }

  /** What is left refers only to the resource. */
  inlined(placed: Placed, isBound = NOTHING_BOUND): Expression {
    return this.#deeper(placed, () => {
      const target = this.followed(placed, isBound);
      if (target === placed) {
        return mapParts(placed.expression, isBound, (expression, bound) =>
          this.inlined({ ...placed, expression }, bound),
        );
      }
      const inner = this.inlined(target);
      return ['literal', 'list', 'call', 'group'].includes(inner.kind) ? inner : { kind: 'group', at: inner.at, inner };
    });
  }

  #deeper<Result>({ expression, scope }: Placed, work: () => Result): Result {
    const text = 'text' in expression ? expression.text : 'name' in expression ? expression.name : '';
    const letters = (LETTERS_PER_PART + text.length) / 2;
    scope.source.report.spend(letters);
    this.#lettersLeft -= letters;
    if (this.#lettersLeft < 0) throw malformed('it is too long, with the attributes that it refers to');
    if (++this.#depth > MAX_DEPTH) throw malformed('it refers to itself, or through too many other attributes');
    const result = work();
    this.#depth--;
    return result;
  }

  #target({ expression, scope }: Placed, isBound: Bound): Placed | undefined {
    if (expression.kind === 'name') return isBound(expression.key) ? undefined : named(expression.key, scope);
    if (expression.kind !== 'select' && expression.kind !== 'index') return undefined;
    const base = { expression: expression.from, scope };
    const from = this.followed(base, isBound);
    if (from === base) return undefined;
    const index = expression.kind === 'index' && this.followed({ expression: expression.index, scope }, isBound);
    if (index && index.expression.kind !== 'literal') return undefined;
    const selector =
      expression.kind === 'select' ? expression.key : index && 'value' in index.expression && index.expression.value;
    const holder = withoutParentheses(from.expression);
    if (holder.kind !== 'record' && holder.kind !== 'list' && holder.kind !== 'literal') return undefined;
    const part = partOf({ ...from, expression: holder }, selector);
    if (!part) throw malformed(`the file has no ${quote(sourceOf(expression))}`);
    return part;
  }
}

function named(key: string, start: Scope): Placed | undefined {
  for (let scope: Scope | undefined = start; scope; scope = scope.outer) {
    const attribute = scope.use(key);
    if (attribute) return { expression: attribute.value, scope };
  }
  const scope = key === 'root' ? start.root : key === 'self' || key === 'my' ? start : undefined;
  return scope && { expression: scope.record, scope };
}

function partOf({ expression, scope }: Placed, selector: unknown): Placed | undefined {
  if (expression.kind === 'record') {
    const inner = scope.inner(expression);
    const attribute = typeof selector === 'string' ? inner.use(selector.toLowerCase()) : undefined;
    return attribute && { expression: attribute.value, scope: inner };
  }
  const items = expression.kind === 'list' ? expression.items : [expression];
  const item = typeof selector === 'number' ? items[selector] : undefined;
  return item && { expression: item, scope };
}
