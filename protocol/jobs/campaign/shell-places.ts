/**
 * How a value must be written at each place in a shell line so that the shell takes it as text. Where the line leaves
 * any doubt, the place takes only values that mean nothing to a shell.
 */
import { shellQuote } from '../bootstrap.ts';

/** Marks a place. No command can hold this character. */
export const PLACE = '\0';

/** Gives nothing for a value that cannot be put there. */
export type Quoter = (value: string) => string | undefined;

const plainOnly: Quoter = (value) => (/^[\w@%+:,./-]*$/.test(value) ? value : undefined);
const inSingleQuotes: Quoter = (value) => value.replaceAll("'", `'\\''`);
const inDoubleQuotes: Quoter = (value) => value.replace(/[\\"$`]/g, '\\$&');
/** A bare number before `>` would name a descriptor. */
const beforeRedirection: Quoter = (value) => `'${inSingleQuotes(value)}'`;
const inComment: Quoter = (value) => value.replaceAll('\n', ' ');

/** In another language we cannot tell what is quoted, so only what would be harmless inside quotes and outside. */
const inProgram: Quoter = (value) => (/^[\p{L}\p{N}_%+:,./ -]*$/u.test(value) ? value : undefined);

/** A word that comes from an expansion, marked by a `$`, may be a shell too. */
const SHELL = /(^|\/)(ba|da|a|k|z)?sh$|^\$\w*$/;
const INTERPRETER =
  /^(python[\d.]*|perl|ruby|node|php|lua|julia|R|Rscript|octave|matlab|[gm]?awk|sed|sqlite3|psql|mysql|duckdb)$/;
/** The line gives a shell its commands on standard input. */
const FEEDS_SHELL =
  /\|&?\s*(env\s+)?([\w/]*\/)?(ba|da|a|k|z)?sh(\s+-[^c\s]+)*\s*($|[;&|)<>\n])|\b(ba|da|a|k|z)?sh\s*<<</;
/** These read their arguments as code or as arithmetic. */
const REREADERS = new Set(['eval', 'trap', 'let', '[[', 'ssh', 'su', 'watch', 'parallel', 'flock', 'alias']);

const VARIABLE_BEFORE = /\$\w+$/;
/** Expansions that hold no quote, so that their end is certain. */
const SIMPLE_EXPANSION = /\$?\(\((?:[^()'"`\\]|\([^()'"`\\]*\))*\)\)|\$\{[^{}'"`\\]*\}|`[^`\\'"]*`/y;
const DOUBTFUL_IN_QUOTES = /\$\(\(|\$[{[]|`|\\\0/y;
const DOUBTFUL_IN_CODE = /<<(?!<)|\(\(|\$'(?!(?:[^'\\\0]|\\[^\0])*')/y;
const ESCAPED_STRING = /\$'(?:[^'\\]|\\.)*'|<<</sy;
const MOST_NESTING = 20;

function isScriptFor(words: string[]): boolean {
  const options = words.slice(words.findLastIndex((word) => SHELL.test(word)) + 1);
  if (options.length === words.length) return false;
  const isOption = (word: string, index: number): boolean =>
    /^[-+]|^\d$|^\/dev\//.test(word) || /^[-+]\w*o$/i.test(options[index - 1] ?? '');
  return options.every(isOption) && options.some((word) => /^-\w*c/.test(word));
}

/** For a word that its command reads as code. */
function quotersInside(word: string, before: string[], places: number): Quoter[] | undefined {
  const programs = before.map((earlier) => earlier.replace(/.*\//, ''));
  if (programs.some((program) => REREADERS.has(program))) return Array(places).fill(plainOnly);
  if (isScriptFor(before))
    return /^\$/.test(before.findLast((one) => SHELL.test(one)) ?? '')
      ? Array(places).fill(plainOnly)
      : quotersFor(word);
  const isProgram = programs.some((program) => INTERPRETER.test(program)) && /[\s'"();$]|^s\W/.test(word);
  return isProgram ? Array(places).fill(inProgram) : undefined;
}

/** A word, with its quotes taken off. */
interface Word {
  text: string;
  /** Indexes into the quoters. */
  places: number[];
}

class Scan {
  readonly quoters: Quoter[] = [];
  private readonly line: string;
  private at = 0;

  constructor(line: string) {
    this.line = line;
  }

  /** To the end, or to the `)` of a command substitution. */
  commands(depth: number): void {
    let words: string[] = [];
    let parentheses = 0;
    while (this.at < this.line.length) {
      const character = this.line[this.at] as string;
      if (depth > MOST_NESTING || this.sees(DOUBTFUL_IN_CODE)) {
        if (!this.passExpansion()) this.giveUp();
      } else if (character === '#') this.pass(/[^\n]*/y, inComment);
      else if (!/[\s;&|()<>]/.test(character)) words.push(this.finish(this.word(depth), words, depth));
      else if (!this.pass(/<<<|[<>]&|&>/y)) {
        this.at++;
        parentheses += character === '(' ? 1 : character === ')' ? -1 : 0;
        if (parentheses < 0 && depth > 0) return;
        if (/[\n;&|()]/.test(character) && (!words.includes('[[') || words.includes(']]'))) words = [];
      }
    }
  }

  private word(depth: number): Word {
    const word: Word = { text: '', places: [] };
    let quote = '';
    while (this.at < this.line.length && (quote || !/[\s;&|()<>]/.test(this.line[this.at] as string))) {
      const character = this.line[this.at] as string;
      if (character === PLACE) {
        word.places.push(this.quoters.push(this.quoterIn(quote)) - 1);
        word.text += this.line[this.at++];
      } else if (character === quote || (!quote && `'"`.includes(character))) {
        quote = quote ? '' : character;
        this.at++;
      } else if (quote === "'" || !this.expansion(word, quote, depth)) word.text += this.line[this.at++];
    }
    return word;
  }

  private expansion(word: Word, quote: string, depth: number): boolean {
    if (this.passExpansion()) word.text += '$';
    else if (this.sees(DOUBTFUL_IN_QUOTES) || (!quote && this.sees(DOUBTFUL_IN_CODE))) this.giveUp();
    else if (this.pass(quote ? /\\[\\"$`\n]/y : /\\./sy)) word.text += this.line[this.at - 1]?.replace('\n', '');
    else if (this.pass(/\$\$/y) || (!quote && this.pass(ESCAPED_STRING))) word.text += '$';
    else if (this.pass(/\$\(/y)) {
      this.commands(depth + 1);
      word.text += '$';
    } else return false;
    return true;
  }

  private quoterIn(quote: string): Quoter {
    if (quote === "'") return inSingleQuotes;
    const quoter = quote ? inDoubleQuotes : /[<>]/.test(this.line[this.at + 1] ?? '') ? beforeRedirection : shellQuote;
    // The value must not lengthen the name of a variable.
    const followsVariable = VARIABLE_BEFORE.test(this.line.slice(Math.max(0, this.at - 256), this.at));
    return followsVariable ? (value) => `""${quoter(value)}` : quoter;
  }

  /** A word that is itself read by a shell needs that shell's quoting inside ours. */
  private finish({ text, places }: Word, before: string[], depth: number): string {
    // The `)` of a pattern would pass for the end of the substitution.
    if (text === 'case' && depth > 0) this.giveUp();
    if (places.length === 0) return text;
    const inner = quotersInside(text, before, places.length);
    for (const [index, quoteInside] of inner?.entries() ?? []) {
      const place = places[index] as number;
      const quoteOutside = this.quoters[place] as Quoter;
      this.quoters[place] = (value) => {
        const quoted = quoteInside(value);
        return quoted === undefined ? undefined : quoteOutside(quoted);
      };
    }
    return text;
  }

  private passExpansion(): boolean {
    return this.pass(SIMPLE_EXPANSION);
  }

  private giveUp(): void {
    this.pass(/.*/sy);
  }

  private sees(pattern: RegExp): boolean {
    pattern.lastIndex = this.at;
    return pattern.test(this.line);
  }

  private pass(pattern: RegExp, quoter = plainOnly): boolean {
    if (!this.sees(pattern)) return false;
    for (; this.at < pattern.lastIndex; this.at++) if (this.line[this.at] === PLACE) this.quoters.push(quoter);
    return true;
  }
}

/** One for each PLACE in the line. */
export function quotersFor(line: string): Quoter[] {
  const scan = new Scan(line);
  scan.commands(0);
  return FEEDS_SHELL.test(line) ? scan.quoters.map(() => plainOnly) : scan.quoters;
}
