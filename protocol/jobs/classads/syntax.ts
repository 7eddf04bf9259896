/** Reads, prints and takes apart expressions. docs/expressions.md describes the language. */
import { MigError } from '../../errors.ts';
import { CONSTANTS } from './functions.ts';
import { MAX_EXPRESSION_LENGTH } from './limits.ts';
import { Parser } from './parser.ts';
import { printed } from './print.ts';
import { type Bound, type Expression, mapParts, withoutParentheses } from './tree.ts';

export type { Expression };

/** Throws a MigError with the code `bad-expression`. */
export function parseExpression(text: string): Expression {
  if (text.length > MAX_EXPRESSION_LENGTH) {
    throw new MigError('bad-expression', `an expression has at most ${MAX_EXPRESSION_LENGTH} characters`);
  }
  return new Parser(text).wholeExpression();
}

/** Text that parses back to the same. It has no spaces if they would make it too long for that. */
export function sourceOf(expression: Expression): string {
  const spaced = printed(expression, ' ');
  return spaced.length > MAX_EXPRESSION_LENGTH ? printed(expression, '') : spaced;
}

/** The conditions that must all hold. */
export function clausesOf(expression: Expression): Expression[] {
  const node = withoutParentheses(expression);
  if (node.kind !== 'chain' || node.rest[0]?.operator !== '&&') return [node];
  return [node.first, ...node.rest.map(({ operand }) => operand)].flatMap(clausesOf);
}

/** The names in `a.b["c"]`, if that is all the expression is. */
export function pathOf(expression: Expression): string[] | undefined {
  const node = withoutParentheses(expression);
  if (node.kind === 'name') return [node.name];
  if (node.kind === 'select') return pathOf(node.from)?.concat(node.name);
  if (node.kind !== 'index' || node.index.kind !== 'literal' || typeof node.index.value !== 'string') return undefined;
  return pathOf(node.from)?.concat(node.index.value);
}

/** Each path that is read from the ads, once, as first typed. */
export function referencesIn(expression: Expression): string[][] {
  const found = new Map<string, string[]>();
  const visit = (node: Expression, isBound: Bound): Expression => {
    const path = pathOf(node);
    if (!path) return mapParts(node, isBound, visit);
    const first = (path[0] as string).toLowerCase();
    const identity = JSON.stringify(path).toLowerCase();
    const isConstant = path.length === 1 && CONSTANTS.has(first);
    if (!isBound(first) && !isConstant && !found.has(identity)) found.set(identity, path);
    return node;
  };
  visit(expression, () => false);
  return [...found.values()];
}
