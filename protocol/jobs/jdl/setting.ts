import { MigError } from '../../errors.ts';
import { adOf, describe, evaluate, isError, type Value } from '../classads/evaluate.ts';
import { parseExpression, referencesIn, sourceOf } from '../classads/syntax.ts';
import { SyntaxProblem } from '../classads/tokens.ts';
import type { Expression } from '../classads/tree.ts';
import { quoted } from '../classads/values.ts';
import { type Finding, malformed, Objection, quote } from '../mrsl/findings.ts';
import { Resolver } from './references.ts';
import type { Scope } from './scope.ts';

const PLACEHOLDER = '_PARAM_';
const MAX_TEXT_LENGTH = 100_000;
/** What a string counts for in a job, besides its text. */
const LETTERS_PER_STRING = 30;
/** Only a search can take many more steps than it has parts. */
const LETTERS_PER_SEARCH = 100_000;
const MAX_LIST_DEPTH = 8;
const NO_ATTRIBUTES = adOf({});

/** Whether `_PARAM_` has a value, and which. */
export type Parameter = string | undefined;

/**
 * The value of an attribute, or one item of it. A reader reports a value of the wrong kind and gives undefined, so that
 * one reading finds every mistake. Work is remembered, since each node of a compound job may ask again.
 */
export class Setting {
  #evaluated: { value: Value } | undefined;
  #items: Setting[] | undefined;
  #formula: { scope: Scope; text: string | undefined } | undefined;

  constructor(
    readonly name: string,
    readonly expression: Expression,
    readonly scope: Scope,
    readonly at = expression.at,
  ) {}

  error(message: string): undefined {
    return this.#note('error', message);
  }

  refuse(message: string): undefined {
    return this.#note('refusal', message);
  }

  warn(message: string): undefined {
    return this.#note('warning', message);
  }

  #note(level: Finding['level'], message: string): undefined {
    return this.scope.source.note(level, this.at, `${this.name}: ${message}`);
  }

  /** Reports what `read` objects to. */
  attempt<Result>(read: () => Result): Result | undefined {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof Objection || error instanceof MigError)) throw error;
      const level = error instanceof Objection ? error.level : 'error';
      return this.#note(level, error instanceof SyntaxProblem ? error.problem : error.message);
    }
  }

  part(expression: Expression): Setting {
    return new Setting(this.name, expression, this.scope);
  }

  /** What it refers to, or itself. */
  followed(): Setting | undefined {
    if (this.expression.kind === 'literal') return this;
    const target = this.attempt(() => new Resolver().followed(this));
    return target && (target === this ? this : new Setting(this.name, target.expression, target.scope));
  }

  #value(): Value {
    if (this.expression.kind === 'literal' && this.expression.value !== undefined) return this.expression.value;
    this.#evaluated ??= { value: this.attempt(() => this.#evaluate()) };
    return this.#evaluated.value;
  }

  #evaluate(): Value {
    const expression = new Resolver().inlined(this);
    if (/Match\(|regexp\(/.test(sourceOf(expression))) this.scope.source.report.spend(LETTERS_PER_SEARCH);
    const value = evaluate(expression, NO_ATTRIBUTES);
    if (value !== undefined && !isError(value)) return value;
    const [unknown] = referencesIn(expression);
    if (unknown) throw malformed(`${quote(unknown.join('.'))} is not an attribute. Put "double quotes" around text`);
    throw malformed(`${quote(sourceOf(this.expression))} comes to ${describe(value)}`);
  }

  #expected(wanted: string, value: Value): undefined {
    if (value === undefined) return undefined;
    const found = typeof value === 'string' ? `the text ${quote(value)}` : describe(value).slice(0, 60);
    return this.error(`expected ${wanted}, but found ${found}`);
  }

  text(parameter?: Parameter): string | undefined {
    const value = this.#value();
    if (typeof value !== 'string') return this.#expected('text in "double quotes"', value);
    const isFilled = parameter !== undefined && value.length <= MAX_TEXT_LENGTH;
    const text = isFilled ? value.replaceAll(PLACEHOLDER, () => parameter) : value;
    this.scope.source.report.spend(LETTERS_PER_STRING + text.length);
    return text.length > MAX_TEXT_LENGTH ? this.error(`a text has at most ${MAX_TEXT_LENGTH} characters`) : text;
  }

  integer(least: number): number | undefined {
    const value = this.#value();
    if (typeof value !== 'number') return this.#expected('a whole number', value);
    return value < least ? this.error(`it must be at least ${least}`) : value;
  }

  flag(): boolean | undefined {
    const value = this.#value();
    return typeof value === 'boolean' ? value : this.#expected('true or false', value);
  }

  /** A single value is a list of one, and inner lists are spread out. `isOpaque` keeps a reference from being followed. */
  items(isOpaque?: (expression: Expression) => boolean): Setting[] {
    this.#items ??= this.#spread(0, isOpaque);
    return this.#items;
  }

  #spread(depth: number, isOpaque?: (expression: Expression) => boolean): Setting[] {
    this.scope.source.report.spend(LETTERS_PER_STRING);
    if (depth > MAX_LIST_DEPTH)
      throw this.scope.source.abandon(this.at, `${this.name}: a list holds itself, or nests too deep`);
    if (isOpaque?.(this.expression)) return [this];
    const target = this.expression.kind === 'list' ? this : this.followed();
    if (target?.expression.kind !== 'list') return target ? [target] : [];
    return target.expression.items.flatMap((item) => target.part(item).#spread(depth + 1, isOpaque));
  }

  /** As source text for the scheduler. `scope` is the job's, also when the formula is inherited. */
  formula(scope: Scope, parameter: Parameter): string | undefined {
    if (this.#formula?.scope !== scope) {
      const inlined = () => new Resolver().inlined({ expression: this.expression, scope });
      this.#formula = { scope, text: this.#checked(() => sourceOf(inlined())) };
    }
    const { text = '' } = this.#formula;
    scope.source.report.spend(text.length);
    if (parameter === undefined || !text.includes(PLACEHOLDER)) return this.#formula.text;
    return this.#checked(() => text.replaceAll(PLACEHOLDER, () => quoted(parameter).slice(1, -1)));
  }

  #checked(write: () => string): string | undefined {
    return this.attempt(() => {
      const formula = parseExpression(write());
      const isText = formula.kind === 'literal' && typeof formula.value === 'string';
      if (isText) throw malformed('write the expression without quotes around it');
      return sourceOf(formula);
    });
  }
}
