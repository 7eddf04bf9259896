/** Reads job files, and reports what is wrong with them as a compiler would. */
import { readMrsl } from '../../protocol/jobs/mrsl/read.ts';
import { decode } from '../../protocol/jobs/tables/text.ts';
import { printable } from '../files/text.ts';
import { readStart } from './local-bytes.ts';
import type { Reading } from './reading.ts';
import type { JobSession } from './session.ts';

/** A file of another kind has a mistake on every line. */
const MOST_FINDINGS_SHOWN = 20;
/** More than any language takes, so that each can state its own limit. */
const MOST_BYTES = 16 * 1024 * 1024;

type Language = 'mrsl' | 'jdl' | 'workflow';

function languageOf(file: string, bytes: Buffer): Language {
  if (/\.mrsl$/i.test(file)) return 'mrsl';
  if (/\.jdl$/i.test(file)) return 'jdl';
  if (/\.(ya?ml|json)$/i.test(file)) return 'workflow';
  const lines = decode(bytes).split(/[\r\n]+/, 1000);
  const first = lines.map((line) => line.trim()).find((line) => line !== '' && !line.startsWith('#')) ?? '';
  if (/^(\[|\/[/*]|\w+\s*=)/.test(first)) return 'jdl';
  return /^(\{|---|%YAML|["']?\w+["']?\s*:(\s|$))/.test(first) ? 'workflow' : 'mrsl';
}

/** Undefined if the file cannot be read, which has then been said. */
export function readJobFile({ files }: JobSession, file: string): Promise<Reading | undefined> {
  return files.attempt(file, async () => {
    const bytes = await readStart(file, MOST_BYTES);
    const language = languageOf(file, bytes);
    if (language === 'jdl') return (await import('./jdl-file.ts')).readJdlFile(bytes, file);
    if (language === 'workflow') return (await import('./workflow/read.ts')).readWorkflow(bytes, file);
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
