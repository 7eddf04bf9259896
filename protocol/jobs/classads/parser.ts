import { likelyMeant, quote } from '../mrsl/findings.ts';
import { type Builtin, FUNCTIONS } from './functions.ts';
import { MAX_NESTING, MAX_SELECTIONS } from './limits.ts';
import { patternOf } from './patterns.ts';
import { SyntaxProblem, type Token, tokenFrom, unquoted } from './tokens.ts';
import type { Attribute, BinaryOperator, Expression, Node, UnaryOperator } from './tree.ts';
import { ERROR, integer, real, type Value } from './values.ts';

const LOOSEST_FIRST: BinaryOperator[][] = [
  ['||'],
  ['&&'],
  ['|'],
  ['^'],
  ['&'],
  ['==', '!=', 'is', 'isnt', '=?=', '=!='],
  ['<', '<=', '>', '>='],
  ['<<', '>>', '>>>'],
  ['+', '-'],
  ['*', '/', '%'],
];
const PRECEDENCE = new Map<string, number>(LOOSEST_FIRST.flatMap((all, level) => all.map((it) => [it, level])));

const WORD_VALUES = new Map<string, Value>([
  ['true', true],
  ['false', false],
  ['undefined', undefined],
  ['error', ERROR],
]);

export const isReserved = (key: string): boolean => WORD_VALUES.has(key) || PRECEDENCE.has(key);

/** For habits from other languages, by what stands where an operator could. */
const OPERATOR_HINTS = new Map([
  ['=', 'Write == to compare'],
  ['and', 'Write &&'],
  ['or', 'Write ||'],
]);
const VALUE_HINTS = new Map([
  ['*', 'Write pow(a, b) for a power, and put "double quotes" around text'],
  ['/', 'Put "double quotes" around text'],
  ['.', 'Put "double quotes" around text'],
]);

function checkArguments({ name, least, most }: Builtin, items: Expression[], at: number): void {
  if (items.length < least || items.length > most) {
    const count = least === most ? least : Number.isFinite(most) ? `${least} or ${most}` : `at least ${least}`;
    throw new SyntaxProblem(
      `${name} takes ${count} argument${/\b1$/.test(`${count}`) ? '' : 's'}, not ${items.length}`,
      at,
    );
  }
}

/** Each takes time to compile. Those past this many are checked when they are evaluated. */
const MOST_PATTERNS_CHECKED = 20;

export class Parser {
  readonly #text: string;
  #token: Token;
  #previousEnd = 0;
  #nesting = 0;
  #patternsChecked = 0;

  constructor(text: string) {
    this.#text = text;
    this.#token = tokenFrom(text, 0);
  }

