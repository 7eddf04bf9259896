/** The operators that need both their operands. */
import { ERROR, integer, numberOf, Real, real, truthOf, type Value } from './values.ts';

type Binary = (left: Value, right: Value) => Value;

function strict(apply: Binary): Binary {
  return (left, right) => {
    if (left === ERROR || right === ERROR) return ERROR;
    return left === undefined || right === undefined ? undefined : apply(left, right);
  };
}

function arithmetic(apply: (left: number, right: number) => number): Binary {
  return strict((left, right) => {
    const result = apply(numberOf(left) ?? Number.NaN, numberOf(right) ?? Number.NaN);
    return left instanceof Real || right instanceof Real ? real(result) : integer(Math.trunc(result));
  });
}

function comparison(holds: (left: string | number, right: string | number) => boolean): Binary {
  return strict((left, right) => {
    if (typeof left === 'string' && typeof right === 'string') return holds(left.toLowerCase(), right.toLowerCase());
    const first = numberOf(left);
    const second = numberOf(right);
    return first === undefined || second === undefined ? ERROR : holds(first, second);
  });
}

function bitwise(apply: (left: bigint, right: bigint) => bigint): Binary {
  return strict((left, right) =>
    typeof left === 'number' && typeof right === 'number' ? integer(Number(apply(BigInt(left), BigInt(right)))) : ERROR,
  );
}

const identical: Binary = (left, right) =>
  left instanceof Real && right instanceof Real ? left.number === right.number : left === right;
const distinct: Binary = (left, right) => !identical(left, right);

export const BINARY = {
  '*': arithmetic((left, right) => left * right),
  '/': arithmetic((left, right) => left / right),
  '%': arithmetic((left, right) => left % right),
  '+': arithmetic((left, right) => left + right),
  '-': arithmetic((left, right) => left - right),
  '<<': bitwise((left, right) => left << (right & 63n)),
  '>>': bitwise((left, right) => left >> (right & 63n)),
  '>>>': bitwise((left, right) => BigInt.asUintN(64, left) >> (right & 63n)),
  '<': comparison((left, right) => left < right),
  '<=': comparison((left, right) => left <= right),
  '>': comparison((left, right) => left > right),
  '>=': comparison((left, right) => left >= right),
  '==': comparison((left, right) => left === right),
  '!=': comparison((left, right) => left !== right),
  is: identical,
  '=?=': identical,
  isnt: distinct,
  '=!=': distinct,
  '&': bitwise((left, right) => left & right),
  '^': bitwise((left, right) => left ^ right),
  '|': bitwise((left, right) => left | right),
} satisfies Record<string, Binary>;

export const UNARY = {
  '-': (operand) => BINARY['-'](0, operand),
  '+': (operand) => BINARY['+'](0, operand),
  '~': (operand) => BINARY['^'](-1, operand),
  '!': (operand) => {
    const truth = truthOf(operand);
    return typeof truth === 'boolean' ? !truth : truth;
  },
} satisfies Record<string, (operand: Value) => Value>;
