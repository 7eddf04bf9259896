/** Reads job files, and reports what is wrong with them as a compiler would. */

import { languageOf } from '../../protocol/jobs/language.ts';
import { readMrsl } from '../../protocol/jobs/mrsl/read.ts';
import type { Reading } from '../../protocol/jobs/reading.ts';
import { printable } from '../files/text.ts';
import { readStart } from './local-bytes.ts';
import type { JobSession } from './session.ts';

/** A file of another kind has a mistake on every line. */
const MOST_FINDINGS_SHOWN = 20;
/** More than any language takes, so that each can state its own limit. */
const MOST_BYTES = 16 * 1024 * 1024;

/** Undefined if the file cannot be read, which has then been said. */
export function readJobFile({ files }: JobSession, file: string): Promise<Reading | undefined> {
  return files.attempt(file, async () => {
    const bytes = await readStart(file, MOST_BYTES);
    const language = languageOf(file, bytes);
    if (language === 'jdl') return (await import('./jdl-file.ts')).readJdlFile(bytes, file);
    if (language === 'workflow') return (await import('./workflow-file.ts')).readWorkflowFile(bytes, file);
    return readMrsl(bytes);
  });
}

export function reportFindings(
  session: JobSession,
  jobFile: string,
  findings: Reading['findings'],
  checking: boolean,
): void {
  const say = (line: string) => process.stderr.write(`${printable(line)}\n`);
  if (session.json) {
    for (const { level, line, message, file = jobFile } of findings) {
      const code = level === 'error' ? 'bad-job-file' : 'unsupported';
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
  for (const { level, line, message, file = jobFile } of shown.slice(0, MOST_FINDINGS_SHOWN))
    say(`${file}:${line}: ${labels[level]}: ${message}`);
  const left = findings.length - Math.min(shown.length, MOST_FINDINGS_SHOWN);
  if (left > 0) say(`${jobFile}: and ${left} more`);
}
