/** Comments, escapes and quotes in every block but EXECUTE. */
import { malformed, quote } from './findings.ts';

/** Quotes count only where a word or a variable's value starts, so that an apostrophe in a name is an ordinary letter. */
const BEFORE_COMMENT = /^(?:(?<=^|[\s=])(?:"(?:\\.|[^"\\])*"|'[^']*')|\\.?|[^#\\])*/s;
const WORD = /(?:"((?:\\.|[^"\\])*)"|'([^']*)')?(\S*)/gs;

export function withoutComment(text: string): string {
  return BEFORE_COMMENT.exec(text)?.[0] ?? '';
}

export function unescaped(text: string): string {
  return text.replace(/\\([#\\"]|$)/g, '$1');
}

export interface Word {
  text: string;
  /** The part of it that stood in quotes. */
  quoted: string;
}

export function splitWords(text: string): Word[] {
  const words = [...text.matchAll(WORD)].filter(([whole]) => whole !== '');
  return words.map(([whole, double, single, rest = '']) => {
    if (whole === rest && /^["']/.test(rest)) throw malformed(`the quote before ${quote(rest.slice(1))} is not closed`);
    if (/^[“”„‘’]/.test(rest)) throw malformed(`${quote(rest)} starts with a typographic quote. Write "…" instead`);
    const quoted = single ?? unescaped(double ?? '');
    return { text: quoted + unescaped(rest), quoted };
  });
}

/** A value that is one name, in quotes or not. */
export function plainValue(text: string): string {
  const [, double, single] = /^(?:"(.+)"|'(.+)')$/s.exec(text) ?? [];
  return single ?? unescaped(double ?? text);
}
