/** Cuts a file into its blocks: a header, and the lines up to the next one. */
import { type Finding, type Line, likelyMeant, quote } from './findings.ts';

export interface Block<Keyword> {
  keyword: Keyword;
  /** Of the header. */
  line: number;
  /** As typed, with blank lines and comments. */
  lines: Line[];
}

const FULL_HEADER = /^:{2,}([^:]+):{2,}(.*)$/s;
/** The original takes any number of colons, even none. */
const LOOSE_HEADER = /^(:*)([a-z][\w\s-]*)(:*)\s*(#.*)?$/is;
/** No header is longer, and the patterns are not made for more. */
const HEADER_CHARACTERS = 200;

export const isBlankOrComment = (text: string): boolean => /^\s*(#|$)/.test(text);

const asKeyword = (typed: string): string => typed.replace(/[\s_-]/g, '').toUpperCase();

/** A line with too few colons could be a value, so it is a header only where nothing else is likely. */
function headerIn(text: string, afterGap: boolean, keywords: readonly string[]): [string, string] | undefined {
  const [, name, rest = ''] = FULL_HEADER.exec(text) ?? [];
  if (name) return [asKeyword(name), rest];
  const start = text.slice(0, HEADER_CHARACTERS).replace(/^(:+)\s+(?=\w+\s*:|\w+$)/, '$1');
  const [, before = '', word, after = ''] = LOOSE_HEADER.exec(start) ?? [];
  if (!word) return undefined;
  const typed = word.trim();
  const keyword = asKeyword(typed);
  const marked = before.length + after.length >= 2;
  if (!marked && !afterGap) return undefined;
  if (keywords.includes(typed.toUpperCase())) return [keyword, ''];
  // A slip of the keys must not turn a header into a command or a file name.
  return (marked || typed === keyword) && likelyMeant(keyword, keywords) ? [keyword, ''] : undefined;
}

export function splitBlocks<Keyword extends string>(
  text: string,
  keywords: readonly Keyword[],
  findings: Finding[],
): Block<Keyword>[] {
  const blocks: Block<Keyword>[] = [];
  let lines: Line[] | undefined;
  let afterGap = true;
  for (const [index, typed] of text.split(/\r{0,2}\n|\r/).entries()) {
    const number = index + 1;
    const trimmed = typed.trim();
    const header = headerIn(trimmed, afterGap, keywords);
    if (!trimmed.startsWith('#')) afterGap = trimmed === '';
    if (header) {
      const [keyword, rest] = header;
      lines = [{ number, text: rest }];
      if (keywords.includes(keyword as Keyword)) blocks.push({ keyword: keyword as Keyword, line: number, lines });
      else findings.push({ level: 'error', line: number, message: unknownKeyword(keyword, keywords) });
    } else if (lines) lines.push({ number, text: typed });
    else if (!isBlankOrComment(trimmed)) {
      const message = `${quote(trimmed)} stands before any header. Put one above it, such as ::EXECUTE::, or # before it`;
      findings.push({ level: 'error', line: number, message });
      lines = [];
    }
  }
  return blocks;
}

function unknownKeyword(typed: string, keywords: readonly string[]): string {
  const meant = likelyMeant(typed, keywords) ?? keywords.find((keyword) => typed.length > 2 && keyword.includes(typed));
  return `${quote(typed)} is not a keyword. ${meant ? `Did you mean ::${meant}::?` : `They are ${keywords.join(', ')}`}`;
}
