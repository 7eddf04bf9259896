/** Turns the lines of EXECUTE into commands. One that spans lines stays whole, because each is given to `eval` alone. */
import { isBlankOrComment } from './blocks.ts';
import { type Finding, type Line, Objection, quote } from './findings.ts';
import { ShellScanner } from './shell-scanner.ts';

/** Where a here-document ends. As an editor may have indented the last line or padded it, that serves if no other does. */
function endOfDocument(lines: Line[], from: number, delimiter: string): number | undefined {
  let padded: number | undefined;
  for (let at = from; at < lines.length; at++) {
    const text = lines[at]?.text ?? '';
    if (text === delimiter) return at;
    if (text.trim() === delimiter) padded ??= at;
    else if (padded !== undefined && text.includes('<<')) break;
  }
  return padded;
}

export function readCommands(lines: Line[], findings: Finding[]): string[] {
  const commands: string[] = [];
  const scanner = new ShellScanner();
  const fail = (line: number, message: string): string[] => {
    findings.push({ level: 'error', line, message: `EXECUTE: ${message}` });
    return commands;
  };
  let parts: string[] = [];
  for (let at = 0; at < lines.length; ) {
    const { number, text } = lines[at++] as Line;
    const verbatim = scanner.inQuotes || scanner.continuesLine;
    if (parts.length === 0 && isBlankOrComment(text)) continue;
    if (scanner.continuesLine && text.trim() === '')
      return fail(number - 1, 'no text follows the \\ at the end of this line. Remove it, or the blank line');
    const typed = verbatim ? text : text.trimStart();
    const trimmed = typed.trimEnd();
    let documents: ReturnType<ShellScanner['scan']>;
    try {
      documents = scanner.scan(trimmed, number);
    } catch (error) {
      if (error instanceof Objection) return fail(number, error.message);
      throw error;
    }
    parts.push(scanner.inQuotes && !scanner.continuesLine ? typed : trimmed);
    for (const { delimiter, line } of documents) {
      const end = endOfDocument(lines, at, delimiter);
      if (end === undefined)
        return fail(line, `this here-document does not end. Add a line ${quote(delimiter)} before the next header`);
      while (at < end) parts.push(lines[at++]?.text ?? '');
      parts.push(delimiter);
      at++;
    }
    if (scanner.unfinished) continue;
    commands.push(parts.join('\n'));
    parts = [];
  }
  const open = scanner.unfinished;
  return open
    ? fail(open.line, `the ${open.opener} on this line has no ${open.closer} after it. Add that before the next header`)
    : commands;
}
