/** One JDL file: the one that was submitted, or one that a node names. */
import { Parser } from '../classads/parser.ts';
import { SyntaxProblem } from '../classads/tokens.ts';
import type { Node } from '../classads/tree.ts';
import type { Finding } from '../mrsl/findings.ts';
import { decode } from '../text.ts';
import { Abandoned, type Report } from './report.ts';

export const MAX_JDL_BYTES = 10_000_000;

export class Source {
  /** Absent if the file does not parse. */
  readonly record: Node<'record'> | undefined;
  readonly #lineStarts = [0];

  /** Findings in a node's file are put on the line that names the file. */
  constructor(
    bytes: Uint8Array,
    readonly report: Report,
    private readonly namedAt?: { path: string; line: number },
  ) {
    this.record = this.#parse(bytes);
  }

  #parse(bytes: Uint8Array): Node<'record'> | undefined {
    if (bytes.length > MAX_JDL_BYTES) return this.note('error', 0, 'a JDL file has at most 10 MB');
    this.report.spend(bytes.length);
    const text = decode(bytes).replace(/\r\n?/g, '\n');
    for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1)) this.#lineStarts.push(at + 1);
    try {
      return new Parser(text).wholeRecord();
    } catch (error) {
      if (!(error instanceof SyntaxProblem)) throw error;
      return this.note('error', error.at, error.problem);
    }
  }

  lineOf(at: number): number {
    let [low, high] = [1, this.#lineStarts.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.#lineStarts[middle] as number) > at) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  note(level: Finding['level'], at: number, message: string): undefined {
    const line = this.lineOf(at);
    const { namedAt } = this;
    this.report.add(
      namedAt
        ? { level, line: namedAt.line, message: `${namedAt.path}:${line}: ${message}` }
        : { level, line, message },
    );
  }

  /** Reports an error after which reading on would only repeat it, and gives what to throw. */
  abandon(at: number, message: string): Abandoned {
    this.note('error', at, message);
    return new Abandoned();
  }
}