  wholeExpression(): Expression {
    const expression = this.#expression();
    if (this.#token.kind !== 'end') throw this.#expected('an operator or the end');
    return expression;
  }

  /** A file of attributes, with or without brackets around them. */
  wholeRecord(): Node<'record'> {
    const { at } = this.#token;
    const attributes = this.#attributes(this.#accept('[') ? ']' : '');
    this.#accept(';');
    if (this.#token.kind !== 'end') throw this.#expected('the end of the file after the closing ]');
    return { kind: 'record', at, attributes };
  }

  #take(): Token {
    const token = this.#token;
    this.#previousEnd = token.at + token.text.length;
    this.#token = tokenFrom(this.#text, this.#previousEnd);
    return token;
  }

  #accept(symbol: string): boolean {
    if (this.#token.text !== symbol) return false;
    this.#take();
    return true;
  }

  #require(symbol: string, wanted = symbol): void {
    if (!this.#accept(symbol)) throw this.#expected(wanted);
  }

  #expected(wanted: string, hints = OPERATOR_HINTS): SyntaxProblem {
    const { kind, text, at } = this.#token;
    if (kind === 'end') return new SyntaxProblem(`expected ${wanted}, but the text ends`, this.#previousEnd);
    const hint = hints.get(text.toLowerCase());
    const found = quote(kind === 'string' ? text.slice(1, -1) : text);
    return new SyntaxProblem(`expected ${wanted}, but found ${found}${hint ? `. ${hint}` : ''}`, at);
  }

  #nested(parse: () => Expression): Expression {
    if (++this.#nesting > MAX_NESTING)
      throw new SyntaxProblem(`it nests more than ${MAX_NESTING} deep`, this.#token.at);
    const expression = parse();
    this.#nesting--;
    return expression;
  }

  #expression(): Expression {
    return this.#nested(() => {
      const condition = this.#binary(0);
      if (!this.#accept('?')) return condition;
      const ifTrue = this.#expression();
      this.#require(':');
      return { kind: 'choice', at: condition.at, condition, ifTrue, ifFalse: this.#expression() };
    });
  }

  #precedence(): number {
    return PRECEDENCE.get(this.#token.text.toLowerCase()) ?? -1;
  }

  #binary(loosest: number): Expression {
    let first = this.#unary();
    for (let level = this.#precedence(); level >= loosest; level = this.#precedence()) {
      const rest: Node<'chain'>['rest'] = [];
      while (this.#precedence() === level) {
        const operator = this.#take().text.toLowerCase() as BinaryOperator;
        rest.push({ operator, operand: this.#binary(level + 1) });
      }
      first = { kind: 'chain', at: first.at, first, rest };
    }
    return first;
  }

  #unary(): Expression {
    if (!['-', '+', '!', '~'].includes(this.#token.text)) return this.#selections();
    const { text, at } = this.#take();
    return { kind: 'unary', at, operator: text as UnaryOperator, operand: this.#nested(() => this.#unary()) };
  }

  #selections(): Expression {
    let from = this.#primary();
    const { at } = from;
    for (let count = 0; count <= MAX_SELECTIONS; count++) {
      if (this.#accept('.')) {
        from = { kind: 'select', at, from, ...this.#name('a name after the dot') };
      } else if (from.kind !== 'record' && this.#accept('[')) {
        // One record straight after another is a missing comma, not an index.
        from = { kind: 'index', at, from, index: this.#expression() };
        this.#require(']');
      } else {
        return from;
      }
    }
    throw new SyntaxProblem(`a reference has at most ${MAX_SELECTIONS} parts after its first`, at);
  }

  #name(wanted: string): { name: string; key: string } {
    const { kind } = this.#token;
    if (kind !== 'word' && kind !== 'quoted-name') throw this.#expected(wanted, new Map());
    const name = kind === 'word' ? this.#take().text : unquoted(this.#take());
    return { name, key: name.toLowerCase() };
  }

  #primary(): Expression {
    const { kind, text, at } = this.#token;
    if (kind === 'string') return { kind: 'literal', at, text, value: unquoted(this.#take()) };
    if (kind === 'number') return this.#number();
    if (kind === 'word' && WORD_VALUES.has(text.toLowerCase())) {
      return { kind: 'literal', at, text, value: WORD_VALUES.get(this.#take().text.toLowerCase()) };
    }
    if (kind === 'quoted-name' || (kind === 'word' && this.#precedence() < 0)) {
      const name = this.#name('a name');
      return kind === 'word' && this.#accept('(') ? this.#call(text, at) : { kind: 'name', at, ...name };
    }
    if (this.#accept('{')) return { kind: 'list', at, items: this.#items('}') };
    if (this.#accept('[')) return { kind: 'record', at, attributes: this.#attributes(']') };
    if (!this.#accept('(')) throw this.#expected('a value', VALUE_HINTS);
    const inner = this.#expression();
    this.#require(')');
    return { kind: 'group', at, inner };
  }

  #number(): Expression {
    const { text, at } = this.#take();
    const next = this.#token;
    if (next.at === this.#previousEnd && (next.kind === 'word' || next.kind === 'number')) {
      const problem = `${quote(text + next.text)} is not a number. Leave out units, and put "double quotes" around text`;
      throw new SyntaxProblem(problem, at);
    }
    const value = /^(\d+$|0x)/i.test(text) ? integer(Number(text)) : real(Number(text));
    if (value === ERROR) throw new SyntaxProblem(`the number ${quote(text)} is too large`, at);
    return { kind: 'literal', at, text, value };
  }

  #call(typed: string, at: number): Expression {
    const builtin = FUNCTIONS.get(typed.toLowerCase());
    if (!builtin) {
      const meant = FUNCTIONS.get(likelyMeant(typed.toLowerCase(), [...FUNCTIONS.keys()]) ?? '');
      throw new SyntaxProblem(
        `there is no function ${quote(typed)}${meant ? `. Did you mean ${meant.name}?` : ''}`,
        at,
      );
    }
    const items = this.#items(')');
    checkArguments(builtin, items, at);
    if (builtin.name === 'regexp') this.#checkPattern(items, at);
    return { kind: 'call', at, builtin, items };
  }

  #checkPattern(items: Expression[], at: number): void {
    const [pattern, , options] = items.map((item) => (item.kind === 'literal' ? item.value : undefined));
    if (typeof pattern !== 'string' || this.#patternsChecked++ >= MOST_PATTERNS_CHECKED) return;
    const problem = patternOf(pattern, typeof options === 'string' ? options : '');
    if (typeof problem === 'string') throw new SyntaxProblem(`regexp cannot use ${quote(pattern)}: ${problem}`, at);
  }

  #items(closing: string): Expression[] {
    const items: Expression[] = [];
    while (!this.#accept(closing)) {
      items.push(this.#expression());
      if (this.#token.text !== closing) this.#require(',', `a comma or ${closing}`);
    }
    return items;
  }

  /** `closing` is empty for the end of the text. */
  #attributes(closing: string): Attribute[] {
    const attributes: Attribute[] = [];
    while (!this.#accept(closing)) {
      if (this.#accept(';')) continue;
      const { at } = this.#token;
      const { name, key } = this.#name(`the name of an attribute${closing && ` or ${closing}`}`);
      this.#require('=', `= after ${quote(name)}`);
      attributes.push({ at, name, key, value: this.#expression() });
      if (this.#token.text !== closing && this.#token.text !== ';') throw this.#unended(name, closing);
    }
    return attributes;
  }

  #unended(name: string, closing: string): SyntaxProblem {
    const { kind, text, at } = this.#token;
    if (kind === 'end') return this.#expected(closing);
    if (kind === 'word' && tokenFrom(this.#text, at + text.length).text === '=') {
      return new SyntaxProblem(`a semicolon is missing after the value of ${quote(name)}`, this.#previousEnd);
    }
    const hints = new Map([...OPERATOR_HINTS, [',', 'Attributes end with a semicolon, and a list stands in {braces}']]);
    return this.#expected(`a semicolon after the value of ${quote(name)}`, hints);
  }
}
