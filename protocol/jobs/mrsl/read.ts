/** Reads a job file in mRSL. docs/mrsl.md describes the language. */
import { MigError } from '../../errors.ts';
import type { JobSpec } from '../spec.ts';
import { decode } from '../text.ts';
import { type Block, isBlankOrComment, splitBlocks } from './blocks.ts';
import { readCommands } from './commands.ts';
import { withoutRepeats } from './files.ts';
import { type Finding, type Line, malformed, Objection, quote } from './findings.ts';
import { KEYWORDS, type Keyword, RULES, type Rule } from './keywords.ts';
import { withoutComment } from './values.ts';

export const MAX_MRSL_BYTES = 1_000_000;
const MAX_COMMANDS = 10_000;
/** Of a line outside EXECUTE. */
const MAX_VALUE_BYTES = 8000;

export interface Reading {
  /** Absent if there is an error or a refusal. */
  job?: JobSpec;
  /** In order of line. */
  findings: Finding[];
}

/** The model's defaults, without the cost of loading its schema. */
export function emptyJob(): JobSpec {
  return {
    commands: [],
    inputs: [],
    outputs: [],
    copyInputs: false,
    environment: [],
    runtimeEnvironments: [],
    needs: { cpus: 1 },
    fill: [],
    resources: [],
    groups: [],
    sandbox: false,
    verify: [],
    notify: [],
  };
}

/** What the decoder could not read, or a sign of a binary file. */
const UNREADABLE = /[\0\uFFFD]/;
const NOT_TEXT = 'this line is not UTF-8 text. Save the file as UTF-8';

class Reader {
  readonly job = emptyJob();
  readonly findings: Finding[] = [];
  private readonly linesSeen = new Map<Keyword, { count: number; last: number }>();

  read(text: string): void {
    const blocks = splitBlocks(text, KEYWORDS, this.findings);
    const headersAreSound = this.findings.length === 0;
    const executeBlocks = blocks.filter(({ keyword }) => keyword === 'EXECUTE');
    for (const block of blocks) if (block.keyword !== 'EXECUTE') this.readBlock(block, RULES[block.keyword]);
    this.readExecute(executeBlocks, headersAreSound);
    this.job.inputs = withoutRepeats(this.job.inputs);
    this.job.outputs = withoutRepeats(this.job.outputs);
    if (this.job.groups.join() === 'Generic') this.job.groups = [];
  }

  private readExecute(blocks: Block<Keyword>[], headersAreSound: boolean): void {
    const lines = blocks.flatMap((block) => block.lines);
    const fail = (line: number, message: string) => this.findings.push({ level: 'error', line, message });
    const first = blocks[0]?.line ?? 1;
    this.job.commands = readCommands(lines, this.findings);
    if (this.job.commands.some((command) => UNREADABLE.test(command))) {
      const unreadable = lines.filter(({ text }) => UNREADABLE.test(text));
      fail((unreadable.find(({ text }) => !isBlankOrComment(text)) ?? unreadable[0])?.number ?? first, NOT_TEXT);
    }
    if (this.job.commands.length > MAX_COMMANDS) {
      fail(
        first,
        `EXECUTE: a job has at most ${MAX_COMMANDS} commands. Put them in a script, and list it in EXECUTABLES`,
      );
    }
    if (headersAreSound && lines.every(({ text }) => isBlankOrComment(text))) {
      fail(first, 'there is nothing to run. Write ::EXECUTE:: and, below it, a command');
    }
  }

  private readBlock({ keyword, line, lines }: Block<Keyword>, rule: Rule): void {
    const note = (level: Finding['level'], line: number, message: string) =>
      void this.findings.push({ level, line, message: `${keyword}: ${message}` });
    const values = lines.filter(({ text }) => !isBlankOrComment(text));
    const [first, second] = values;
    if (rule.takes === 'number' && !first)
      note('error', line, 'the number is missing. Write it below, or remove the header');
    if (typeof rule.takes === 'string' && second) {
      note('error', second.number, `it takes one line. Is a header missing above ${quote(second.text.trim())}?`);
      values.length = 1;
    }
    for (const value of values) {
      try {
        this.readValue(keyword, rule, value, (message) => note('warning', value.number, message));
      } catch (error) {
        if (!(error instanceof Objection || error instanceof MigError)) throw error;
        note(error instanceof Objection ? error.level : 'error', value.number, error.message);
      }
    }
  }

  private readValue(keyword: Keyword, { takes, apply }: Rule, line: Line, warn: (message: string) => void): void {
    const earlier = this.linesSeen.get(keyword);
    const count = (earlier?.count ?? 0) + 1;
    this.linesSeen.set(keyword, { count, last: line.number });
    if (typeof takes === 'string' && earlier) warn(`this replaces the value on line ${earlier.last}`);
    if (typeof takes === 'object' && count > takes.most) {
      if (count === takes.most + 1) throw malformed(`it takes at most ${takes.most} lines`);
      return;
    }

    const typed = line.text.trim();
    if (Buffer.byteLength(typed) > MAX_VALUE_BYTES) throw malformed(`a line has at most ${MAX_VALUE_BYTES} bytes`);
    const value = withoutComment(typed);
    if (UNREADABLE.test(value)) throw malformed(NOT_TEXT);
    if (value === '\\') throw malformed('a value cannot go on to the next line. Remove the \\');
    if (value !== typed && /\S$/.test(value) && takes !== 'number') {
      warn(`${quote(typed.slice(value.length))} is taken as a comment. Write \\# if it is part of the value`);
    }
    apply(this.job, value.trimEnd(), warn);
  }
}

/** Never throws for what a file holds, and finds every mistake that does not hide behind another. */
export function readMrsl(bytes: Uint8Array): Reading {
  if (bytes.length > MAX_MRSL_BYTES) {
    const message =
      'a job file has at most 1 MB. Name folders or wildcards for long lists, and put long scripts in files';
    return { findings: [{ level: 'error', line: 1, message }] };
  }
  const reader = new Reader();
  reader.read(decode(bytes));
  const findings = reader.findings.sort((a, b) => a.line - b.line);
  return findings.every(({ level }) => level === 'warning') ? { job: reader.job, findings } : { findings };
}
