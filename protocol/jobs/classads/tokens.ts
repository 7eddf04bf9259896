import { MigError } from '../../errors.ts';
import { quote } from '../mrsl/findings.ts';

export class SyntaxProblem extends MigError {
  /** The message without the place, for a reader that counts lines. */
  readonly problem: string;
  readonly at: number;

  constructor(problem: string, at: number) {
    super('bad-expression', `at character ${at + 1}: ${problem}`);
    this.problem = problem;
    this.at = at;
  }
}

export interface Token {
  kind: 'number' | 'word' | 'string' | 'quoted-name' | 'symbol' | 'end';
  /** As typed. */
  text: string;
  at: number;
}

const BLANK = /\s+|(?:#|\/\/)[^\n]*|\/\*.*?\*\//sy;
const PATTERNS = [
  ['word', /[A-Za-z_]\w*/y],
  ['number', /0x[\da-f]+|(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?/iy],
  ['symbol', /=\?=|=!=|>>>|<<|>>|[<>=!]=|&&|\|\||[-+*/%<>=!~&|^?:;,.(){}[\]]/y],
] as const;

function endOf(pattern: RegExp, text: string, at: number): number | undefined {
  pattern.lastIndex = at;
  return pattern.test(text) ? pattern.lastIndex : undefined;
}

function quotedAt(text: string, at: number): Token {
  const mark = text[at];
  let end = at + 1;
  for (; text[end] !== mark; end++) {
    if (text[end] === '\\') end++;
    if (end >= text.length || text[end] === '\n') {
      const hint = /[“”‘’]/.test(text.slice(at, end)) ? ', not with a typographic quote' : ' on the same line';
      throw new SyntaxProblem(
        `the quote before ${quote(text.slice(at + 1, end))} is not closed. Close it with ${mark}${hint}`,
        at,
      );
    }
    if (text[end] === '\0' || text[end] === '\uFFFD') throw unexpected(text, end);
  }
  return { kind: mark === '"' ? 'string' : 'quoted-name', text: text.slice(at, end + 1), at };
}

function unexpected(text: string, at: number): SyntaxProblem {
  const [letter = ''] = text.slice(at, at + 2);
  if (/[\0\uFFFD]/.test(letter)) return new SyntaxProblem('this is not UTF-8 text. Save it as UTF-8', at);
  if (/[“”„‘’«»]/.test(letter)) return new SyntaxProblem(`${letter} is a typographic quote. Write " instead`, at);
  if (/[–—−]/.test(letter)) return new SyntaxProblem(`${letter} is a typographic dash. Write - instead`, at);
  return new SyntaxProblem(`${quote(letter)} has no meaning here. Put "double quotes" around text`, at);
}

/** The first token at or after `start`. */
export function tokenFrom(text: string, start: number): Token {
  let at = start;
  for (let end: number | undefined = at; end !== undefined; end = endOf(BLANK, text, at)) at = end;
  if (at >= text.length) return { kind: 'end', text: '', at };
  if (text[at] === '"' || text[at] === "'") return quotedAt(text, at);
  if (text.startsWith('/*', at)) throw new SyntaxProblem('the comment is not closed. End it with */', at);
  for (const [kind, pattern] of PATTERNS) {
    const end = endOf(pattern, text, at);
    if (end !== undefined) return { kind, text: text.slice(at, end), at };
  }
  throw unexpected(text, at);
}

const UNESCAPED: Record<string, string> = { n: '\n', r: '\r', t: '\t' };

/**
 * Other escapes keep their backslash, which is what a pattern or a shell wants. gLite's manual has users write three
 * backslashes before `&`, `|`, `<` and `>` to pass one on to the shell.
 */
export function unquoted({ text }: Token): string {
  return text
    .slice(1, -1)
    .replace(/\\(?:(\\)\\(?=[&|<>])|([\\"'nrt]))/g, (_, backslash, letter) => backslash ?? UNESCAPED[letter] ?? letter);
}
