/** Reads job files, and reports what is wrong with them as a compiler would. */
import { createReadStream } from 'node:fs';
import type { Finding } from '../../protocol/jobs/mrsl/findings.ts';
import { MAX_MRSL_BYTES, type Reading, readMrsl } from '../../protocol/jobs/mrsl/read.ts';
import { printable } from '../files/text.ts';
import type { JobSession } from './session.ts';

/** A file of another kind has a mistake on every line. */
const MOST_FINDINGS_SHOWN = 20;

/** Stops once there is too much, so that a data file named by mistake costs nothing. */
async function readStart(file: string): Promise<Buffer> {
  const parts: Buffer[] = [];
  let size = 0;
  for await (const part of file === '-' ? process.stdin : createReadStream(file)) {
    parts.push(part);
    size += part.length;
    if (size > MAX_MRSL_BYTES) break;
  }
  return Buffer.concat(parts);
}

/** Undefined if the file cannot be read, which has then been said. */
export function readJobFile({ files }: JobSession, file: string): Promise<Reading | undefined> {
  return files.attempt(file, async () => readMrsl(await readStart(file)));
}

export function reportFindings(session: JobSession, file: string, findings: Finding[], checking: boolean): void {
  const say = (line: string) => process.stderr.write(`${printable(line)}\n`);
  if (session.json) {
    for (const { level, line, message } of findings) {
      const code = level === 'error' ? 'bad-mrsl' : 'unsupported';
      const text = `${file}:${line}: ${message}`;
      say(
        JSON.stringify(level === 'warning' ? { notice: text } : { error: { code, message: text, path: file, line } }),
      );
    }
    return;
  }
  const labels = { error: 'error', warning: 'warning', refusal: checking ? 'would be refused' : 'refused' };
  const grave = findings.filter(({ level }) => level !== 'warning');
  const shown = findings.length > MOST_FINDINGS_SHOWN && grave.length > 0 ? grave : findings;
  for (const { level, line, message } of shown.slice(0, MOST_FINDINGS_SHOWN))
    say(`${file}:${line}: ${labels[level]}: ${message}`);
  const left = findings.length - Math.min(shown.length, MOST_FINDINGS_SHOWN);
  if (left > 0) say(`${file}: and ${left} more`);
}
