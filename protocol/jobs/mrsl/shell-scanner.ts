/**
 * Follows shell text just far enough to know whether a command ends with its line. It keeps a stack of what is open, and
 * knows the syntax of sh and bash; all else about the text is the shell's business.
 */
import { malformed } from './findings.ts';

interface Open {
  /** What is inside: commands, words that cannot be reserved ones, or one of the kinds of quoted text. */
  holds: 'commands' | 'patterns' | 'words' | 'test' | 'arithmetic' | 'expansion' | 'double' | 'escaped' | 'single';
  opener: string;
  closer: string;
  line: number;
}

export interface HereDocument {
  delimiter: string;
  line: number;
}

const CLOSER_OF = new Map([
  ...['for', 'select', 'while', 'until'].map((word) => [word, 'done'] as const),
  ['if', 'fi'],
  ['case', 'esac'],
  ['{', '}'],
  ['[[', ']]'],
]);
const CLOSERS = new Set(CLOSER_OF.values());
/** `-p` is the option of `time`. */
const BEFORE_COMMAND = new Set([
  'if',
  'then',
  'elif',
  'else',
  'while',
  'until',
  'do',
  '{',
  '!',
  'time',
  '-p',
  'coproc',
]);

const WHOLE_WORD = /[^\s;&|<>()'"`\\$]+(?=[\s;&|<>()]|$)/y;
const HERE_DOCUMENT = /<<-?\s*((?:'[^']*'|"[^"]*"|\\.|[^\s;&|<>()'"\\]){1,200})/y;
const FUNCTION_HEAD = /function\s+[^\s(]+(?:\s*\(\s*\))?|[^\s;&|<>()'"`\\$=]+\s*\(\s*\)/y;
const OPERATOR = /;;&?|;&|&&|\|[|&]?|<<<|[<>]&|&>|>\||[;&<>]/y;

export class ShellScanner {
  private readonly stack: Open[] = [];
  private hereDocuments: HereDocument[] = [];
  private text = '';
  private at = 0;
  private line = 0;
  private atCommand = true;
  private inWord = false;
  /** The operator or function head that still needs a command after it. */
  private dangling?: string;
  private escapedNewline = false;

  /** What keeps the command from ending here, and what it waits for. */
  get unfinished(): Pick<Open, 'opener' | 'closer' | 'line'> | undefined {
    const opener = this.escapedNewline ? '\\' : this.dangling;
    return this.stack.at(-1) ?? (opener ? { opener, closer: 'command', line: this.line } : undefined);
  }

  /** White space at the end of this line, and at the start of the next, is data. */
  get inQuotes(): boolean {
    return ['single', 'double', 'escaped'].includes(this.holds);
  }

  get continuesLine(): boolean {
    return this.escapedNewline;
  }

  private get holds(): Open['holds'] {
    return this.stack.at(-1)?.holds ?? 'commands';
  }

  /** Gives the here-documents whose bodies follow this line. */
  scan(text: string, line: number): HereDocument[] {
    [this.text, this.at, this.escapedNewline] = [text, 0, false];
    if (text !== '') this.line = line;
    while (this.at < text.length) this.step();
    if (this.escapedNewline || this.inQuotes) return [];
    [this.atCommand, this.inWord] = [true, false];
    const due = this.hereDocuments;
    this.hereDocuments = [];
    return due;
  }

  private step(): void {
    const { holds } = this;
    if (holds !== 'single' && this.take('\\')) {
      this.escapedNewline = this.at++ === this.text.length;
      if (!this.escapedNewline) this.continueWord();
    } else if (holds === 'single' || holds === 'escaped') this.closeOrPass();
    else if (holds === 'double') this.openExpansion() || this.closeOrPass();
    else if (this.openExpansion() || this.openQuote()) return;
    else if (holds === 'expansion') this.closeOrPass();
    else if (holds === 'arithmetic') this.open('(', ')', 'arithmetic') || this.closeOrPass();
    else this.stepInCode();
  }

  private openExpansion(): boolean {
    if (this.take('$$')) {
      this.continueWord();
      return true;
    }
    return (
      this.open('$(', ')', this.text[this.at + 2] === '(' ? 'arithmetic' : 'commands') ||
      this.open('${', '}', 'expansion') ||
      this.open('$[', ']', 'expansion') ||
      this.open('`', '`', 'escaped')
    );
  }

  private openQuote(): boolean {
    return this.open("$'", "'", 'escaped') || this.open("'", "'", 'single') || this.open('"', '"', 'double');
  }

  private stepInCode(): void {
    const character = this.text[this.at] ?? '';
    if (character === ' ' || character === '\t') this.separate();
    else if (character === '#' && !this.inWord) this.at = this.text.length;
    else if (this.holds === 'test' && ';&|<>()'.includes(character)) this.separate();
    else if (character === '(') this.openParenthesis();
    else if (character === ')') this.closeParenthesis();
    else if (this.open('<(', ')', 'commands') || this.open('>(', ')', 'commands')) return;
    else if (';&|<>'.includes(character)) this.operator();
    else if (this.inWord || !this.startWord()) {
      this.at++;
      this.continueWord();
    }
  }

  private operator(): void {
    const delimiter = this.match(HERE_DOCUMENT)?.[1]?.replace(/'([^']*)'|"([^"]*)"|\\(.)/g, '$1$2$3');
    if (delimiter !== undefined) this.hereDocuments.push({ delimiter, line: this.line });
    const [operator = '<'] = (delimiter === undefined && this.match(OPERATOR)) || [];
    const top = this.stack.at(-1);
    if (/^;[;&]/.test(operator) && top?.opener === 'case') top.holds = 'patterns';
    this.dangling = /^(&&|\|)/.test(operator) ? operator : undefined;
    [this.atCommand, this.inWord] = [!/[<>]/.test(operator), false];
  }

  /** Takes a reserved word or the head of a function, if one starts here. */
  private startWord(): boolean {
    const start = this.at;
    const top = this.stack.at(-1);
    const commandFits = this.atCommand && this.holds === 'commands';
    if (commandFits && this.match(FUNCTION_HEAD)) {
      this.dangling = this.text.slice(start, this.at);
      return true;
    }
    const [word = ''] = this.match(WHOLE_WORD) ?? [];
    const closer = CLOSER_OF.get(word);
    if (word === top?.closer && (commandFits || top.holds === 'patterns' || top.holds === 'test')) {
      this.stack.pop();
      this.atCommand = true;
    } else if (commandFits && CLOSERS.has(word)) {
      throw malformed(
        top
          ? `\`${top.opener}\` on line ${top.line} needs its \`${top.closer}\` before this \`${word}\``
          : `this \`${word}\` closes nothing. Remove it, or add the line that it belongs to`,
      );
    } else if (commandFits && (closer || BEFORE_COMMAND.has(word))) {
      const holds = word === 'case' ? 'patterns' : word === '[[' ? 'test' : 'commands';
      if (closer) this.stack.push({ holds, opener: word, closer, line: this.line });
      this.atCommand = BEFORE_COMMAND.has(word);
    } else {
      this.at = start;
      return false;
    }
    this.dangling = undefined;
    return true;
  }

  private openParenthesis(): void {
    if (this.inWord) this.open('(', ')', 'words');
    else if (this.holds === 'patterns') this.separate();
    else this.open('(', ')', this.text[this.at + 1] === '(' ? 'arithmetic' : 'commands');
  }

  private closeParenthesis(): void {
    const top = this.stack.at(-1);
    if (top?.holds === 'patterns') {
      top.holds = 'commands';
      this.separate();
      this.atCommand = true;
    } else if (top?.closer === ')') this.closeOrPass();
    else throw malformed('this `)` closes nothing. Quote it, or add its `(`');
  }

  private open(opener: string, closer: string, holds: Open['holds']): boolean {
    if (!this.take(opener)) return false;
    this.stack.push({ holds, opener, closer, line: this.line });
    [this.atCommand, this.inWord, this.dangling] = [holds === 'commands', false, undefined];
    return true;
  }

  private closeOrPass(): void {
    const top = this.stack.at(-1);
    if (this.text[this.at++] !== top?.closer || !top) return;
    this.stack.pop();
    // A subshell is a whole command, and everything else is part of a word.
    if (top.opener === '(' && top.holds !== 'words') [this.atCommand, this.inWord] = [true, false];
    else this.continueWord();
  }

  private separate(): void {
    this.at++;
    this.inWord = false;
  }

  private continueWord(): void {
    [this.atCommand, this.inWord, this.dangling] = [false, true, undefined];
  }

  private take(wanted: string): boolean {
    const found = this.text.startsWith(wanted, this.at);
    if (found) this.at += wanted.length;
    return found;
  }

  private match(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.at;
    const found = pattern.exec(this.text);
    if (found) this.at = pattern.lastIndex;
    return found;
  }
}
