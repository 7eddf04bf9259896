/** The tree of an expression. `at` is an offset in the text, and a `key` is a name in lower case. */
import { type Builtin, bindsTarget } from './functions.ts';
import type { BINARY, UNARY } from './operators.ts';
import type { Value } from './values.ts';

export type BinaryOperator = keyof typeof BINARY | '&&' | '||';
export type UnaryOperator = keyof typeof UNARY;

export interface Attribute {
  at: number;
  name: string;
  key: string;
  value: Expression;
}

export type Expression = { at: number } & (
  | { kind: 'literal'; value: Value; text: string }
  | { kind: 'name'; name: string; key: string }
  | { kind: 'select'; from: Expression; name: string; key: string }
  | { kind: 'index'; from: Expression; index: Expression }
  | { kind: 'group'; inner: Expression }
  | { kind: 'unary'; operator: UnaryOperator; operand: Expression }
  // Operators of one precedence stay flat, so that a long list of alternatives is not a deep tree.
  | { kind: 'chain'; first: Expression; rest: { operator: BinaryOperator; operand: Expression }[] }
  | { kind: 'choice'; condition: Expression; ifTrue: Expression; ifFalse: Expression }
  | { kind: 'call'; builtin: Builtin; items: Expression[] }
  | { kind: 'list'; items: Expression[] }
  | { kind: 'record'; attributes: Attribute[] }
);

export type Node<Kind extends Expression['kind']> = Extract<Expression, { kind: Kind }>;

export function withoutParentheses(expression: Expression): Expression {
  return expression.kind === 'group' ? withoutParentheses(expression.inner) : expression;
}

/** The keys that the expression itself defines. */
export type Bound = (key: string) => boolean;

/** A copy with each direct part replaced. `change` is told which names are bound where that part stands. */
export function mapParts(
  node: Expression,
  isBound: Bound,
  change: (part: Expression, isBound: Bound) => Expression,
): Expression {
  const map = (part: Expression) => change(part, isBound);
  switch (node.kind) {
    case 'literal':
    case 'name':
      return node;
    case 'select':
      return { ...node, from: map(node.from) };
    case 'index':
      return { ...node, from: map(node.from), index: map(node.index) };
    case 'group':
      return { ...node, inner: map(node.inner) };
    case 'unary':
      return { ...node, operand: map(node.operand) };
    case 'chain':
      return { ...node, first: map(node.first), rest: node.rest.map((it) => ({ ...it, operand: map(it.operand) })) };
    case 'choice':
      return { ...node, condition: map(node.condition), ifTrue: map(node.ifTrue), ifFalse: map(node.ifFalse) };
    case 'list':
      return { ...node, items: node.items.map(map) };
    case 'call': {
      const inCondition: Bound = bindsTarget(node.builtin) ? (key) => key === 'target' || isBound(key) : isBound;
      return { ...node, items: node.items.map((item, index) => change(item, index === 1 ? inCondition : isBound)) };
    }
    case 'record': {
      const keys = new Set(node.attributes.map(({ key }) => key));
      const inRecord: Bound = (key) => keys.has(key) || isBound(key);
      return { ...node, attributes: node.attributes.map((it) => ({ ...it, value: change(it.value, inRecord) })) };
    }
  }
}
